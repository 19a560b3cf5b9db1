"""The score sheet for a rater, and the image for marking objects. Neither names a policy."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from robot_stack.analysis.metrics.marks import Point, calibration_of, pixel_of, scene_of
from robot_stack.analysis.metrics.rating import RUBRIC, code_of, decoy_of
from robot_stack.analysis.metrics.shortcut_score import PLATE
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.analysis.report import formats, videos
from robot_stack.analysis.report.canvas import canvas, png
from robot_stack.analysis.report.pages import render
from robot_stack.core.errors import InputError
from robot_stack.core.files import write_atomically
from robot_stack.core.progress import Listener
from robot_stack.datasets.study import Study

SHEET_FILE = "scores.csv"
PAGE_FILE = "index.html"


def write_score_sheet(
    study: Study, trials: Sequence[TrialEpisode], rater: str, out: Path, listener: Listener
) -> None:
    """Writes the videos, a page that shows them and an empty score sheet, as a folder to hand to a rater."""
    if (out / SHEET_FILE).exists():
        raise InputError(f"{out / SHEET_FILE} exists, and may hold someone's scores; choose another folder.")
    videos.write_clips(trials, out, listener)
    videos.pad_to_one_size([out / videos.clip_name(each) for each in trials])
    rows = [
        (code_of(each.id), each.episode.info.instruction, decoy_of(study, each), videos.clip_name(each))
        for each in trials
    ]
    page = render("scoring.html.j2", name="Trials", rubric=RUBRIC, rows=rows)
    write_atomically(out / PAGE_FILE, page.encode())
    headings = ("trial", "instruction", "decoy", "video", "rater", "score")
    write_atomically(out / SHEET_FILE, formats.as_csv(headings, ((*row, rater, "") for row in rows)))


def marking_image(trial: TrialEpisode, camera: str, height_m: float, marks: Mapping[str, Point]) -> bytes:
    """A PNG of the first frame with pixel axes, the planned spots as rings, and the marks as crosses."""
    scene, calibration = scene_of(trial.episode), calibration_of(trial.episode, camera)
    image = trial.episode.image(camera)
    with canvas(10, 0.5 + 10 * image.shape[0] / image.shape[1]) as figure:
        axes = figure.add_subplot(xlabel="Across. Rings are planned spots, and crosses marks.", ylabel="Down")
        axes.imshow(image)
        axes.autoscale(False)
        axes.locator_params(nbins=17)
        axes.grid(color="white", alpha=0.35, linewidth=0.6)
        box = {"boxstyle": "round", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
        for name, place in {PLATE: scene.plate, **scene.objects}.items():
            u, v = pixel_of(calibration, (place.x_m, place.y_m, height_m))
            axes.plot(u, v, "o", markersize=16, fillstyle="none", color="black")
            text = f"{name}={u:.0f},{v:.0f}"
            axes.annotate(text, (u, v), (0, -34), textcoords="offset points", ha="center", bbox=box)
        for u, v in marks.values():
            axes.plot(u, v, "X", markersize=12, color="white", markeredgecolor="black")
        return png(figure)
