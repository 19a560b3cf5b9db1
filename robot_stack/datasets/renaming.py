"""Renames one of a factor's values, as one line of the log. `renames.py` applies it where things are read."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from robot_stack.core.errors import InputError, unknown
from robot_stack.datasets import log
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.manifest import MANIFEST_FILE, read_manifest
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.renames import Renames
from robot_stack.datasets.study import Study
from robot_stack.design.names import MAX_NAME_LENGTH, placeholders, words_of
from robot_stack.design.spec import Design
from robot_stack.design.tasks.pick_and_place import PickAndPlace
from robot_stack.robot.config.measured import position_of

_WRITERS = ("collect", "evaluate", "import", "merge", "augment")


@dataclass(frozen=True)
class RenameResult:
    change: log.Renamed
    holders: Counter[str]
    """How many things of each kind had the old name, such as `{"demo": 20, "bridge": 1}`."""
    not_reworded: int
    """How many demos have the old name in an instruction that no template made."""
    is_drawn: bool
    """Whether the simulator has drawn the value, which it does by its name."""


def rename(study: Study, factor: str, old: str, new: str) -> RenameResult:
    """If `new` is in use already, the two values become one."""
    if factor not in study.design.factors:
        raise InputError(f"{study.paths.spec} has an {unknown('factor', factor, study.design.factors)}")
    if not 0 < len(new) <= MAX_NAME_LENGTH or new != new.strip() or not new.isprintable():
        raise InputError(
            f"A value has 1 to {MAX_NAME_LENGTH} printable characters, and no space at its ends."
        )
    if old == new:
        raise InputError(f"{old!r} is its name already; give another as NEW.")
    with study.paths.lock_all(*_WRITERS, "curation"):
        renames, change = study.log.renames(), _change(study.design, factor, old, new)
        _check_names(study, renames, change)
        uses = Counter(_uses(study, change, renames))
        holders, rivals = (Counter({k: n for (k, name), n in uses.items() if name == v}) for v in (old, new))
        if not holders:
            problem = unknown(f"{factor} value", old, dict.fromkeys(name for _, name in uses) or ["none"])
            raise InputError(f"{study.root} has stored nothing with the {problem}")
        entries = list(_entries(study, renames))
        if rivals:
            _check_merge(study, change, entries, holders, rivals)
        ids = tuple(entry.id for entry in entries if entry.tags.get(factor) == old)
        keeps_seed = not rivals or bool(holders["trial"])
        change = change.model_copy(update={"episodes": ids, "merges": bool(rivals), "keeps_seed": keeps_seed})
        study.log.append(change)
    is_simulated = any(entry.recorded.robot in ("piper-twin", "piper-emulated") for entry in entries)
    is_drawn = is_simulated and (change.names_object or change.names_background)
    return RenameResult(change, holders, _count_not_reworded(study, change), is_drawn)


def is_stored_under_new_name(study: Study, change: log.Renamed) -> bool:
    """Whether anything has been stored with the new name since the rename, which an undo must rename back."""
    others = Renames(tuple(step for step in study.log.renames().steps if step.id != change.id))
    return not change.merges and any(name == change.new for _, name in _uses(study, change, others))


def _change(design: Design, factor: str, old: str, new: str) -> log.Renamed:
    """The entry says what else the value names, so that later edits of `study.yaml` cannot alter the past."""
    texts, task_factors = (
        [text for task in design.tasks for text, _ in task.phrasings()],
        design.names("task"),
    )
    target = background = None
    if isinstance(design, PickAndPlace):
        target, background = design.target_factor, design.background_factor
        texts, task_factors = [*texts, design.instruction], [target]
    return log.Renamed(
        episodes=(),
        factor=factor,
        old=old,
        new=new,
        templates=tuple(dict.fromkeys(text for text in texts if factor in placeholders(text))),
        task_part=task_factors.index(factor) if factor in task_factors else None,
        names_object=factor == target,
        names_background=factor == background,
        names_camera=factor in design.slot_factors.values(),
        positions_of=tuple(camera for camera, name in design.camera_positions.items() if name == factor),
    )


def _check_names(study: Study, renames: Renames, change: log.Renamed) -> None:
    factor, old, new = change.factor, change.old, change.new
    if (now := renames.value(factor, old)) != old:
        advice = "nothing is left to do" if now == new else "give that as OLD"
        raise InputError(f"{factor}={old} has been renamed to {now} already; {advice}.")
    if (now := renames.value(factor, new)) not in (new, old):
        raise InputError(
            f"{factor}={new} is the former name of {now}, and older files still mean that by it; "
            "choose another name. To swap two values' demos, undo that rename and use `episodes retag`."
        )
    if change.names_camera and not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", new):
        raise InputError(f"{factor} names a camera; use letters, digits and '_', and start with a letter.")


def _check_merge(
    study: Study,
    change: log.Renamed,
    entries: list[CatalogueEntry],
    holders: Counter[str],
    rivals: Counter[str],
) -> None:
    both, has_trials = {change.old, change.new}, any(each.recorded.policy for each in entries)
    if together := next((each for each in entries if both <= _shown(each, change)), None):
        problem = f"{together.name} has both, so they are two things"
    elif holders["reference image"] and rivals["reference image"]:
        problem = "each has reference images of its own"
    elif has_trials and all(each["trial"] or each["manifest"] for each in (holders, rivals)):
        problem = "that would change which cells count as seen in the trials that were run"
    else:
        return
    raise InputError(
        f"{change.factor}={change.new} is in use, and {change.old} cannot be merged into it, as {problem}; "
        f"choose a name that {SPEC_FILE} has not had, or move single demos with `episodes retag`."
    )


def _entries(study: Study, renames: Renames) -> Iterator[CatalogueEntry]:
    paths = study.paths
    for folder in (paths.episodes, paths.set_aside, paths.trials, paths.voided):
        yield from study.store.catalogue(folder, renames).entries


def _shown(entry: CatalogueEntry, change: log.Renamed) -> set[str]:
    """The objects on the episode's table or its cameras, if the factor names those."""
    recorded = entry.recorded
    return {*recorded.objects * change.names_object, *recorded.cameras * change.names_camera}


def _uses(study: Study, change: log.Renamed, renames: Renames) -> Iterator[tuple[str, str]]:
    """Each stored thing's kind, once with each value of the factor that it holds."""
    factor = change.factor
    for entry in _entries(study, renames):
        kind = "trial" if entry.recorded.policy else "demo"
        yield from [(kind, entry.tags[factor])] if factor in entry.tags else ()
        yield from (("other episode", name) for name in _shown(entry, change) - {entry.tags.get(factor)})
    manifests = [*study.paths.manifests.glob("*.json"), *study.root.glob(f"checkpoints/*/{MANIFEST_FILE}")]
    bridges = study.log.accepted_bridges()
    listed = {
        "manifest": [[cell.factors for cell in each.cells] for each in map(read_manifest, manifests)],
        "bridge": [[addition.factors for addition in bridge.add] for bridge in bridges],
    }
    for kind, holders in listed.items():
        for cells in holders:
            yield from {(kind, renames.value(factor, cell[factor])) for cell in cells if factor in cell}
    for image in study.paths.views.glob("*/*.jpg"):
        camera = (view := renames.view(image.parent.name)).partition("@")[0]
        if change.names_camera:
            yield "reference image", camera
        elif camera in change.positions_of and (position := position_of(view)):
            yield "reference image", position


def _count_not_reworded(study: Study, change: log.Renamed) -> int:
    old, new = (re.compile(rf"\b{re.escape(words_of(name))}\b", re.I) for name in (change.old, change.new))
    demos = (each for each in study.store.catalogue().kept if each.tags.get(change.factor) == change.new)
    return sum(bool(old.search(each.instruction) and not new.search(each.instruction)) for each in demos)
