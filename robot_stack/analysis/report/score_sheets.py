"""What people are given to mark and to score. None of it names a policy."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from robot_stack.analysis.metrics.marks import Point, calibration_of, pixel_of
from robot_stack.analysis.metrics.rating import RUBRIC, code_of
from robot_stack.analysis.metrics.shortcut_score import PLATE
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.analysis.report import formats, videos
from robot_stack.analysis.report.pages import render
from robot_stack.core.errors import InputError
from robot_stack.core.files import write_atomically
from robot_stack.core.progress import Listener

SHEET_FILE = "scores.csv"
PAGE_FILE = "index.html"


def write_score_sheet(trials: Sequence[TrialEpisode], rater: str, out: Path, listener: Listener) -> None:
    """A folder that can be handed to a rater as it is."""
    if (out / SHEET_FILE).exists():
        raise InputError(f"{out / SHEET_FILE} exists, and may hold someone's scores; choose another folder.")
    videos.write_videos(trials, out, listener)
    rows = [
        (code_of(each), each.episode.info.instruction, each.trial.decoy or "", videos.video_name(each))
        for each in trials
    ]
    write_atomically(
        out / PAGE_FILE, render("scoring.html.j2", name="Trials", rubric=RUBRIC, rows=rows).encode()
    )
    write_atomically(
        out / SHEET_FILE,
        formats.as_csv(
            ("trial", "instruction", "decoy", "video", "rater", "score"), ((*row, rater, "") for row in rows)
        ),
    )


def marking_image(trial: TrialEpisode, camera: str, height_m: float, marks: Mapping[str, Point]) -> bytes:
    """The first frame with its pixels numbered, the plan's spots as rings, and the marks as crosses."""
    calibration = calibration_of(trial.episode, camera)
    (image,) = trial.episode.images(camera, [0])
    figure = Figure(figsize=(10, 0.5 + 10 * image.shape[0] / image.shape[1]), layout="constrained")
    axes = figure.add_subplot(
        xlabel="Across. Rings are the plan's spots, and crosses are marks.", ylabel="Down"
    )
    axes.imshow(image)
    axes.autoscale(False)
    axes.locator_params(nbins=17)
    axes.grid(color="white", alpha=0.35, linewidth=0.6)
    for name, place in {PLATE: trial.scene.plate, **trial.scene.objects}.items():
        u, v = pixel_of(calibration, (place.x_m, place.y_m, height_m))
        axes.plot(u, v, "o", markersize=16, fillstyle="none", color="black")
        label = {"boxstyle": "round", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
        axes.annotate(
            f"{name}={u:.0f},{v:.0f}",
            (u, v),
            (0, -34),
            textcoords="offset points",
            ha="center",
            bbox=label,
            parse_math=False,
        )
    for u, v in marks.values():
        axes.plot(u, v, "X", markersize=12, color="white", markeredgecolor="black")
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()
