"""The chart of the gripper's paths in the OOD trials, seen from above."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.attempts import demo_paths
from robot_stack.analysis.metrics.path_score import ToolPath
from robot_stack.analysis.metrics.rows import DID_NOTHING, THIRD, Score
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.analysis.report.canvas import AMBER, BLUE, GREY, INK, RED, canvas, png
from robot_stack.core.grouping import group_by
from robot_stack.datasets.study import Study
from robot_stack.design.scene import PLATE_RADIUS_M, Scene

_STYLES: dict[Score | None, tuple[str, str, str]] = {
    0.0: ("as told (0)", BLUE, "o"),
    0.5: ("in between (0.5)", AMBER, "s"),
    1.0: ("the decoy (1)", RED, "X"),
    THIRD: ("a third {}", INK, "^"),
    DID_NOTHING: ("no attempt", GREY, ""),
    None: ("not scored", GREY, "."),
}
_PANELS_ACROSS = 3
_PALE = "#dde2e7"


def paths_chart(study: Study, assessment: Assessment) -> bytes | None:
    """Each policy's OOD trials up to the attempt, with a panel for each instructed task."""
    ood = [each for group in assessment.trials.values() for each in group if each.trial.ood]
    by_task = group_by(ood, lambda each: study.spec.task_name(each.episode.info.tags))
    panels = {
        (policy, task): group
        for task, trials in by_task.items()
        for policy, group in group_by(trials, lambda each: each.trial.policy).items()
    }
    if not panels:
        return None
    demos = {} if all(each.scene for each in ood) else demo_paths(study)
    policies = len(assessment.trials)
    across = min(policies, _PANELS_ACROSS + 1) if policies > 1 else min(len(panels), _PANELS_ACROSS)
    down = -(-len(panels) // across)
    with canvas(9, 0.5 + down * min(3.6, 0.6 + 7.2 / across)) as figure:
        grid = figure.subplots(down, across, squeeze=False, sharex=True, sharey=True).ravel()
        for axes, ((policy, task), group) in zip(grid, panels.items(), strict=False):
            _draw_paths(axes, f"{policy}\ntold: {textwrap.shorten(task, 40)}", group)
            if scenes := [each.scene for each in group if each.scene]:
                _draw_scenes(axes, scenes)
            shown = {task, *(each.trial.decoy for each in group), *(each.attempt.third for each in group)}
            _draw_demos(axes, {name: paths for name, paths in demos.items() if name in shown and paths})
        for spare in grid[len(panels) :]:
            spare.set_axis_off()
        grid[0].invert_xaxis()  # The arm's left is the image's left.
        used = {0.0, 0.5, 1.0, *(each.attempt.score for each in ood)}
        keys = [
            Line2D([], [], c=colour, marker=marker, label=text.format(assessment.subject))
            for score, (text, colour, marker) in _STYLES.items()
            if score in used
        ]
        figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
        figure.supxlabel("y (m), positive to the arm's left", fontsize=9)
        figure.supylabel("x (m), ahead of the arm", fontsize=9)
        return png(figure)


def _draw_paths(axes: Axes, title: str, trials: Sequence[TrialEpisode]) -> None:
    for each in trials:
        states, row = each.episode.states().values, each.attempt.row
        path = each.episode.info.kinematics.tool_path(states if row is None else states[: row + 1])
        _, colour, marker = _STYLES[each.attempt.score]
        axes.plot(path[:, 1], path[:, 0], color=colour, linewidth=1, alpha=0.7, marker=marker, markevery=[-1])
    axes.set_title(title, fontsize=10)
    axes.set_aspect("equal")
    axes.margins(0.15)
    axes.tick_params(labelsize=8)
    axes.locator_params(nbins=4)


def _draw_scenes(axes: Axes, scenes: Sequence[Scene]) -> None:
    plate = np.mean([(scene.plate.y_m, scene.plate.x_m) for scene in scenes], 0)
    axes.add_patch(Circle(tuple(plate), PLATE_RADIUS_M, facecolor="#f4f6f8", edgecolor=GREY))
    axes.annotate("plate", tuple(plate), ha="center", va="center", fontsize=8)
    spots: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for name, place in (item for scene in scenes for item in scene.objects.items()):
        spots[name].append((place.y_m, place.x_m))
    for name, places in spots.items():
        ys, xs = np.transpose(places)
        axes.scatter(ys, xs, marker="s", s=70, color=_PALE, zorder=0)
        axes.annotate(name, (ys.mean(), xs.max() + 0.022), ha="center", fontsize=8)


def _draw_demos(axes: Axes, demos: Mapping[str, Sequence[ToolPath]]) -> None:
    """Each task is labelled where its demos are furthest from their start."""
    for task, paths in demos.items():
        furthest = []
        for places in (path.points[:, [1, 0]] for path in paths):
            axes.plot(*places.T, color=_PALE, linewidth=4, zorder=0)
            furthest.append(places[np.linalg.norm(places - places[0], axis=1).argmax()])
        label, place = textwrap.shorten(task, 24), tuple(np.median(furthest, axis=0))
        axes.annotate(label, place, (0, 7), textcoords="offset points", ha="center", fontsize=8)
