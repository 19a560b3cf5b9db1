"""Computes one object's masks throughout one demo, and caches them in the study."""

import functools
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from robot_stack.core import extras, files
from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Image, Mask
from robot_stack.core.workers import Workers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.vision.augment.prompts import Pixel, click_flag
from robot_stack.vision.encoders import Encoder
from robot_stack.vision.segmentation import tracking
from robot_stack.vision.segmentation.tracking import MaskPrompt, ObjectNotFoundError, Segmenter
from robot_stack.vision.vectors import digest

SAM = "facebook/sam2.1-hiera-tiny"
SIDE_PX = 256
KEYFRAMES = 4

_READ_ERRORS = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error)
_CACHE_VERSION = 1
"""Raise it when a code change gives other masks for the same request, so that old caches are ignored."""


@dataclass(frozen=True)
class Models:
    """The segmentation models and their settings."""

    sam: Encoder
    side_px: int
    keyframes: int
    detector: Encoder | None

    @classmethod
    def find(
        cls,
        sam: str | None = None,
        side_px: int | None = None,
        keyframes: int | None = None,
        detector: str | None = None,
    ) -> "Models":
        extras.require("features")
        side_px = side_px or SIDE_PX
        if side_px % 32:
            raise InputError(f"--sam-size {side_px} does not fit the model; give a multiple of 32.")
        found = Encoder.find(detector, "--detector") if detector is not None else None
        return cls(Encoder.find(SAM if sam is None else sam, "--sam"), side_px, keyframes or KEYFRAMES, found)

    @property
    def options(self) -> dict[str, JsonValue]:
        return {"sam": self.sam.name, "sam_revision": self.sam.revision, "sam_size": self.side_px}

    @contextmanager
    def segmenter(self) -> Iterator[Segmenter]:
        from robot_stack.vision.networks import one_thread

        with one_thread():
            yield _sam(self.sam, self.side_px)


@dataclass(frozen=True)
class Masks:
    """One mask for each frame, packed eight pixels to a byte."""

    packed: NDArray[np.uint8]
    width: int

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, row: int) -> Mask:
        return np.unpackbits(self.packed[row], axis=1, count=self.width).view(bool)


@dataclass(frozen=True)
class MaskRequest:
    """Asks for the masks of the object at `pixels` of the first frame, or else of the one in `words`."""

    demo: EpisodeFile
    camera: str
    pixels: tuple[Pixel, ...]
    words: str
    models: Models
    folder: Path

    @property
    def options(self) -> dict[str, JsonValue]:
        detector = self.models.detector
        prompt: dict[str, JsonValue] = {"pixels": [list(each) for each in self.pixels]}
        if detector and not self.pixels:
            prompt = {"detector": detector.name, "words": self.words}
        return self.models.options | prompt | {"keyframes": self.models.keyframes}

    @property
    def path(self) -> Path:
        as_recorded = self.demo.stored_names.get(self.camera, self.camera)
        request = [_CACHE_VERSION, self.demo.info.id, as_recorded, self.options]
        return self.folder / f"{digest(json.dumps(request).encode())}.npz"

    def cached(self) -> Masks | None:
        with suppress(*_READ_ERRORS), np.load(self.path) as stored:
            return Masks(stored["packed"], int(stored["width"]))
        return None

    def masks(self) -> Masks:
        if (found := self.cached()) is not None:
            return found
        camera = self.camera
        first = self.demo.image(camera)
        keyframes = tracking.keyframes_of(self.demo.frame_count(camera), self.models.keyframes)
        with self.models.segmenter() as segment:
            if self.models.detector and not self.pixels:
                prompt = _detector(self.models.detector)(first, self.words)
            else:
                prompt = prompt_at(self.pixels, first)
            masks = tracking.track(self.demo.images(camera), prompt, keyframes, segment)
            found = Masks(np.stack([np.packbits(mask, axis=1) for mask in masks]), first.shape[1])
        np.savez_compressed(buffer := BytesIO(), packed=found.packed, width=found.width)
        files.write_atomically(self.path, buffer.getvalue())
        return found


def prompt_at(pixels: Sequence[Pixel], image: Image) -> MaskPrompt:
    height, width = image.shape[:2]
    for u, v in pixels:
        if u >= width or v >= height:
            raise ObjectNotFoundError(f"the click {u:g},{v:g} is outside its image, of {width}x{height}")
    return MaskPrompt(tuple(pixels))


def compute_masks(requests: Sequence[MaskRequest], workers: Workers, listener: Listener) -> dict[Path, str]:
    """Fills the cache. It gives the reason for each request that failed, keyed by the request's path."""
    due = list({request.path: request for request in requests if request.cached() is None}.values())
    problems: dict[Path, str] = {}
    for done, (request, problem) in enumerate(zip(due, workers.map(_compute, due), strict=True), 1):
        listener(Progress(done, len(due), f"masks of {request.demo.path.stem}"))
        problems |= {request.path: problem} if problem else {}
    return problems


def _compute(request: MaskRequest) -> str | None:
    try:
        request.masks()
    except ObjectNotFoundError as error:
        return f"{error}; give it a {click_flag(request.demo, request.camera)}"
    return None


@functools.lru_cache(maxsize=1)
def _sam(model: Encoder, side_px: int) -> Segmenter:
    from robot_stack.vision.segmentation.models import Sam

    return Sam(model.name, model.here().folder, side_px)


@functools.lru_cache(maxsize=1)
def _detector(model: Encoder) -> Callable[[Image, str], MaskPrompt]:
    from robot_stack.vision.segmentation.models import TextDetector

    return TextDetector(model.name, model.here().folder)
