"""The chart of an open-loop evaluation, which `serve --check` writes."""

import numpy as np

from robot_stack.analysis.metrics.open_loop_eval import OpenLoopResult, display_scale
from robot_stack.analysis.report.canvas import GREY, INK, RED, canvas, png


def open_loop_chart(result: OpenLoopResult) -> bytes:
    """Each column of one demo with the policy's chunks over it, and the mean errors over all demos."""
    rows, scale = list(result.rows()), display_scale(result.joints)
    down = len(rows) // 4 + 1
    with canvas(12, 3 * down) as figure:
        *panels, bars = (figure.add_subplot(down, 4, place + 1) for place in range(len(rows) + 1))
        actions = result.example_actions * scale
        for column, (panel, (name, unit, error, _)) in enumerate(zip(panels, rows, strict=True)):
            panel.plot(np.arange(len(actions)) / result.rate_hz, actions[:, column], INK, lw=2, label="demo")
            for row, chunk in result.example_chunks.items():
                times_s, label = (row + np.arange(len(chunk))) / result.rate_hz, None if row else "chunks"
                panel.plot(times_s, chunk[:, column] * scale[column], RED, lw=1, alpha=0.8, label=label)
            panel.set(title=f"{name}: {error:.1f} {unit} off", xlabel="s", ylabel=unit)
        panels[0].legend()
        places = np.arange(len(rows))
        bars.barh(places - 0.2, result.errors, 0.4, color=RED, label="policy")
        bars.barh(places + 0.2, result.still_errors, 0.4, color=GREY, label="holding still")
        bars.set_yticks(places, [f"{name}, {unit}" for name, unit, _, _ in rows])
        bars.set_title(f"Mean error, {result.demos} demos")
        bars.invert_yaxis()
        bars.legend()
        return png(figure)
