"""The chart and the JSON of `probe`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from robot_stack.analysis.probe import ProbePlan, ProbeResult
from robot_stack.analysis.probe.plan import APPROACH_SHARES
from robot_stack.analysis.report.canvas import BLUE, INK, RED, canvas, png

_COLOURS = {"task": BLUE, "nuisance": RED}
_MARKERS = "osD^vP"


def probe_json(plan: ProbePlan, results: Mapping[str, ProbeResult]) -> dict[str, Any]:
    return {
        "policies": {name: _policy_json(result) for name, result in results.items()},
        "episodes": [case.demo.info.id for case in plan.cases],
        "moments": list(APPROACH_SHARES),
        "requests": plan.requests,
        "not_swapped": plan.not_swapped,
        "cautions": probe_cautions(plan, results),
    }


def probe_cautions(plan: ProbePlan, results: Mapping[str, ProbeResult]) -> list[str]:
    return [*plan.cautions, *(f"{name}: {each.unseen}" for name, each in results.items() if each.unseen)]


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
        "rephrasing_mm": result.rephrasing_mm,
    }


def probe_chart(plan: ProbePlan, results: Mapping[str, ProbeResult]) -> bytes:
    """A row for each policy: its factors ranked by effect, and their shifts along the approach."""
    distances = [each for one in results.values() for each in (one.noise_mm, *one.shifts_mm.values())]
    distances += [one.rephrased_mm for one in results.values() if one.rephrased_mm.size]
    max_mm = max(10, *(each.mean(axis=0).max() for each in distances))
    with canvas(10, 0.9 + max(1.9, 0.35 * len(plan.factors)) * len(results)) as figure:
        rows = figure.subplots(len(results), 2, sharex="col", squeeze=False)
        for (ranking, curves), (name, result) in zip(rows, results.items(), strict=True):
            _draw_ranking(ranking, name, result)
            _draw_curves(curves, result)
            ranking.set_xlim(0, 1.15 * max_mm)
            curves.set_ylim(0, 1.1 * max_mm)
        rows[-1, 0].set_xlabel("Mean shift of the gripper's path beyond the noise, mm")
        rows[-1, 1].set_xlabel("Share of the approach")
        rows[0, 1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        left_out = f" Not swapped: {', '.join(plan.not_swapped)}." if plan.not_swapped else ""
        figure.suptitle(f"A screening aid, from {len(plan.cases)} demos and no trials.{left_out}", wrap=True)
        return png(figure)


def _draw_ranking(axes: Axes, name: str, result: ProbeResult) -> None:
    effects = result.effects_mm
    places, colours = np.arange(len(effects)), [_COLOURS[result.design.factors[key].kind] for key in effects]
    axes.bar_label(axes.barh(places, list(effects.values()), 0.6, color=colours), fmt="%.0f", padding=3)
    axes.set_yticks(places, list(effects))
    axes.invert_yaxis()
    figure = "no figure" if result.figure is None else f"figure {result.figure:.2f}"
    axes.set_title(f"{name}: {figure}", loc="left", fontweight="bold", fontsize=11)


def _draw_curves(axes: Axes, result: ProbeResult) -> None:
    for number, (factor, shifts) in enumerate(result.shifts_mm.items()):
        kind, marker = result.design.factors[factor].kind, _MARKERS[number % len(_MARKERS)]
        mean_mm, label = shifts.mean(axis=0), f"{factor} ({kind})"
        axes.plot(APPROACH_SHARES, mean_mm, color=_COLOURS[kind], marker=marker, label=label, clip_on=False)
    if result.rephrased_mm.size:
        mean_mm = result.rephrased_mm.mean(axis=0)
        axes.plot(APPROACH_SHARES, mean_mm, "--", color=BLUE, label="same task, other words", clip_on=False)
    noise_mm = result.noise_mm.mean(axis=0)
    axes.plot(APPROACH_SHARES, noise_mm, ":", color=INK, label="nothing swapped", clip_on=False)
    axes.set_xticks(APPROACH_SHARES, [f"{share:.0%}" for share in APPROACH_SHARES])
    axes.set_ylabel("Shift, mm")
