"""Runs the feature audit on samples of several datasets, each of which is one sub-dataset."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from robot_stack.analysis.audit.features.analysis import analyse
from robot_stack.analysis.audit.features.frames import EncodedFrame, find_encoders, frame_vectors, thumbnail
from robot_stack.analysis.audit.features.labels import DemoLabels, tasks_of
from robot_stack.analysis.audit.features.results import FeatureAudit
from robot_stack.core import extras
from robot_stack.core.errors import InputError, check_choice
from robot_stack.core.progress import Progress
from robot_stack.datasets.importers.sampling import DatasetSample, EpisodeStart, sample_dataset
from robot_stack.design.columns import Column
from robot_stack.vision.vectors import Vectoriser


@dataclass(frozen=True)
class DatasetsAudit:
    samples: Mapping[str, DatasetSample]
    features: FeatureAudit

    @property
    def notes(self) -> list[str]:
        """What was left out of each dataset's sample, and why."""
        return [f"{name}: {note}" for name, sample in self.samples.items() for note in _notes(sample)]

    def as_json(self) -> dict[str, Any]:
        datasets = [
            {
                "name": name,
                "episodes": sample.episodes,
                "audited": self.features.sub_datasets[name],
                "cameras": sample.cameras,
                "problems": sample.problems,
            }
            for name, sample in self.samples.items()
        ]
        return {"datasets": datasets, "notes": self.notes, "features": self.features.as_json()}


def audit_datasets(
    sources: Sequence[Path],
    vectoriser: Vectoriser,
    *,
    most: int,
    cameras: Sequence[str] = (),
    image_encoders: Sequence[str] = (),
    text_encoder: str | None = None,
) -> DatasetsAudit:
    """Audits up to `most` episodes of each source, which is a study or anything that can be imported."""
    extras.require("features")
    listener = vectoriser.listener
    samples = {name: sample_dataset(path, most, cameras, listener) for name, path in _named(sources).items()}
    present = sorted({name for sample in samples.values() for each in sample.starts for name in each.cameras})
    for camera in cameras:
        check_choice("--camera", "camera", camera, present)
    starts = [(name, start) for name, sample in samples.items() for start in _audited(sample)]
    demos = DemoLabels(
        names=[f"{name}/{start.name}" for name, start in starts],
        tasks=tasks_of(start.instruction or name for name, start in starts),
        groups=Column.of(name for name, _ in starts),
    )
    frames = {
        row: EncodedFrame(demos.names[row], start.jpeg) for row, (_, start) in enumerate(starts) if start.jpeg
    }

    image_models, text_model = find_encoders(image_encoders, text_encoder, listener, has_images=bool(frames))
    texts = vectoriser.texts(demos.tasks.values, text_model)[demos.tasks.codes]
    vectors = frame_vectors(list(frames.values()), image_models, vectoriser) if frames else None

    listener(Progress(0, 0, "comparing the features"))
    audit = analyse(demos, "given", texts, vectors, np.array(list(frames), np.int64))
    shown = audit.needing_thumbnails
    thumbnails = {each.name: thumbnail(each) for each in frames.values() if each.name in shown}
    audit = replace(audit, image_encoders=image_models, text_encoder=text_model, thumbnails=thumbnails)
    return DatasetsAudit(samples, audit)


def _named(sources: Sequence[Path]) -> dict[str, Path]:
    """Each source by its folder's name, above any version such as 1.0.0. If two share it, by their paths."""
    paths = [Path(os.path.abspath(source)) for source in sources]  # noqa: PTH100 (a link keeps its name)
    for source, path in zip(sources, paths, strict=True):
        if not path.exists():
            raise InputError(f"There is no file or folder {source}; check the path.")
        if sum(path.samefile(other) for other in paths if other.exists()) > 1:
            raise InputError(f"{source} is given twice; give each dataset once.")
    names = [path.parent.name if re.fullmatch(r"\d+\.\d+\.\d+", path.name) else path.name for path in paths]
    return {
        name if names.count(name) == 1 else str(each): each for name, each in zip(names, sources, strict=True)
    }


def _audited(sample: DatasetSample) -> list[EpisodeStart]:
    """Those with an instruction, if there are any, since an empty one would count as a shared task."""
    return [each for each in sample.starts if each.instruction] or sample.starts


def _notes(sample: DatasetSample) -> Iterator[str]:
    if sample.copies:
        yield f"Copies of other episodes are left out: {sample.copies}."
    if silent := len(sample.starts) - len(_audited(sample)):
        yield f"Episodes without an instruction are left out: {silent}."
    if not any(each.instruction for each in sample.starts):
        yield "It has no instructions, so its name stands in for them."
    if sample.problems:
        yield f"Unreadable parts are left out: {len(sample.problems)}. The first is {sample.problems[0]}"
