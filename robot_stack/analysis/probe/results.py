"""From the shifts of a policy's path to a ranking of the factors, and one figure."""

import math
from dataclasses import dataclass

from robot_stack.core.types import Floats
from robot_stack.design.spec import Design, StudySpec

_LEAST_MM = 10.0
"""A smaller effect chooses no other object, and a ratio of two such would mean nothing."""
_STANDARD_ERRORS = 3
_BLIND_MM = 0.001


@dataclass(frozen=True)
class ProbeResult:
    """Each array is (demos, moments), of mean distances between two predicted paths."""

    design: Design
    checkpoint: str
    noise_mm: Floats
    """Between two answers to the same observation."""
    shifts_mm: dict[str, Floats]

    @property
    def noise_floor_mm(self) -> float:
        return float(self.noise_mm.mean())

    @property
    def effects_mm(self) -> dict[str, float]:
        """Each factor's mean shift beyond the noise floor, the largest first. Distances add as squares."""
        floor = self.noise_floor_mm
        effects = {
            name: math.sqrt(max(0.0, shifts.mean() ** 2 - floor**2))
            for name, shifts in self.shifts_mm.items()
        }
        return dict(sorted(effects.items(), key=lambda item: -item[1]))

    @property
    def threshold_mm(self) -> float:
        """What an effect must exceed to be a reaction."""
        return max(_LEAST_MM, self._chance_mm)

    @property
    def _chance_mm(self) -> float:
        """The most that noise alone is likely to give, through the difference of two means."""
        standard_error = float(self.noise_mm.std()) * math.sqrt(2 / self.noise_mm.size)
        floor = self.noise_floor_mm
        return math.sqrt((floor + _STANDARD_ERRORS * standard_error) ** 2 - floor**2)

    @property
    def figure(self) -> float | None:
        """0 if only the instruction moves the path, and 1 if only the view does."""
        view, task = self._view_mm, self._task_mm
        if view is None or task is None or max(view, task) <= self.threshold_mm:
            return None
        return view / (view + task)

    @property
    def note(self) -> str | None:
        """Why there is no figure, or why it says less than it seems to."""
        if self._view_mm is None or self._task_mm is None:
            return "There is no figure, as it takes a swap of both the view and the instruction's target."
        if self.figure is None:
            return (
                "There is no figure, as neither the view nor the instruction moves the path by over "
                f"{self.threshold_mm:.0f} mm beyond its noise. It may follow something that was not swapped."
            )
        if self.shifts_mm[self.design.camera_factor or ""].max() < _BLIND_MM:
            return "The view changes nothing at all, so the policy may be blind."
        if self._view_mm <= self._chance_mm:
            return "The view moves the path no more than its noise does, so the policy may be blind."
        return None

    @property
    def _view_mm(self) -> float | None:
        return self._strongest_mm(self.design.names("nuisance"))

    @property
    def _task_mm(self) -> float | None:
        """The shortcut degree is about the choice of target, so other task factors must not dilute it."""
        design = self.design
        names = [design.target_factor] if isinstance(design, StudySpec) else design.names("task")
        return self._strongest_mm(names)

    def _strongest_mm(self, factors: list[str]) -> float | None:
        return next((effect for name, effect in self.effects_mm.items() if name in factors), None)
