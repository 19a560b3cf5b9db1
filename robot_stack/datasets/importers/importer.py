"""Imports a source into a study. All but the images is checked before anything is written."""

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
from robot_stack.datasets.importers import labels, new_study, readings, sources, tag_table
from robot_stack.datasets.importers.demo import Demo
from robot_stack.datasets.importers.options import Options
from robot_stack.datasets.importers.source_episode import Place, Refusal, printable, sort_out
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
    options: Options
    demos: Sequence[Demo]
    refused: Sequence[Refusal]
    notes: Sequence[str]


@dataclass
class Result:
    imported: list[Demo] = field(default_factory=list)
    skipped: list[Place] = field(default_factory=list)
    """Those that the study has already."""
    refused: list[Refusal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def propose(source: Path, root: Path, options: Options) -> ImportPlan:
    if source.resolve() == root.resolve():
        raise InputError(f"{root} is the source too; choose another folder for the study.")
    study = Study.open(root) if (root / SPEC_FILE).exists() else None
    notes: list[str] = []
    findings = sources.find(source, ignoring=root)
    recordings, unread = sort_out(findings)
    settled, unfit = readings.settle(recordings, options, notes)
    factors = study.design.factors if study else {}
    rows = tag_table.read(options.table, findings, factors, notes) if options.table else {}
    gathered = [
        labels.gather(each.recording, rows.get(each.recording.place, {}), options, notes) for each in settled
    ]
    known = study.store.known_values() if study else {}
    if study:
        study.store.check_robots(each.robot for each in settled)
    study = study or new_study.draft(root, settled, gathered)
    demos = []
    for reading, label in zip(settled, labels.fit(gathered, study, known), strict=True):
        camera = readings.shown_camera(
            reading, label.tags.get(study.design.camera_factor or ""), options, notes
        )
        demos.append(Demo(reading, Cell(label.tags), label.instruction, camera))
    return ImportPlan(source, study, options, demos, [*unread, *unfit], list(dict.fromkeys(notes)))


def carry_out(proposal: ImportPlan, listener: Listener = ignore) -> Result:
    """Adds the demos that the study lacks, so a second run resumes the first."""
    study, result = proposal.study, Result(refused=list(proposal.refused))
    study.root.mkdir(parents=True, exist_ok=True)
    with study.paths.lock("import"):
        if not (study.root / SPEC_FILE).exists():
            result.notes.append(new_study.write(study))
        drafts = study.paths.drafts / "import"
        shutil.rmtree(drafts, ignore_errors=True)
        _add(proposal, _lacking(proposal.demos, study.store, result), drafts, result, listener)
    if result.imported:
        result.notes += [*proposal.notes, *_cautions(study.store, result.imported)]
    return result


def _lacking(demos: Sequence[Demo], store: EpisodeStore, result: Result) -> list[Demo]:
    entries = [each for each in store.catalogue().entries if each.status in ("kept", "rejected")]
    ids, fingerprints = {entry.id for entry in entries}, {entry.fingerprint for entry in entries}
    firsts: dict[str, Demo] = {}
    for demo in demos:
        recording = demo.reading.recording
        first = firsts.get(recording.fingerprint)
        is_ours = recording.exported and recording.exported.origin.source in ids
        if recording.fingerprint in fingerprints or is_ours:
            result.skipped.append(recording.place)
        elif first:
            result.skipped.append(recording.place)
            original = first.reading.recording.place.name
            result.notes.append(f"Skipped {recording.place.name}, a copy of {original}.")
        else:
            firsts[recording.fingerprint] = demo
    return list(firsts.values())


def _add(
    proposal: ImportPlan, demos: Sequence[Demo], drafts: Path, result: Result, listener: Listener
) -> None:
    study, sitting = proposal.study, uuid.uuid4().hex
    taken: defaultdict[Cell, set[int]] = defaultdict(set)
    for entry in study.store.catalogue().kept:
        taken[Cell(entry.tags)].add(entry.index)
    for done, demo in enumerate(demos, 1):
        place = demo.reading.recording.place
        with EpisodeWriter(drafts / f"{demo.id}.h5") as writer:
            try:
                demo.write(writer)
            except InputError as error:
                result.refused.append(Refusal(place, str(error)))
                continue
            if not result.imported:  # No sooner, or `undo` could meet an import that added nothing.
                source, ids = printable(proposal.source.absolute()), tuple(each.id for each in demos)
                study.log.append(log.Added(how="import", source=source, episodes=ids))
            index = next(index for index in itertools.count() if index not in taken[demo.cell])
            study.store.admit(writer, _relinked(demo.info(index, sitting, proposal.options), study.store))
        taken[demo.cell].add(index)
        result.imported.append(demo)
        listener(Progress(done, len(demos), place.name))


def _relinked(info: EpisodeInfo, store: EpisodeStore) -> EpisodeInfo:
    """An augmented episode's source has a new id here. An export has it first."""
    if (made := info.derivation) is None:
        return info
    for entry in store.catalogue().entries:
        if entry.status != "undone" and entry.fingerprint == view_fingerprint(made.source, entry.camera):
            link = {"source": entry.id, "source_tags": entry.tags, "source_instruction": entry.instruction}
            return info.model_copy(update={"derivation": made.model_copy(update=link)})
    return info


def _cautions(store: EpisodeStore, demos: Sequence[Demo]) -> Iterator[str]:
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
    for robot in sorted({demo.reading.recording.robot for demo in demos if demo.reading.robot == "piper"}):
        if robot and "piper" not in robot.lower():
            yield f"The source calls its robot {robot!r:.40}, and you said that it is a PIPER; check that."
    for rate_hz in sorted({demo.reading.rate_hz for demo in demos} - {store.design.rate_hz}):
        yield f"Episodes keep their {rate_hz:g} Hz, and are read at the study's {store.design.rate_hz:g} Hz."
