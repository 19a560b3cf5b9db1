"""What `study.yaml` says."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from pydantic import Field, PrivateAttr, model_validator

from robot_stack.core.config import ConfigError, FormatVersion, Settings
from robot_stack.core.errors import InputError, unknown
from robot_stack.design.cell import Cell
from robot_stack.design.image_slots import MAIN_IMAGE, ImageSlots, factor_of
from robot_stack.design.names import Name, placeholders
from robot_stack.design.plan import Slot
from robot_stack.design.scene import Scene
from robot_stack.design.task import Task, check_tasks, pick_evenly

MAX_DEMOS_PER_CELL = 100_000

Suite = Literal["controls", "held_out", "swapped", "graded"]

_Location = tuple[str | int, ...]


class Factor(Settings):
    kind: Literal["task", "nuisance"]
    values: tuple[Name, ...] = Field(default=(), max_length=1000)
    """With none, any value will do. A study that plans demos must list them."""
    change_s: float = Field(default=0, ge=0, le=86_400)
    """How long the operator needs to change this factor between two episodes."""

    @model_validator(mode="after")
    def _distinct(self) -> "Factor":
        for index, value in enumerate(self.values):
            if value in self.values[:index]:
                raise ConfigError(f"the value {value!r} is listed twice; keep one.", "values", index)
        return self


class PlannedCell(Settings):
    factors: dict[Name, Name]
    count: int = Field(ge=1, le=MAX_DEMOS_PER_CELL)


class QualityLimits(Settings):
    """The `quality` section: the limits of each episode's quality check."""

    min_rate_share: float = Field(default=0.9, ge=0, le=1)
    """The lowest measured rate, as a share of the rate that the device was set to."""
    max_gap_s: float = Field(default=0.1, ge=0)
    """The longest time without a sample, beyond the stream's usual period."""
    max_lost_share: float = Field(default=0.01, ge=0, le=1)
    max_skew_s: float = Field(default=0.15, ge=0)
    max_frozen_s: float = Field(default=0.5, ge=0)
    min_brightness: float = Field(default=0.08, ge=0, le=1)
    min_travel_share: float = Field(default=0.05, ge=0, le=1)
    """The least that a joint must move, as a share of its commanded motion."""
    min_free_mb: float = Field(default=200, ge=0)


class AutoBridge(Settings):
    """Has the collector add bridges to the plan by itself."""

    target_nmi: float = Field(ge=0, le=1)
    budget: int = Field(default=100, ge=0, le=MAX_DEMOS_PER_CELL)
    """For all the study's bridges together."""


class Design(Settings):
    """What every study has. One that only holds imported demos needs no more."""

    format_version: FormatVersion = 1
    seed: int = Field(default=0, ge=0, lt=2**32)
    rate_hz: float = Field(default=10, ge=5, le=200)
    factors: dict[Name, Factor] = Field(min_length=1, max_length=32)
    camera_factor: Name | None = None
    """The factor whose value names a camera. By default it is the first one that `images` mentions."""
    images: ImageSlots = Field(default_factory=dict)
    camera_positions: dict[Name, Name] = Field(default_factory=dict)
    """For each camera that is moved between episodes, the factor whose value says where it stands."""
    held_out: tuple[dict[Name, Name], ...] = ()
    impossible: tuple[dict[Name, Name], ...] = ()
    """Patterns of cells that cannot be demonstrated. They may leave factors out."""
    quality: QualityLimits = Field(default=QualityLimits(), validation_alias="takes")
    tasks: tuple[Task, ...] = Field(default=(), max_length=1000)
    suites: tuple[Suite, ...] = Field(default=("controls", "held_out"), min_length=1)
    trials_per_cell: int = Field(default=10, ge=1, le=1000)
    trials_per_held_out_instruction: int = Field(default=2, ge=1, le=1000)
    trial_limit_s: float = Field(default=30, gt=0, le=3600)

    @property
    def base_cells(self) -> dict[Cell, int]:
        """The cells that the file plans, with their counts. Bridges are not among them."""
        return {}

    @property
    def held_out_cells(self) -> list[Cell]:
        return [self.cell(values) for values in self.held_out]

    def names(self, kind: Literal["task", "nuisance"]) -> list[str]:
        return [name for name, factor in self.factors.items() if factor.kind == kind]

    def cell(self, values: Mapping[str, str]) -> Cell:
        """The cell with these values, with its factors in the file's order."""
        return Cell({name: values[name] for name in self.factors})

    def cameras_for(self, cell: Mapping[str, str]) -> dict[str, str]:
        """The camera that fills each image slot in this cell. It is empty if the study does not say."""
        if not self.images:
            return {MAIN_IMAGE: cell[self.camera_factor]} if self.camera_factor else {}
        return {slot: cell.get(factor_of(camera) or "", camera) for slot, camera in self.images.items()}

    @property
    def slot_factors(self) -> dict[str, str]:
        """For each image slot whose camera depends on the cell, the factor that chooses it."""
        if not self.images:
            return {MAIN_IMAGE: self.camera_factor} if self.camera_factor else {}
        return {slot: name for slot, camera in self.images.items() if (name := factor_of(camera))}

    @property
    def camera_names(self) -> set[str]:
        """Every camera that the study names."""
        values = self.factors[self.camera_factor].values if self.camera_factor else ()
        names = {*values, *self.camera_positions}
        for camera in self.images.values():
            names.update(self.factors[factor].values if (factor := factor_of(camera)) else [camera])
        return names

    @property
    def view_factors(self) -> list[str]:
        """The factors that choose a camera or say where one stands, with the `camera_factor` first."""
        named = (self.camera_factor, *self.slot_factors.values(), *self.camera_positions.values())
        return list(dict.fromkeys(filter(None, named)))

    def positions_for(self, cell: Mapping[str, str]) -> dict[str, str]:
        """Where each of the cameras that are moved between episodes stands in this cell."""
        return {camera: cell[factor] for camera, factor in self.camera_positions.items()}

    @model_validator(mode="before")
    @classmethod
    def _default_camera_factor(cls, content: Any) -> Any:
        if not isinstance(content, dict) or not isinstance(images := content.get("images"), dict):
            return content
        mentioned = filter(None, (factor_of(str(camera)) for camera in images.values()))
        return {**content, "camera_factor": content.get("camera_factor") or next(mentioned, None)}

    @model_validator(mode="after")
    def _consistent(self) -> "Design":
        self._check_roles()
        sections: dict[Cell, str | int] = {}
        for values, location in self._listed_cells():
            self._check_values(values, location)
            cell = self.cell(values)
            if cell in sections:
                problem = "listed twice" if sections[cell] == location[0] else "both planned and held out"
                raise ConfigError(f"the cell {cell} is {problem}; keep one.", *location)
            sections[cell] = location[0]
        for index, pattern in enumerate(self.impossible):
            self._check_values(pattern, ("impossible", index), whole=False)
            for cell in (cell for cell in sections if cell.matches_any([pattern])):
                message = f"this rules out {cell}, which is planned or held out; remove one of the two."
                raise ConfigError(message, "impossible", index)
        return self

    def _check_roles(self) -> None:
        mentioned = {("images", slot): factor_of(camera) for slot, camera in self.images.items()}
        moving = {("camera_positions", camera): name for camera, name in self.camera_positions.items()}
        for location, name in (mentioned | moving).items():
            if name is not None and name not in self.factors:
                raise ConfigError(unknown("factor", name, self.factors), *location)
        self._check_factor_keys("camera_factor")
        if self.images and self.camera_factor and self.camera_factor not in mentioned.values():
            message = (
                f'no image depends on the camera_factor; give one the camera "{{{self.camera_factor}}}".'
            )
            raise ConfigError(message, "images")
        for number, task in enumerate(self.tasks):
            if task.when:
                self._check_values(task.when, ("tasks", number, "when"), whole=False)
        check_tasks(self.tasks, self.factors, self.names("task"))

    def _check_factor_keys(self, *roles: str) -> None:
        """Each of these keys must name a factor, or be left out."""
        for role in roles:
            name = getattr(self, role)
            if name is not None and name not in self.factors:
                raise ConfigError(unknown("factor", name, self.factors), role)

    def _listed_cells(self) -> list[tuple[dict[str, str], _Location]]:
        return [(values, ("held_out", index)) for index, values in enumerate(self.held_out)]

    def _check_values(self, values: Mapping[str, str], location: _Location, *, whole: bool = True) -> None:
        for name, value in values.items():
            if name not in self.factors:
                raise ConfigError(unknown("factor", name, self.factors), *location, name)
            if (listed := self.factors[name].values) and value not in listed:
                raise ConfigError(unknown(f"{name} value", value, listed), *location, name)
        for name in self.factors if whole or not values else ():
            if name not in values:
                raise ConfigError(f"this cell has no value for the factor {name!r}; add one.", *location)


class StudySpec(Design):
    """A design that plans demos and trials of a lab's own tasks. `design/tasks` has the other kinds."""

    cells: tuple[PlannedCell, ...] = Field(min_length=1)
    auto_bridge: AutoBridge | None = None
    _first_names: Mapping[tuple[str, str], str] = PrivateAttr(default_factory=dict)

    def with_first_names(self, names: Mapping[tuple[str, str], str]) -> "StudySpec":
        """A copy that knows the name that each renamed value began with, by its factor and present name."""
        spec = self.model_copy()
        spec._first_names = names
        return spec

    def seed_key(self, cell: Mapping[str, str]) -> list[tuple[str, str]]:
        """What a cell adds to the seed of its scenes. Renaming a value leaves it as it was."""
        return sorted((name, self._first_names.get((name, value), value)) for name, value in cell.items())

    @property
    def base_cells(self) -> dict[Cell, int]:
        return {self.cell(planned.factors): planned.count for planned in self.cells}

    def find_task(self, cell: Mapping[str, str]) -> Task | None:
        """The task whose `when` the cell matches, with its placeholders still in it."""
        return next((task for task in self.tasks if task.when.items() <= cell.items()), None)

    def task_for(self, cell: Mapping[str, str]) -> Task:
        """The cell's task, with the cell's values in its texts."""
        if (task := self.find_task(cell)) is None:
            raise InputError(f"study.yaml has no task for {self._task_values(cell)}; add one to `tasks`.")
        return task.filled_in(cell)

    def task_name(self, cell: Mapping[str, str]) -> str:
        """Names what the arm should do in this cell. Cells that differ only in nuisances share it."""
        return ", ".join(self._task_values(cell).values())

    def instruction_for(self, slot: Slot) -> str:
        task = self.task_for(slot.cell)
        phrasings = task.held_out_instructions if slot.held_out_instruction else task.instructions
        return pick_evenly(phrasings, slot.index, self.seed) if phrasings else ""

    def reword(self, instruction: str, old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
        """The cell `new`'s counterpart of one of `old`'s instructions. None if it is not one of those."""
        before, after = self.find_task(old), self.find_task(new)
        if (
            before is None
            or after is None
            or instruction not in (known := before.filled_in(old).instructions)
        ):
            return None
        return after.filled_in(new).instructions[known.index(instruction) % len(after.instructions)]

    def set_up_text(self, cell: Cell, scene: Scene | None) -> str:
        """What the operator should arrange before an episode of this cell."""
        return self.task_for(cell).set_up

    def demo_scene(self, slot: Slot, attempt: int = 0) -> Scene | None:
        """What stands where in a demo, if the task says so. Each further attempt gets a new scene."""
        return None

    def trial_scene(self, slot: Slot) -> Scene | None:
        """What stands where in a trial, if the task says so. Every policy gets the same scene."""
        return None

    def decoy_for(self, cell: Cell) -> str | None:
        """The name of the wrong task that the cell's nuisance values go with most in the base cells.

        In a base cell no wrong task may go with them, and the first other task stands in. There is no decoy
        when the base cells have no other task.
        """
        counts = self.base_cells
        rivals = [other for other in counts if self.task_name(other) != self.task_name(cell)]

        def likeness(other: Cell) -> tuple[int, int]:
            return sum(other[name] == cell[name] for name in self.names("nuisance")), counts[other]

        return self.task_name(max(rivals, key=likeness)) if rivals else None

    def scene_cautions(self, demo_scenes: Iterable[Scene]) -> Iterator[str]:
        """Sentences for the report, if the recorded demos' scenes no longer fit `study.yaml`."""
        yield from ()

    @model_validator(mode="after")
    def _has_a_task_for_each_cell(self) -> "StudySpec":
        for values, location in self._listed_cells():
            if self.find_task(values) is None:
                wanted = str(self._task_values(values)).replace("=", ": ")
                message = f"this cell has no task; add one to `tasks`, with `when: {{{wanted}}}`."
                raise ConfigError(message, *location)
        for number, task in enumerate(self.tasks):
            names = {self.task_name(cell) for cell in self.base_cells if task.when.items() <= cell.items()}
            if len(names) > 1 and not any(map(placeholders, task.instructions)):
                message = (
                    f"{' and '.join(sorted(names)[:2])} get the same instructions, so no policy could tell "
                    "them apart; give each a task of its own, with `when`."
                )
                raise ConfigError(message, "tasks", number)
        return self

    def _task_values(self, cell: Mapping[str, str]) -> Cell:
        return Cell({name: cell[name] for name in self.names("task")})

    def _check_roles(self) -> None:
        super()._check_roles()
        for name, factor in self.factors.items():
            if not factor.values:
                raise ConfigError(f"the factor {name!r} has no 'values'; list them.", "factors", name)

    def _listed_cells(self) -> list[tuple[dict[str, str], _Location]]:
        planned = [(cell.factors, ("cells", index, "factors")) for index, cell in enumerate(self.cells)]
        return [*planned, *super()._listed_cells()]
