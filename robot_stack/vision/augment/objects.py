"""Object augmentation: replaces the target with an object cut out of another demo, and adds a distractor."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, starmap
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from robot_stack.core.errors import InputError
from robot_stack.core.grouping import group_by
from robot_stack.core.images import encode_jpeg
from robot_stack.core.progress import Listener
from robot_stack.core.types import Floats, Mask
from robot_stack.core.workers import Workers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.design.names import words_of
from robot_stack.robot.projection import at_height, project
from robot_stack.vision.augment.compositing import Cutout
from robot_stack.vision.augment.episode import (
    AugmentedEpisode,
    Episodes,
    Footage,
    cameras_of,
    refuse_wrist_slots,
    sources_of,
    stable_random,
)
from robot_stack.vision.augment.instructions import check_same_motion, reworded, swapped_factor
from robot_stack.vision.augment.masking import MaskRequest, Models, compute_masks
from robot_stack.vision.augment.prompts import Clicks, click_flag, grasp_point_m, seen_at
from robot_stack.vision.augment.run import Job
from robot_stack.vision.augment.swapping import SwapClip
from robot_stack.vision.segmentation.masks import size_of

SWAP, DISTRACTOR = "object_swap", "distractor"

_DONORS_TRIED = 3
_MAX_PLACES = 64
_OUT_OF_VIEW = np.full(2, -1e4)


@dataclass(frozen=True)
class Prompting:
    models: Models
    clicks: Clicks = field(default_factory=Clicks)
    gripper: Clicks = field(default_factory=Clicks)


@dataclass(frozen=True)
class _View:
    """The masks that a swap needs in one camera's images."""

    target: MaskRequest
    grippers: list[MaskRequest]
    donors: list[MaskRequest]
    """Where the other object can be cut out, best first."""

    def problem(self, problems: Mapping[Path, str]) -> str | None:
        for request in (each for each in (self.target, *self.grippers) if each.path in problems):
            return problems[request.path]
        if not self.without(problems).donors:
            return f"no {self.donors[0].words} could be cut out of other demos"
        return None

    def without(self, failed: Container[Path]) -> "_View":
        return replace(self, donors=[each for each in self.donors if each.path not in failed])

    def clip(self) -> SwapClip:
        demo, camera = self.target.demo, self.target.camera
        grippers, on_wrist = [each.masks() for each in self.grippers], camera in demo.info.wrist_cameras
        return SwapClip(partial(demo.images, camera), self.target.masks(), grippers, on_wrist=on_wrist)

    def cutout(self, target_mask: Mask) -> Cutout:
        """The other object at its true size if both cameras are calibrated, or else at the target's."""
        donor = self.donors[0]
        here, there = (
            seen_at(each.demo, each.camera, grasp_point_m(each.demo)) for each in (self.target, donor)
        )
        pasted = Cutout.of(donor.demo.image(donor.camera), donor.masks()[0])
        return pasted.scaled(
            here[1] / there[1] if here and there else size_of(target_mask) / size_of(pasted.mask)
        )


class Objects:
    name = "objects"
    needs_start = True  # The object is found where it rests before the grasp.

    def __init__(
        self, study: Study, prompting: Prompting, *, factor: str | None = None, swap_only: bool = False
    ) -> None:
        self._study, self._prompting, self._swap_only = study, prompting, swap_only
        self._factor = swapped_factor(study.design, factor, "task")
        self._first_tags = study.log.renames().first_tags
        whole = (each for each in sources_of(study.store) if not each.info.correction)
        self._demos = sorted(whole, key=self._key)
        self._grasps_m = {demo.info.id: grasp_point_m(demo) for demo in self._demos}
        views = ((demo, camera) for demo in self._demos for camera in cameras_of(demo))
        requests = filter(None, starmap(self._mask_request, views))
        self._library = group_by(requests, lambda request: request.demo.info.tags[self._factor])
        if len({demo.info.tags[self._factor] for demo in self._demos}) == 1:
            raise InputError(f"All demos have the same {self._factor}, so there is none to swap in; add one.")

    def plan(self, source: EpisodeFile) -> list[AugmentedEpisode]:
        info = source.info
        own, cell = info.tags[self._factor], self._study.design.cell(info.tags)
        differing = next(each for each in self._demos if each.info.tags[self._factor] != own)
        check_same_motion(self._study.design, cell, differing.info.cell, self._factor)
        self._check_views_can_agree(source)
        request, *other_views = (self._required(source, camera) for camera in cameras_of(source))
        if len(self._library) < 2:
            self._required(differing, differing.info.camera)
        present = tuple(info.scene.objects) if info.scene else (own,)
        values = sorted(self._library, key=lambda value: self._first_tags({self._factor: value}))
        if not (others := [value for value in values if value not in present]):
            raise InputError(
                f"{source.path.stem} has every object on the table already, so a pasted one would be there "
                "twice; use `augment viewpoint`, or choose other demos with --only."
            )
        other = others[stable_random(self._study.design.seed, self._key(source)) % len(others)]
        gripper: JsonValue = [list(each) for each in self._prompting.gripper.on(source, info.camera)]
        donors: JsonValue = [each.path.stem for each in self._donors(request, other)]
        options = request.options | {"pasted": other, "gripper": gripper, "cutouts": donors}
        if other_views:
            options["other_masks"] = [each.path.stem for each in other_views]
        beside = AugmentedEpisode(
            source, DISTRACTOR, cell, info.image_slots, info.instruction, None, options, (*present, other)
        )
        cell = cell.replacing(self._factor, other)
        instruction = reworded(self._study.design, source, cell, self._factor)
        swap = replace(beside, method=SWAP, cell=cell, instruction=instruction)
        return [swap] if self._swap_only else [swap, beside]

    def jobs(
        self, wanted: Sequence[Episodes], staging: Path, workers: Workers, listener: Listener
    ) -> list[Job]:
        views = [self._views(group[0].source, str(group[0].options["pasted"])) for group in wanted]
        every_view = list(chain.from_iterable(views))
        own = [request for each in every_view for request in (each.target, *each.grippers)]
        problems = compute_masks([*own, *(each.donors[0] for each in every_view)], workers, listener)
        spares = [one for each in every_view if each.donors[0].path in problems for one in each.donors[1:]]
        problems |= compute_masks([each for each in spares if each.path not in problems], workers, listener)
        jobs: list[Job] = []
        for group, of_demo in zip(wanted, views, strict=True):
            if problem := next(filter(None, (each.problem(problems) for each in of_demo)), None):
                jobs.append(partial(str, problem))
                continue
            seed = stable_random(self._study.design.seed, "places", self._key(group[0].source))
            rows = np.random.RandomState(seed % 2**32).permutation(len(self._demos))[:_MAX_PLACES]
            grasps_m = (self._grasps_m[self._demos[row].info.id] for row in rows)
            places_m = [each for each in grasps_m if each is not None]
            usable = [each.without(problems) for each in of_demo]
            jobs.append(partial(_paste, group, usable, places_m, seed, staging))
        return jobs

    def _check_views_can_agree(self, demo: EpisodeFile) -> None:
        """Several images must show the distractor at the same place, which takes their calibrations."""
        if len(cameras := cameras_of(demo)) == 1:
            return
        refuse_wrist_slots(demo, "object")
        for camera in (each for each in cameras if not seen_at(demo, each, self._grasps_m[demo.info.id])):
            raise InputError(
                f"{demo.path.stem} has no calibrated view of a grasp from {camera}, so its images could not "
                "show a pasted object at the same place; keep only calibrated, fixed cameras that see the "
                "object under `images` in study.yaml."
            )

    def _mask_request(self, demo: EpisodeFile, camera: str) -> MaskRequest | None:
        models, pixels = self._prompting.models, self._prompting.clicks.on(demo, camera)
        if not (pixels or models.detector):
            if not (grasp := seen_at(demo, camera, self._grasps_m[demo.info.id])):
                return None
            pixels = (grasp[0],)
        words = words_of(demo.info.tags[self._factor])
        return MaskRequest(demo, camera, pixels, words, models, self._study.root / ".cache" / "masks")

    def _required(self, demo: EpisodeFile, camera: str) -> MaskRequest:
        if (request := self._mask_request(demo, camera)) is None:
            raise InputError(
                f"{demo.path.stem} has no calibrated view of a grasp to find its object by; "
                f"give {click_flag(demo, camera)} on the first frame, or a --detector."
            )
        return request

    def _grippers(self, target: MaskRequest) -> list[MaskRequest]:
        """A request for each clicked part of the gripper."""
        pixels = self._prompting.gripper.on(target.demo, target.camera)
        return [replace(target, pixels=(pixel,)) for pixel in pixels]

    def _views(self, demo: EpisodeFile, pasted: str) -> list[_View]:
        targets = (self._required(demo, camera) for camera in cameras_of(demo))
        return [_View(each, self._grippers(each), self._donors(each, pasted)) for each in targets]

    def _donors(self, target: MaskRequest, value: str) -> list[MaskRequest]:
        """The demos to cut the object `value` out of, in order. Those from the same camera come first."""

        def rank(request: MaskRequest) -> tuple[bool, int]:
            draw = stable_random(self._study.design.seed, self._key(target.demo), self._key(request.demo))
            return request.camera != target.camera, draw

        return sorted(self._library[value], key=rank)[:_DONORS_TRIED]

    def _key(self, demo: EpisodeFile) -> tuple[list[tuple[str, str]], int, str]:
        """Identifies a demo by its slot and not its id, so a study recorded again gets the same choices."""
        info = demo.info
        return self._first_tags(info.tags), info.index, info.origin.fingerprint if info.origin else ""


def _paste(
    wanted: Episodes, views: Sequence[_View], places_m: Sequence[Floats], seed: int, staging: Path
) -> None:
    """Writes one demo's new episodes. `places_m` are where objects stood in other demos."""
    demo, clips = wanted[0].source, [each.clip() for each in views]
    places = _distractor_places(demo, clips[0], places_m, seed)
    for each in wanted:
        edited = {}
        for view, clip, (place, nearness) in zip(views, clips, places, strict=True):
            mask, camera = view.target.masks()[0], view.target.camera
            pasted = view.cutout(mask)
            if each.method == SWAP:
                images = clip.edited(pasted, Cutout.of(clip.first, mask).scaled(nearness), place)
            else:
                images = clip.edited(None, pasted.scaled(nearness), place)
            edited[camera] = Footage(map(encode_jpeg, images), camera)
        each.write(staging, edited)


def _distractor_places(
    demo: EpisodeFile, clip: SwapClip, places_m: Sequence[Floats], seed: int
) -> list[tuple[Floats, float]]:
    """For each camera, the distractor's pixel, and how much larger it looks than at the target's place.

    The place is chosen in `clip`, the first camera's, and the other cameras show that same point.
    """
    (first, *others), grasp_m = cameras_of(demo), grasp_point_m(demo)
    here = seen_at(demo, first, grasp_m)
    seen = [found for point_m in places_m if here and (found := seen_at(demo, first, point_m))]
    place = clip.free_place([np.array(pixel) for pixel, _ in seen], seed)
    places = [(place, next((each / here[1] for pixel, each in seen if here and (place == pixel).all()), 1.0))]
    for camera in others:
        assert grasp_m is not None
        point_m = at_height(demo.info.calibration[first], place, grasp_m[2])
        pixels, depths_m = project(demo.info.calibration[camera], np.stack([point_m, grasp_m]))
        places.append((pixels[0], depths_m[1] / depths_m[0]) if depths_m[0] > 0 else (_OUT_OF_VIEW, 1.0))
    return places
