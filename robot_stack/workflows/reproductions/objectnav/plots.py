"""The study's two figures."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from robot_stack.analysis.report.canvas import BLUE, GREY, INK, RED, canvas, png
from robot_stack.analysis.report.plot_lines import Figure
from robot_stack.core.grouping import group_by
from robot_stack.workflows.reproductions.objectnav.houses import HEADINGS, TARGETS, WALL_RGB, house_of, step
from robot_stack.workflows.reproductions.objectnav.trials import NavOutcome, NavTrial

_COLUMNS = 4
_SHOWN_TARGET = TARGETS.index("sofa")


def success_plot(success: Mapping[str, Sequence[Figure]]) -> bytes:
    """One panel for each condition. The figures are in the order of the number of changes."""
    rows = -(-len(success) // _COLUMNS)
    with canvas(11, 2.1 * rows + 0.4) as figure:
        panels = figure.subplots(rows, _COLUMNS, sharex=True, sharey=True, squeeze=False).flat
        for axes, (label, figures) in zip(panels, success.items(), strict=False):
            changes = range(len(figures))
            axes.plot(changes, np.array([each.by_seed for each in figures], float), color=GREY, linewidth=0.8)
            axes.fill_between(
                changes, *zip(*(each.interval for each in figures), strict=True), color=BLUE, alpha=0.25
            )
            axes.plot(changes, [each.value or 0 for each in figures], "o-", color=BLUE)
            axes.set(ylim=(0, 1), xticks=changes)
            axes.set_title(label, fontsize=10)
        figure.supxlabel(
            "Repainted rooms. Blue is all seeds with a 95% interval, and grey is each seed", fontsize=10
        )
        figure.supylabel("Success", fontsize=10)
        return png(figure)


def paths_plot(trials: Sequence[NavTrial], outcomes: Mapping[str, Sequence[NavOutcome]]) -> bytes:
    """For each condition, episodes with one target in the first test house, in a paint of each grade."""
    shown = [
        place
        for place, each in enumerate(trials)
        if (each.layout, each.target) == (trials[0].layout, _SHOWN_TARGET)
    ]
    by_grade = group_by(shown, lambda place: trials[place].grade)
    grades = sorted(by_grade)[:_COLUMNS]
    with canvas(3 * len(grades), 2.9 * len(outcomes) + 0.4) as figure:
        grid = figure.subplots(len(outcomes), len(grades), squeeze=False)
        for row, (label, own) in zip(grid, outcomes.items(), strict=True):
            row[0].set_ylabel(label)
            for axes, grade in zip(row, grades, strict=True):
                first = trials[by_grade[grade][0]]
                _draw_house(axes, first)
                for number, place in enumerate(
                    [each for each in by_grade[grade] if trials[each].paint == first.paint][:4]
                ):
                    _draw_path(axes, first, own[place], offset=0.12 * number - 0.18)
                axes.set_title(str(grade), fontsize=10)
        figure.supxlabel(
            f"Find the {TARGETS[_SHOWN_TARGET]}. Each path ends in a success (star) or a failure (cross)",
            fontsize=10,
        )
        return png(figure)


def _draw_house(axes: Axes, trial: NavTrial) -> None:
    house = house_of(trial.layout)
    for (x, y), room in house.rooms.items():
        axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=WALL_RGB[trial.paint[room]], alpha=0.2))
    for cell, heading in itertools.product(house.rooms, range(4)):
        if not house.is_open(cell, step(cell, heading)):
            ends = np.add(
                cell, 0.5 * np.add(HEADINGS[heading], [HEADINGS[heading - 1], HEADINGS[heading - 3]])
            )
            axes.plot(*ends.T, color=INK, linewidth=1.5)
    for target, (cell, _) in enumerate(house.furniture):
        axes.text(
            *cell,
            TARGETS[target],
            fontsize=6,
            ha="center",
            va="center",
            weight="bold" if target == trial.target else "normal",
        )
    axes.set(aspect="equal", xticks=[], yticks=[], frame_on=False)


def _draw_path(axes: Axes, trial: NavTrial, outcome: NavOutcome, offset: float) -> None:
    """The offset keeps paths through the same cells apart."""
    cells = offset + np.array([house_of(trial.layout).poses[pose][0] for pose in outcome.poses])
    colour = BLUE if outcome.success else RED
    axes.plot(*cells.T, color=colour, linewidth=1)
    axes.plot(*cells[0], ".", color=colour)
    axes.plot(*cells[-1], "*" if outcome.success else "x", color=colour)
