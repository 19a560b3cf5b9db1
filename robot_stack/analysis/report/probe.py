"""The chart and the JSON of `probe`."""

import io
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robot_stack.analysis.probe import ProbePlan, ProbeResult
from robot_stack.analysis.probe.moments import SHARES
from robot_stack.core.types import Floats

_COLOURS = {"task": "#1f6fb5", "nuisance": "#cf4a1b"}
_GREY = "#6b747e"
_MARKERS = "osD^vP"
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def probe_json(plan: ProbePlan, results: Mapping[str, ProbeResult]) -> dict[str, Any]:
    return {
        "policies": {name: _policy_json(result) for name, result in results.items()},
        "episodes": [case.demo.info.id for case in plan.cases],
        "moments": list(SHARES),
        "requests": plan.requests,
        "not_swapped": plan.not_swapped,
        "cautions": plan.cautions,
    }


def _policy_json(result: ProbeResult) -> dict[str, Any]:
    factors = [
        {
            "factor": name,
            "kind": result.design.factors[name].kind,
            "effect_mm": effect_mm,
            "shifts_mm": result.shifts_mm[name].mean(axis=0).tolist(),
        }
        for name, effect_mm in result.effects_mm.items()
    ]
    return {
        "checkpoint": result.checkpoint,
        "figure": result.figure,
        "note": result.note,
        "noise_mm": result.noise_floor_mm,
        "factors": factors,
    }


def probe_chart(plan: ProbePlan, results: Mapping[str, ProbeResult]) -> bytes:
    """A row for each policy: its factors in rank, and their shifts along the approach."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The command's own text has such names right.
        row_in = max(1.9, 0.35 * len(plan.factors))
        figure = Figure(figsize=(10, 0.9 + row_in * len(results)), dpi=110, layout="constrained")
        rows = figure.subplots(len(results), 2, sharex="col", squeeze=False)
        most_mm = max(10, *(each.mean(axis=0).max() for one in results.values() for each in _distances(one)))
        for (ranking, course), (name, result) in zip(rows, results.items(), strict=True):
            _draw_ranking(ranking, name, result)
            _draw_course(course, result)
            ranking.set_xlim(0, 1.15 * most_mm)
            course.set_ylim(0, 1.1 * most_mm)
        rows[-1, 0].set_xlabel("Mean shift of the gripper's path beyond the noise, mm")
        rows[-1, 1].set_xlabel("Share of the approach")
        rows[0, 1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        left_out = f" Not swapped: {', '.join(plan.not_swapped)}." if plan.not_swapped else ""
        figure.suptitle(f"A screening aid, from {len(plan.cases)} demos and no trials.{left_out}", wrap=True)
        image = io.BytesIO()
        figure.savefig(image, format="png", metadata={"Software": None})
    return image.getvalue()


def _draw_ranking(axes: Axes, name: str, result: ProbeResult) -> None:
    effects = result.effects_mm
    places, colours = np.arange(len(effects)), [_colour(result, factor) for factor in effects]
    axes.bar_label(axes.barh(places, list(effects.values()), 0.6, color=colours), fmt="%.0f", padding=3)
    axes.set_yticks(places, list(effects))
    axes.invert_yaxis()
    figure = "no figure" if result.figure is None else f"figure {result.figure:.2f}"
    axes.set_title(f"{name}: {figure}", loc="left", fontweight="bold", fontsize=11)


def _draw_course(axes: Axes, result: ProbeResult) -> None:
    for number, (factor, shifts) in enumerate(result.shifts_mm.items()):
        colour, marker = _colour(result, factor), _MARKERS[number % len(_MARKERS)]
        label = f"{factor} ({result.design.factors[factor].kind})"
        axes.plot(SHARES, shifts.mean(axis=0), color=colour, marker=marker, label=label, clip_on=False)
    axes.plot(SHARES, result.noise_mm.mean(axis=0), ":", color=_GREY, label="nothing swapped", clip_on=False)
    axes.set_xticks(SHARES, [f"{share:.0%}" for share in SHARES])
    axes.set_ylabel("Shift, mm")


def _distances(result: ProbeResult) -> list[Floats]:
    return [result.noise_mm, *result.shifts_mm.values()]


def _colour(result: ProbeResult, factor: str) -> str:
    return _COLOURS[result.design.factors[factor].kind]
