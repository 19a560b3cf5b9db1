"""Retags, rejects and restores demos. Each is one line of the log, and no episode's file changes."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from robot_stack.core import files
from robot_stack.core.errors import InputError, unknown
from robot_stack.data import log
from robot_stack.data.catalogue import Entry, Unreadable
from robot_stack.data.inspection import Inspector
from robot_stack.data.study import Study, next_path

MAX_TEXT_LENGTH = 1000


def retag(study: Study, entries: Sequence[Entry], tags: Mapping[str, str], instruction: str | None) -> int:
    """Gives how many it changed, as do the next two."""
    if instruction is not None and not 0 < len(instruction.strip()) <= MAX_TEXT_LENGTH:
        raise InputError(f"--instruction takes from 1 to {MAX_TEXT_LENGTH} characters.")
    taggings = {}
    for entry in entries:
        if entry.status == "set_aside":
            raise InputError(f"{entry.name} is set aside; restore it first.")
        tagging = _tagging(study, entry, tags, instruction)
        if tagging != log.Tagging(tags=entry.tags, instruction=entry.instruction, camera=entry.camera):
            taggings[entry.id] = tagging
    if taggings:
        study.record(log.Retagged(episodes=tuple(taggings), taggings=taggings))
    return len(taggings)


def reject(study: Study, chosen: Sequence[Entry | Unreadable], reason: str) -> int:
    ids = tuple(dict.fromkeys(each.id for each in chosen if each.status == "kept"))
    if ids:
        study.record(log.Rejected(episodes=ids, reason=reason[:MAX_TEXT_LENGTH]))
    return len(ids)


def restore(study: Study, entries: Sequence[Entry]) -> int:
    """A take that was set aside becomes the study's next demo, if it is whole."""
    entries = [entry for entry in entries if entry.status != "kept"]
    aside = [entry for entry in entries if entry.status == "set_aside"]
    with closing(Inspector()) as inspector:
        for entry in aside:
            study.check_tags(inspector.inspect(entry.path).tags, entry.path)
    if aside:
        study.record(log.Added(how="restore", source="set-aside", episodes=tuple(each.id for each in aside)))
    for entry in aside:
        files.commit(entry.path, next_path(study.episodes_dir, entry.id))
    if rejected := tuple(entry.id for entry in entries if entry.status != "set_aside"):
        study.record(log.Restored(episodes=rejected))
    return len(entries)


def undo(study: Study) -> log.Change:
    """Takes back the latest change that is still in force, and gives it."""
    if not (changes := study.decisions().in_force):
        raise InputError(f"{study.root} has no retag, rejection, restore, merge or import to undo.")
    study.record(log.Undone(of=changes[-1].id))
    return changes[-1]


def _tagging(study: Study, entry: Entry, tags: Mapping[str, str], instruction: str | None) -> log.Tagging:
    design = study.design
    old = {name: value for name, value in entry.tags.items() if name in design.factors}
    cell = study.check_tags({**old, **tags}, entry.name)
    # Words that the study's pattern did not make are someone's own, and stay.
    if instruction is None and study.is_planned and old.keys() == cell.keys():
        is_patterned = entry.instruction == study.spec.instruction_for(old)
        instruction = study.spec.instruction_for(cell) if is_patterned else None
    camera = entry.camera
    if (factor := design.camera_factor) and cell[factor] != old.get(factor):
        recorded = entry.open().cameras()
        if cell[factor] in recorded:
            camera = cell[factor]
        elif entry.fingerprint is None:  # An import's cameras need not be named after its tags.
            raise InputError(f"{entry.name} has an {unknown('camera', cell[factor], recorded)}")
    return log.Tagging(tags=dict(cell), instruction=(instruction or entry.instruction).strip(), camera=camera)
