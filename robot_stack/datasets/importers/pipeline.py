"""Imports a source into a study. Everything but the images is checked before anything is written."""

import itertools
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets import log
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.importers import discovery, labels, new_study, resolution, tag_table
from robot_stack.datasets.importers.demo import ImportedDemo
from robot_stack.datasets.importers.options import ImportOptions
from robot_stack.datasets.importers.source_episode import Location, ReadFailure, printable, split_failures
from robot_stack.datasets.info import EpisodeInfo, view_fingerprint
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell


@dataclass(frozen=True)
class ImportPlan:
    """An import that has been checked, and not begun."""

    source: Path
    study: Study
    options: ImportOptions
    demos: Sequence[ImportedDemo]
    refused: Sequence[ReadFailure]
    notes: Sequence[str]


@dataclass
class ImportResult:
    imported: list[ImportedDemo] = field(default_factory=list)
    skipped: list[Location] = field(default_factory=list)
    """The episodes that the study already has."""
    refused: list[ReadFailure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_import(source: Path, root: Path, options: ImportOptions) -> ImportPlan:
    if source.resolve() == root.resolve():
        raise InputError(f"{root} is the source too; choose another folder for the study.")
    study = Study.open(root) if (root / SPEC_FILE).exists() else None
    notes: list[str] = []
    results = discovery.find(source, ignoring=root)
    recordings, unread = split_failures(results)
    resolved, unresolved = resolution.resolve(recordings, options, notes)
    factors = study.design.factors if study else {}
    rows = tag_table.read(options.table, results, factors, notes) if options.table else {}
    gathered = [
        labels.label_of(each.recording, rows.get(each.recording.location, {}), options, notes)
        for each in resolved
    ]
    known = study.store.known_values() if study else {}
    if study:
        study.store.check_robots(each.robot for each in resolved)
    study = study or new_study.draft(root, resolved, gathered)
    demos = []
    for episode, label in zip(resolved, labels.match_study(gathered, study, known), strict=True):
        camera = resolution.policy_camera(
            episode, label.tags.get(study.design.camera_factor or ""), options, notes
        )
        demos.append(ImportedDemo(episode, Cell(label.tags), label.instruction, camera))
    return ImportPlan(source, study, options, demos, [*unread, *unresolved], list(dict.fromkeys(notes)))


def run_import(plan: ImportPlan, listener: Listener = ignore) -> ImportResult:
    """Adds the demos that the study lacks, so a second run resumes the first."""
    study, result = plan.study, ImportResult(refused=list(plan.refused))
    study.root.mkdir(parents=True, exist_ok=True)
    with study.paths.lock("import"):
        if not (study.root / SPEC_FILE).exists():
            result.notes.append(new_study.write(study))
        drafts = study.paths.drafts / "import"
        shutil.rmtree(drafts, ignore_errors=True)
        _add(plan, _not_yet_imported(plan.demos, study.store, result), drafts, result, listener)
    if result.imported:
        result.notes += [*plan.notes, *_warnings(study.store, result.imported)]
    return result


def _not_yet_imported(
    demos: Sequence[ImportedDemo], store: EpisodeStore, result: ImportResult
) -> list[ImportedDemo]:
    entries = [each for each in store.catalogue().entries if each.status in ("kept", "rejected")]
    ids, fingerprints = {entry.id for entry in entries}, {entry.fingerprint for entry in entries}
    firsts: dict[str, ImportedDemo] = {}
    for demo in demos:
        recording = demo.episode.recording
        first = firsts.get(recording.fingerprint)
        is_ours = recording.exported and recording.exported.origin.source in ids
        if recording.fingerprint in fingerprints or is_ours:
            result.skipped.append(recording.location)
        elif first:
            result.skipped.append(recording.location)
            original = first.episode.recording.location.name
            result.notes.append(f"Skipped {recording.location.name}, a copy of {original}.")
        else:
            firsts[recording.fingerprint] = demo
    return list(firsts.values())


def _add(
    plan: ImportPlan, demos: Sequence[ImportedDemo], drafts: Path, result: ImportResult, listener: Listener
) -> None:
    study, session = plan.study, uuid.uuid4().hex
    used: defaultdict[Cell, set[int]] = defaultdict(set)
    for entry in study.store.catalogue().kept:
        used[Cell(entry.tags)].add(entry.index)
    for done, demo in enumerate(demos, 1):
        location = demo.episode.recording.location
        with EpisodeWriter(drafts / f"{demo.id}.h5") as writer:
            try:
                demo.write(writer)
            except InputError as error:
                result.refused.append(ReadFailure(location, str(error)))
                continue
            if not result.imported:  # Only now, so that an import that adds nothing is not logged.
                source, ids = printable(plan.source.absolute()), tuple(each.id for each in demos)
                study.log.append(log.Added(how="import", source=source, episodes=ids))
            index = next(index for index in itertools.count() if index not in used[demo.cell])
            study.store.admit(writer, _relinked(demo.info(index, session, plan.options), study.store))
        used[demo.cell].add(index)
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
    for robot in sorted({demo.episode.recording.robot for demo in demos if demo.episode.robot == "piper"}):
        if robot and "piper" not in robot.lower():
            yield f"The source calls its robot {robot!r:.40}, and you said that it is a PIPER; check that."
    for rate_hz in sorted({demo.episode.rate_hz for demo in demos} - {store.design.rate_hz}):
        yield f"Episodes keep their {rate_hz:g} Hz, and are read at the study's {store.design.rate_hz:g} Hz."
