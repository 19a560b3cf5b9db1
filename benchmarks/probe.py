"""Compares the probe's figure with the closed-loop shortcut degree, for checkpoints trained on the simulator.

It resumes, prints a table and the correlations, and draws probe.png in its folder.
"""

from dataclasses import dataclass
from pathlib import Path

import torch  # noqa: F401 (before the simulator, for the reason in robot_stack.drivers.mujoco.bindings)

# isort: split
import numpy as np
from common import collect_in_process, create_tiny_study, parser_for
from matplotlib.figure import Figure
from scipy import stats

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.results import PolicyResult
from robot_stack.analysis.probe import plan_probe, probe_policy
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.loading import load_policy
from robot_stack.policies.small import training
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.runtime.launch.in_process import run_in_process
from robot_stack.runtime.sessions.evaluation import EvaluationSession
from robot_stack.workflows.serving_check import connect_policy

STEPS = 1000
TRIALS_PER_CELL = 6
CAMERAS = ("left", "right")
BRIDGES = {
    "none": (0, 0),
    "left-20": (20, 0),
    "right-20": (0, 20),
    "both-2": (2, 2),
    "both-5": (5, 5),
    "both-20": (20, 20),
    "blind": (0, 0),
}
"""For each checkpoint, its demos of the third object from each camera."""


@dataclass(frozen=True)
class Point:
    seed: int
    name: str
    figure: float | None
    trials: PolicyResult

    @property
    def degree(self) -> float | None:
        return self.trials.ood.shortcut


def collected(root: Path, seed: int, tiny: bool) -> Study:
    if tiny and not (root / SPEC_FILE).exists():
        create_tiny_study(root, seed=seed)
    elif not (root / SPEC_FILE).exists():
        Study.create(root, seed=seed)
        text = (root / SPEC_FILE).read_text()
        (root / SPEC_FILE).write_text(text.replace("per_cell: 10", f"per_cell: {TRIALS_PER_CELL}"))
    study = Study.open(root)
    if not study.log.bridges():
        count = 1 if tiny else 20
        study.accept_bridge({Cell({"object": "sponge", "viewpoint": camera}): count for camera in CAMERAS})
    return collect_in_process(study)


def train(study: Study, name: str, steps: int) -> None:
    most = dict(zip(CAMERAS, BRIDGES[name], strict=True))
    demos = [
        demo
        for demo in study.store.demos()
        if demo.info.tags["object"] != "sponge" or demo.info.index < most[demo.info.camera]
    ]
    training.train(study, name, TrainConfig(seed=study.spec.seed, steps=steps, blind=name == "blind"), demos)


def train_and_try(study: Study, name: str, steps: int) -> None:
    folder = study.paths.checkpoint(name)
    if not folder.exists():
        train(study, name, steps)
    session = EvaluationSession.resume(
        SessionContext(study, SIM_RIG, "simulated"), {name: load_policy(folder)}
    )
    run_in_process(session, SIM_RIG, study.spec.rate_hz)


def try_and_probe(study: Study, name: str, steps: int) -> float | None:
    train_and_try(study, name, steps)
    with connect_policy(str(study.paths.checkpoint(name))) as policy:
        return probe_policy(policy, plan_probe(study.store)).figure


def measure(study: Study, names: list[str], steps: int) -> list[Point]:
    figures = {name: try_and_probe(study, name, steps) for name in names}
    trials = Assessment.of_study(study).policies
    return [Point(study.spec.seed, name, figure, trials[name]) for name, figure in figures.items()]


def describe(point: Point) -> str:
    figure, degree = ("none" if each is None else f"{each:.2f}" for each in (point.figure, point.degree))
    ood, seen = point.trials.ood, point.trials.in_distribution
    return (
        f"seed {point.seed} {point.name:9} figure {figure}  degree {degree} ({ood.n_scored:2} scored)  "
        f"success: OOD {ood.successes:2}/{ood.n}, in distribution {seen.successes:2}/{seen.n}"
    )


def agreement(points: list[Point]) -> str:
    if len(points) < 3:
        return f"n = {len(points)}"
    figures, degrees = np.array([(point.figure, point.degree) for point in points]).T
    errors = np.abs(figures - degrees)
    return (
        f"n = {len(points)}, Pearson {stats.pearsonr(figures, degrees)[0]:.2f}, "
        f"Spearman {stats.spearmanr(figures, degrees)[0]:.2f}, "
        f"mean gap {errors.mean():.2f}, worst {errors.max():.2f}"
    )


def scatter(points: list[Point], path: Path) -> None:
    figure = Figure(figsize=(7.4, 5.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="#bbbbbb", lw=1)
    for number, (name, marker) in enumerate(zip(BRIDGES, "o<>sDP*", strict=True)):
        pairs = np.array([(each.figure, each.degree) for each in points if each.name == name]).reshape(-1, 2)
        axes.scatter(*pairs.T, s=80, marker=marker, facecolors="none", edgecolors=f"C{number}", label=name)
    axes.set(xlabel="The probe's figure", ylabel="Shortcut degree in OOD trials", aspect="equal")
    axes.set_title(agreement(points), fontsize=10)
    axes.legend(title="Bridge demos", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path, metadata={"Software": None})


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="probe")
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    seeds, names, steps = ([0], ["both-2"], 2) if arguments.tiny else (arguments.seeds, list(BRIDGES), STEPS)
    training._THREADS = 1
    folder, points = arguments.folder, []
    for seed in seeds:
        for point in measure(collected(folder / f"seed-{seed}", seed, arguments.tiny), names, steps):
            points.append(point)
            print(describe(point), flush=True)
    paired = [point for point in points if None not in (point.figure, point.degree)]
    subsets = {
        "All with a figure and a degree": paired,
        "Without the blind": [point for point in paired if point.name != "blind"],
        "Without none, both-20 and blind": [
            point for point in paired if point.name not in ("none", "both-20", "blind")
        ],
        "Shortcut degree strictly between 0 and 1": [point for point in paired if 0 < point.degree < 1],
    }
    for title, subset in subsets.items():
        print(f"{title}: {agreement(subset)}")
    scatter(paired, folder / "probe.png")


if __name__ == "__main__":
    main()
