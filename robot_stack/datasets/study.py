"""A study is a folder, and its files are the truth."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from robot_stack.core import files
from robot_stack.core.config import parse_settings
from robot_stack.core.errors import InputError, RobotStackError, unknown
from robot_stack.core.yaml_file import YamlFile
from robot_stack.datasets import index, log
from robot_stack.datasets.catalogue import SHORT_ID, Catalogue, CatalogueEntry, Decisions
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.info import OTHER_ROBOT, Derivation, EpisodeInfo, kind_of_arm
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest, read_manifest
from robot_stack.datasets.reference_images import ReferenceImages
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Plan, Slot
from robot_stack.design.spec import Design, StudySpec, kind_of

SPEC_FILE = "study.yaml"
TEMPLATES = ("viewpoint", "object-background")

_POLICY_NAME = re.compile(r"\w[\w.+-]{0,63}")


def check_policy_name(name: str) -> str:
    """A policy's name also names a folder."""
    if not _POLICY_NAME.fullmatch(name):
        raise InputError(f"{name!r:.80} cannot name a policy; use up to 64 letters, digits, '_', '-' or '.'.")
    return name


@dataclass(frozen=True)
class Study:
    root: Path
    design: Design

    @classmethod
    def create(cls, root: Path, template: str = TEMPLATES[0], seed: int = 0) -> "Study":
        if template not in TEMPLATES:
            raise InputError(f"--template: {unknown('template', template, TEMPLATES)}")
        if (root / SPEC_FILE).exists():
            raise InputError(f"{root} already holds a study; choose another folder.")
        if any(folder.exists() and not folder.is_dir() for folder in (root, *root.parents)):
            raise InputError(f"{root} cannot be a folder, as a file is in the way; choose another path.")
        text = (resources.files(__package__) / "templates" / f"{template}.yaml").read_text(encoding="utf-8")
        files.write_atomically(root / SPEC_FILE, text.replace("\nseed: 0\n", f"\nseed: {seed}\n").encode())
        return cls.open(root)

    @classmethod
    def open(cls, root: Path) -> "Study":
        if not root.exists():
            raise InputError(
                f"There is no folder {root}; check the path, or make it with `robot-stack init`."
            )
        if not root.is_dir():
            raise InputError(f"{root} is a file; give the study's folder, which holds {SPEC_FILE}.")
        if not (root / SPEC_FILE).exists():
            raise InputError(
                f"{root} has no {SPEC_FILE}; check the path, or make one with `robot-stack init`."
            )
        file = YamlFile(root / SPEC_FILE)
        return cls(root, parse_settings(kind_of(file.content), file, root / SPEC_FILE))

    @property
    def is_planned(self) -> bool:
        return isinstance(self.design, StudySpec)

    @property
    def spec(self) -> StudySpec:
        """For all that lays out a table."""
        if not isinstance(self.design, StudySpec):
            raise InputError(
                f"{self.root / SPEC_FILE} plans no demos; add target_factor, camera_factor, instruction, "
                "scene, cells and each factor's values to it, as `robot-stack init` writes them."
            )
        return self.design

    @property
    def episodes_dir(self) -> Path:
        return self.root / "episodes"

    @property
    def trials_dir(self) -> Path:
        return self.root / "trials"

    @property
    def set_aside_dir(self) -> Path:
        return self.root / "set-aside"

    @property
    def voided_dir(self) -> Path:
        return self.root / "voided"

    @property
    def drafts_dir(self) -> Path:
        return self.root / "drafts"

    @property
    def reports_dir(self) -> Path:
        return self.root / "reports"

    @property
    def logs_dir(self) -> Path:
        return self.root / "logs"

    @property
    def features_dir(self) -> Path:
        return self.root / ".cache" / "features"

    @property
    def views(self) -> ReferenceImages:
        return ReferenceImages(self.root / "views")

    @property
    def log_file(self) -> Path:
        return self.root / "log.jsonl"

    def checkpoint_dir(self, name: str) -> Path:
        return self.root / "checkpoints" / check_policy_name(name)

    def keep_manifest(self, manifest: Manifest) -> None:
        """A server may be gone when its trials are reported."""
        if not (path := self._manifest_file(manifest.id)).exists():
            files.write_atomically(path, manifest.model_dump_json(indent=2).encode() + b"\n")

    def manifest_of(self, name: str, checkpoint: str) -> Manifest | None:
        """Of the checkpoint that a policy's trials ran, if the study holds it."""
        paths = self._manifest_file(checkpoint), self.checkpoint_dir(name) / MANIFEST_FILE
        found = (read_manifest(path) for path in paths if path.exists())
        return next((manifest for manifest in found if manifest.id == checkpoint), None)

    def catalogue(self, folder: Path | None = None) -> Catalogue:
        """Every file of `episodes/` or of another folder, whatever its status. It raises for none of them."""
        folder = folder or self.episodes_dir
        decisions = None if folder in (self.set_aside_dir, self.voided_dir) else self.decisions()
        return Catalogue.of(folder, index.summaries(folder, self.design.takes), decisions)

    def problems(self, catalogue: Catalogue) -> Iterator[RobotStackError]:
        """Why figures drawn from this catalogue could be wrong."""
        yield from (each.error for each in catalogue.unreadable if each.status == "kept")
        yield from catalogue.copies()
        is_demos = all(entry.folder == self.episodes_dir for entry in catalogue.entries[:1])
        if is_demos and (clash := self._clash(entry.recorded.robot for entry in catalogue.kept)):
            yield InputError(f"{clash}; reject those of one.")
        known = self.known_values()
        for entry in catalogue.kept:
            if mismatch := self._mismatch(entry.tags, known):
                retag = ", or give the demos their new tags with `robot-stack episodes retag`" * is_demos
                yield InputError(f"{entry.path} {mismatch}{retag}.")
            if bool(entry.recorded.policy) != (entry.folder.name == "trials"):
                kind, home = ("trial", "trials") if entry.recorded.policy else ("demo", "episodes")
                yield InputError(f"{entry.path} is a {kind}; move it to {home}/.")

    def kept(self, folder: Path | None = None) -> list[CatalogueEntry]:
        """The demos that count, in the order of their recording."""
        catalogue = self.catalogue(folder)
        for problem in self.problems(catalogue):
            raise problem
        return catalogue.kept

    def episodes(self) -> list[EpisodeFile]:
        return [self.open_entry(entry) for entry in self.kept()]

    def takes(self) -> list[CatalogueEntry]:
        """The kept demos that were recorded or imported, and not made by `augment`."""
        return [entry for entry in self.kept() if entry.derivation is None]

    def protects(self, tags: Mapping[str, str], derivation: Derivation | None = None) -> bool:
        """Whether a demo is kept from training: it comes from a held-out cell, or is in one by no request."""
        held_out = self.design.held_out
        if derivation is None:
            return tags in held_out
        return derivation.source_tags in held_out or (tags in held_out and not derivation.held_out)

    def trials(self) -> list[EpisodeFile]:
        return [self.open_entry(entry) for entry in self.kept(self.trials_dir)]

    def open_entry(self, entry: CatalogueEntry) -> EpisodeFile:
        return entry.open(self.spec.target_factor if self.is_planned else None)

    def admit(self, writer: EpisodeWriter, info: EpisodeInfo) -> EpisodeFile:
        """Commits a draft as the next demo, or the next trial."""
        if info.measurements is None:
            info = info.model_copy(update={"measurements": writer.measure({})})
        with self._numbering():
            path = _next_path(self.trials_dir if info.trial else self.episodes_dir, info.id)
            writer.commit(info, path)
        return EpisodeFile(path, info)

    def adopt(self, file: Path, episode_id: str) -> None:
        """Moves a whole file in as the next demo."""
        with self._numbering():
            files.commit(file, _next_path(self.episodes_dir, episode_id))

    def check_robots(self, new: Iterable[str]) -> None:
        if clash := self._clash([*new, *(entry.recorded.robot for entry in self.catalogue().kept)]):
            raise InputError(f"{clash}; keep them in separate studies.")

    def plan(self) -> Plan:
        """The base cells and the accepted bridges, against the demos on disk."""
        wanted = Counter(self.design.base_cells)
        for cell, count in self.bridges(with_surplus=True).items():
            if not cell.matches_any([*self.design.held_out, *self.design.impossible]):  # It may be, since.
                wanted[cell] += count
        slots = [Slot(self.design.cell(entry.tags), entry.index) for entry in self.takes()]
        return Plan(wanted, slots, {name: factor.change_s for name, factor in self.design.factors.items()})

    def known_values(self) -> dict[str, list[str]]:
        """Each factor's values: those in the study's file, and those that bridges brought.

        A factor that lists none has those of the demos.
        """
        factors = self.design.factors
        is_open = not all(factor.values for factor in factors.values())
        tagged = [entry.tags for entry in self.catalogue().kept] if is_open else []
        bridges = self.bridges()
        known = {}
        for name, factor in factors.items():
            own = factor.values or (tags[name] for tags in tagged if name in tags)
            known[name] = list(dict.fromkeys([*own, *(cell[name] for cell in bridges)]))
        return known

    def check_tags(self, tags: Mapping[str, str], origin: object) -> Cell:
        """Refuses tags that a new or retagged demo may not have."""
        factors = self.design.factors
        for name, value in tags.items():
            if name not in factors:
                raise InputError(f"{origin}: {unknown('factor', name, factors)}")
            if factors[name].values and value not in factors[name].values:
                known = [*factors[name].values, *(cell[name] for cell in self.bridges())]
                if value not in known:
                    complaint = unknown(f"{name} value", value, dict.fromkeys(known))
                    raise InputError(f"{origin}: {complaint} A new one goes in {self.root / SPEC_FILE}.")
        for name in factors.keys() - tags.keys():
            raise InputError(f"{origin}: there is no value for the factor {name!r}; give one.")
        return self.design.cell(tags)

    def cell_of(self, episode: EpisodeFile) -> Cell:
        return self.design.cell(episode.info.tags)

    def decisions(self) -> Decisions:
        return Decisions(log.read(self.log_file))

    def record(self, event: log.Event) -> None:
        log.append(self.log_file, event)

    def accept_bridge(self, demos: Mapping[Cell, int]) -> None:
        plan = self.plan()
        add = tuple(
            log.Addition(
                factors=dict(cell), count=count, surplus=max(0, plan.count(cell) - plan.wanted.get(cell, 0))
            )
            for cell, count in demos.items()
        )
        self.record(log.BridgeAccepted(add=add))

    def exclusively(self, activity: str, timeout_s: float = 0) -> AbstractContextManager[None]:
        """Lets one process at a time do `activity` here, since two would fill the same slots."""
        busy = f"Another `{activity}` is running on {self.root}; wait for it, or stop it."
        return files.locked(self.root / ".locks" / activity, busy=busy, timeout_s=timeout_s)

    def bridges(self, *, with_surplus: bool = False) -> Counter[Cell]:
        """The demos that were added to the plan."""
        demos: Counter[Cell] = Counter()
        for event in log.read(self.log_file):
            for addition in event.add if isinstance(event, log.BridgeAccepted) else ():
                if mismatch := self._mismatch(addition.factors, {}):
                    raise InputError(f"{self.log_file} {mismatch}, or delete the lines of its bridges.")
                demos[self.design.cell(addition.factors)] += addition.count + addition.surplus * with_surplus
        return demos

    def _manifest_file(self, checkpoint: str) -> Path:
        return self.root / "manifests" / f"{hashlib.sha256(checkpoint.encode()).hexdigest()[:16]}.json"

    def _numbering(self) -> AbstractContextManager[None]:
        busy = f"Another process has been saving an episode in {self.root} for two minutes; check that disk."
        return files.locked(self.root / ".locks" / "numbering", busy=busy, timeout_s=120)

    def _mismatch(self, tags: Mapping[str, str], known: Mapping[str, Sequence[str]]) -> str | None:
        """After a value is renamed, cells that a policy has seen would count as new ones."""
        if tags.keys() != self.design.factors.keys():
            return f"has the factors {', '.join(tags)}, and {SPEC_FILE} now has others; undo that change"
        for factor, values in known.items():
            if self.design.factors[factor].values and tags[factor] not in values:
                return f"has {factor}={tags[factor]}, which {SPEC_FILE} no longer lists; put the value back"
        return None

    def _clash(self, robots: Iterable[str]) -> str | None:
        """Another robot's demos may be audited beside a PIPER's, but cannot fill its plan."""
        kinds = sorted({kind_of_arm(each) for each in set(robots) if self.is_planned or each != OTHER_ROBOT})
        return (
            f"Demos of {' and of '.join(kinds)} must not fill one plan in {self.root}" if kinds[1:] else None
        )


def _next_path(folder: Path, episode_id: str) -> Path:
    prefixes = (name.partition("-")[0] for name in index.episode_names(folder))
    number = max((int(prefix) for prefix in prefixes if prefix.isdecimal()), default=-1) + 1
    return folder / f"{number:06d}-{episode_id[:SHORT_ID]}.h5"
