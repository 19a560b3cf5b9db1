"""Sends the probe's requests, and ranks the factors by how far their swaps move the predicted path."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robot_stack.analysis.probe.plan import APPROACH_SHARES, Moment, ProbePlan
from robot_stack.analysis.probe.swaps import ProbeInput
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.core.types import Floats
from robot_stack.design.spec import Design
from robot_stack.design.tasks.pick_and_place import PickAndPlace
from robot_stack.policies.protocol import Policy, predict

_MIN_EFFECT_MM = 10.0
"""A smaller shift cannot mean another task, and a ratio of two such shifts would be noise."""
_STANDARD_ERRORS = 3
_BLIND_MM = 0.001


@dataclass(frozen=True)
class ProbeResult:
    """One policy's probe. Each array is (demos, moments), and holds mean distances between two paths."""

    design: Design
    checkpoint: str
    noise_mm: Floats
    """The distance between two answers to the same observation."""
    shifts_mm: dict[str, Floats]
    rephrased_mm: Floats
    """The shifts from other words for the same task. It has rows only for the demos that have any."""
    unseen: str | None
    """A caution, if the policy does not see all of the study's images."""

    @property
    def noise_floor_mm(self) -> float:
        return float(self.noise_mm.mean())

    @property
    def effects_mm(self) -> dict[str, float]:
        """Each factor's mean shift, with the noise floor subtracted in quadrature. The largest is first."""
        effects = {name: self._effect_mm(shifts) for name, shifts in self.shifts_mm.items()}
        return dict(sorted(effects.items(), key=lambda item: -item[1]))

    @property
    def rephrasing_mm(self) -> float | None:
        """The effect of rephrasing, which a policy that understands its instruction keeps near 0."""
        return self._effect_mm(self.rephrased_mm) if self.rephrased_mm.size else None

    def _effect_mm(self, shifts_mm: Floats) -> float:
        return math.sqrt(max(0.0, shifts_mm.mean() ** 2 - self.noise_floor_mm**2))

    @property
    def threshold_mm(self) -> float:
        """The smallest effect that counts as a reaction to the swap."""
        return max(_MIN_EFFECT_MM, self._chance_mm)

    @property
    def _chance_mm(self) -> float:
        """The largest effect that noise alone is likely to give: three standard errors above its mean."""
        standard_error = float(self.noise_mm.std()) * math.sqrt(2 / self.noise_mm.size)
        floor = self.noise_floor_mm
        return math.sqrt((floor + _STANDARD_ERRORS * standard_error) ** 2 - floor**2)

    @property
    def figure(self) -> float | None:
        """The view's share of the effect: 0 if only the instruction moves the path, 1 if only the view."""
        view, task = self._view_mm, self._task_mm
        if view is None or task is None or max(view, task) <= self.threshold_mm:
            return None
        return view / (view + task)

    @property
    def note(self) -> str | None:
        """Says why there is no figure, or why the figure may mislead."""
        if self._view_mm is None or self._task_mm is None:
            note = "There is no figure, as it takes a swap of both the view and the instruction."
            if self._task_mm is None or self._task_mm > self.threshold_mm:
                return note
            return (
                f"{note} Another task's instruction moves the path by no more than {self.threshold_mm:.0f} "
                "mm, so the policy may tell the tasks apart by something else."
            )
        if self.figure is None:
            return (
                "There is no figure, as neither the view nor the instruction moves the path by over "
                f"{self.threshold_mm:.0f} mm beyond its noise. It may follow something that was not swapped."
            )
        views = (self.shifts_mm[name] for name in self.design.names("nuisance") if name in self.shifts_mm)
        if max(each.max() for each in views) < _BLIND_MM:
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
        names = [design.target_factor] if isinstance(design, PickAndPlace) else design.names("task")
        return self._strongest_mm(names)

    def _strongest_mm(self, factors: list[str]) -> float | None:
        return next((effect for name, effect in self.effects_mm.items() if name in factors), None)


def probe_policy(policy: Policy, plan: ProbePlan, listener: Listener = ignore) -> ProbeResult:
    unseen = policy.manifest.unseen_caution(plan.image_slots, "It")
    distances_mm, rephrased_mm = [], []
    for case in plan.cases:
        inputs = [ProbeInput.of(case.demo), *case.swaps.values(), *filter(None, [case.rephrased])]
        words = (plan.renames.instruction_as_trained(e.instruction, e.cell, policy.manifest) for e in inputs)
        own, *swaps = (replace(each, instruction=text) for each, text in zip(inputs, words, strict=True))
        for moment in case.moments:
            found_mm = _distances_mm(policy, moment, own, swaps)
            if case.rephrased:
                rephrased_mm.append(found_mm.pop())
            distances_mm.append(found_mm)
            listener(Progress(len(distances_mm), len(plan.cases) * len(APPROACH_SHARES)))
    noise_mm, *shifts_mm = np.transpose(distances_mm).reshape(-1, len(plan.cases), len(APPROACH_SHARES))
    swapped = dict(zip(plan.factors, shifts_mm, strict=True))
    rephrased = np.reshape(rephrased_mm, (-1, len(APPROACH_SHARES)))
    return ProbeResult(plan.design, policy.manifest.id, noise_mm, swapped, rephrased, unseen)


def _distances_mm(
    policy: Policy, moment: Moment, own: ProbeInput, swaps: Sequence[ProbeInput]
) -> list[float]:
    """The distance between two answers to the recorded observation, and then from those to each swap's."""
    first, second = (_path(policy, moment, own) for _ in range(2))
    swapped = (_path(policy, moment, inputs) for inputs in swaps)
    shifts = [(_mean_distance_mm(path, first) + _mean_distance_mm(path, second)) / 2 for path in swapped]
    return [_mean_distance_mm(first, second), *shifts]


def _path(policy: Policy, moment: Moment, inputs: ProbeInput) -> Floats:
    """The predicted tool path up to the end of the demo's approach. After it, all tasks' paths may meet."""
    policy.reset()
    chunk = predict(policy, moment.observation(inputs, policy.manifest))
    steps = max(1, round(moment.approach_left_s * policy.manifest.rate_hz))
    return moment.demo.info.kinematics.tool_path(chunk[:steps])


def _mean_distance_mm(one: Floats, other: Floats) -> float:
    steps = min(len(one), len(other))
    return 1000 * float(np.linalg.norm(one[:steps] - other[:steps], axis=1).mean())
