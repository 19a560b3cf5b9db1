"""Retags, rejects, restores and merges demos, and undoes changes. Each is one line of the log."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing

from robot_stack.core.errors import InputError, RobotStackError, unknown
from robot_stack.core.grouping import group_by
from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets import log, renaming
from robot_stack.datasets.catalogue import CatalogueEntry, Unreadable
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.inspection import Inspector
from robot_stack.datasets.study import Study
from robot_stack.datasets.tables.spelling import Spelling
from robot_stack.design.cell import Cell
from robot_stack.design.names import MAX_NAME_LENGTH

MAX_TEXT_LENGTH = 1000
_LOCK_TIMEOUT_S = 10


def retag(
    study: Study, entries: Sequence[CatalogueEntry], tags: Mapping[str, str], instruction: str | None
) -> int:
    """Gives the demos new tags or a new instruction. Returns how many of them changed."""
    if instruction is not None and not 0 < len(instruction.strip()) <= MAX_TEXT_LENGTH:
        raise InputError(f"--instruction: an instruction takes from 1 to {MAX_TEXT_LENGTH} characters.")
    if any(len(value) > MAX_NAME_LENGTH for value in tags.values()):
        raise InputError(f"--tag: a value has at most {MAX_NAME_LENGTH} characters; shorten it.")
    known, taggings = study.store.known_values(), {}
    tags = {name: Spelling(known.get(name, ()))(value) for name, value in tags.items()}
    for entry in [entry for entry in entries if entry.derivation is None] or entries:
        if entry.status == "set_aside":
            raise InputError(f"{entry.name} is set aside; restore it first.")
        if entry.derivation:
            raise InputError(
                f"{entry.name} is augmented; retag its source, and run `robot-stack augment` again."
            )
        if entry.recorded.policy:
            raise InputError(f"{entry.name} is a trial, and keeps its tags; reject it to have it run again.")
        tagging = _tagging(study, entry, tags, instruction)
        if tagging != log.Tagging(tags=entry.tags, instruction=entry.instruction, camera=entry.camera):
            taggings[entry.id] = tagging
    if taggings:
        study.log.append(log.Retagged(episodes=tuple(taggings), taggings=taggings))
    return len(taggings)


def reject(study: Study, chosen: Sequence[CatalogueEntry | Unreadable], reason: str) -> int:
    ids = tuple(dict.fromkeys(each.id for each in chosen if each.status == "kept"))
    if ids:
        study.log.append(log.Rejected(episodes=ids, reason=reason[:MAX_TEXT_LENGTH]))
    return len(ids)


def restore(study: Study, entries: Sequence[CatalogueEntry]) -> int:
    """Makes episodes count again, and returns how many. One that was set aside becomes the next demo."""
    with study.paths.lock("curation", _LOCK_TIMEOUT_S):
        return _restore(study, [entry for entry in entries if entry.status != "kept"])


def _restore(study: Study, entries: Sequence[CatalogueEntry]) -> int:
    for entry in (entry for entry in entries if not entry.path.exists()):
        raise InputError(f"{entry.name} has just been pruned or moved, so nothing was restored.")
    aside = [entry for entry in entries if entry.status == "set_aside"]
    counted = {entry.fingerprint: entry for entry in study.store.catalogue().kept}
    for entry in entries:
        if entry.derivation and entry.status == "undone":
            raise InputError(
                f"{entry.name} is augmented, and {entry.reason}; run `robot-stack augment` again."
            )
        if (duplicate := counted.setdefault(entry.fingerprint, entry)) is not entry:
            raise InputError(f"{entry.name} is the same demo as {duplicate.name}, and only one may count.")
    study.store.check_robots(entry.recorded.robot for entry in entries if not entry.recorded.policy)
    study.store.check_models(entry.recorded.arm_model for entry in entries if not entry.recorded.policy)
    _check_not_rerun(study, entries)
    with closing(Inspector()) as inspector:
        for entry in aside:
            inspector.inspect(entry.path)
            study.store.check_tags(entry.tags, entry.path)
    if entries:
        ids, ids_aside = (tuple(entry.id for entry in each) for each in (entries, aside))
        study.log.append(log.Restored(episodes=ids, from_set_aside=ids_aside))
    for entry in aside:
        study.store.add_file(entry.path, entry.id)
    return len(entries)


def undo(study: Study, *, only_import: bool = False) -> log.Change:
    """Undoes the latest change that has not been undone, and returns it."""
    with study.paths.lock("curation", _LOCK_TIMEOUT_S):
        changes = study.log.decisions().in_force
        if only_import:
            changes = [each for each in changes if isinstance(each, log.Added) and each.how == "import"]
        if not changes:
            kinds = "import" if only_import else "retag, rejection, score or other change"
            raise InputError(f"{study.root} has no {kinds} to undo.")
        return _undo(study, changes[-1])


def undo_named(study: Study, change_id: str) -> log.Change:
    """Undoes the change with this id, and returns it.

    Scores and marks can be undone in any order. Any other change must be the `latest_edit`.
    """
    with study.paths.lock("curation", _LOCK_TIMEOUT_S):
        decisions = study.log.decisions()
        change = next((each for each in decisions.in_force if each.id == change_id), None)
        if change is None:
            raise RobotStackError("That change is no longer in force, so nothing was undone.")
        if change.is_edit and change is not decisions.latest_edit:
            raise RobotStackError(f"That {change.noun} is no longer the latest change; nothing was undone.")
        return _undo(study, change)


def _undo(study: Study, change: log.Change) -> log.Change:
    if isinstance(change, log.Rejected):
        trials = study.store.catalogue(study.paths.trials).entries
        _check_not_rerun(study, [entry for entry in trials if entry.id in change.episodes])
    back = isinstance(change, log.Renamed) and renaming.is_stored_under_new_name(study, change)
    study.log.append(log.Undone(of=change.id, renames_back=back))
    return change


def withdraw_bridge(study: Study, bridge_id: str | None = None) -> log.BridgeAccepted:
    """Takes the latest bridge out of the plan, and returns it. Demos that were recorded for it stay.

    If `bridge_id` is given, it must be that bridge's.
    """
    with study.paths.lock("curation", _LOCK_TIMEOUT_S):
        if not (bridges := study.log.accepted_bridges()):
            raise InputError(f"{study.root} has no accepted bridge to withdraw.")
        *earlier, latest = bridges
        if bridge_id not in (None, latest.id):
            raise RobotStackError("That bridge is no longer the latest one; nothing was withdrawn.")
        _check_unused(study, _new_values(study, [latest]) - _new_values(study, earlier))
        study.log.append(log.Undone(of=latest.id))
    return latest


def _new_values(study: Study, bridges: Sequence[log.BridgeAccepted]) -> set[tuple[str, str]]:
    """The factor and the value of each tag that is valid only because one of these bridges has it."""
    renames, listed = study.log.renames(), {name: each.values for name, each in study.design.factors.items()}
    tags = (tag for bridge in bridges for each in bridge.add for tag in renames.tags(each.factors).items())
    return {(factor, value) for factor, value in tags if listed.get(factor) and value not in listed[factor]}


def _check_unused(study: Study, values: set[tuple[str, str]]) -> None:
    for entry in (*study.store.catalogue().kept, *study.store.catalogue(study.paths.trials).kept):
        for factor, value in values & entry.tags.items():
            raise InputError(
                f"{entry.name} has {factor}={value}, which only this bridge brought; "
                f"list that value in {study.paths.spec}, or reject the episodes that have it."
            )


def _check_not_rerun(study: Study, entries: Sequence[CatalogueEntry]) -> None:
    def trial_key(entry: CatalogueEntry) -> object:
        return entry.recorded.policy, Cell(entry.tags), entry.index, entry.recorded.held_out_instruction

    counted = {trial_key(entry): entry for entry in study.store.catalogue(study.paths.trials).kept}
    for entry in entries:
        if entry.recorded.policy and (rerun := counted.setdefault(trial_key(entry), entry)) is not entry:
            raise InputError(f"{entry.name} has been run again as {rerun.name}; reject that one first.")


def _tagging(
    study: Study, entry: CatalogueEntry, tags: Mapping[str, str], instruction: str | None
) -> log.Tagging:
    design = study.design
    old = {name: value for name, value in entry.tags.items() if name in design.factors}
    cell = study.store.check_tags({**old, **tags}, entry.name)
    # Only an instruction made from the study's template follows the tags. A custom one stays.
    if instruction is None and study.is_planned and old.keys() == cell.keys():
        instruction = study.spec.reword(entry.instruction, old, cell)
    camera = entry.camera
    if (factor := design.camera_factor) and cell[factor] != old.get(factor):
        recorded = entry.open().cameras()
        if cell[factor] in recorded:
            camera = cell[factor]
        elif entry.recorded.source is None:  # An import's cameras need not be named after its tags.
            raise InputError(f"{entry.name} has an {unknown('camera', cell[factor], recorded)}")
    return log.Tagging(tags=dict(cell), instruction=(instruction or entry.instruction).strip(), camera=camera)


def _renames_to_carry(store: EpisodeStore, other: EpisodeStore) -> list[log.Renamed]:
    """The renames of `other` that this study lacks. Its files have the names from before them."""
    ours, theirs, known = store.log.renames(), other.log.renames(), store.known_values()
    carried = []
    for step in {(step.factor, step.old): step for step in theirs.steps}.values():
        factor, old, new = step.factor, step.old, theirs.value(step.factor, step.old)
        if ours.value(factor, old) == ours.value(factor, new):
            continue
        if old in known.get(factor, ()) or ours.value(factor, old) != old:
            raise InputError(
                f"{other.paths.root} has renamed {factor}={old} to {new}, and {store.paths.root} has not; "
                "give that value one name in both with `robot-stack episodes rename`, and merge again."
            )
        fields = step.model_dump(exclude={"id", "at"})
        carried.append(
            log.Renamed(
                **fields
                | {"new": ours.value(factor, new), "episodes": (), "merges": True, "keeps_seed": False}
            )
        )
    return carried


def merge(store: EpisodeStore, other: EpisodeStore, listener: Listener) -> tuple[list[CatalogueEntry], int]:
    """Copies the demos of `other` that are missing here. Returns them, and how many were left out.

    A demo that was rejected and pruned here is left out, and so is whatever was augmented from it.
    """
    with store.paths.lock("merge"):
        ours, theirs = store.catalogue().entries, other.kept()
        present = {entry.id for entry in ours}
        fingerprints = {entry.fingerprint for entry in ours if entry.status != "undone"}
        pruned = store.log.decisions().pruned_rejects()
        fingerprints.update(pruned.values())
        new = [
            entry
            for entry in theirs
            if entry.fingerprint not in fingerprints
            and not (entry.derivation and entry.derivation.source in pruned)
        ]
        carried = _renames_to_carry(store, other) if new else []
        renames = store.log.renames()
        for entry in new:
            store.check_tags(renames.tags(entry.tags), entry.path)
        store.check_robots(entry.recorded.robot for entry in new)
        store.check_models(entry.recorded.arm_model for entry in new)
        missing = [entry for entry in new if entry.id not in present]
        with closing(Inspector()) as inspector:
            for done, entry in enumerate(missing):
                listener(Progress(done, 2 * len(missing), f"Checking {entry.name}"))
                inspector.inspect(entry.path)
        for step in carried:
            store.log.append(step)
        if new:
            spans = {entry.id: entry.span for entry in new if entry.span}
            taggings = {entry.id: entry.tagging for entry in new if entry.tagging}
            ids, source = tuple(entry.id for entry in new), str(other.paths.root.resolve())
            store.log.append(
                log.Added(how="merge", source=source, episodes=ids, taggings=taggings, spans=spans)
            )
        for doubt, doubted in group_by((each for each in new if each.doubt), lambda each: each.doubt).items():
            store.log.append(log.Doubted(episodes=tuple(each.id for each in doubted), cause=doubt))
        draft = store.paths.drafts / "merge.h5"
        for done, entry in enumerate(missing, len(missing)):
            listener(Progress(done, 2 * len(missing), f"Copying {entry.name}"))
            draft.parent.mkdir(exist_ok=True)
            try:
                shutil.copyfile(entry.path, draft)
                store.add_file(draft, entry.id)
            finally:
                draft.unlink(missing_ok=True)
    return new, len(theirs) - len(new)
