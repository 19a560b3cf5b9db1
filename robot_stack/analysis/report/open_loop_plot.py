"""The plot of `serve --check`."""

import io

import numpy as np
from matplotlib.figure import Figure

from robot_stack.analysis.metrics.open_loop_eval import PER_UNIT, OpenLoopResult

_DEMO, _POLICY = "#222222", "#d95f02"


def rehearsal_chart(found: OpenLoopResult) -> bytes:
    """Each column of one demo with the policy's chunks over it, and the mean errors over all demos."""
    figure = Figure(figsize=(12, 6), layout="constrained")
    *panels, bars = figure.subplots(2, 4).flat
    actions, rows = found.example.actions * PER_UNIT, list(found.rows())
    for column, (panel, (name, unit, error, _)) in enumerate(zip(panels, rows, strict=True)):
        panel.plot(np.arange(len(actions)) / found.rate_hz, actions[:, column], _DEMO, lw=2, label="demo")
        for row, chunk in found.example.chunks.items():
            times_s, label = (row + np.arange(len(chunk))) / found.rate_hz, "chunks" if row == 0 else None
            panel.plot(times_s, chunk[:, column] * PER_UNIT[column], _POLICY, lw=1, alpha=0.8, label=label)
        panel.set(title=f"{name}: {error:.1f} {unit} off", xlabel="s", ylabel=unit)
    panels[0].legend()
    places = np.arange(len(rows))
    bars.barh(places - 0.2, found.errors, 0.4, color=_POLICY, label="policy")
    bars.barh(places + 0.2, found.still_errors, 0.4, color="#bbbbbb", label="holding still")
    bars.set_yticks(places, [f"{name}, {unit}" for name, unit, _, _ in rows])
    bars.set_title(f"Mean error, {found.demos} demos")
    bars.invert_yaxis()
    bars.legend()
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()
