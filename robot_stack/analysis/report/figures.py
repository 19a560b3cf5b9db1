"""The charts of a study's report, each as a PNG."""

import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from robot_stack.analysis.metrics.results import PolicyResult, TrialSummary
from robot_stack.analysis.report.canvas import BLUE, GREY, INK, RED, canvas, png
from robot_stack.analysis.report.examples import Example
from robot_stack.analysis.report.tables import NO_ATTEMPT_MARK, VOID_MARK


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
            axes.set_title(example.title, color=RED if example.is_shortcut else BLUE, weight="bold")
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
        ood = result.ood
        _draw_bar(panels[2], row, ood.shortcut, ood, RED, NO_ATTEMPT_MARK * ood.may_be_too_low)
    if any(each.ood.n_voided or each.in_distribution.n_voided for each in results.values()):
        caution = f"{VOID_MARK} Caution: voids are left out.\nA cross counts them as failures."
        panels[1].set_xlabel(caution, color=RED, fontsize=9)
    if any(each.ood.may_be_too_low for each in results.values()):
        caution = f"{NO_ATTEMPT_MARK} Caution: trials with no\nattempt are left out."
        panels[2].set_xlabel(caution, color=RED, fontsize=9)


def _draw_rate(axes: Axes, row: int, summary: TrialSummary, colour: str) -> None:
    _draw_bar(axes, row, summary.success, summary, colour)
    if summary.n_voided:
        axes.plot([summary.success_with_voids or 0], [row], color=RED, marker="X", clip_on=False, zorder=3)
    if summary.n:
        axes.plot(summary.success_ci, [row, row], color=INK, marker="|", linewidth=1.2)


def _draw_bar(
    axes: Axes, row: int, value: float | None, summary: TrialSummary, colour: str, mark: str = ""
) -> None:
    axes.barh(row, 1, height=0.6, color="#eef1f4")
    axes.barh(row, value or 0, height=0.6, color=colour)
    text = "n/a" if value is None else f"{value:.2f}"
    axes.text(1.05, row, text + VOID_MARK * bool(summary.n_voided) + mark, va="center")
