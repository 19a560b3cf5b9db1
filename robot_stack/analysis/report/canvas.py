"""The style and the colours that all charts share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib as mpl
from matplotlib.figure import Figure

BLUE, RED, AMBER, GREY, INK = "#1f6fb5", "#cf4a1b", "#c99700", "#9aa3ad", "#1d2530"


@contextmanager
def canvas(width_in: float, height_in: float) -> Iterator[Figure]:
    """A figure that ignores the user's matplotlibrc. Draw it and call `png` inside the block."""
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The text beside a chart has such names too.
        mpl.rcdefaults()
        mpl.rcParams["text.parse_math"] = False  # A user's `$` is a dollar sign.
        mpl.rcParams["axes.spines.top"] = mpl.rcParams["axes.spines.right"] = False
        mpl.rcParams["axes.edgecolor"] = GREY
        yield Figure(figsize=(width_in, height_in), dpi=120, layout="constrained")


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()
