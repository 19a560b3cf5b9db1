"""Plans a probe: a few demos, and the swaps to make in each. Every policy gets the same requests."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from robot_stack.analysis.probe.moments import APPROACH_SHARES, Moment, moments_of
from robot_stack.analysis.probe.swaps import ProbeInput, Swaps
from robot_stack.core.errors import InputError
from robot_stack.core.grouping import group_by
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.design.spec import Design
from robot_stack.design.tasks.pick_and_place import PickAndPlace

_MAX_REQUESTS = 200
"""The limit for each policy. A full-sized model on a CPU takes seconds for each request."""


@dataclass(frozen=True)
class ProbeCase:
    demo: EpisodeFile
    moments: list[Moment]
    swaps: dict[str, ProbeInput]


@dataclass(frozen=True)
class ProbePlan:
    design: Design
    factors: list[str]
    """Each of these is swapped in every case, so that their shifts can be compared."""
    cases: list[ProbeCase]
    not_swapped: dict[str, str]
    """The factors that cannot be swapped, each with the reason."""

    @property
    def requests(self) -> int:
        return len(self.cases) * _requests_per_demo(self.factors)

    @property
    def cautions(self) -> list[str]:
        cautions = [
            "This is a screening aid: only trials measure the shortcut degree.",
            *(
                f"{name} was not swapped, as {reason}. A policy may depend on it, whatever its figure."
                for name, reason in self.not_swapped.items()
            ),
        ]
        if isinstance(self.design, PickAndPlace) and self.design.scene.objects == "target":
            cautions.append(
                "These demos show the target alone, so a swapped instruction names an object that is not "
                "there. A sound policy may ignore it, which raises its figure."
            )
        nuisances, base_cells = self.design.names("nuisance"), self.design.base_cells
        if len({tuple(cell[name] for name in nuisances) for cell in base_cells}) < len(base_cells):
            cautions.append(
                "Some base cells differ only in their task, so a swapped instruction may be one that the "
                "policy has seen there. That lowers its figure."
            )
        return cautions


def plan_probe(store: EpisodeStore) -> ProbePlan:
    design, demos = store.design, _demos_to_probe(store)
    swaps = Swaps(design, demos)
    candidates = [(demo, swaps.of(demo)) for demo in _cells_in_turn(demos)]
    factors = max((list(options) for _, options in candidates), key=len)
    not_swapped = {name: swaps.why_not_swapped(name) for name in design.factors if name not in factors}
    if not factors:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in not_swapped.items())
        raise InputError(
            f"No factor can be swapped ({reasons}); add a second task's demos to the base cells."
        )
    complete = [(demo, options) for demo, options in candidates if list(options) == factors]
    limit = _MAX_REQUESTS // _requests_per_demo(factors)
    cases = list(itertools.islice(_cases(complete, design.rate_hz), limit))
    if not cases:
        raise InputError(
            f"No demo of {store.paths.root} moves and then closes the gripper, so there is no approach to "
            "probe; add demos that grasp, or check the --gripper-scale of their import."
        )
    return ProbePlan(design, factors, cases, not_swapped)


def _demos_to_probe(store: EpisodeStore) -> list[EpisodeFile]:
    """The demos of the base cells, if there are any, because a swap in those leads to an OOD cell."""
    demos, base_cells = list(map(store.open_entry, store.originals())), store.design.base_cells
    demos = [demo for demo in demos if store.design.cell(demo.info.tags) in base_cells] or demos
    if not demos:
        raise InputError(f"{store.paths.root} has no demos to probe with; run `robot-stack collect`.")
    for demo in demos:
        demo.check_piper("shown to a policy")
    return demos


def _cells_in_turn(demos: Sequence[EpisodeFile]) -> list[EpisodeFile]:
    """The first demo of each cell, then the second of each, and so on."""
    cells = group_by(demos, lambda demo: demo.info.cell)
    return [demo for turn in itertools.zip_longest(*cells.values()) for demo in turn if demo is not None]


def _cases(
    candidates: Sequence[tuple[EpisodeFile, dict[str, list[ProbeInput]]]], rate_hz: float
) -> Iterator[ProbeCase]:
    """Where a factor has several other values, a cell's demos cycle through them."""
    for demo, options in candidates:
        if moments := moments_of(demo, rate_hz):
            chosen = {name: inputs[demo.info.index % len(inputs)] for name, inputs in options.items()}
            yield ProbeCase(demo, moments, chosen)


def _requests_per_demo(factors: Sequence[str]) -> int:
    return len(APPROACH_SHARES) * (2 + len(factors))  # The recorded observation is sent twice.
