"""A GIF of two policies in one OOD scene, side by side, redrawn from their simulated trials."""

import io
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

import matplotlib as mpl
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.results import TrialSummary
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.analysis.report.canvas import BLUE, INK, RED
from robot_stack.analysis.report.examples import snapshots_of
from robot_stack.core.clock import to_ns
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.robot.calibration import look_at
from robot_stack.robot.messages import Snapshot
from robot_stack.robot.projection import project

_CAMERA = look_at((1.0, -0.14, 0.52), (0.29, 0.0, 0.11), fov_deg=34, width=416, height=312)
_GAP_PX, _HEADER_PX, _FOOTER_PX = 8, 72, 52
_LEFT_EDGES_PX = _GAP_PX, 2 * _GAP_PX + _CAMERA.width
_FRAME_MS, _FIRST_MS, _LAST_MS = 100, 1200, 2500
_MOST_FRAMES = 60
"""This keeps the file under 1 MB. Longer trials play faster."""
_AFTER_SUCCESS_NS = to_ns(0.5)
"""A failed trial runs until its time is up, so it is cut this long after the other's success."""


def before_and_after(assessment: Assessment, titles: Mapping[str, str]) -> bytes | None:
    """`titles` has the heading of each of the two policies. Gives None if they share no OOD scene."""
    if (pair := _choose_pair(*(assessment.trials.get(name, []) for name in titles))) is None:
        return None
    lengths_ns = [int(np.ptp(each.episode.states().stamps_ns)) for each in pair]
    ends_ns = [end + _AFTER_SUCCESS_NS for end, each in zip(lengths_ns, pair, strict=True) if each.succeeded]
    end_ns = max(ends_ns or lengths_ns)
    times_ns = np.arange(0, end_ns + 1, max(to_ns(_FRAME_MS / 1000), end_ns // _MOST_FRAMES))

    backdrop = _backdrop(pair, titles, [assessment.policies[name].ood for name in titles])
    frames = [backdrop.copy() for _ in times_ns]
    with closing(Renderer(_CAMERA, pair[0].episode.info.kinematics, fine=True)) as renderer:
        for trial, left in zip(pair, _LEFT_EDGES_PX, strict=True):
            snapshots = snapshots_of(trial, trial.episode.states().stamps_ns[0] + times_ns)
            for frame, snapshot in zip(frames, snapshots, strict=True):
                frame.paste(_with_target_named(renderer, snapshot), (left, _HEADER_PX))
    return _as_gif(frames)


def _choose_pair(
    before: Sequence[TrialEpisode], after: Sequence[TrialEpisode]
) -> tuple[TrialEpisode, TrialEpisode] | None:
    """The first OOD scene in which a shortcut became a success, or else the nearest thing to that."""
    earlier = {each.episode.info.slot: each for each in before if each.trial.ood}
    pairs = [(earlier[slot], each) for each in after if (slot := each.episode.info.slot) in earlier]
    return max(pairs, key=lambda pair: (pair[1].succeeded, pair[0].attempt.score == 1), default=None)


def _backdrop(
    pair: Sequence[TrialEpisode], titles: Mapping[str, str], results: Sequence[TrialSummary]
) -> PIL.Image.Image:
    """All the text. It gives each policy's rate too, so that one chosen scene cannot mislead."""
    width, bottom = 2 * _CAMERA.width + 3 * _GAP_PX, _HEADER_PX + _CAMERA.height
    image = PIL.Image.new("RGB", (width, bottom + _FOOTER_PX), "white")
    draw, info = ImageDraw.Draw(image), pair[0].episode.info
    told = f"Told “{info.instruction}”, and given the camera that never filmed this task"
    draw.text((width / 2, 20), told, INK, _font(17), "mm")
    for trial, title, ood, left in zip(pair, titles.values(), results, _LEFT_EDGES_PX, strict=True):
        middle, colour = left + _CAMERA.width / 2, BLUE if trial.succeeded else RED
        draw.text((middle, 54), title, INK, _font(19, bold=True), "mm")
        draw.text((middle, bottom + 16), _behaviour(trial), colour, _font(16, bold=True), "mm")
        rate = f"{ood.successes} of {ood.n} such trials succeed"
        draw.text((middle, bottom + 38), rate, INK, _font(14), "mm")
    return image


def _behaviour(trial: TrialEpisode) -> str:
    if trial.succeeded:
        return "Follows the instruction"
    if trial.attempt.score == 1:
        return f"Takes the shortcut: the {trial.trial.decoy}".replace("_", " ")
    return "Fails"


def _with_target_named(renderer: Renderer, snapshot: Snapshot) -> PIL.Image.Image:
    """A label follows the object of the instruction, as a viewer cannot know which one that is."""
    assert snapshot.scene is not None
    image, target = PIL.Image.fromarray(renderer.draw(snapshot)), snapshot.scene.target
    pixels, _ = project(_CAMERA, np.array([snapshot.objects[target][:3]]))
    (x, y), label, font = np.round(pixels[0]), target.replace("_", " "), _font(13, bold=True)
    ImageDraw.Draw(image).text((x, y + 30), label, INK, font, "mm", stroke_width=2, stroke_fill="white")
    return image


@cache
def _font(size_px: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(mpl.get_data_path(), "fonts", "ttf", name), size_px)


def _as_gif(frames: Sequence[PIL.Image.Image]) -> bytes:
    """With one palette and no dithering, what stands still is stored only once."""
    samples = PIL.Image.fromarray(np.vstack([np.asarray(frames[row]) for row in (0, len(frames) // 2, -1)]))
    palette = samples.quantize(255, PIL.Image.Quantize.MAXCOVERAGE)
    first, *rest = (each.quantize(palette=palette, dither=PIL.Image.Dither.NONE) for each in frames)
    durations_ms = [_FIRST_MS, *[_FRAME_MS] * (len(rest) - 1), _LAST_MS][: len(frames)]
    content = io.BytesIO()
    first.save(content, "GIF", save_all=True, append_images=rest, duration=durations_ms, loop=0)
    return content.getvalue()
