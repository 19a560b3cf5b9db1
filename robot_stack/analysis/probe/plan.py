"""What every policy of a probe is asked: a few demos, and the swaps made in each."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from robot_stack.analysis.probe.moments import SHARES, Moment, moments_of
from robot_stack.analysis.probe.swaps import Input, Swaps
from robot_stack.core.errors import InputError
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.spec import Design, StudySpec

_MOST_REQUESTS = 200
"""For each policy. A full-sized model on a CPU takes seconds over one."""


@dataclass(frozen=True)
class Case:
    demo: EpisodeFile
    moments: list[Moment]
    swaps: dict[str, Input]


@dataclass(frozen=True)
class ProbePlan:
    design: Design
    factors: list[str]
    """Each of these is swapped in every case, so that their shifts can be compared."""
    cases: list[Case]
    not_swapped: dict[str, str]
    """The other factors, each with the reason."""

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
        if isinstance(self.design, StudySpec) and self.design.scene.objects == "target":
            cautions.append(
                "These demos show the target alone, so a swapped instruction names an object that is not "
                "there. A sound policy may ignore it, which raises its figure."
            )
        nuisances, base_cells = self.design.names("nuisance"), self.design.base_cells
        if len({tuple(cell[name] for name in nuisances) for cell in base_cells}) < len(base_cells):
            cautions.append(
                "Some base cells differ only in their task, "
                "so a swapped instruction may be one that the policy "
                "has seen there. That lowers its figure."
            )
        return cautions


def plan_probe(study: Study) -> ProbePlan:
    design, demos = study.design, _candidates(study)
    swaps = Swaps(design, demos)
    offers = [(demo, swaps.of(demo)) for demo in _cells_in_turn(demos)]
    factors = max((list(offer) for _, offer in offers), key=len)
    not_swapped = {name: swaps.obstacle(name) for name in design.factors if name not in factors}
    if not factors:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in not_swapped.items())
        raise InputError(
            f"No factor can be swapped ({reasons}); add demos of a second task to the base cells."
        )
    complete = [(demo, offer) for demo, offer in offers if list(offer) == factors]
    most = _MOST_REQUESTS // _requests_per_demo(factors)
    cases = list(itertools.islice(_cases(complete, design.rate_hz), most))
    if not cases:
        raise InputError(
            f"No demo of {study.root} moves and then closes the gripper, so there is no approach to probe; "
            "add demos that grasp, or check the --gripper-scale of their import."
        )
    return ProbePlan(design, factors, cases, not_swapped)


def _candidates(study: Study) -> list[EpisodeFile]:
    """The base cells' demos, if there are any: a swap then leads where the OOD trials are."""
    demos, base_cells = (
        [study.store.open_entry(entry) for entry in study.store.originals()],
        study.design.base_cells,
    )
    demos = [demo for demo in demos if study.design.cell(demo.info.tags) in base_cells] or demos
    if not demos:
        raise InputError(f"{study.root} has no demos to probe with; record some with `robot-stack collect`.")
    for demo in demos:
        demo.check_piper("shown to a policy")
    return demos


def _cells_in_turn(demos: Sequence[EpisodeFile]) -> list[EpisodeFile]:
    """The first demo of each cell, then the second of each, and so on."""
    cells: defaultdict[Cell, list[EpisodeFile]] = defaultdict(list)
    for demo in demos:
        cells[demo.info.cell].append(demo)
    return [demo for turn in itertools.zip_longest(*cells.values()) for demo in turn if demo is not None]


def _cases(offers: Sequence[tuple[EpisodeFile, dict[str, list[Input]]]], rate_hz: float) -> Iterator[Case]:
    """Where a factor has several other values, a cell's demos take them in turn."""
    for demo, offer in offers:
        if moments := moments_of(demo, rate_hz):
            chosen = {name: inputs[demo.info.index % len(inputs)] for name, inputs in offer.items()}
            yield Case(demo, moments, chosen)


def _requests_per_demo(factors: Sequence[str]) -> int:
    return len(SHARES) * (2 + len(factors))  # The recorded observation is sent twice.
