"""Imports a source into a study. Everything but the images is checked before anything is written."""

import itertools
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets import log
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.importers import discovery, labels, new_study, resolution, slots, tag_table
from robot_stack.datasets.importers.demo import ImportedDemo
from robot_stack.datasets.importers.options import ImportOptions
from robot_stack.datasets.importers.source_episode import Location, ReadFailure, printable, split_failures
from robot_stack.datasets.info import TWO_PIPERS, EpisodeInfo, view_fingerprint
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot


@dataclass
class ImportResult:
    imported: list[ImportedDemo] = field(default_factory=list)
    skipped: list[Location] = field(default_factory=list)
    """The episodes that the study already has."""
    refused: list[ReadFailure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def import_episodes(
    source: Path, root: Path, options: ImportOptions, listener: Listener = ignore
) -> ImportResult:
    """Adds the episodes that the study at `root` lacks, so a second run resumes the first."""
    result = ImportResult()
    notes: list[str] = []
    study, demos = _prepare(source, root, options, result, notes)
    root.mkdir(parents=True, exist_ok=True)
    with study.paths.lock("import"):
        if not study.paths.spec.exists():
            result.notes.append(new_study.write(study))
        _add(source, options, _not_yet_imported(demos, study.store, result), study.store, result, listener)
    if result.imported:
        repairs = resolution.repairs(demo.recording for demo in result.imported)
        result.notes += [*dict.fromkeys(notes), *repairs, *_warnings(study.store, result.imported)]
    return result


def _prepare(
    source: Path, root: Path, options: ImportOptions, result: ImportResult, notes: list[str]
) -> tuple[Study, list[ImportedDemo]]:
    """Reads, checks and labels the source's episodes, without writing anything."""
    if source.resolve() == root.resolve():
        raise InputError(f"{root} is the source too; choose another folder for the study.")
    study = Study.open(root) if (root / SPEC_FILE).exists() else None
    found = discovery.find(source, options.keys, ignoring=root, notes=notes)
    recordings, unread = split_failures(found)
    resolved, unresolved = resolution.resolve(recordings, options, notes)
    result.refused += [*unread, *unresolved]
    factors = study.design.factors if study else {}
    rows = tag_table.read(options.table, found, factors, notes) if options.table else {}
    labelled = [
        labels.label(each, rows.get(each.recording.location, {}), options, notes) for each in resolved
    ]
    if study:
        study.store.check_robots(each.robot for each in resolved)
        study.store.check_models(each.model for each in resolved)
    is_new, study = study is None, study or new_study.draft(root, labelled)
    demos = []
    for demo in labels.match_study(labelled, study):
        named = None if is_new else next(iter(study.design.cameras_for(demo.tags).values()), None)
        demos.append(replace(demo, image_slots=slots.for_all_cameras(demo, named, options, notes)))
    study = new_study.with_images(study, demos) if is_new else study
    so_far = study.store.first_image_slots()
    return study, [
        replace(demo, image_slots=slots.fitted(demo, study.design.cameras_for(demo.tags) or so_far, notes))
        for demo in demos
    ]


def _not_yet_imported(
    demos: Sequence[ImportedDemo], store: EpisodeStore, result: ImportResult
) -> list[ImportedDemo]:
    entries = [each for each in store.catalogue().entries if each.status in ("kept", "rejected")]
    ids, fingerprints = {entry.id for entry in entries}, {entry.fingerprint for entry in entries}
    pruned = store.log.decisions().pruned_rejects()
    ids, fingerprints = ids | pruned.keys(), fingerprints | set(pruned.values())
    firsts: dict[str, ImportedDemo] = {}
    for demo in demos:
        recording = demo.recording
        first = firsts.get(recording.fingerprint)
        is_ours = recording.exported and recording.exported.source in ids
        if recording.fingerprint in fingerprints or is_ours:
            result.skipped.append(recording.location)
        elif first:
            result.skipped.append(recording.location)
            original = first.recording.location.name
            result.notes.append(f"Skipped {recording.location.name}, a copy of {original}.")
        else:
            firsts[recording.fingerprint] = demo
    return list(firsts.values())


def _add(
    source: Path,
    options: ImportOptions,
    demos: Sequence[ImportedDemo],
    store: EpisodeStore,
    result: ImportResult,
    listener: Listener,
) -> None:
    drafts, session = store.paths.drafts / "import", uuid.uuid4().hex
    shutil.rmtree(drafts, ignore_errors=True)
    used = {Slot(Cell(entry.tags), entry.index) for entry in store.catalogue().kept}
    for done, demo in enumerate(demos, 1):
        location = demo.recording.location
        with EpisodeWriter(drafts / f"{demo.id}.h5") as writer:
            try:
                demo.write(writer)
            except InputError as error:
                result.refused.append(ReadFailure(location, str(error)))
                continue
            if not result.imported:  # Only now, so that an import that adds nothing is not logged.
                ids = tuple(each.id for each in demos)
                store.log.append(log.Added(how="import", source=printable(source.absolute()), episodes=ids))
            index = next(index for index in itertools.count() if Slot(demo.tags, index) not in used)
            store.add_recording(writer, _relinked(demo.info(index, session, options), store))
        used.add(Slot(demo.tags, index))
        result.imported.append(demo)
        listener(Progress(done, len(demos), location.name))


def _relinked(info: EpisodeInfo, store: EpisodeStore) -> EpisodeInfo:
    """Points an augmented episode at its source's new id. An export lists sources first."""
    if (made := info.derivation) is None:
        return info
    for entry in store.catalogue().entries:
        if entry.status != "undone" and entry.fingerprint == view_fingerprint(made.source, entry.camera):
            link = {"source": entry.id, "source_tags": entry.tags, "source_instruction": entry.instruction}
            return info.model_copy(update={"derivation": made.model_copy(update=link)})
    return info


def _warnings(store: EpisodeStore, demos: Sequence[ImportedDemo]) -> Iterator[str]:
    ids = {demo.id for demo in demos}
    protected, filling = store.count_held_out(ids)
    if protected:
        yield f"Held-out cells got {protected} of the episodes; audits, training and exports leave those out."
    if filling:
        yield f"{filling} episodes were augmented to fill held-out cells, and training uses them."
    if flawed := [entry for entry in store.catalogue().kept if entry.id in ids and entry.recorded.flaws]:
        yield (
            f"{len(flawed)} episodes are flawed, as in {flawed[0].name}: {flawed[0].recorded.flaws[0]}. "
            "`robot-stack episodes list --flawed` shows them."
        )
    for robot in sorted({demo.recording.robot for demo in demos if demo.robot in ("piper", TWO_PIPERS)}):
        if robot and "piper" not in robot.lower():
            yield f"The source calls its robot {robot!r:.40}, and you said that it is a PIPER; check that."
    for rate_hz in sorted({demo.rate_hz for demo in demos} - {store.design.rate_hz}):
        yield f"Episodes keep their {rate_hz:g} Hz, and are read at the study's {store.design.rate_hz:g} Hz."
