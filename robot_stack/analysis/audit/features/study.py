"""Runs the feature audit on a study: embeds each demo's first frame and instruction, then analyses them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robot_stack.analysis.audit.features.analysis import analyse, choose_groups
from robot_stack.analysis.audit.features.frames import (
    concatenate_features,
    find_encoders,
    frame_vectors,
    thumbnail,
)
from robot_stack.analysis.audit.features.labels import DemoLabels, tasks_of
from robot_stack.analysis.audit.features.results import FeatureAudit
from robot_stack.core import extras
from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Image
from robot_stack.core.workers import IN_PROCESS, Workers
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.episode import read_jpegs, reading
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.design.spec import Design, StudySpec
from robot_stack.vision.vectors import Vectoriser


@dataclass(frozen=True)
class FirstFrame:
    entry: CatalogueEntry
    camera: str

    @property
    def name(self) -> str:
        return self.entry.name

    def jpeg(self) -> bytes:
        with reading(self.entry.path) as file:
            return next(read_jpegs(file[self.entry.group_name(self.camera)], [0]))

    def image(self) -> Image:
        return self.entry.open().image(self.camera)


def audit_features(
    store: EpisodeStore,
    groups: Sequence[str] | None,
    *,
    image_encoders: Sequence[str] = (),
    text_encoder: str | None = None,
    listener: Listener,
    workers: Workers = IN_PROCESS,
) -> FeatureAudit:
    """Audits the demos outside held-out cells. `groups` has a sub-dataset for each of `store.kept()`."""
    extras.require("features")
    kept = store.kept()
    if groups is not None and len(groups) != len(kept):
        raise InputError(f"{len(groups)} sub-dataset names were given for {len(kept)} demos; give one each.")
    rows = [row for row, entry in enumerate(kept) if not store.is_held_out(entry.tags, entry.derivation)]
    if not rows:
        raise InputError(f"{store.paths.root} has no demos to compute features from; collect or import some.")
    entries = [kept[row] for row in rows]
    tasks = tasks_of(_first_phrasing(store.design, entry) for entry in entries)
    wordings = tasks_of(entry.instruction for entry in entries)
    grouping, labels = choose_groups(tasks, None if groups is None else [groups[row] for row in rows])
    with_frames = np.flatnonzero([bool(entry.camera) for entry in entries])
    with_images = [entries[row] for row in with_frames]
    slots = _first_frames(store, with_images)

    image_models, text_model = find_encoders(image_encoders, text_encoder, listener, has_images=bool(slots))
    vectoriser = Vectoriser(store.paths.features, listener, workers)
    texts = vectoriser.texts(wordings.values, text_model)[wordings.codes]
    by_slot = [frame_vectors(each, image_models, vectoriser) for each in slots.values()]
    frames = concatenate_features(by_slot) if by_slot else None

    listener(Progress(0, 0, "comparing the features"))
    demos = DemoLabels([entry.name for entry in entries], tasks, labels)
    audit = analyse(demos, grouping, texts, frames, with_frames)
    shown = audit.needing_thumbnails
    return replace(
        audit,
        held_out=len(kept) - len(entries),
        image_encoders=image_models,
        text_encoder=text_model,
        image_slots=list(slots),
        has_phrasings=len(wordings.values) > len(tasks.values),
        thumbnails={
            each.name: thumbnail(each) for each in next(iter(slots.values()), []) if each.name in shown
        },
    )


def _first_phrasing(design: Design, entry: CatalogueEntry) -> str:
    """A task's phrasings all count as its first, as a shortcut is to the task and not to its wording."""
    task = design.find_task(entry.tags) if isinstance(design, StudySpec) else None
    phrasings = task.filled_in(entry.tags).instructions if task else ()
    return phrasings[0] if entry.instruction in phrasings else entry.instruction


def _first_frames(store: EpisodeStore, entries: Sequence[CatalogueEntry]) -> dict[str, list[FirstFrame]]:
    """Each demo's first frame, for each image slot that all the demos have."""
    cameras = [store.recorded_slots(entry) for entry in entries]
    slots = [slot for first in cameras[:1] for slot in first if all(slot in each for each in cameras)]
    if entries and not slots:
        raise InputError(
            f"The demos of {store.paths.root} have no image in common; under `images` in study.yaml, name a "
            "camera that all of them have."
        )
    pairs = list(zip(entries, cameras, strict=True))
    return {slot: [FirstFrame(entry, each[slot]) for entry, each in pairs] for slot in slots}
