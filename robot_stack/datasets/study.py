"""A study is a folder: `study.yaml`, its episodes, its log and its checkpoints."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path

from robot_stack.core import files
from robot_stack.core.config import parse_settings
from robot_stack.core.errors import InputError, check_choice
from robot_stack.core.yaml_file import YamlFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.datasets.log import Addition, BridgeAccepted
from robot_stack.datasets.manifest import ManifestStore
from robot_stack.datasets.paths import SPEC_FILE, StudyPaths
from robot_stack.datasets.reference_images import ReferenceImages
from robot_stack.datasets.rehearsal import Rehearsal
from robot_stack.datasets.study_log import StudyLog
from robot_stack.design.cell import Cell
from robot_stack.design.inferred_spec import DemoLabels, infer_spec
from robot_stack.design.plan import Plan, Slot
from robot_stack.design.spec import Design, StudySpec
from robot_stack.design.tasks import spec_class

SCENE_TEMPLATES = ("viewpoint", "viewpoint-spread", "object-background")
TEMPLATES = (*SCENE_TEMPLATES, "custom")


@dataclass(frozen=True)
class Study:
    """An open study. A function that needs only its `paths`, `log` or `store` should take that part."""

    root: Path
    design: Design

    @classmethod
    def create(cls, root: Path, template: str = TEMPLATES[0], seed: int = 0) -> "Study":
        check_choice("--template", "template", template, TEMPLATES)
        if (root / SPEC_FILE).exists():
            raise InputError(f"{root} already holds a study; choose another folder.")
        files.check_can_be_folder(root)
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
        return cls(root, parse_settings(spec_class(file.content), file, root / SPEC_FILE))

    @property
    def is_planned(self) -> bool:
        """Whether `study.yaml` lists cells to record."""
        return isinstance(self.design, StudySpec)

    @cached_property
    def spec(self) -> StudySpec:
        """The design, with its tasks and base cells. Where the file plans no demos, the demos supply them."""
        if isinstance(self.design, StudySpec):
            return self.design.with_first_names(self.log.renames().first_names())
        if not (demos := self._demo_labels()):
            raise InputError(
                f"{self.root / SPEC_FILE} plans no demos, and the study has none; import some, or add "
                "`cells` and each factor's `values`, as `robot-stack init --template custom` writes them."
            )
        return infer_spec(self.design, demos, self.log.bridges(), self._first_image_slots())

    @cached_property
    def paths(self) -> StudyPaths:
        return StudyPaths(self.root)

    @property
    def log(self) -> StudyLog:
        return StudyLog(self.paths.log, self.design)

    @property
    def store(self) -> EpisodeStore:
        return EpisodeStore(self.paths, self.design, self.log)

    @property
    def manifests(self) -> ManifestStore:
        return ManifestStore(self.paths, self.log.renames().manifest)

    @property
    def views(self) -> ReferenceImages:
        return ReferenceImages(self.paths.views, self.log.renames().view)

    def plan(self) -> Plan:
        """The plan of the base cells and accepted bridges, filled with the demos on disk."""
        wanted = Counter(self.design.base_cells)
        for cell, count in self.log.bridges(with_surplus=True).items():
            # A cell may have been excluded after it was planned.
            if not cell.matches_any([*self.design.held_out, *self.design.impossible]):
                wanted[cell] += count
        slots = [Slot(self.design.cell(demo.tags), demo.index) for demo in self._demo_labels()]
        return Plan(wanted, slots, {name: factor.change_s for name, factor in self.design.factors.items()})

    def accept_bridge(self, demos: Mapping[Cell, int]) -> None:
        plan = self.plan()
        add = tuple(
            Addition(
                factors=dict(cell), count=count, surplus=max(0, plan.count(cell) - plan.wanted.get(cell, 0))
            )
            for cell, count in demos.items()
        )
        self.log.append(BridgeAccepted(add=add))

    def copy_for_rehearsal(self, root: Path) -> "Study":
        """Makes a study in `root` that has this one's plan and progress, but none of its episodes."""
        paths = StudyPaths(root)
        progress = Rehearsal(demos=tuple(self._demo_labels()), images=self._first_image_slots())
        files.write_atomically(paths.rehearsal, progress.model_dump_json().encode())
        if self.paths.log.exists():
            files.write_atomically(paths.log, self.paths.log.read_bytes())
        files.write_atomically(paths.spec, self.paths.spec.read_bytes())
        return Study.open(root)

    def _demo_labels(self) -> list[DemoLabels]:
        own = (
            DemoLabels(entry.tags, entry.index, entry.instruction, entry.recorded.source is not None)
            for entry in self.store.originals()
        )
        return [*Rehearsal.read(self.paths.rehearsal).demos, *own]

    def _first_image_slots(self) -> dict[str, str]:
        return Rehearsal.read(self.paths.rehearsal).images or self.store.first_image_slots()
