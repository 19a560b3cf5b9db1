"""Chooses a bridge for a set of demos, and describes its effect."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.types import Integers
from robot_stack.design import connectivity
from robot_stack.design.association import ContingencyTable
from robot_stack.design.bridge import planner
from robot_stack.design.bridge.greedy import NEGLIGIBLE
from robot_stack.design.bridge.planner import PlanMetrics
from robot_stack.design.bridge.set_up import SetUp, quickest_alike
from robot_stack.design.bridge.space import SearchSpace, plan_cost
from robot_stack.design.cell import Cell
from robot_stack.design.columns import TagColumns, distinct_rows

_LEAST_SEARCH = 2000
_MOST_SEARCH = 1_000_000


@dataclass(frozen=True)
class BridgeProblem:
    demos: TagColumns
    extra_values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Values that no demo has yet."""
    excluded: Sequence[Mapping[str, str]] = ()
    """Patterns of the cells that are held out or impossible."""
    earlier_bridges: Mapping[Cell, int] = field(default_factory=dict)
    """The demos of earlier bridges, by cell."""
    held_out: Sequence[Cell] = ()
    set_up: SetUp = field(default_factory=SetUp)
    has_task: Callable[[Cell], bool] | None = None
    """Whether a cell has an instruction. A table's cells need none."""
    new_values: Sequence[tuple[str, str]] = ()
    """The factor and the value of each `--new-value`."""
    cautions: Sequence[str] = ()
    """About the user's flags."""

    @property
    def search_limit(self) -> int:
        """How many demos are tried for a target that comes without a budget."""
        return min(max(_LEAST_SEARCH, 10 * len(self.demos)), _MOST_SEARCH)


@dataclass(frozen=True)
class BridgeProposal:
    problem: BridgeProblem
    space: SearchSpace
    counts: Integers
    """The number of demos to add to each cell of `space`."""
    saved_s: float = 0.0
    """How much more set-up time the plan with the very best effect would need."""

    @property
    def set_up_s(self) -> float:
        return self.problem.set_up.seconds(self.space, self.counts)

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @property
    def add(self) -> dict[Cell, int]:
        numbers = np.flatnonzero(self.counts).tolist()
        return {self.space.cell(number): int(self.counts[number]) for number in numbers}

    @property
    def before(self) -> PlanMetrics:
        return PlanMetrics.of(0, self.space.tables)

    @property
    def after(self) -> PlanMetrics:
        return PlanMetrics.of(self.size, self.space.tables_with(self.counts))

    def curve(self) -> list[PlanMetrics]:
        return planner.curve(self.space, self.counts, max(10, self.size // 2))

    def reaches(self, target: float) -> bool:
        return self.after.nmi <= max(target, NEGLIGIBLE)

    def cautions(self) -> list[str]:
        disconnected = [
            f"Taken jointly, the nuisances would still split the values of {task} into groups."
            for task in self._tasks_still_disconnected()
        ]
        easier = [
            f"It pairs {pair}, as a held-out cell does, which makes the trials there easier. "
            f"To prevent that: --hold-out {','.join(map('='.join, pair.items()))}"
            for pair in self._held_out_pairs_used()
        ]
        return [
            *self.problem.cautions,
            *_unused_values(self.problem, self.space, self.counts),
            *disconnected,
            *easier,
        ]

    def _held_out_pairs_used(self) -> list[Cell]:
        before, values, add = self.space.tables, self.space.values, self.add
        pairs = (
            Cell({task: cell[task], nuisance: cell[nuisance]})
            for cell in self.problem.held_out
            for table, (task, nuisance) in zip(before, self.space.pairs, strict=True)
            if any(cell[task] == new[task] and cell[nuisance] == new[nuisance] for new in add)
            and not table[values[task].index(cell[task]), values[nuisance].index(cell[nuisance])]
        )
        return list(dict.fromkeys(pairs))

    def _tasks_still_disconnected(self) -> list[str]:
        """The task factors that all nuisances jointly would disconnect, though no single one does."""
        demos = self.problem.demos
        if not demos.nuisances[1:] or self.after.components > 1:
            return []
        added = dict(zip(demos.columns, self.space.codes[self.counts > 0].T, strict=True))
        codes = {name: np.append(column.codes, added[name]) for name, column in demos.columns.items()}
        together = distinct_rows([codes[name] for name in demos.nuisances])[1]
        return [task for task in demos.tasks if ContingencyTable.of(codes[task], together).components() > 1]


def propose(problem: BridgeProblem, budget: int | None = None, target: float | None = None) -> BridgeProposal:
    if not problem.demos.nuisances:
        raise InputError(
            "There is no nuisance factor, so there is nothing to bridge; "
            "tag the demos with one, such as the room or the lighting."
        )
    space = _with_tasks(SearchSpace.of(problem.demos, problem.extra_values, problem.excluded), problem)
    if target is None and plan_cost(space.tables).components > len(space.tables):
        _check_joinable(space, problem)
    plan = partial(_best_plan, problem=problem, budget=budget, target=target)
    best = plan(space)
    counts = quickest_alike(
        space, best, plan, problem.set_up, None if target is None else max(target, NEGLIGIBLE)
    )
    saved_s = problem.set_up.seconds(space, best) - problem.set_up.seconds(space, counts)
    return BridgeProposal(problem, space, counts, saved_s)


def _best_plan(
    space: SearchSpace, problem: BridgeProblem, budget: int | None, target: float | None
) -> Integers:
    if target is not None:
        return planner.plan_for_target(space, target, problem.search_limit if budget is None else budget)
    if budget is not None:
        return planner.best_within_budget(space, budget)
    fewest = planner.fewest_cells(space, _in_recorded_settings(space, problem.demos))
    lacking = {cell: planner.DEMOS_PER_CELL - count for cell, count in problem.earlier_bridges.items()}
    topped_up = np.maximum(fewest, space.counts_of(lacking))
    return min(fewest, topped_up, key=lambda counts: plan_cost(space.tables_with(counts)))


def _with_tasks(space: SearchSpace, problem: BridgeProblem) -> SearchSpace:
    """Leaves out the cells that have no task, as nobody could say what to demonstrate there."""
    if problem.has_task is None or not len(space):
        return space
    columns = dict(zip(space.values, space.codes.T, strict=True))
    firsts, numbers = distinct_rows([columns[name] for name in problem.demos.tasks])
    has_task = np.array([problem.has_task(space.cell(first)) for first in firsts])
    return space.only(np.flatnonzero(has_task[numbers]))


def _check_joinable(space: SearchSpace, problem: BridgeProblem) -> None:
    counts = planner.fewest_cells(space, _in_recorded_settings(space, problem.demos))
    if not counts.any():
        unusable = "".join(f" {each}" for each in _unused_values(problem, space, counts))
        task = problem.demos.tasks[0]
        raise InputError(
            f"No cell that is allowed can join the groups; list another {task} value, or hold out fewer "
            f"cells. For this plan alone, name one with --new-value {task}=NAME.{unusable}"
        )


def _unused_values(problem: BridgeProblem, space: SearchSpace, counts: Integers) -> Iterator[str]:
    """A sentence for each `--new-value` that the plan does not use, with the reason."""
    for factor, value in problem.new_values:
        offered = space.matches(space.codes, [{factor: value}])
        if counts[offered].any():
            continue
        if offered.any():
            reason = "the plan does at least as well without it"
        elif problem.has_task and not problem.has_task(_first_cell(space).replacing(factor, value)):
            reason = (
                f"it has no instruction; add one to `tasks` in study.yaml, with `when: {{{factor}: {value}}}`"
            )
        else:
            reason = "all its cells are held out or impossible"
        yield f"--new-value {factor}={value} is not used, as {reason}."


def _first_cell(space: SearchSpace) -> Cell:
    return Cell({name: values[0] for name, values in space.values.items()})


def _in_recorded_settings(space: SearchSpace, demos: TagColumns) -> connectivity.Booleans:
    """Which cells have nuisance values that were recorded together before, and need no new set-up."""
    cells = dict(zip(demos.columns, space.codes.T, strict=True))
    columns = [np.append(cells[name], demos.columns[name].codes) for name in demos.nuisances]
    _, settings = distinct_rows(columns)
    return np.isin(settings[: len(space)], settings[len(space) :])


def control_for(proposal: BridgeProposal) -> BridgeProposal:
    """A control for the bridge: as many demos, spread over the existing cells in their proportions."""
    problem = replace(proposal.problem, new_values=())
    firsts, numbers = distinct_rows([column.codes for column in problem.demos.columns.values()])
    recorded = np.stack([column.codes[firsts] for column in problem.demos.columns.values()], axis=1)
    is_open = ~proposal.space.matches(recorded, problem.excluded)
    if proposal.size and not is_open.any():
        raise InputError("Every cell that has demos is held out, so a control has none to repeat.")
    counts = planner.in_proportion(np.bincount(numbers)[is_open], proposal.size)
    return BridgeProposal(problem, replace(proposal.space, codes=recorded[is_open]), counts)
