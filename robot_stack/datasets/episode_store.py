"""The episode files of a study: which of them count, and how a new one is added."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from robot_stack.core import files
from robot_stack.core.errors import InputError, RobotStackError, unknown
from robot_stack.core.grouping import group_by
from robot_stack.datasets import index
from robot_stack.datasets.catalogue import SHORT_ID, Catalogue, CatalogueEntry
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.info import OTHER_ROBOT, Derivation, EpisodeInfo, kind_of_arm
from robot_stack.datasets.log import Doubted
from robot_stack.datasets.paths import StudyPaths
from robot_stack.datasets.renames import Renames
from robot_stack.datasets.study_log import StudyLog, tag_mismatch
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell
from robot_stack.design.image_slots import MAIN_IMAGE
from robot_stack.design.spec import Design, StudySpec


@dataclass(frozen=True)
class EpisodeStore:
    paths: StudyPaths
    design: Design
    log: StudyLog

    def catalogue(self, folder: Path | None = None, renames: Renames | None = None) -> Catalogue:
        """Lists `folder` (by default `episodes/`), including rejected and unreadable files."""
        folder = folder or self.paths.episodes
        set_aside = folder in (self.paths.set_aside, self.paths.voided)
        return Catalogue.read(folder, self.design.quality, self.log.decisions(renames), set_aside=set_aside)

    def problems(self, catalogue: Catalogue) -> Iterator[RobotStackError]:
        """The errors that would make results wrong: damaged files, copies, mixed robots or outdated tags."""
        yield from (each.error for each in catalogue.unreadable if each.status == "kept")
        firsts: dict[str, CatalogueEntry] = {}
        for entry in catalogue.kept:
            if (first := firsts.setdefault(entry.fingerprint, entry)) is not entry:
                yield InputError(
                    f"{entry.path} is a copy of {first.file} and would count twice; remove or reject one."
                )
        is_demos = all(entry.folder == self.paths.episodes for entry in catalogue.entries[:1])
        if is_demos and (mixed := self._robot_mismatch(entry.recorded.robot for entry in catalogue.kept)):
            yield InputError(f"{mixed}; reject those of one.")
        if is_demos and (mixed := self._model_mismatch(entry.recorded.arm_model for entry in catalogue.kept)):
            yield InputError(f"{mixed}; reject those of one.")
        yield from list(self.log.outdated_names()) or self._tag_mismatches(catalogue.kept, is_demos=is_demos)
        for entry in catalogue.kept:
            if bool(entry.recorded.policy) != (entry.folder.name == "trials"):
                kind, right_folder = ("trial", "trials") if entry.recorded.policy else ("demo", "episodes")
                yield InputError(f"{entry.path} is a {kind}; move it to {right_folder}/.")

    def kept(self, folder: Path | None = None) -> list[CatalogueEntry]:
        """The demos that count, in the order of their recording."""
        catalogue = self.catalogue(folder)
        for problem in self.problems(catalogue):
            raise problem
        return catalogue.kept

    def demos(self) -> list[EpisodeFile]:
        return [self.open_entry(entry) for entry in self.kept()]

    def originals(self) -> list[CatalogueEntry]:
        """The kept demos that were recorded or imported, and not made by `augment`."""
        return [entry for entry in self.kept() if entry.derivation is None]

    def whole_demos(self) -> list[CatalogueEntry]:
        """The `originals` that show their task from its start, which corrections do not."""
        return [entry for entry in self.originals() if entry.recorded.correction is None]

    def trials(self) -> list[EpisodeFile]:
        return [self.open_entry(entry) for entry in self.kept(self.paths.trials)]

    def open_entry(self, entry: CatalogueEntry) -> EpisodeFile:
        """Opens an episode with its current tags. A demo also gets the study's current `images`."""
        episode = entry.open(getattr(self.design, "target_factor", None))
        info = episode.info
        if not (self.design.images and info.camera) or info.trial:
            return episode
        return replace(episode, info=info.with_image_slots(self.image_slots(entry)))

    def first_image_slots(self) -> dict[str, str]:
        """Those of the first demo that has images. Later demos follow them, if the study names no cameras."""
        filmed = (entry for entry in self.catalogue().kept if entry.camera)
        return next((entry.open().info.image_slots for entry in filmed), {})

    def image_slots(self, entry: CatalogueEntry) -> dict[str, str]:
        """The camera of each of a demo's image slots, by the study's current `images` if it has any."""
        if not entry.camera:
            return {}
        own = entry.recorded.images or {MAIN_IMAGE: entry.camera}
        if not self.design.images:
            return own
        slots, recorded = self.design.cameras_for(entry.tags), entry.recorded.cameras or own.values()
        if not entry.recorded.is_imported:
            return slots
        # Another lab's cameras have other names than the rig's.
        return {slot: name if name in recorded else own.get(slot, name) for slot, name in slots.items()}

    def recorded_slots(self, entry: CatalogueEntry) -> dict[str, str]:
        """The demo's `image_slots`, without those whose camera it is known to lack."""
        slots, recorded = self.image_slots(entry), entry.recorded.cameras
        return {slot: camera for slot, camera in slots.items() if camera in recorded or not recorded}

    def is_held_out(self, tags: Mapping[str, str], derivation: Derivation | None = None) -> bool:
        """Whether training must skip a demo: it or its source is held out, and it was not made to fill in."""
        held_out = self.design.held_out
        if derivation is None:
            return tags in held_out
        return derivation.source_tags in held_out or (tags in held_out and not derivation.held_out)

    def outside_held_out(self) -> list[CatalogueEntry]:
        """The kept demos that audits and training may use."""
        return [entry for entry in self.kept() if not self.is_held_out(entry.tags, entry.derivation)]

    def count_held_out(self, ids: Container[str]) -> tuple[int, int]:
        """Of these demos in held-out cells: how many are protected, and how many were made to fill them."""
        inside = [each for each in self.catalogue().kept if each.id in ids and self.is_held_out(each.tags)]
        protected = sum(self.is_held_out(each.tags, each.derivation) for each in inside)
        return protected, len(inside) - protected

    def add_recording(self, writer: EpisodeWriter, info: EpisodeInfo) -> EpisodeFile:
        """Commits the writer's draft as the study's next demo or trial."""
        if info.measurements is None:
            info = info.model_copy(update={"measurements": writer.measure({})})
        with self._numbering():
            path = self._next_path(self.paths.trials if info.trial else self.paths.episodes, info.id)
            writer.commit(info, path)
        return EpisodeFile(path, info)

    def add_file(self, file: Path, episode_id: str) -> None:
        """Moves a finished episode file into the study, as its next demo."""
        with self._numbering():
            files.commit(file, self._next_path(self.paths.episodes, episode_id))

    def set_doubt(
        self, doubt: str | None, robot: str, since_unix_ns: int, until_unix_ns: float = math.inf
    ) -> None:
        """Logs why the angles may be false in what `robot` recorded in that time. None lifts the doubt."""
        known, folders = (
            self.log.decisions().doubts,
            (self.paths.episodes, self.paths.trials, self.paths.set_aside),
        )
        recorded = (entry.recorded for folder in folders for entry in self.catalogue(folder).entries)
        own = (each for each in recorded if each.robot == robot and not (each.is_imported or each.derivation))
        during = (each.id for each in own if since_unix_ns <= each.unix_ns < until_unix_ns)
        if ids := [each for each in during if known.get(each) != doubt]:
            self.log.append(Doubted(episodes=tuple(ids), cause=doubt))

    def in_doubt(self, ids: Container[str]) -> list[CatalogueEntry]:
        """Those of these demos in which the arm's angles may be false."""
        return [entry for entry in self.catalogue().kept if entry.doubt and entry.id in ids]

    def check_robots(self, new: Iterable[str]) -> None:
        if mixed := self._robot_mismatch([*new, *(entry.recorded.robot for entry in self.catalogue().kept)]):
            raise InputError(f"{mixed}; keep them in separate studies.")

    def check_models(self, new: Iterable[str | None]) -> None:
        kept = (entry.recorded.arm_model for entry in self.catalogue().kept)
        if mixed := self._model_mismatch([*new, *kept]):
            raise InputError(f"{mixed}; check which model the arm is, or keep them in separate studies.")

    def known_values(self) -> dict[str, list[str]]:
        """Each factor's values: those in the study's file, and those that bridges brought.

        A factor that lists none has those of the demos.
        """
        factors = self.design.factors
        is_open = not all(factor.values for factor in factors.values())
        tagged = [entry.tags for entry in self.catalogue().kept] if is_open else []
        bridges = self.log.bridges()
        known = {}
        for name, factor in factors.items():
            own = factor.values or (tags[name] for tags in tagged if name in tags)
            known[name] = list(dict.fromkeys([*own, *(cell[name] for cell in bridges)]))
        return known

    def check_tags(self, tags: Mapping[str, str], origin: object, fix: str = "give one") -> Cell:
        """Refuses tags that a demo may not have. `fix` says how to add a missing factor, named by `{}`."""
        factors = self.design.factors
        for name, value in tags.items():
            if name not in factors:
                problem = unknown("factor", name, factors)
                raise InputError(f"{origin}: {problem} A new one goes in {self.paths.spec}.")
            if factors[name].values and value not in factors[name].values:
                known = [*factors[name].values, *(cell[name] for cell in self.log.bridges())]
                if value not in known:
                    problem = unknown(f"{name} value", value, dict.fromkeys(known))
                    raise InputError(f"{origin}: {problem} A new one goes in {self.paths.spec}.")
        if missing := [name for name in factors if name not in tags]:
            raise InputError(
                f"{origin} has no value for the factor {missing[0]!r}; {fix.format(missing[0])}."
            )
        return self.design.cell(tags)

    def _tag_mismatches(self, entries: Iterable[CatalogueEntry], *, is_demos: bool) -> Iterator[InputError]:
        """One error for each way in which tags do not fit `study.yaml`, however many episodes have it."""
        known = self.known_values()
        for mismatch, (first, *others) in group_by(
            entries, lambda entry: tag_mismatch(self.design, entry.tags, known)
        ).items():
            if mismatch:
                can_retag = is_demos and first.tags.keys() != self.design.factors.keys()
                retag = ", or give the demos their new tags with `robot-stack episodes retag`" * can_retag
                more = f" The same goes for {len(others)} more." * bool(others)
                yield InputError(f"{first.path} {mismatch}{retag}.{more}")

    def _next_path(self, folder: Path, episode_id: str) -> Path:
        numbers = index.episode_numbers(folder)
        with suppress(RobotStackError):  # A damaged log must not cost a recording.
            numbers |= self.log.decisions().pruned_numbers(folder)
        return folder / f"{max(numbers, default=-1) + 1:06d}-{episode_id[:SHORT_ID]}.h5"

    def _numbering(self) -> AbstractContextManager[None]:
        root = self.paths.root
        busy = f"Another process has been saving an episode in {root} for two minutes; check that disk."
        return files.locked(self.paths.locks / "numbering", busy=busy, timeout_s=120)

    def _robot_mismatch(self, robots: Iterable[str]) -> str | None:
        """An error message if the demos are from different kinds of arm. Only an audit may mix in others."""
        is_planned = isinstance(self.design, StudySpec)
        kinds = sorted({kind_of_arm(each) for each in set(robots) if is_planned or each != OTHER_ROBOT})
        if len(kinds) < 2:
            return None
        return f"Demos of {' and of '.join(kinds)} must not fill one plan in {self.paths.root}"

    def _model_mismatch(self, models: Iterable[str | None]) -> str | None:
        """Demos that store no model agree with any, so that a study that began without one can go on."""
        if len(names := sorted(set(filter(None, models)))) < 2:
            return None
        return (
            f"Demos of the arm models {' and '.join(names)} must not share {self.paths.root}, "
            "as the same angles put their grippers in different places"
        )
