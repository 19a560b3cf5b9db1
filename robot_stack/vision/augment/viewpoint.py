"""Viewpoint augmentation: adds each demo from the other cameras or tripod positions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
from robot_stack.design.cell import Cell
from robot_stack.robot.calibration import Calibration
from robot_stack.vision.augment.compositing import backdrop
from robot_stack.vision.augment.episode import AugmentedEpisode, Episodes, Footage, cameras_of, sources_of
from robot_stack.vision.augment.plugins import Render, load_function, render_with
from robot_stack.vision.augment.reprojection import Reprojection
from robot_stack.vision.augment.run import Job
from robot_stack.vision.vectors import digest

METHODS = ("auto", "depth", "plane")

_BACKDROP_DEMOS = 19

Calibrations = Callable[[Mapping[str, str]], Mapping[str, Calibration]]
"""Gives each fixed camera's calibration, while the cameras that are moved stand at the given positions."""


@dataclass(frozen=True)
class _ViewChange:
    """One slot's change of view: to another camera, or to another position of the same camera."""

    slot: str
    source: str
    target: str
    source_calibration: Calibration | None
    target_calibration: Calibration | None


class Viewpoints:
    name = "viewpoint"
    needs_start = False

    def __init__(
        self,
        study: Study,
        method: str = "auto",
        *,
        factor: str | None = None,
        model: str | None = None,
        calibration: Calibrations | None = None,
        table_m: float = 0.0,
    ) -> None:
        """`calibration` overrides the calibrations that are stored in the demos."""
        check_choice("--method", "method", method, METHODS)
        if model and method != "auto":
            raise InputError("--model takes the place of --method; leave out one of the two.")
        self._design, self._factor = study.design, _view_factor(study, factor)
        self._method, self._model, self._table_m = method, model, table_m
        self._given: Calibrations = calibration or (lambda _: {})
        if model:
            load_function(model)  # A wrong name fails here, and not in a worker.
        self._views, self._demos = study.store.known_values()[self._factor], sources_of(study.store)
        if len(self._views) < 2:
            raise InputError(f"The factor {self._factor!r} has one value only; list a second in study.yaml.")
        self._cameras = {demo.info.tags[self._factor]: demo.info.camera for demo in self._demos}
        self._recorded = {
            self._place(camera, demo.info.tags): each
            for demo in self._demos
            for camera, each in demo.info.calibration.items()
        }
        self._backdrop = cache(self._backdrop_of)

    def plan(self, source: EpisodeFile) -> list[AugmentedEpisode]:
        info, recorded, planned = source.info, source.cameras(), []
        for view in (view for view in self._views if view != info.tags[self._factor]):
            cell = self._design.cell(info.tags).replacing(self._factor, view)
            changes = self._changes(source, cell)
            slots = info.image_slots | {each.slot: each.target for each in changes}
            new_view = AugmentedEpisode(
                source,
                SECOND_VIEW,
                cell,
                slots,
                info.instruction,
                info.scene,
                camera_positions=self._design.positions_for(cell),
            )
            is_recorded = all(each.target in recorded and each.target != each.source for each in changes)
            if not changes or (is_recorded and self._method == "auto" and not self._model):
                planned.append(new_view)
                continue
            self._check_unshared(new_view, changes)
            method = "model" if self._model else self._warp_method(source, view, changes)
            options: dict[str, JsonValue] = {"table_height_m": self._table_m}
            if self._model:
                options = {"model": self._model}
            used = tuple(
                one for each in changes for one in (each.source_calibration, each.target_calibration)
            )
            options["calibrations"] = digest(repr(used).encode())
            targets = {each.target: each.target_calibration for each in changes}
            planned.append(replace(new_view, method=method, options=options, synthesised=targets))
        return planned

    def jobs(
        self, wanted: Sequence[Episodes], staging: Path, workers: Workers, listener: Listener
    ) -> list[Job]:
        def renderings(each: AugmentedEpisode) -> list[tuple[_ViewChange, bytes | None]]:
            nuisances = frozenset((name, each.cell[name]) for name in self._design.names("nuisance"))
            return [
                (change, None if self._model else self._backdrop(change.target, nuisances))
                for change in self._changes(each.source, each.cell)
                if change.target in each.synthesised
            ]

        return [
            partial(_write_views, group, list(map(renderings, group)), self._table_m, self._model, staging)
            for group in wanted
        ]

    def _changes(self, source: EpisodeFile, cell: Cell) -> list[_ViewChange]:
        """The slots whose view in `cell` is not the one that `source` shows."""
        info, changes = source.info, []
        given_before, given_after = (
            self._given(self._design.positions_for(each)) for each in (info.tags, cell)
        )
        own = {self._place(camera, info.tags): each for camera, each in info.calibration.items()}
        for slot, camera in info.image_slots.items():
            is_chosen = self._design.slot_factors.get(slot) == self._factor
            target = self._camera_for(source, cell[self._factor], camera) if is_chosen else camera
            if (place := self._place(target, cell)) != self._place(camera, info.tags):
                # The source's is never borrowed, because a demo lacks one when its camera had been moved.
                before = given_before.get(camera) or info.calibration.get(camera)
                after = given_after.get(target) or own.get(place) or self._recorded.get(place)
                changes.append(_ViewChange(slot, camera, target, before, after))
        return changes

    def _place(self, camera: str, cell: Mapping[str, str]) -> tuple[str, str | None]:
        return camera, self._design.positions_for(cell).get(camera)

    def _camera_for(self, source: EpisodeFile, view: str, own: str) -> str:
        """An import's cameras need not be named after its tags."""
        known = {*source.cameras(), *self._given({}), *(camera for camera, _ in self._recorded)}
        camera = view if self._design.images or view in known else self._cameras.get(view, view)
        return view if camera == own else camera

    def _check_unshared(self, new: AugmentedEpisode, changes: Sequence[_ViewChange]) -> None:
        """An episode has one stream for each camera, so a synthesised one would fill both slots."""
        changed, targets = {each.slot for each in changes}, {each.target for each in changes}
        for slot, camera in new.image_slots.items():
            if slot not in changed and camera in targets:
                raise InputError(
                    f"A synthesised view from {camera} would also replace the real one in the image {slot}; "
                    f"leave out --method and --model, or remove {slot} from `images` in study.yaml."
                )

    def _warp_method(self, source: EpisodeFile, view: str, changes: Sequence[_ViewChange]) -> str:
        name = source.path.stem
        for each in changes:
            for camera in {each.source, each.target} & set(source.info.wrist_cameras):
                raise InputError(
                    f"The camera {camera} is on the wrist, and views are synthesised only between fixed "
                    "cameras; leave out --method to use the recorded view, or give your own --model."
                )
            if not (each.source_calibration and each.target_calibration):
                lacking = each.target if each.source_calibration else each.source
                raise InputError(
                    f"The view from {view} must be synthesised for {name}, and the camera {lacking} has no "
                    "calibration; give a --rig with its hand-eye calibration, or your own --model."
                )
            if self._method == "depth" and not source.has_depth(each.source):
                raise InputError(
                    f"{name} has no depth from {each.source}; leave out --method, or give `plane`."
                )
        has_depth = all(source.has_depth(each.source) for each in changes)
        return "depth" if has_depth and self._method != "plane" else "plane"

    def _backdrop_of(self, camera: str, nuisances: frozenset[tuple[str, str]]) -> bytes | None:
        """A JPEG of the camera's empty scene: the median of demos with these nuisances, at varied times."""
        alike = [demo for demo in self._demos if camera in cameras_of(demo)]
        alike = [demo for demo in alike if nuisances <= demo.info.tags.items()]
        alike.sort(key=lambda demo: (demo.info.index, sorted(demo.info.tags.items())))
        images: list[Image] = []
        for turn in range(_BACKDROP_DEMOS if alike else 0):
            demo = alike[turn % len(alike)]
            images += demo.images(camera, [demo.frame_count(camera) * turn // _BACKDROP_DEMOS])
        images = [each for each in images if each.shape == images[0].shape]
        return encode_jpeg(backdrop(images)) if images else None


def _view_factor(study: Study, asked: str | None) -> str:
    """The factor to change: the one asked for, or else the first that chooses or moves a camera."""
    design = study.design
    if not (factors := design.view_factors):
        raise InputError(
            f"No factor of {study.root} chooses or moves a camera, so there is no other viewpoint; in "
            'study.yaml, give one of `images` the camera "{FACTOR}", or add `camera_positions`.'
        )
    if asked is not None:
        check_choice("--factor", "factor of the view", asked, factors)
    return asked or factors[0]


def _write_views(
    wanted: Episodes,
    renderings: Sequence[Sequence[tuple[_ViewChange, bytes | None]]],
    table_m: float,
    model: str | None,
    staging: Path,
) -> None:
    """Writes one demo's new episodes. `renderings` has each one's synthesised views, with their backdrops."""
    for each, views in zip(wanted, renderings, strict=True):
        edited = {}
        for view, jpeg in views:
            before, after = view.source_calibration, view.target_calibration
            if model:
                render = partial(render_with, model, (view.source, before), (view.target, after))
                jpegs = _synthesised(each, view.source, render)
            else:
                assert before is not None
                assert after is not None
                warp = Reprojection(before, after, table_m, decode_jpeg(jpeg) if jpeg else None)
                jpegs = _synthesised(each, view.source, warp.render, before)
            edited[view.target] = Footage(jpegs, view.source)
        each.write(staging, edited)


def _synthesised(
    each: AugmentedEpisode, camera: str, render: Render, optics: Calibration | None = None
) -> Iterator[bytes]:
    """JPEGs rendered from the source's `camera`. If `optics` are given, its images must have their size."""
    source = each.source
    depths = source.depths_m(camera) if each.method != "plane" and source.has_depth(camera) else None
    for image in source.images(camera):
        if optics and image.shape[:2] != (optics.height, optics.width):
            raise InputError(
                f"The calibration of {camera} is for {optics.width}x{optics.height}, and "
                f"{source.path.stem} is not; give the --rig that it was recorded with."
            )
        yield encode_jpeg(render(image, next(depths) if depths else None))
