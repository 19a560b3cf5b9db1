"""Background augmentation: puts each demo on the backgrounds of the other demos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import JsonValue

from robot_stack.core.errors import InputError
from robot_stack.core.images import encode_jpeg
from robot_stack.core.progress import Listener
from robot_stack.core.types import Image
from robot_stack.core.workers import Workers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.vision.augment.compositing import backdrop, is_still
from robot_stack.vision.augment.episode import (
    AugmentedEpisode,
    Episodes,
    Footage,
    cameras_of,
    refuse_wrist_slots,
    sources_of,
)
from robot_stack.vision.augment.instructions import reworded, swapped_factor
from robot_stack.vision.augment.masking import Models, prompt_at
from robot_stack.vision.augment.prompts import Clicks, Pixel, click_flag, grasp_point_m, seen_at
from robot_stack.vision.augment.run import Job
from robot_stack.vision.segmentation.surfaces import Surface, find_surface, points_around
from robot_stack.vision.segmentation.tracking import ObjectNotFoundError

_SAMPLES = 7


@dataclass(frozen=True)
class _Background:
    """Locates a demo's background: at `pixels` or, if it `surrounds` them, around the object there."""

    demo: EpisodeFile
    camera: str
    pixels: tuple[Pixel, ...]
    surrounds: bool
    models: Models

    def surface(self) -> Surface:
        camera = self.camera
        rows = np.linspace(0, self.demo.frame_count(camera) - 1, _SAMPLES).round().astype(int).tolist()
        first, *_ = samples = list(self.demo.images(camera, rows))
        if not is_still(samples, backdrop(samples)):
            raise ObjectNotFoundError(
                f"its camera {camera} moves, and a background is swapped only under a fixed one; "
                "keep only fixed cameras under `images` in study.yaml"
            )
        prompt = points_around(first, self.pixels[0]) if self.surrounds else prompt_at(self.pixels, first)
        with self.models.segmenter() as segment:
            return Surface(first, find_surface(first, prompt, segment))


class Backgrounds:
    name = "background"
    needs_start = False

    def __init__(
        self, store: EpisodeStore, models: Models, clicks: Clicks, *, factor: str | None = None
    ) -> None:
        self._design, self._models, self._clicks = store.design, models, clicks
        self._factor = swapped_factor(store.design, factor, "nuisance")
        first_tags = store.log.renames().first_tags
        demos = sorted(sources_of(store), key=lambda demo: (demo.info.index, first_tags(demo.info.tags)))
        self._donors = {demo.info.tags[self._factor]: demo for demo in reversed(demos)}
        if len(self._donors) == 1:
            raise InputError(f"All demos have the same {self._factor}, so there is none to swap in; add one.")

    def plan(self, source: EpisodeFile) -> list[AugmentedEpisode]:
        info, planned = source.info, []
        first, *others = ([list(pixel) for pixel in each.pixels] for each in self._backgrounds(source))
        pixels: dict[str, Any] = {"pixels": first} | ({"other_pixels": others} if others else {})
        for value in sorted(self._donors.keys() - {info.tags[self._factor]}):
            cell = self._design.cell(source.info.tags).replacing(self._factor, value)
            scene = info.scene and info.scene.model_copy(update={"background": value})
            instruction, options = reworded(self._design, source, cell, self._factor), self._models.options
            donor = self._donors[value]
            swatch: JsonValue = [list(each) for each in self._clicks.on(donor, donor.info.camera)]
            options |= pixels | {"swatch_of": donor.info.id, "swatch_pixels": swatch}
            planned.append(
                AugmentedEpisode(source, "background", cell, info.image_slots, instruction, scene, options)
            )
        return planned

    def jobs(
        self, wanted: Sequence[Episodes], staging: Path, workers: Workers, listener: Listener
    ) -> list[Job]:
        values = sorted({each.cell[self._factor] for group in wanted for each in group})
        donors = [self._donors[value] for value in values]
        found = workers.map(_swatch, [self._background(each, each.info.camera) for each in donors])
        swatches = dict(zip(values, found, strict=True))
        jobs: list[Job] = []
        for group in wanted:
            pairs = [(each, swatches[each.cell[self._factor]]) for each in group]
            jobs.append(partial(_cover, self._backgrounds(group[0].source), pairs, staging))
        return jobs

    def _backgrounds(self, demo: EpisodeFile) -> list[_Background]:
        """One for each of the demo's cameras, as all must show the same background."""
        refuse_wrist_slots(demo, "background")
        return [self._background(demo, camera) for camera in cameras_of(demo)]

    def _background(self, demo: EpisodeFile, camera: str) -> _Background:
        if pixels := self._clicks.on(demo, camera):
            return _Background(demo, camera, pixels, False, self._models)
        if grasp := seen_at(demo, camera, grasp_point_m(demo)):
            return _Background(demo, camera, (grasp[0],), True, self._models)
        raise InputError(
            f"{demo.path.stem} has no calibrated view of a grasp from {camera} to find its background by; "
            f"give {click_flag(demo, camera)} on the background in the first frame."
        )


def _swatch(background: _Background) -> Image:
    try:
        return background.surface().swatch
    except ObjectNotFoundError as error:
        raise InputError(
            f"No background can be taken from {background.demo.path.stem}, as {error}; try a --click."
        ) from None


def _cover(
    backgrounds: Sequence[_Background], wanted: Sequence[tuple[AugmentedEpisode, Image]], staging: Path
) -> str | None:
    try:
        surfaces = {each.camera: each.surface() for each in backgrounds}
    except ObjectNotFoundError as error:
        return str(error)
    for each, swatch in wanted:
        edited = {}
        for camera, surface in surfaces.items():
            images = map(partial(surface.covered, swatch=swatch), each.source.images(camera))
            edited[camera] = Footage(map(encode_jpeg, images), camera)
        each.write(staging, edited)
    return None
