"""Compares families of policies: their sizes and probes, and what the figures say of each remedy."""

from collections.abc import Sequence
from statistics import fmean

from robot_stack.analysis.report.plot_lines import Figure, PlotLine
from robot_stack.analysis.report.tables import ReportTable
from robot_stack.core.grouping import group_by

MODEL_HEADINGS = ("Probe (range of seeds)", "Shift by view, by instruction", "Parameters")

_MOSTLY = 0.5
_CURED = 0.15
_RULES = (
    f"A family takes the shortcut if its baseline's interval is above {_MOSTLY}. A remedy cures it at a "
    f"shortcut degree of {_CURED} or less, and weakens it if its interval is below the baseline's. The probe "
    f"agrees if its figure and the shortcut degree are on the same side of {_MOSTLY}."
)


def model_cells(line: PlotLine) -> list[str]:
    """The line's cells under `MODEL_HEADINGS`."""
    figures = [each.figure for each in line.probes if each.figure is not None]
    view = fmean(each.view_mm for each in line.probes)
    instruction = fmean(each.instruction_mm for each in line.probes)
    return [
        f"{fmean(figures):.2f} ({min(figures):.2f} to {max(figures):.2f})" if figures else "n/a",
        f"{view:.0f} mm, {instruction:.0f} mm",
        f"{max(line.parameters) / 1e6:.2g} M",
    ]


def verdicts(lines: Sequence[PlotLine]) -> ReportTable:
    """A row for each family. Its first line is its baseline, and the others are its remedies."""
    rows = []
    for family, own in group_by((each for each in lines if each.family), lambda each: each.family).items():
        before = own[0].figures["shortcut"]
        effects = (
            f"{each.label.removeprefix(f'{family}, ')}: {_effect(before, each.figures['shortcut'])}"
            + _cost(own[0].figures["in_distribution"], each.figures["in_distribution"])
            for each in own[1:]
        )
        rows.append([family, _takes_shortcut(before), "; ".join(effects), _agreement(own)])
    headings = ["Family", "Takes the shortcut", "Remedies", "The probe agrees with the trials"]
    return ReportTable("", "What the figures say", headings, rows, _RULES)


def _takes_shortcut(baseline: Figure) -> str:
    low, high = baseline.interval
    return "yes" if low > _MOSTLY else "no" if high < _MOSTLY else "not clear"


def _effect(before: Figure, after: Figure) -> str:
    if after.value is None or after.interval[1] >= before.interval[0]:
        return "no clear effect"
    return "cures it" if after.value <= _CURED else "weakens it"


def _cost(before: Figure, after: Figure) -> str:
    drop = round((before.value or 0) - (after.value or 0), 2)
    return f", and costs {drop:.2f} of the success in distribution" if drop > 0 else ""


def _agreement(lines: Sequence[PlotLine]) -> str:
    if not any(probe.instruction_mm for line in lines for probe in line.probes):
        return "it cannot tell, as the instruction has no effect"
    pairs = [
        (probe.figure, shortcut)
        for line in lines
        for probe, shortcut in zip(line.probes, line.figures["shortcut"].by_seed, strict=True)
    ]
    known = [(one, other) for one, other in pairs if one is not None and other is not None]
    agreed = sum((one > _MOSTLY) == (other > _MOSTLY) for one, other in known)
    unknown = f", and {len(pairs) - len(known)} without a figure" * (len(known) < len(pairs))
    return f"for {agreed} of {len(pairs)} policies{unknown}"
