"""The charts of a study's report, each as a PNG."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from robot_stack.analysis.metrics.results import PolicyResult, TrialSummary
from robot_stack.analysis.metrics.shortcut_score import attempt
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.analysis.report.canvas import AMBER, BLUE, GREY, INK, RED, canvas, png
from robot_stack.analysis.report.examples import Example
from robot_stack.core.grouping import group_by
from robot_stack.design.scene import PLATE_RADIUS_M
from robot_stack.robot.kinematics import tool_path

_SCORES = {
    0.0: ("went for the target (0)", BLUE, "o"),
    0.5: ("in between (0.5)", AMBER, "s"),
    1.0: ("went for the decoy (1)", RED, "X"),
    None: ("no attempt", GREY, ""),
}
_PANELS_ACROSS = 3


def results_chart(results: Mapping[str, PolicyResult]) -> bytes:
    with canvas(9, 1.1 + 0.45 * len(results)) as figure:
        _draw_results(figure.subplots(1, 3, sharey=True), results)
        return png(figure)


def summary_image(results: Mapping[str, PolicyResult], examples: Sequence[Example]) -> bytes:
    """The examples above the results: one image for a slide."""
    chart_in = 1.1 + 0.35 * len(results)
    with canvas(9, 4 + chart_in) as figure:
        rows = figure.add_gridspec(2, 1, height_ratios=(4, chart_in))
        top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
        for axes, example in zip(top.subplots(1, len(examples), squeeze=False)[0], examples, strict=True):
            info = example.source.episode.info
            axes.imshow(example.close_up)
            axes.set_title(example.title, color=BLUE if example.source.succeeded else RED, weight="bold")
            told = textwrap.fill(f"Told: “{info.instruction}”", 55)
            axes.set_xlabel(f"{told}\nShown: the {info.camera} camera")
            axes.set(xticks=[], yticks=[], frame_on=False)
        _draw_results(bottom.subplots(1, 3, sharey=True), results)
        return png(figure)


def _draw_results(panels: Sequence[Axes], results: Mapping[str, PolicyResult]) -> None:
    titles = ("Success, in distribution", "Success, OOD", "Shortcut degree, OOD")
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, loc="left", fontsize=10)
        axes.set(xlim=(0, 1.22), xticks=[0, 0.5, 1], ylim=(len(results) - 0.4, -0.6))
        axes.set_yticks(range(len(results)), list(results))
        axes.spines["bottom"].set_bounds(0, 1)
        axes.tick_params(axis="y", length=0)
    for row, result in enumerate(results.values()):
        _draw_rate(panels[0], row, result.in_distribution, GREY)
        _draw_rate(panels[1], row, result.ood, BLUE)
        _draw_bar(panels[2], row, result.ood.shortcut, RED)


def _draw_rate(axes: Axes, row: int, summary: TrialSummary, colour: str) -> None:
    _draw_bar(axes, row, summary.success, colour)
    if summary.n:
        axes.plot(summary.success_ci, [row, row], color=INK, marker="|", linewidth=1.2)


def _draw_bar(axes: Axes, row: int, value: float | None, colour: str) -> None:
    axes.barh(row, 1, height=0.6, color="#eef1f4")
    axes.barh(row, value or 0, height=0.6, color=colour)
    axes.text(1.05, row, "n/a" if value is None else f"{value:.2f}", va="center")


def paths_chart(trials: Mapping[str, Sequence[TrialEpisode]]) -> bytes | None:
    """Each policy's OOD trials from above, up to the attempt, with a panel for each instructed object."""
    ood = [each for group in trials.values() for each in group if each.trial.ood]
    targets = [each.scene.target for each in ood]
    ood.sort(key=lambda each: targets.index(each.scene.target))
    panels = group_by(ood, lambda each: f"{each.trial.policy}\ntold: {each.scene.target}")
    if not panels:
        return None
    across = min(len(trials), _PANELS_ACROSS + 1) if len(trials) > 1 else min(len(panels), _PANELS_ACROSS)
    down = -(-len(panels) // across)
    with canvas(9, 0.5 + down * min(3.6, 0.6 + 7.2 / across)) as figure:
        grid = figure.subplots(down, across, squeeze=False, sharex=True, sharey=True).ravel()
        for axes, (title, group) in zip(grid, panels.items(), strict=False):
            _draw_paths(axes, title, group)
        for spare in grid[len(panels) :]:
            spare.set_axis_off()
        grid[0].invert_xaxis()  # The arm's left is the image's left.
        keys = [Line2D([], [], c=colour, marker=mark, label=text) for text, colour, mark in _SCORES.values()]
        figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
        figure.supxlabel("y (m), positive to the arm's left", fontsize=9)
        figure.supylabel("x (m), ahead of the arm", fontsize=9)
        return png(figure)


def _draw_paths(axes: Axes, title: str, trials: Sequence[TrialEpisode]) -> None:
    spots: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for each in trials:
        scene, decoy = each.scene, each.trial.decoy
        states = each.episode.states().values
        found = attempt(states, scene, decoy, each.floor_m) if decoy else None
        path = tool_path(states[: found[0] + 1] if found else states)
        _, colour, marker = _SCORES[each.trial.shortcut]
        axes.plot(path[:, 1], path[:, 0], color=colour, linewidth=1, alpha=0.7, marker=marker, markevery=[-1])
        for name, place in scene.objects.items():
            spots[name].append((place.y_m, place.x_m))
    plate = np.mean([(each.scene.plate.y_m, each.scene.plate.x_m) for each in trials], 0)
    axes.add_patch(Circle(tuple(plate), PLATE_RADIUS_M, facecolor="#f4f6f8", edgecolor=GREY))
    axes.annotate("plate", tuple(plate), ha="center", va="center", fontsize=8)
    for name, places in spots.items():
        ys, xs = np.transpose(places)
        axes.scatter(ys, xs, marker="s", s=70, color="#dde2e7", zorder=0)
        axes.annotate(name, (ys.mean(), xs.max() + 0.022), ha="center", fontsize=8)
    axes.set_title(title, fontsize=10)
    axes.set_aspect("equal")
    axes.margins(0.15)
    axes.tick_params(labelsize=8)
    axes.locator_params(nbins=4)
