"""Compares the path score with the geometric score, on pick-and-place trials of the probe's checkpoints.

It shares its folder with probe.py, and trains and evaluates only what that folder lacks.
"""

from collections import Counter
from pathlib import Path

import probe
from common import parser_for

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.attempts import demo_paths
from robot_stack.analysis.metrics.path_score import PathScorer, ToolPath
from robot_stack.datasets.study import Study


def both_scores(study: Study) -> dict[str, list[tuple[object, object]]]:
    """For each policy, the geometric score and the path score of each of its trials."""
    scorer = PathScorer(demo_paths(study))

    def by_path(trial) -> object:
        return scorer.attempt(
            ToolPath.of(trial.episode.info.kinematics, trial.episode.states()),
            trial.scene.target,
            trial.trial.decoy,
        ).score

    trials = Assessment.of_study(study).trials
    return {name: [(each.attempt.score, by_path(each)) for each in group] for name, group in trials.items()}


def agreement(pairs: list[tuple[object, object]]) -> str:
    same = sum(geometric == path for geometric, path in pairs)
    return f"{same} of {len(pairs)} agree ({same / len(pairs):.1%})"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="probe")
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    tiny = arguments.tiny
    seeds, names, steps = ([0], ["both-2"], 2) if tiny else (arguments.seeds, probe.BRIDGES, probe.STEPS)
    probe.training._THREADS = 1
    by_policy = {name: [] for name in names}
    for seed in seeds:
        study = probe.collected(arguments.folder / f"seed-{seed}", seed, tiny)
        for name in names:
            probe.train_and_try(study, name, steps)
        for name, pairs in both_scores(study).items():
            by_policy[name] += pairs
    for name, pairs in by_policy.items():
        print(f"{name:9} {agreement(pairs)}")
    everything = [pair for pairs in by_policy.values() for pair in pairs]
    print(f"All       {agreement(everything)}\n\nGeometric     Path          Trials")
    for (geometric, path), count in sorted(Counter(everything).items(), key=str):
        print(f"{geometric!s:13} {path!s:13} {count:6}")


if __name__ == "__main__":
    main()
