"""The results of a reproduced study, as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One measure, pooled over the seeds, with its 95% interval."""

    value: float | None
    interval: tuple[float, float]
    n: int
    by_seed: list[float | None]

    def __str__(self) -> str:
        low, high = self.interval
        return "n/a" if self.value is None else f"{self.value:.2f} ({low:.2f} to {high:.2f})"


@dataclass(frozen=True)
class ProbeSummary:
    """One policy's probe: how far each swap moves its path, and the view's share of that."""

    figure: float | None
    view_mm: float
    instruction_mm: float


@dataclass(frozen=True)
class PlotLine:
    """The results of one experimental condition."""

    label: str
    policy: str
    episodes: list[int]
    """The number of training episodes, for each seed."""
    x: float | None
    remark: str
    figures: dict[str, Figure]
    paper: dict[str, float]
    family: str
    parameters: list[int]
    """The size of the model, for each seed."""
    probes: list[ProbeSummary]
    """One for each seed, or none if the reproduction is not probed."""


@dataclass(frozen=True)
class Section:
    title: str
    axis: str
    paper: str
    lines: list[PlotLine]
