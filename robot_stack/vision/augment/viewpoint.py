"""Viewpoint augmentation: adds each demo from the other cameras, as recorded or synthesised."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from pydantic import JsonValue

from robot_stack.core.errors import InputError, check_choice
from robot_stack.core.images import decode_jpeg, encode_jpeg
from robot_stack.core.progress import Listener
from robot_stack.core.types import Image
from robot_stack.core.workers import Workers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.info import SECOND_VIEW
from robot_stack.datasets.study import Study
from robot_stack.robot.calibration import Calibration
from robot_stack.vision.augment.compositing import backdrop
from robot_stack.vision.augment.episode import AugmentedEpisode, Episodes, sources_of
from robot_stack.vision.augment.plugins import Render, load_function, render_with
from robot_stack.vision.augment.reprojection import Reprojection
from robot_stack.vision.augment.run import Job
from robot_stack.vision.vectors import digest

METHODS = ("auto", "depth", "plane")

_BACKDROP_DEMOS = 19


class Viewpoints:
    name = "viewpoint"

    def __init__(
        self,
        study: Study,
        method: str = "auto",
        *,
        model: str | None = None,
        calibration: Mapping[str, Calibration] | None = None,
        table_m: float = 0.0,
    ) -> None:
        """`calibration` overrides the calibrations that are stored in the demos."""
        check_choice("--method", "method", method, METHODS)
        if model and method != "auto":
            raise InputError("--model takes the place of --method; leave out one of the two.")
        if (factor := study.design.camera_factor) is None:
            raise InputError(f"{study.root} names no camera factor; set camera_factor in study.yaml.")
        self._study, self._factor, self._method, self._table_m = study, factor, method, table_m
        self._model = model
        if model:
            load_function(model)  # A wrong name fails here, and not in a worker.
        self._views, self._demos = study.store.known_values()[factor], sources_of(study.store)
        if len(self._views) < 2:
            raise InputError(f"The factor {factor!r} has one value only; list a second in study.yaml.")
        self._cameras = {demo.info.tags[factor]: demo.info.camera for demo in self._demos}
        recorded = {name: each for demo in self._demos for name, each in demo.info.calibration.items()}
        self._given = dict(calibration or {})
        self._calibration = recorded | self._given
        self._backdrop = cache(self._backdrop_of)

    def plan(self, source: EpisodeFile) -> list[AugmentedEpisode]:
        info, recorded, planned = source.info, source.cameras(), []
        for view in (view for view in self._views if view != info.tags[self._factor]):
            # An import's cameras need not be named after its tags.
            camera = view if view in recorded or view in self._calibration else self._cameras.get(view, view)
            camera = view if camera == info.camera else camera
            cell = self._study.design.cell(source.info.tags).replacing(self._factor, view)
            new_view = AugmentedEpisode(source, SECOND_VIEW, cell, camera, info.instruction, info.scene)
            if camera in recorded and camera != info.camera and self._method == "auto" and not self._model:
                planned.append(new_view)
                continue
            target = self._given.get(camera) or info.calibration.get(camera) or self._calibration.get(camera)
            method = "model" if self._model else self._warp_method(source, camera, target)
            options: dict[str, JsonValue] = {"table_height_m": self._table_m}
            if self._model:
                options = {"model": self._model}
            options["calibrations"] = digest(repr((self._source_calibration(source), target)).encode())
            planned.append(replace(new_view, method=method, options=options, calibration=target))
        return planned

    def jobs(
        self, wanted: Sequence[Episodes], staging: Path, workers: Workers, listener: Listener
    ) -> list[Job]:
        def backdrop_for(each: AugmentedEpisode) -> bytes | None:
            nuisances = frozenset((name, each.cell[name]) for name in self._study.design.names("nuisance"))
            return self._backdrop(each.camera, nuisances) if each.method in ("depth", "plane") else None

        jobs: list[Job] = []
        for group in wanted:
            backdrops, calibration = list(map(backdrop_for, group)), self._source_calibration(group[0].source)
            jobs.append(
                partial(_write_views, group, backdrops, calibration, self._table_m, self._model, staging)
            )
        return jobs

    def _source_calibration(self, source: EpisodeFile) -> Calibration | None:
        """It never borrows another demo's, because a demo lacks one when its camera had been moved."""
        return self._given.get(source.info.camera) or source.info.calibration.get(source.info.camera)

    def _warp_method(self, source: EpisodeFile, camera: str, target: Calibration | None) -> str:
        own, name = source.info.camera, source.path.stem
        if not (own_calibration := self._source_calibration(source)) or not target:
            lacking = camera if own_calibration else own
            raise InputError(
                f"The view from {camera} must be synthesised for {name}, and the camera {lacking} has no "
                "calibration; give a --rig with its hand-eye calibration, or your own --model."
            )
        if self._method == "depth" and not source.has_depth(own):
            raise InputError(f"{name} has no depth from {own}; leave out --method, or give `plane`.")
        return "depth" if source.has_depth(own) and self._method != "plane" else "plane"

    def _backdrop_of(self, camera: str, nuisances: frozenset[tuple[str, str]]) -> bytes | None:
        """A JPEG of the camera's empty scene: the median of demos with these nuisances, at varied times."""
        alike = [demo for demo in self._demos if demo.info.camera == camera]
        alike = [demo for demo in alike if nuisances <= demo.info.tags.items()]
        alike.sort(key=lambda demo: (demo.info.index, sorted(demo.info.tags.items())))
        images: list[Image] = []
        for turn in range(_BACKDROP_DEMOS if alike else 0):
            demo = alike[turn % len(alike)]
            images += demo.images(camera, [demo.frame_count(camera) * turn // _BACKDROP_DEMOS])
        images = [each for each in images if each.shape == images[0].shape]
        return encode_jpeg(backdrop(images)) if images else None


def _write_views(
    wanted: Episodes,
    backdrops: Sequence[bytes | None],
    calibration: Calibration | None,
    table_m: float,
    model: str | None,
    staging: Path,
) -> None:
    """Writes one demo's new episodes. `calibration` is that of the demo's own camera."""
    for each, jpeg in zip(wanted, backdrops, strict=True):
        camera = each.source.info.camera
        if each.method == SECOND_VIEW:
            each.write(staging, each.source.jpegs(each.camera), each.camera)
        elif model:
            render = partial(render_with, model, (camera, calibration), (each.camera, each.calibration))
            each.write(staging, _synthesised(each, render), camera)
        else:
            assert calibration is not None
            assert each.calibration is not None
            warp = Reprojection(calibration, each.calibration, table_m, decode_jpeg(jpeg) if jpeg else None)
            each.write(staging, _synthesised(each, warp.render, calibration), camera)


def _synthesised(
    each: AugmentedEpisode, render: Render, optics: Calibration | None = None
) -> Iterator[bytes]:
    """The new view's JPEGs. If `optics` are given, the source's images must have their size."""
    source, camera = each.source, each.source.info.camera
    depths = source.depths_m(camera) if each.method != "plane" and source.has_depth(camera) else None
    for image in source.images(camera):
        if optics and image.shape[:2] != (optics.height, optics.width):
            raise InputError(
                f"The calibration of {camera} is for {optics.width}x{optics.height}, and "
                f"{source.path.stem} is not; give the --rig that it was recorded with."
            )
        yield encode_jpeg(render(image, next(depths) if depths else None))
