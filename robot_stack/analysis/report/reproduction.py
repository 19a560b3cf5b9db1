"""Writes the tables and the plot of a reproduced study, beside the paper's own results."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from robot_stack.analysis.report.canvas import BLUE, GREY, INK, RED, canvas, png
from robot_stack.analysis.report.families import MODEL_HEADINGS, model_cells, verdicts
from robot_stack.analysis.report.formats import as_markdown
from robot_stack.analysis.report.plot_lines import PlotLine, Section
from robot_stack.analysis.report.tables import ReportTable
from robot_stack.core.files import write_atomically

FORMAT_VERSION = 1

_MEASURES = {
    "shortcut": "Shortcut degree ↓",
    "success": "OOD success ↑",
    "shortcut_in_distribution": "Shortcut, in distribution ↓",
    "in_distribution": "Success, in distribution ↑",
    "unchanged": "No change ↑",
    "neutral": "Neutral change ↑",
    "deceptive": "Deceptive change ↑",
    "drop": "Drop after one change ↓",
    "deceptive_shortcut": "Shortcut, deceptive ↓",
}
_NOT_PLOTTED = ("shortcut_in_distribution", "deceptive_shortcut")


def write_reproduction(
    out: Path, name: str, seeds: Sequence[int], sections: Sequence[Section]
) -> dict[str, Any]:
    """Writes NAME.md, NAME.png and NAME.json into `out`, and gives the content of the JSON file."""
    panels = list(map(asdict, sections))
    content = {"format_version": FORMAT_VERSION, "name": name, "seeds": list(seeds), "panels": panels}
    method = (
        f"\nTrials of the seeds {', '.join(map(str, seeds))} are pooled, and brackets hold 95% intervals. "
        "A shortcut degree leaves out the trials that have no score, and the JSON has each count. "
        f"The plot also has each seed's figure.\n\n![The same figures as a plot]({name}.png)\n"
    )
    write_atomically(out / f"{name}.md", as_markdown(tables_of(sections), []) + method.encode())
    write_atomically(out / f"{name}.png", _plot(sections))
    write_atomically(out / f"{name}.json", json.dumps(content, indent=2).encode() + b"\n")
    return content


def tables_of(sections: Sequence[Section]) -> list[ReportTable]:
    tables = []
    for section in sections:
        measures = list(section.lines[0].figures)
        quoted = [name for name in measures if any(name in line.paper for line in section.lines)]
        rows = [
            [
                line.label,
                " to ".join(map(str, sorted({min(line.episodes), max(line.episodes)}))),
                *map(str, line.figures.values()),
                *(f"{line.paper[name]:.2f}" if name in line.paper else "" for name in quoted),
                *(model_cells(line) if line.probes else ()),
            ]
            for line in section.lines
        ]
        papers = [f"Paper: {_MEASURES[name][:-2].lower().replace('ood', 'OOD')}" for name in quoted]
        note = section.paper and f"The paper: {section.paper}"
        headings = ["Condition", "Episodes", *(_MEASURES[name] for name in measures), *papers]
        headings += MODEL_HEADINGS if section.lines[0].probes else ()
        tables.append(ReportTable("", section.title, headings, rows, note))
        if section.lines[0].family:
            tables.append(verdicts(section.lines))
    return tables


def _plot(sections: Sequence[Section]) -> bytes:
    measures = [name for name in sections[0].lines[0].figures if name not in _NOT_PLOTTED]
    heights = [2.7 if each.axis else 0.9 + 0.3 * len(each.lines) for each in sections]
    with canvas(11, sum(heights) + 0.4) as figure:
        parts = figure.subfigures(len(sections), 1, height_ratios=heights, squeeze=False).flat
        for part, section in zip(parts, sections, strict=True):
            part.suptitle(section.title, fontsize=11, fontweight="bold", x=0.01, ha="left")
            for axes, name in zip(part.subplots(1, len(measures), sharey=True), measures, strict=True):
                axes.set_title(_MEASURES[name], fontsize=10)
                axes.tick_params(labelsize=9)
                (_draw_curve if section.axis else _draw_rows)(axes, section, name)
        keys = [
            Line2D([], [], color=BLUE, marker="o", label="all seeds, with a 95% interval"),
            Line2D([], [], color=GREY, marker=".", linestyle="", label="one seed"),
        ]
        if any(line.paper for section in sections for line in section.lines):
            keys.append(Line2D([], [], color=RED, marker="D", fillstyle="none", ls="", label="the paper"))
        figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
        return png(figure)


def _draw_rows(axes: Axes, section: Section, name: str) -> None:
    for row, line in enumerate(section.lines):
        _draw_estimate(axes, line, name, row, is_horizontal=True)
    low, high = axes.get_xlim()
    axes.set(xlim=(max(-1, min(low, -0.04)), max(high, 1.04)), ylim=(len(section.lines) - 0.5, -0.5))
    axes.set_yticks(range(len(section.lines)), [line.label for line in section.lines])
    axes.grid(axis="x", alpha=0.3)


def _draw_curve(axes: Axes, section: Section, name: str) -> None:
    """Spaces the conditions evenly, whatever their `x`. One with no `x` is drawn as a horizontal line."""
    points = [line for line in section.lines if line.x is not None]
    values = [line.figures[name].value for line in points]
    axes.plot([float("nan") if each is None else each for each in values], color=BLUE)
    for place, line in enumerate(points):
        _draw_estimate(axes, line, name, place, is_horizontal=False)
    levels = [line for line in reversed(section.lines) if line.x is None]
    for line, style in zip(levels, (":", "--"), strict=False):
        if (value := line.figures[name].value) is not None:
            axes.axhline(value, color=INK, linestyle=style, linewidth=1, label=line.label)
    ticks = [f"{line.x:g}\n{line.remark}".strip().replace(" ", "\n") for line in points]
    axes.set_xticks(range(len(points)), ticks)
    axes.set(xlabel=section.axis, ylim=(-0.04, 1.04))
    axes.grid(axis="y", alpha=0.3)
    if name == "success" and axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8, frameon=False, loc="upper left")


def _draw_estimate(axes: Axes, line: PlotLine, name: str, place: float, *, is_horizontal: bool) -> None:
    def draw(values: Sequence[float], at: float, *style: str, **options: Any) -> None:
        places = [at] * len(values)
        axes.plot(*((values, places) if is_horizontal else (places, values)), *style, **options)

    estimate = line.figures[name]
    by_seed = [each for each in estimate.by_seed if each is not None]
    draw(by_seed, place + (0.25 if is_horizontal else 0.08), ".", color=GREY)
    if estimate.value is not None:
        draw(estimate.interval, place, color=BLUE)
        draw([estimate.value], place, "o", color=BLUE)
    if name in line.paper:
        draw([line.paper[name]], place, "D", color=RED, fillstyle="none", markersize=7)
