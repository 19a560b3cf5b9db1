"""A contact sheet of augmented episodes, each under its source."""

import textwrap
from collections.abc import Sequence

import numpy as np

from robot_stack.analysis.report.canvas import canvas, png
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.measurements import latest_rows

_MOMENTS = 5
_ACROSS = 2


def contact_sheet(samples: Sequence[tuple[EpisodeFile, EpisodeFile]]) -> bytes:
    """Takes (source, augmented) pairs and gives a PNG. The first frame has pixel axes for --click."""
    across = min(_ACROSS, len(samples))
    down = -(-len(samples) // across)
    with canvas(8 * across, 3.1 * down) as figure:
        parts = figure.subfigures(down, across, squeeze=False).flat
        for part, (source, augmented) in zip(parts, samples, strict=False):
            assert augmented.info.derivation is not None
            method = augmented.info.derivation.method.replace("_", " ")
            title = f"{source.path.stem}, by {method}: {augmented.info.cell}"
            part.suptitle(f'{textwrap.shorten(title, 110)}\n"{augmented.info.instruction:.100}"', fontsize=9)
            stamps = source.frame_stamps_ns(source.info.camera)
            instants = np.linspace(stamps[0], stamps[-1], _MOMENTS).astype(np.int64)
            for row, episode in zip(part.subplots(2, _MOMENTS), (source, augmented), strict=True):
                camera = episode.info.camera
                frames = latest_rows(episode.frame_stamps_ns(camera), instants)
                for axes, image in zip(row, episode.images(camera, frames), strict=True):
                    axes.imshow(image)
                    axes.tick_params(labelsize=6, length=2, pad=1)
                    if axes is not row[0] or episode is augmented:
                        axes.set(xticks=[], yticks=[])
                row[0].set_ylabel("source" if episode is source else "new", fontsize=9)
        return png(figure)
