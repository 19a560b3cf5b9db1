"""Writes the study's tables, its plot, and some of the agents' paths from above."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise

from robot_stack.analysis.metrics.results import summarise
from robot_stack.analysis.metrics.rows import Row
from robot_stack.analysis.report.formats import as_markdown
from robot_stack.analysis.report.plot_lines import Figure
from robot_stack.analysis.report.tables import ReportTable
from robot_stack.core.files import write_atomically
from robot_stack.core.grouping import group_by
from robot_stack.design.suite import Grade
from robot_stack.workflows.reproductions.objectnav import plots
from robot_stack.workflows.reproductions.objectnav.conditions import BASELINE, CONDITIONS, REMEDY
from robot_stack.workflows.reproductions.objectnav.houses import house_of
from robot_stack.workflows.reproductions.objectnav.trials import NavOutcome, NavTrial
from robot_stack.workflows.reproductions.request import Request, Written
from robot_stack.workflows.reproductions.results import drop_in, success_of

FORMAT_VERSION = 1

_LEAST_SUCCESS = 0.05
"""An agent that succeeds less often with no change gets no drop, as a few lucky episodes would decide it."""

_BySeed = Sequence[Sequence[Row]]


@dataclass(frozen=True)
class _TestSet:
    """One condition's results in one test set, or in its deceptive or its neutral part."""

    changes: int
    deceptive: bool | None
    """None for the whole test set."""
    success: Figure
    spl: float | None
    distance_m: float | None
    steps: float | None


def write_report(
    request: Request, trials: Sequence[NavTrial], outcomes: Mapping[str, Sequence[Sequence[NavOutcome]]]
) -> Written:
    """`outcomes` has each condition's, for each seed, in the order of `trials`."""
    rows = {name: [list(map(row_of, trials, each)) for each in by_seed] for name, by_seed in outcomes.items()}
    results = {name: _test_sets(each) for name, each in rows.items()}
    whole = {
        name: [each.success for each in sets if each.deceptive is None] for name, sets in results.items()
    }
    drops = {name: drop_of(*figures[:2]) for name, figures in whole.items()}
    by_house = {name: drops_by_house(trials, each) for name, each in rows.items()}
    content = {
        "format_version": FORMAT_VERSION,
        "name": request.name,
        "seeds": list(request.seeds),
        "conditions": {
            name: {
                "drop": asdict(drops[name]),
                "drop_by_house": by_house[name],
                "test_sets": list(map(asdict, sets)),
            }
            for name, sets in results.items()
        },
    }
    summary = _drop_table(whole, drops, by_house)
    tables, name = [_success_table(results, drops), summary, _motion_table(results)], request.name
    method = (
        f"\nEpisodes of the seeds {', '.join(map(str, request.seeds))} are pooled, and brackets hold 95% "
        "intervals. These treat the episodes as independent, so they leave out the variation between seeds "
        "and between houses."
        f"\n\n![Success against the number of changes]({name}.png)\n\n![Paths from above]({name}-paths.png)\n"
    )
    paths = {each.label: outcomes[each.name][0] for each in (BASELINE, REMEDY)}
    for suffix, data in {
        ".md": as_markdown(tables, []) + method.encode(),
        ".png": plots.success_plot({CONDITIONS[name].label: figures for name, figures in whole.items()}),
        "-paths.png": plots.paths_plot(trials, paths),
        ".json": json.dumps(content, indent=2).encode() + b"\n",
    }.items():
        write_atomically(request.out / f"{name}{suffix}", data)
    return Written(content, [summary])


def row_of(trial: NavTrial, outcome: NavOutcome) -> Row:
    """Its length counts steps. SPL compares metres, so turning costs nothing, as in the paper."""
    house = house_of(trial.layout)
    to_goal_m = house.metres_to_goal[trial.target]
    shortest_m = float(to_goal_m[trial.start])
    taken_m = sum(house.poses[one][0] != house.poses[other][0] for one, other in pairwise(outcome.poses))
    return Row(
        id="",
        policy="",
        success=outcome.success,
        ood=bool(trial.grade.changes),
        shortcut=None,
        grade=trial.grade,
        spl=outcome.success * shortest_m / max(shortest_m, taken_m),
        final_distance_m=float(to_goal_m[outcome.poses[-1]]),
        length_s=len(outcome.poses) - 1,
    )


def drop_of(unchanged: Figure, changed: Figure) -> Figure:
    if (unchanged.value or 0) < _LEAST_SUCCESS:
        return Figure(None, (0, 1), changed.n, [None] * len(changed.by_seed))
    return drop_in(unchanged, changed)


def drops_by_house(trials: Sequence[NavTrial], rows: _BySeed) -> list[float | None]:
    """The drop after one change in each test house, with the seeds pooled."""
    places = group_by(range(len(trials)), lambda place: (trials[place].layout, trials[place].grade.changes))

    def success(layout: int, changes: int) -> Figure:
        return success_of([[each[place] for place in places[layout, changes]] for each in rows])

    layouts = dict.fromkeys(each.layout for each in trials)
    return [drop_of(success(layout, 0), success(layout, 1)).value for layout in layouts]


def _test_sets(rows: _BySeed) -> list[_TestSet]:
    grades, found = {row.grade for row in rows[0] if row.grade}, []
    for changes in sorted({grade.changes for grade in grades}):
        for kind in (None, False, True) if Grade(changes, True) in grades else (None,):
            wanted = {Grade(changes, each) for each in (False, True) if kind in (None, each)}
            chosen = [[row for row in each if row.grade in wanted] for each in rows]
            pooled = summarise([row for each in chosen for row in each])
            found.append(
                _TestSet(
                    changes, kind, success_of(chosen), pooled.spl, pooled.final_distance_m, pooled.length_s
                )
            )
    return found


def _title(test_set: _TestSet) -> str:
    count = f"{test_set.changes} change{'s' * (test_set.changes != 1)}"
    return count if test_set.deceptive is None else str(Grade(test_set.changes, test_set.deceptive))


def _success_table(results: Mapping[str, Sequence[_TestSet]], drops: Mapping[str, Figure]) -> ReportTable:
    rows = []
    for name, sets in results.items():
        condition, figures = CONDITIONS[name], [str(each.success) for each in sets if each.deceptive is None]
        paper = "{:.2f}, {:.2f}".format(*condition.paper) if condition.paper else ""
        rows.append([condition.label, condition.needs, *figures, str(drops[name]), paper])
    titles = [f"{_title(each)} ↑" for each in results[BASELINE.name] if each.deceptive is None]
    headings = ["Condition", "Needs", *titles, "Drop after one change ↓", "Paper: no change, drop"]
    return ReportTable("", "Success, by the number of repainted rooms", headings, rows, "", labels=2)


def _drop_table(
    success: Mapping[str, Sequence[Figure]],
    drops: Mapping[str, Figure],
    by_house: Mapping[str, Sequence[float | None]],
) -> ReportTable:
    """It has no intervals, so that it fits a terminal."""
    headings = ("Condition", "No change ↑", "One change ↑", "Drop ↓", "Drop by seed", "Drop by house")
    rows = [
        (
            CONDITIONS[name].label,
            *(_rounded(each.value) for each in (*success[name][:2], drop)),
            _range(drop.by_seed),
            _range(by_house[name]),
        )
        for name, drop in drops.items()
    ]
    note = f"An agent whose success with no change is under {_LEAST_SUCCESS} gets no drop."
    return ReportTable("", "Success, and its drop after one change", headings, rows, note)


def _rounded(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}"


def _range(values: Sequence[float | None]) -> str:
    known = [each for each in values if each is not None]
    return f"{min(known):.2f} to {max(known):.2f}" if known else "n/a"


def _motion_table(results: Mapping[str, Sequence[_TestSet]]) -> ReportTable:
    headings = ("Condition", "Test set", "Episodes", "Success ↑", "SPL ↑", "Distance to target, m ↓", "Steps")
    rows = [
        (
            CONDITIONS[name].label,
            _title(each),
            str(each.success.n),
            str(each.success),
            f"{each.spl:.2f}",
            f"{each.distance_m:.1f}",
            f"{each.steps:.0f}",
        )
        for name, sets in results.items()
        for each in sets
    ]
    note = "A change is deceptive if another room has the colour that the target's room had in training."
    return ReportTable("", "Each test set", headings, rows, note, labels=2)
