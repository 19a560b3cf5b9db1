"""Contact sheets: a few frames of one episode, or of augmented episodes under their sources."""

import textwrap
from collections.abc import Sequence

import numpy as np

from robot_stack.analysis.report.canvas import canvas, png
from robot_stack.core.clock import NS_PER_S
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.measurements import latest_rows

_MOMENTS = 5
_ACROSS = 2

_FRAMES = 6
_MAX_LEGEND = 14


def contact_sheet(samples: Sequence[tuple[EpisodeFile, EpisodeFile]]) -> bytes:
    """Takes (source, augmented) pairs and gives a PNG. The first frame has pixel axes for --click."""
    across = min(_ACROSS, len(samples))
    down = -(-len(samples) // across)
    slots = max(len(source.info.image_slots) for source, _ in samples)
    with canvas(8 * across, (0.7 + 2.4 * slots) * down) as figure:
        parts = figure.subfigures(down, across, squeeze=False).flat
        for part, (source, augmented) in zip(parts, samples, strict=False):
            assert augmented.info.derivation is not None
            method = augmented.info.derivation.method.replace("_", " ")
            title = f"{source.path.stem}, by {method}: {augmented.info.cell}"
            part.suptitle(f'{textwrap.shorten(title, 110)}\n"{augmented.info.instruction:.100}"', fontsize=9)
            stamps = source.frame_stamps_ns(source.info.camera)
            instants = np.linspace(stamps[0], stamps[-1], _MOMENTS).astype(np.int64)
            strips = [(slot, each) for slot in source.info.image_slots for each in (source, augmented)]
            for row, (slot, episode) in zip(part.subplots(len(strips), _MOMENTS), strips, strict=True):
                camera = episode.info.image_slots.get(slot, episode.info.camera)
                frames = latest_rows(episode.frame_stamps_ns(camera), instants)
                for axes, image in zip(row, episode.images(camera, frames), strict=True):
                    axes.imshow(image)
                    axes.tick_params(labelsize=6, length=2, pad=1)
                    if axes is not row[0] or episode is augmented:
                        axes.set(xticks=[], yticks=[])
                label = "source" if episode is source else "new"
                row[0].set_ylabel(f"{label}\n{slot}" if slots > 1 else label, fontsize=9)
        return png(figure)


def episode_sheet(episode: EpisodeFile) -> bytes:
    """A PNG of some frames of each camera, above a plot of the joints."""
    info, cameras = episode.info, episode.cameras()
    states, commands = episode.states(), episode.commands()
    start_ns = states.stamps_ns[0]
    with canvas(12, 1.8 * len(cameras) + 3.2) as figure:
        figure.suptitle(f"{episode.path.stem}: {info.instruction:.120}")
        grid = figure.add_gridspec(len(cameras) + 1, _FRAMES, height_ratios=[1] * len(cameras) + [1.7])
        for row, camera in enumerate(cameras):
            stamps = episode.frame_stamps_ns(camera)
            first, last = latest_rows(stamps, np.array(episode.span_ns or stamps[[0, -1]])).clip(0)
            frames = np.linspace(first, last, _FRAMES, dtype=int)
            for column, (frame, image) in enumerate(zip(frames, episode.images(camera, frames), strict=True)):
                axes = figure.add_subplot(grid[row, column], xticks=[], yticks=[])
                axes.imshow(image)
                axes.set_title(f"{round((stamps[frame] - start_ns) / NS_PER_S, 1) + 0} s", fontsize=9)
                if column == 0:
                    axes.set_ylabel(camera + "\n(the policy's)" * (camera in info.image_slots.values()))
        axes = figure.add_subplot(grid[-1, :], xlabel="Seconds. Dashed lines are commands.")
        axes.plot((states.stamps_ns - start_ns) / NS_PER_S, states.values)
        axes.legend(info.columns[:_MAX_LEGEND], loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
        axes.set_prop_cycle(None)
        axes.plot((commands.stamps_ns - start_ns) / NS_PER_S, commands.values, "--", linewidth=0.8)
        return png(figure)
