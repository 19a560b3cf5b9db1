"""A study is a folder, and its files are the truth."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from robot_stack.core import files
from robot_stack.core.errors import InputError, unknown
from robot_stack.core.settings import load_settings
from robot_stack.data import log
from robot_stack.data.episode import Episode
from robot_stack.data.views import Views
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Plan, Slot
from robot_stack.design.spec import StudySpec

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
    spec: StudySpec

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
        return cls(root, load_settings(StudySpec, root / SPEC_FILE))

    @property
    def episodes_dir(self) -> Path:
        return self.root / "episodes"

    @property
    def trials_dir(self) -> Path:
        return self.root / "trials"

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
    def views(self) -> Views:
        return Views(self.root / "views")

    @property
    def _log_file(self) -> Path:
        return self.root / "log.jsonl"

    def checkpoint_dir(self, name: str) -> Path:
        return self.root / "checkpoints" / check_policy_name(name)

    def episodes(self) -> list[Episode]:
        """The demos, in the order of their recording."""
        return self._read(self.episodes_dir)

    def trials(self) -> list[Episode]:
        return self._read(self.trials_dir)

    def plan(self) -> Plan:
        """The base cells and the accepted bridges, against the demos on disk."""
        wanted = Counter(self.spec.base_cells)
        for cell, count in self._bridges().items():
            if cell not in self.spec.held_out_cells:  # It may have been held out since.
                wanted[cell] += count
        return Plan(wanted, [Slot(self.cell_of(episode), episode.info.index) for episode in self.episodes()])

    def known_values(self) -> dict[str, list[str]]:
        """Each factor's values: those in the study's file, and those that bridges brought."""
        bridges = self._bridges()
        return {
            name: list(dict.fromkeys([*factor.values, *(cell[name] for cell in bridges)]))
            for name, factor in self.spec.factors.items()
        }

    def cell_of(self, episode: Episode) -> Cell:
        return self._cell(episode.info.tags, episode.path)

    def accept_bridge(self, demos: Mapping[Cell, int]) -> None:
        add = tuple(log.Addition(factors=dict(cell), count=count) for cell, count in demos.items())
        log.append(self._log_file, log.BridgeAccepted(add=add))

    def exclusively(self, activity: str) -> AbstractContextManager[None]:
        """Lets one process at a time do `activity` here, since two would fill the same slots."""
        busy = f"Another `{activity}` is running on {self.root}; wait for it, or stop it."
        return files.locked(self.root / ".locks" / activity, busy=busy)

    def _bridges(self) -> Counter[Cell]:
        demos: Counter[Cell] = Counter()
        for entry in log.read(self._log_file):
            for addition in entry.add:
                demos[self._cell(addition.factors, self._log_file)] += addition.count
        return demos

    def _read(self, folder: Path) -> list[Episode]:
        paths = sorted(path for path in folder.glob("*.h5") if not path.name.startswith("."))
        known = self.known_values()
        by_id: dict[str, Episode] = {}
        for episode in map(Episode.open, paths):
            self._check_tags(episode, known)
            first = by_id.setdefault(episode.info.id, episode)
            if first is not episode:
                raise InputError(
                    f"{episode.path} is a copy of {first.path.name} and would count twice; remove one."
                )
            if (episode.info.trial is not None) != (folder == self.trials_dir):
                kind, home = ("trial", "trials") if episode.info.trial else ("demo", "episodes")
                raise InputError(f"{episode.path} is a {kind}; move it to {home}/.")
        return list(by_id.values())

    def _cell(self, tags: Mapping[str, str], origin: Path) -> Cell:
        if tags.keys() != self.spec.factors.keys():
            raise InputError(
                f"{origin} has the factors {', '.join(tags)}, and {SPEC_FILE} now has others; "
                "undo that change, or start a new study for it."
            )
        return self.spec.cell(tags)

    def _check_tags(self, episode: Episode, known: Mapping[str, Sequence[str]]) -> None:
        """After a value is renamed, cells that a policy has seen would count as new ones."""
        for factor, value in self.cell_of(episode).items():
            if value not in known[factor]:
                raise InputError(
                    f"{episode.path} is tagged {factor}={value}, which {SPEC_FILE} no longer lists; "
                    "put the value back, or move the episodes that have it out of the study."
                )
