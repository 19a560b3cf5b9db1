"""Runs the feature audit on a study: embeds each demo's first frame and instruction, then analyses them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import PIL.Image

from robot_stack.analysis.audit.features.analysis import analyse, choose_groups
from robot_stack.analysis.audit.features.labels import DemoLabels, tasks_of
from robot_stack.analysis.audit.features.results import FeatureAudit
from robot_stack.core import extras
from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Image
from robot_stack.core.workers import IN_PROCESS, Workers
from robot_stack.datasets.catalogue import CatalogueEntry
from robot_stack.datasets.episode import EpisodeFile, checked_rows, reading
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.vision.encoders import IMAGE_ENCODERS, TEXT_ENCODER, Encoder, Vectors
from robot_stack.vision.vectors import Vectoriser, digest

_THUMBNAIL_PX = 160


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
    tasks = tasks_of(entry.instruction for entry in entries)
    grouping, labels = choose_groups(tasks, None if groups is None else [groups[row] for row in rows])
    with_frames = np.flatnonzero([bool(entry.camera) for entry in entries])
    with_images = [entries[row] for row in with_frames]

    listener(Progress(0, 0, "finding the encoders, which are downloaded on first use"))
    names = dict.fromkeys(image_encoders or IMAGE_ENCODERS) if with_images else {}
    image_models = [Encoder.find(name, "--image-encoder") for name in names]
    text_model = Encoder.find(text_encoder or TEXT_ENCODER, "--text-encoder")
    vectoriser = Vectoriser(store.paths.features, listener, workers)
    texts = vectoriser.texts(tasks.values, text_model)[tasks.codes]
    frames = frame_vectors(with_images, image_models, vectoriser) if with_images else None

    listener(Progress(0, 0, "comparing the features"))
    demos = DemoLabels([entry.name for entry in entries], tasks, labels)
    audit = analyse(demos, grouping, texts, frames, with_frames)
    shown = audit.needing_thumbnails
    return replace(
        audit,
        held_out=len(kept) - len(entries),
        image_encoders=image_models,
        text_encoder=text_model,
        thumbnails={entry.name: _thumbnail(entry) for entry in with_images if entry.name in shown},
    )


def _thumbnail(entry: CatalogueEntry) -> Image:
    image = PIL.Image.fromarray(first_frame(entry))
    image.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    return np.asarray(image)


def first_frame(entry: CatalogueEntry) -> Image:
    return EpisodeFile.open(entry.path).image(entry.camera)


def concatenate_features(parts: Sequence[Vectors]) -> Vectors:
    """Joins the unit vectors of several encoders into one, with the same weight for each encoder."""
    joined = np.hstack(parts)
    joined /= math.sqrt(len(parts))
    return joined


def frame_vectors(
    entries: Sequence[CatalogueEntry], encoders: Sequence[Encoder], vectoriser: Vectoriser
) -> Vectors:
    keys = []
    for entry in entries:
        vectoriser.listener(Progress(0, 0, f"reading {entry.name}"))
        with reading(entry.path) as file:
            (jpeg,) = checked_rows(file[f"cameras/{entry.camera}"], "jpeg", [0])
        keys.append(digest(jpeg))
    by_key = dict(zip(keys, entries, strict=True))
    return concatenate_features(
        [vectoriser.vectors(keys, lambda key: first_frame(by_key[key]), each, "frames") for each in encoders]
    )
