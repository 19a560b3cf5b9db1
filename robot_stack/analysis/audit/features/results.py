"""What a feature audit found, as figures, sentences and JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from robot_stack.analysis.audit.features import clustering
from robot_stack.analysis.audit.features.fragments import Fragment, Fragmentation
from robot_stack.analysis.audit.features.labels import Overlap
from robot_stack.analysis.audit.features.projection import MapPoint, landmarks
from robot_stack.analysis.audit.features.spread import HEADLINE, Dispersion
from robot_stack.core.types import Image
from robot_stack.design.bridge.space import STRONG_LINK
from robot_stack.vision.encoders import Encoder

_MOST_SPLITS = 6
_MOST_SIZES = 6
Grouping = Literal["given", "instruction", "none"]

_SHOWN_SPLITS = 4
_SHOWN_FRAGMENTS = 8
_SHOWN_SUB_DATASETS = 12


@dataclass(frozen=True)
class FeatureAudit:
    grouping: Grouping
    sub_datasets: dict[str, int]
    """How many demos each has, largest first."""
    frames: Dispersion | None
    """None if no demo has images."""
    instructions: Dispersion
    overlap: Overlap | None
    """None unless sub-datasets were given: those made from instructions cannot share one."""
    splits: list[Fragmentation]
    """The whole dataset, then each sub-dataset that has fragments."""
    points: list[MapPoint]
    held_out: int = 0
    image_encoders: list[Encoder] = field(default_factory=list)
    text_encoder: Encoder | None = None
    image_slots: list[str] = field(default_factory=list)
    has_phrasings: bool = False
    thumbnails: dict[str, Image] = field(default_factory=dict)

    @property
    def demos(self) -> int:
        return self.instructions.demos

    @property
    def alarm(self) -> bool:
        return any(split.lines_up for split in self.splits)

    @property
    def findings(self) -> list[str]:
        """The findings as sentences, worst first."""
        ranked = _worst_first(self.splits)
        sentences = [_describe_split(split) for split in ranked[:_MOST_SPLITS]]
        if rest := ranked[_MOST_SPLITS:]:
            lined_up = sum(split.lines_up for split in rest)
            sentences.append(f"The JSON has {len(rest)} more such results, and {lined_up} of them line up.")
        if self.frames is None:
            sentences = ["No demo has images, so only the instructions were audited."]
        elif (ratio := self.frames.headline.log10_ratio) is not None:
            sentences.append(
                f"The first frames' disparity is {10**ratio:.3g} times their diversity at t = {HEADLINE}; "
                "sub-datasets that look alike give about 1. Compare it only over the same sub-datasets."
            )
        if (overlap := self.overlap) and overlap.shared_tasks:
            sentences.append(
                f"The sub-datasets share {overlap.shared_tasks} of {overlap.tasks} instructions, and "
                f"{overlap.overlapping_pairs:,} of {overlap.pairs:,} pairs of them have one in common."
            )
        elif overlap:
            sentences.append("No instruction appears in more than one sub-dataset.")
        return sentences

    @property
    def notes(self) -> list[str]:
        """What the figures cover, and which of them come from a sample."""
        notes = [_GROUPINGS[self.grouping]] if self.grouping in _GROUPINGS else []
        if self.has_phrasings:
            notes.append(
                "A task's phrasings count as one instruction, except in the instructions' diversity."
            )
        if len(self.image_slots) > 1:
            notes.append(
                f"A demo's first frame is its images {', '.join(self.image_slots)} together. The thumbnails "
                f"show {self.image_slots[0]}."
            )
        if self.held_out:
            notes.append(f"Demos in held-out cells are left out: {self.held_out}.")
        if self.frames and (without_images := self.demos - self.frames.demos):
            notes.append(f"Demos with no images count only for the instructions: {without_images}.")
        for kind, spread in self.spreads.items():
            if spread.demos_used < spread.demos:
                notes.append(
                    f"Diversity and disparity of the {kind} are estimates from {spread.demos_used:,} of "
                    f"{spread.demos:,} demos. Very large sub-datasets are thinned, and tiny ones left out."
                )
        if self.frames and self.frames.demos > clustering.MOST_DEMOS:
            notes.append(
                f"Fragments are found among {clustering.MOST_DEMOS:,} demos at a time, so small ones can be "
                "missed. Each other demo joins its nearest neighbour's."
            )
        if self.frames and 0 < len(self.points) < self.frames.demos:
            notes.append(f"The map shows a sample of {len(self.points):,} demos.")
        return notes

    @property
    def spreads(self) -> dict[str, Dispersion]:
        return ({"first frames": self.frames} if self.frames else {}) | {"instructions": self.instructions}

    @property
    def largest_sub_datasets(self) -> list[str]:
        return list(self.sub_datasets)[:_SHOWN_SUB_DATASETS]

    @property
    def gallery(self) -> list[tuple[Fragmentation, list[Fragment]]]:
        """The worst splits with their largest fragments, which get example images."""
        splits = [split for split in _worst_first(self.splits) if len(split.fragments) > 1]
        return [(split, split.fragments[:_SHOWN_FRAGMENTS]) for split in splits[:_SHOWN_SPLITS]]

    @property
    def needing_thumbnails(self) -> set[str]:
        """The episodes that need a thumbnail."""
        examples = {name for _, fragments in self.gallery for each in fragments for name in each.examples}
        return examples | {point.episode for point in landmarks(self.points)}

    def as_json(self) -> dict[str, Any]:
        return {
            "demos": self.demos,
            "held_out": self.held_out,
            "alarm": self.alarm,
            "findings": self.findings,
            "notes": self.notes,
            "grouping": self.grouping,
            "sub_datasets": self.sub_datasets,
            "frames": _spread_json(self.frames, self.image_encoders) if self.frames else None,
            "instructions": _spread_json(self.instructions, [self.text_encoder] if self.text_encoder else []),
            "overlap": asdict(self.overlap) if self.overlap else None,
            "splits": [asdict(split) for split in self.splits],
            "map": [asdict(point) for point in self.points],
        }


_GROUPINGS = {
    "instruction": "Each instruction is a sub-dataset, so no task can overlap; name others with --by.",
    "none": "The demos have one instruction, or mostly one each, so they count as one sub-dataset, which has "
    "no disparity; name sub-datasets with --by.",
}


def _spread_json(spread: Dispersion, encoders: list[Encoder]) -> dict[str, Any]:
    named = [{"name": encoder.name, "revision": encoder.revision} for encoder in encoders]
    return {"encoders": named, **asdict(spread.headline), **asdict(spread)}


def _worst_first(splits: list[Fragmentation]) -> list[Fragmentation]:
    def severity(split: Fragmentation) -> tuple[bool, bool, float]:
        if not (split.lines_up and split.alignment):
            return False, False, 0.0
        return True, split.overlap.components > 1, split.alignment.nmi - split.alignment.nmi_by_chance

    return sorted(splits, key=severity, reverse=True)


def _describe_split(split: Fragmentation) -> str:
    subject = "The first frames" + ("" if split.sub_dataset is None else f" of “{split.sub_dataset}”")
    sizes = [len(fragment.episodes) for fragment in split.fragments]
    if sum(sizes) < 2 * clustering.SMALLEST:
        return f"{subject} are too few to look for fragments, which takes {2 * clustering.SMALLEST}."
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
