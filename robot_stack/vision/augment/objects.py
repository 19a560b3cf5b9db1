"""Object augmentation: replaces the target with an object cut out of another demo, and adds a distractor."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from robot_stack.core.errors import InputError
from robot_stack.core.grouping import group_by
from robot_stack.core.images import encode_jpeg
from robot_stack.core.progress import Listener
from robot_stack.core.types import Floats
from robot_stack.core.workers import Workers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.design.names import words_of
from robot_stack.vision.augment.compositing import Cutout
from robot_stack.vision.augment.episode import AugmentedEpisode, Episodes, sources_of, stable_random
from robot_stack.vision.augment.instructions import reworded, swapped_factor
from robot_stack.vision.augment.masking import MaskRequest, Models, compute_masks
from robot_stack.vision.augment.prompts import Clicks, grasp_point_m, seen_at
from robot_stack.vision.augment.run import Job
from robot_stack.vision.augment.swapping import SwapClip
from robot_stack.vision.segmentation.masks import size_of

SWAP, DISTRACTOR = "object_swap", "distractor"

_DONORS_TRIED = 3
_MAX_PLACES = 64


@dataclass(frozen=True)
class Prompting:
    models: Models
    clicks: Clicks = field(default_factory=Clicks)
    gripper: Clicks = field(default_factory=Clicks)


class Objects:
    name = "objects"

    def __init__(
        self, study: Study, prompting: Prompting, *, factor: str | None = None, swap_only: bool = False
    ) -> None:
        self._study, self._prompting, self._swap_only = study, prompting, swap_only
        self._factor = swapped_factor(study.design, factor, "task")
        self._demos = sorted(sources_of(study.store), key=_key)
        self._grasps_m = {demo.info.id: grasp_point_m(demo) for demo in self._demos}
        requests = filter(None, map(self._mask_request, self._demos))
        self._library = group_by(requests, lambda request: request.demo.info.tags[self._factor])
        if len({demo.info.tags[self._factor] for demo in self._demos}) == 1:
            raise InputError(f"All demos have the same {self._factor}, so there is none to swap in; add one.")

    def plan(self, source: EpisodeFile) -> list[AugmentedEpisode]:
        info, request = source.info, self._mask_request(source)
        own, cell = info.tags[self._factor], self._study.design.cell(source.info.tags)
        if request is None or len(self._library) < 2:
            differing = (each for each in self._demos if each.info.tags[self._factor] != own)
            lacking = source if request is None else next(differing)
            raise InputError(
                f"{lacking.path.stem} has no calibrated view of a grasp to find its object by; "
                "give --click DEMOS@U,V on the first frame, or a --detector."
            )
        present = tuple(info.scene.objects) if info.scene else (own,)
        if not (others := [value for value in sorted(self._library) if value not in present]):
            raise InputError(
                f"{source.path.stem} has every object on the table already, so a pasted one would be there "
                "twice; use `augment viewpoint`, or choose other demos with --only."
            )
        other = others[stable_random(self._study.design.seed, _key(source)) % len(others)]
        gripper: JsonValue = [list(each) for each in self._prompting.gripper.on(source)]
        donors: JsonValue = [each.path.stem for each in self._donors(source, other)]
        options = request.options | {"pasted": other, "gripper": gripper, "cutouts": donors}
        beside = AugmentedEpisode(
            source, DISTRACTOR, cell, info.camera, info.instruction, None, options, (*present, other)
        )
        cell = cell.replacing(self._factor, other)
        instruction = reworded(self._study.design, source, cell, self._factor)
        swap = replace(beside, method=SWAP, cell=cell, instruction=instruction)
        return [swap] if self._swap_only else [swap, beside]

    def jobs(
        self, wanted: Sequence[Episodes], staging: Path, workers: Workers, listener: Listener
    ) -> list[Job]:
        requests = [self._mask_requests(group[0].source) for group in wanted]
        donors = [self._donors(group[0].source, str(group[0].options["pasted"])) for group in wanted]
        first_choices = [*chain.from_iterable(requests), *(each[0] for each in donors)]
        problems = compute_masks(first_choices, workers, listener)
        spares = [one for first, *rest in donors if first.path in problems for one in rest]
        spares = [each for each in spares if each.path not in problems]
        problems |= compute_masks(spares, workers, listener)
        jobs: list[Job] = []
        for group, (own, *grippers), candidates in zip(wanted, requests, donors, strict=True):
            donor = next((each for each in candidates if each.path not in problems), None)
            problem = next((problems[each.path] for each in (own, *grippers) if each.path in problems), None)
            if problem or donor is None:
                problem = problem or f"no {candidates[0].words} could be cut out of other demos"
                jobs.append(partial(str, problem))
                continue
            seed = stable_random(self._study.design.seed, "places", _key(own.demo))
            rows = np.random.RandomState(seed % 2**32).permutation(len(self._demos))[:_MAX_PLACES]
            grasps_m = (self._grasps_m[self._demos[row].info.id] for row in rows)
            places_m = [each for each in grasps_m if each is not None]
            jobs.append(partial(_paste, group, own, grippers, donor, places_m, seed, staging))
        return jobs

    def _mask_request(self, demo: EpisodeFile) -> MaskRequest | None:
        models, pixels = self._prompting.models, self._prompting.clicks.on(demo)
        if not (pixels or models.detector):
            if not (grasp := seen_at(demo, self._grasps_m[demo.info.id])):
                return None
            pixels = (grasp[0],)
        words = words_of(demo.info.tags[self._factor])
        return MaskRequest(demo, pixels, words, models, self._study.root / ".cache" / "masks")

    def _mask_requests(self, demo: EpisodeFile) -> list[MaskRequest]:
        """The request for the object's masks, and then one for each clicked part of the gripper."""
        own = self._mask_request(demo)
        assert own is not None
        return [own, *(replace(own, pixels=(pixel,)) for pixel in self._prompting.gripper.on(demo))]

    def _donors(self, source: EpisodeFile, value: str) -> list[MaskRequest]:
        """The demos to cut the object `value` out of, in order. Those from the same camera come first."""

        def rank(request: MaskRequest) -> tuple[bool, int]:
            is_other_camera = request.demo.info.camera != source.info.camera
            return is_other_camera, stable_random(self._study.design.seed, _key(source), _key(request.demo))

        return sorted(self._library[value], key=rank)[:_DONORS_TRIED]


def _paste(
    wanted: Episodes,
    own: MaskRequest,
    grippers: Sequence[MaskRequest],
    donor: MaskRequest,
    places_m: Sequence[Floats],
    seed: int,
    staging: Path,
) -> None:
    """Writes one demo's new episodes. `places_m` are where objects stood in other demos."""
    demo, camera, masks = own.demo, own.demo.info.camera, own.masks()
    clip = SwapClip(partial(demo.images, camera), masks, [each.masks() for each in grippers])
    here, there = (seen_at(each, grasp_point_m(each)) for each in (demo, donor.demo))
    pasted = Cutout.of(donor.demo.image(donor.demo.info.camera), donor.masks()[0])
    scale = here[1] / there[1] if here and there else size_of(masks[0]) / size_of(pasted.mask)

    seen = [found for point_m in places_m if here and (found := seen_at(demo, point_m))]
    place = clip.free_place([np.array(pixel) for pixel, _ in seen], seed)
    nearness = next((each / here[1] for pixel, each in seen if here and (place == pixel).all()), 1.0)
    for each in wanted:
        if each.method == SWAP:
            original = Cutout.of(clip.first, masks[0]).scaled(nearness)
            images = clip.edited(pasted.scaled(scale), original, place)
        else:
            images = clip.edited(None, pasted.scaled(scale * nearness), place)
        each.write(staging, map(encode_jpeg, images), camera)


def _key(demo: EpisodeFile) -> tuple[list[tuple[str, str]], int, str]:
    """Identifies a demo by its slot and not its id, so a study recorded again gets the same choices."""
    info = demo.info
    return sorted(info.tags.items()), info.index, info.origin.fingerprint if info.origin else ""
