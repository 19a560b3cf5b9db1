"""The feature audit as a section of a page, and the page for an audit of several datasets."""

from collections.abc import Mapping

import numpy as np
from markupsafe import Markup

from robot_stack.analysis.audit.features import FeatureAudit
from robot_stack.analysis.audit.features.datasets import DatasetsAudit
from robot_stack.analysis.audit.features.projection import TILES, landmarks
from robot_stack.analysis.audit.features.spread import HEADLINE, TEMPERATURES, Dispersion
from robot_stack.analysis.report.canvas import AMBER, BLUE, GREY, INK, RED, canvas, png
from robot_stack.analysis.report.pages import render

_COLOURS = (BLUE, RED, "#2e9e6b", AMBER, "#8a5cb8", "#56b4e9", "#d870a8", INK)
_MOST_IN_TITLE = 3


def datasets_page(audit: DatasetsAudit) -> str:
    name = (
        ", ".join(audit.samples) if len(audit.samples) <= _MOST_IN_TITLE else f"{len(audit.samples)} datasets"
    )
    return render("datasets.html.j2", name=name, audit=audit, features=feature_section(audit.features))


def feature_section(audit: FeatureAudit) -> Markup:
    section = render(
        "features.html.j2",
        audit=audit,
        headline=HEADLINE,
        chart=_temperature_chart(audit.spreads),
        logarithm=logarithm,
        landmarks=landmarks(audit.points),
        tile=1 / TILES,
        colours=dict(zip(audit.sub_datasets, _COLOURS, strict=False)),
        grey=GREY,
    )
    return Markup(section)


def logarithm(value: float | None) -> str:
    return "n/a" if value is None else f"{round(value, 2) + 0:.2f}"  # Adding 0 turns -0.0 into 0.0.


def _temperature_chart(spreads: Mapping[str, Dispersion]) -> bytes:
    with canvas(9, 3) as figure:
        panels = figure.subplots(1, 3, sharex=True)
        for axes, measure in zip(panels, ("diversity", "disparity", "ratio"), strict=True):
            axes.set_xscale("log")
            axes.set_xticks(TEMPERATURES, list(map(str, TEMPERATURES)))
            axes.minorticks_off()
            axes.set_xlabel("temperature t")
            axes.set_title(f"log10 {measure}", loc="left", fontsize=10)
            axes.axvline(HEADLINE, color=GREY, linestyle=":")
            axes.axhline(0, color=GREY, linewidth=0.5)
            for (kind, spread), colour, marker in zip(spreads.items(), _COLOURS, "os", strict=False):
                values = np.array([getattr(scores, f"log10_{measure}") for scores in spread.curve], float)
                axes.plot(TEMPERATURES, values, color=colour, marker=marker, markersize=4, label=kind)
        panels[0].legend(frameon=False)
        return png(figure)
