"""Computes a feature audit from embeddings. It reads no file and runs no encoder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_stack.analysis.audit.features.fragments import find_fragmentations
from robot_stack.analysis.audit.features.labels import DemoLabels, task_overlap
from robot_stack.analysis.audit.features.projection import project
from robot_stack.analysis.audit.features.results import FeatureAudit, Grouping
from robot_stack.analysis.audit.features.spread import Dispersion, measure_dispersion, too_small
from robot_stack.core.types import Integers
from robot_stack.design.columns import Column
from robot_stack.vision.encoders import Vectors


def choose_groups(tasks: Column, given: Sequence[str] | None) -> tuple[Grouping, Column]:
    """The `given` sub-datasets, or else one for each instruction if most instructions have several demos."""
    if given is not None:
        return "given", Column.of(given)
    alone = int((tasks.sizes == 1).sum())
    if len(tasks.values) > 1 and 2 * alone <= len(tasks.codes):
        return "instruction", tasks
    return "none", Column.of(["all demos"] * len(tasks.codes))


def analyse(
    demos: DemoLabels, grouping: Grouping, texts: Vectors, frames: Vectors | None, with_frames: Integers
) -> FeatureAudit:
    """`texts` has a row for each demo, and `frames` for each of those in `with_frames`."""
    groups, seen = demos.groups, demos.among(with_frames)
    sizes = zip(groups.values, groups.sizes.tolist(), strict=True)
    can_overlap = grouping == "given" and len(groups.values) > 1
    instructions = _spread(texts, groups)
    if grouping == "instruction":  # The ratio would only measure how far apart their wordings are.
        curve = [replace(each, log10_ratio=None) for each in instructions.curve]
        instructions = replace(instructions, curve=curve)
    return FeatureAudit(
        grouping=grouping,
        sub_datasets=dict(sorted(sizes, key=lambda each: -each[1])),
        frames=None if frames is None else _spread(frames, seen.groups),
        instructions=instructions,
        overlap=task_overlap(groups.codes, demos.tasks.codes) if can_overlap else None,
        splits=[] if frames is None else find_fragmentations(frames, seen),
        points=[] if frames is None else project(frames, seen),
    )


def _spread(vectors: Vectors, groups: Column) -> Dispersion:
    if not (small := too_small(groups.sizes)).any():
        return measure_dispersion(vectors, groups)
    rows = np.flatnonzero(~small[groups.codes])
    return replace(measure_dispersion(vectors[rows], groups.rows(rows)), demos=len(vectors))
