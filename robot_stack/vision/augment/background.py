"""Background augmentation: puts each demo on the backgrounds of the other demos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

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
from robot_stack.vision.augment.episode import AugmentedEpisode, Episodes, sources_of
from robot_stack.vision.augment.instructions import reworded, swapped_factor
from robot_stack.vision.augment.masking import Models, prompt_at
from robot_stack.vision.augment.prompts import Clicks, Pixel, grasp_point_m, seen_at
from robot_stack.vision.augment.run import Job
from robot_stack.vision.segmentation.surfaces import Surface, find_surface, points_around
from robot_stack.vision.segmentation.tracking import ObjectNotFoundError

_SAMPLES = 7


@dataclass(frozen=True)
class _Background:
    """Locates a demo's background: at `pixels` or, if it `surrounds` them, around the object there."""

    demo: EpisodeFile
    pixels: tuple[Pixel, ...]
    surrounds: bool
    models: Models

    def surface(self) -> Surface:
        camera = self.demo.info.camera
        rows = np.linspace(0, self.demo.frame_count(camera) - 1, _SAMPLES).round().astype(int).tolist()
        first, *_ = samples = list(self.demo.images(camera, rows))
        if not is_still(samples, backdrop(samples)):
            raise ObjectNotFoundError("its camera moves, and a background is swapped only under a fixed one")
        prompt = points_around(first, self.pixels[0]) if self.surrounds else prompt_at(self.pixels, first)
        with self.models.segmenter() as segment:
            return Surface(first, find_surface(first, prompt, segment))


class Backgrounds:
    name = "background"

    def __init__(
        self, store: EpisodeStore, models: Models, clicks: Clicks, *, factor: str | None = None
    ) -> None:
        self._design, self._models, self._clicks = store.design, models, clicks
        self._factor = swapped_factor(store.design, factor, "nuisance")
        demos = sorted(sources_of(store), key=lambda demo: (demo.info.index, sorted(demo.info.tags.items())))
        self._donors = {demo.info.tags[self._factor]: demo for demo in reversed(demos)}
        if len(self._donors) == 1:
            raise InputError(f"All demos have the same {self._factor}, so there is none to swap in; add one.")

    def plan(self, source: EpisodeFile) -> list[AugmentedEpisode]:
        info, planned = source.info, []
        pixels: JsonValue = [list(each) for each in self._background(source).pixels]
        for value in sorted(self._donors.keys() - {info.tags[self._factor]}):
            cell = self._design.cell(source.info.tags).replacing(self._factor, value)
            scene = info.scene and info.scene.model_copy(update={"background": value})
            instruction, options = reworded(self._design, source, cell, self._factor), self._models.options
            swatch: JsonValue = [list(each) for each in self._clicks.on(self._donors[value])]
            options |= {"pixels": pixels, "swatch_of": self._donors[value].info.id, "swatch_pixels": swatch}
            planned.append(
                AugmentedEpisode(source, "background", cell, info.camera, instruction, scene, options)
            )
        return planned

    def jobs(
        self, wanted: Sequence[Episodes], staging: Path, workers: Workers, listener: Listener
    ) -> list[Job]:
        values = sorted({each.cell[self._factor] for group in wanted for each in group})
        found = workers.map(_swatch, [self._background(self._donors[value]) for value in values])
        swatches = dict(zip(values, found, strict=True))
        jobs: list[Job] = []
        for group in wanted:
            pairs = [(each, swatches[each.cell[self._factor]]) for each in group]
            jobs.append(partial(_cover, self._background(group[0].source), pairs, staging))
        return jobs

    def _background(self, demo: EpisodeFile) -> _Background:
        if pixels := self._clicks.on(demo):
            return _Background(demo, pixels, False, self._models)
        if grasp := seen_at(demo, grasp_point_m(demo)):
            return _Background(demo, (grasp[0],), True, self._models)
        raise InputError(
            f"{demo.path.stem} has no calibrated view of a grasp to find its background by; "
            "give --click DEMOS@U,V on the background in the first frame."
        )


def _swatch(background: _Background) -> Image:
    try:
        return background.surface().swatch
    except ObjectNotFoundError as error:
        raise InputError(
            f"No background can be taken from {background.demo.path.stem}, as {error}; try a --click."
        ) from None


def _cover(
    background: _Background, wanted: Sequence[tuple[AugmentedEpisode, Image]], staging: Path
) -> str | None:
    try:
        surface, camera = background.surface(), background.demo.info.camera
    except ObjectNotFoundError as error:
        return str(error)
    for each, swatch in wanted:
        images = (surface.covered(image, swatch) for image in background.demo.images(camera))
        each.write(staging, map(encode_jpeg, images), camera)
    return None
