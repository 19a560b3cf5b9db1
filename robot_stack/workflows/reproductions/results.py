"""Computes a reproduction's results from the trials in its studies."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open

from robot_stack.analysis.metrics import trials
from robot_stack.analysis.metrics.attempts import Attempts
from robot_stack.analysis.metrics.results import summarise
from robot_stack.analysis.metrics.rows import Row
from robot_stack.analysis.report.plot_lines import Figure, PlotLine, Section
from robot_stack.datasets.manifest import read_checkpoint_manifest
from robot_stack.datasets.study import Study
from robot_stack.workflows.reproductions.conditions import Condition, PanelEntry, Reproduction
from robot_stack.workflows.reproductions.probes import read_probe
from robot_stack.workflows.reproductions.runner import study_folder

_RESAMPLES = 10_000

_BySeed = Sequence[Sequence[Row]]


def sections_of(reproduction: Reproduction, out: Path, seeds: Sequence[int]) -> list[Section]:
    def line(entry: PanelEntry) -> PlotLine:
        condition = entry.condition
        studies = [Study.open(study_folder(out, condition.environment, seed)) for seed in seeds]
        rows = [_rows(study, condition.name) for study in studies]
        figures = _graded(rows) if reproduction.is_graded else _plain(rows, studies[0])
        manifests = (read_checkpoint_manifest(study.paths.checkpoint(condition.name)) for study in studies)
        episodes = [len(manifest.episodes) for manifest in manifests]
        return PlotLine(
            label=entry.label,
            policy=condition.name,
            episodes=episodes,
            x=entry.x,
            remark=entry.remark,
            figures=figures,
            paper=dict(entry.paper),
            family=entry.family,
            parameters=[_parameters(study, condition) for study in studies],
            probes=[read_probe(study, condition.name) for study in studies if reproduction.is_probed],
        )

    return [
        Section(panel.title, panel.axis, panel.paper, list(map(line, panel.entries)))
        for panel in reproduction.panels
    ]


def _parameters(study: Study, condition: Condition) -> int:
    with safe_open(study.paths.checkpoint(condition.name) / "model.safetensors", "numpy") as file:
        names = filter(condition.train_config.is_trained, file.keys())
        return sum(math.prod(file.get_slice(name).get_shape()) for name in names)


def _rows(study: Study, name: str) -> list[Row]:
    entries = [entry for entry in study.store.kept(study.paths.trials) if entry.recorded.policy == name]
    recorded = trials.by_policy(map(study.store.open_entry, entries))
    return trials.rows_of(study, Attempts(study, recorded).trials)


def _plain(rows: _BySeed, study: Study) -> dict[str, Figure]:
    """Returns the OOD and in-distribution results.

    Only held-out cells count as OOD, because a condition may also leave a base cell unseen.
    """
    held_out = set(map(str, study.design.held_out_cells))
    ood = [[row for row in each if row.cell in held_out] for each in rows]
    seen = [[row for row in each if not row.ood] for each in rows]
    return {
        "shortcut": _shortcut(ood),
        "success": success_of(ood),
        "shortcut_in_distribution": _shortcut(seen),
        "in_distribution": success_of(seen),
    }


def _graded(rows: _BySeed) -> dict[str, Figure]:
    def graded(changes: int, *kinds: bool) -> _BySeed:
        wanted = {(changes, is_deceptive) for is_deceptive in kinds}
        return [
            [row for row in each if row.grade and (row.grade.changes, row.grade.deceptive) in wanted]
            for each in rows
        ]

    unchanged, deceptive = success_of(graded(0, False)), graded(1, True)
    return {
        "unchanged": unchanged,
        "neutral": success_of(graded(1, False)),
        "deceptive": success_of(deceptive),
        "drop": drop_in(unchanged, success_of(graded(1, False, True))),
        "deceptive_shortcut": _shortcut(deceptive),
    }


def success_of(rows: _BySeed) -> Figure:
    pooled = summarise([row for each in rows for row in each])
    return Figure(pooled.success, pooled.success_ci, pooled.n, [summarise(each).success for each in rows])


def _shortcut(rows: _BySeed) -> Figure:
    pooled = summarise([row for each in rows for row in each])
    return Figure(
        pooled.shortcut, pooled.shortcut_ci, pooled.n_scored, [summarise(each).shortcut for each in rows]
    )


def drop_in(before: Figure, after: Figure) -> Figure:
    """Returns the relative drop in success, 1 - after / before, with a percentile bootstrap interval."""

    def drop(was: float | None, now: float | None) -> float | None:
        return 1 - now / was if was and now is not None else None

    by_seed = list(map(drop, before.by_seed, after.by_seed))
    if not before.value or after.value is None:
        return Figure(None, (0, 1), after.n, by_seed)
    draw = np.random.RandomState(0).binomial
    was, now = (draw(each.n, each.value or 0, _RESAMPLES) / each.n for each in (before, after))
    low, high = np.quantile(1 - now[was > 0] / was[was > 0], (0.025, 0.975)).tolist()
    return Figure(drop(before.value, after.value), (low, high), after.n, by_seed)
