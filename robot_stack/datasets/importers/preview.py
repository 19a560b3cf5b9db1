"""Draws the `--preview` image, from which a user can tell the colour order, the arm and the rate."""

import io
import warnings
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from robot_stack.core import files
from robot_stack.core.errors import InputError
from robot_stack.datasets.importers import arms, resolution
from robot_stack.datasets.importers.arms import ArmTrajectory
from robot_stack.datasets.importers.images import Colour, SourceCamera
from robot_stack.datasets.importers.options import ImportOptions
from robot_stack.datasets.importers.source_episode import SourceEpisode

_SUFFIXES = (".png", ".jpg", ".jpeg")
_COLOURS: tuple[Colour, ...] = ("rgb", "bgr")
_MOST_NAMED = 10
_PANEL_IN = 2.6


def check_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES or path.is_dir():
        raise InputError(f"--preview writes an image, not {path}; give a name such as preview.png.")


def draw(recording: SourceEpisode, options: ImportOptions, path: Path) -> None:
    cameras = recording.cameras if options.video else {}
    rate_hz = resolution.rate_of(recording, options)
    with mpl.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        heights = [2 * _PANEL_IN, 1.4 * _PANEL_IN] if cameras else [1.4 * _PANEL_IN]
        figure = Figure((max(12, 1.3 * _PANEL_IN * len(cameras)), sum(heights)), layout="constrained")
        figure.suptitle(f"{recording.location.name}: {recording.layout.title}, {len(recording)} steps")
        parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        if cameras:
            panels = parts[0].subplots(len(_COLOURS), len(cameras), squeeze=False)
            for column, (name, camera) in zip(panels.T, cameras.items(), strict=True):
                _draw_camera(column, name, camera, recording)
        _draw_arms(parts[-1], recording, rate_hz)
        content = io.BytesIO()
        figure.savefig(content, format=path.suffix[1:].lower())
    files.write_atomically(path, content.getvalue())


def _draw_camera(column: Sequence[Axes], name: str, camera: SourceCamera, recording: SourceEpisode) -> None:
    try:
        with closing(camera.images()) as images:
            middle = next(islice(images, len(recording) // 2, None), b"")
        versions = [camera.pixels(middle, colour) for colour in _COLOURS]
    except InputError as error:
        raise InputError(f"{recording.location}: {error}") from None
    for axes, colour, pixels in zip(column, _COLOURS, versions, strict=True):
        axes.imshow(pixels)
        axes.set_title(f"{name}, --colour {colour}", fontsize="medium")
        axes.set_axis_off()


def _draw_arms(figure: SubFigure, recording: SourceEpisode, rate_hz: float) -> None:
    titled = {f"--arm {side}": arm for side, arm in arms.split_arms(recording).items()}
    titled = titled or {"The arm": ArmTrajectory(recording.states, recording.actions)}
    times_s = np.arange(len(recording)) / rate_hz
    panels = figure.subplots(1, len(titled), sharey=True, squeeze=False)[0]
    for axes, (title, arm) in zip(panels, titled.items(), strict=True):
        lines = axes.plot(times_s, arm.states.values)
        paired = arm.actions.columns == arm.states.columns
        if paired:
            axes.set_prop_cycle(None)
            axes.plot(times_s, arm.actions.values, linestyle=":", linewidth=1)
        axes.set_title(f"{title}: states{', and actions dotted' if paired else ''}", fontsize="medium")
        axes.set_xlabel(f"seconds, at {rate_hz:g} Hz")
        names = arm.states.columns[:_MOST_NAMED]
        axes.legend(lines[: len(names)], names, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    panels[0].set_ylabel("as stored")
