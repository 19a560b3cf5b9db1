"""An overview of one episode: some frames of each camera, above a plot of its joints."""

import numpy as np

from robot_stack.analysis.report.canvas import canvas, png
from robot_stack.core.clock import NS_PER_S
from robot_stack.datasets.episode import EpisodeFile

_FRAMES = 6
_MAX_LEGEND = 14


def episode_sheet(episode: EpisodeFile) -> bytes:
    """Gives a PNG."""
    info, cameras = episode.info, episode.cameras()
    states, commands = episode.states(), episode.commands()
    start_ns = states.stamps_ns[0]
    with canvas(12, 1.8 * len(cameras) + 3.2) as figure:
        figure.suptitle(f"{episode.path.stem}: {info.instruction:.120}")
        grid = figure.add_gridspec(len(cameras) + 1, _FRAMES, height_ratios=[1] * len(cameras) + [1.7])
        for row, camera in enumerate(cameras):
            stamps = episode.frame_stamps_ns(camera)
            frames = np.linspace(0, len(stamps) - 1, _FRAMES, dtype=int)
            for column, (frame, image) in enumerate(zip(frames, episode.images(camera, frames), strict=True)):
                axes = figure.add_subplot(grid[row, column], xticks=[], yticks=[])
                axes.imshow(image)
                axes.set_title(f"{round((stamps[frame] - start_ns) / NS_PER_S, 1) + 0} s", fontsize=9)
                if column == 0:
                    axes.set_ylabel(camera + "\n(the policy's)" * (camera == info.camera))
        axes = figure.add_subplot(grid[-1, :], xlabel="Seconds. Dashed lines are commands.")
        axes.plot((states.stamps_ns - start_ns) / NS_PER_S, states.values)
        axes.legend(info.columns[:_MAX_LEGEND], loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
        axes.set_prop_cycle(None)
        axes.plot((commands.stamps_ns - start_ns) / NS_PER_S, commands.values, "--", linewidth=0.8)
        return png(figure)
