"""The feature audit's figures as sentences."""

from robot_stack.analysis.audit.features.clustering import SMALLEST
from robot_stack.analysis.audit.features.fragments import Fragmentation
from robot_stack.analysis.audit.features.labels import Overlap
from robot_stack.analysis.audit.features.spread import HEADLINE, Dispersion
from robot_stack.design.bridge.space import STRONG_LINK

_MOST_SPLITS = 6
_MOST_SIZES = 6


def worst_first(splits: list[Fragmentation]) -> list[Fragmentation]:
    def severity(split: Fragmentation) -> tuple[bool, bool, float]:
        if not (split.lines_up and split.alignment):
            return False, False, 0.0
        return True, split.overlap.components > 1, split.alignment.nmi - split.alignment.nmi_by_chance

    return sorted(splits, key=severity, reverse=True)


def describe_splits(splits: list[Fragmentation]) -> list[str]:
    ranked = worst_first(splits)
    sentences = [_describe_split(split) for split in ranked[:_MOST_SPLITS]]
    if rest := ranked[_MOST_SPLITS:]:
        lined_up = sum(split.lines_up for split in rest)
        sentences.append(f"The JSON has {len(rest)} more such results, and {lined_up} of them line up.")
    return sentences


def describe_ratio(spread: Dispersion) -> list[str]:
    ratio = spread.headline.log10_ratio
    if ratio is None:
        return []
    return [
        f"The first frames' disparity is {10**ratio:.3g} times their diversity at t = {HEADLINE}; "
        "sub-datasets that look alike give about 1. Compare it only over the same sub-datasets."
    ]


def describe_overlap(overlap: Overlap) -> str:
    if not overlap.shared_tasks:
        return "No instruction appears in more than one sub-dataset."
    return (
        f"The sub-datasets share {overlap.shared_tasks} of {overlap.tasks} instructions, and "
        f"{overlap.overlapping_pairs:,} of {overlap.pairs:,} pairs of them have one in common."
    )


def _describe_split(split: Fragmentation) -> str:
    subject = "The first frames" + ("" if split.sub_dataset is None else f" of “{split.sub_dataset}”")
    sizes = [len(fragment.episodes) for fragment in split.fragments]
    if sum(sizes) < 2 * SMALLEST:
        return f"{subject} are too few to look for fragments, which takes {2 * SMALLEST}."
    if len(sizes) == 1:
        return f"{subject} show no separate fragments."
    listed = ", ".join(map(str, sizes[:-1])) + f" and {sizes[-1]}"
    counts = listed if len(sizes) <= _MOST_SIZES else f"{sizes[-1]} to {sizes[0]}"
    return f"{subject} fall into {len(sizes)} fragments of {counts} demos{_describe_alignment(split)}"


def _describe_alignment(split: Fragmentation) -> str:
    alignment, overlap = split.alignment, split.overlap
    if overlap.tasks == 1:
        return ", all with the same instruction."
    if alignment is None:
        return ". No instruction is used twice, so there is no telling whether they line up with it."
    figures = f"NMI {alignment.nmi:.3f}, {alignment.nmi_by_chance:.3f} by chance, p = {alignment.p_value:.2g}"
    if not split.lines_up:
        return f", which are not shown to line up with the instruction ({figures})."
    lined_up = f", which line up with the instruction ({figures})."
    if not overlap.shared_tasks:
        return f"{lined_up} No instruction is in two of them, so a policy can go by the look of the scene."
    shared = f"They share {overlap.shared_tasks} of {overlap.tasks} instructions"
    if overlap.components > 1:
        return f"{lined_up} {shared}, which leaves {overlap.components} sets with none in common."
    if (link := overlap.weakest_link) is None:
        return f"{lined_up} {shared}, which joins them all."
    warning = " That is so few that a policy can still go by the look of the scene." * (link < STRONG_LINK)
    return f"{lined_up} {shared}, which joins them all, through {link} demo{'s' * (link > 1)}.{warning}"
