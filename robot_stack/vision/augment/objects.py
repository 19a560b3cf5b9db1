"""Object swap: a library of cut-outs, the target erased, another pasted in its place, and a distractor."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from robot_stack.core.errors import InputError
from robot_stack.core.images import encode_jpeg
from robot_stack.core.progress import Listener
from robot_stack.core.types import Floats
from robot_stack.core.workers import Workers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.vision.augment.compositing import Cutout
from robot_stack.vision.augment.derived import Derived, draw, sources_of
from robot_stack.vision.augment.instructions import reworded, swapped_factor, words_of
from robot_stack.vision.augment.masking import Models, Trail, follow
from robot_stack.vision.augment.prompts import Clicks, grasp_point_m, seen_at
from robot_stack.vision.augment.run import Job
from robot_stack.vision.augment.swapping import Prop, SwapClip
from robot_stack.vision.segmentation.masks import size_of

SWAP, DISTRACTOR = "object_swap", "distractor"

_DONORS_TRIED = 3
_MOST_PLACES = 64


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
        self._factor = swapped_factor(study, factor, "task")
        self._demos = sorted(sources_of(study), key=_key)
        self._grasps_m = {demo.info.id: grasp_point_m(demo) for demo in self._demos}
        self._library: defaultdict[str, list[Trail]] = defaultdict(list)
        for demo in self._demos:
            if trail := self._trail(demo):
                self._library[demo.info.tags[self._factor]].append(trail)
        if len({demo.info.tags[self._factor] for demo in self._demos}) == 1:
            raise InputError(
                f"All demos have the same {self._factor}, so there is none to swap in; add another's."
            )

    def plan(self, source: EpisodeFile) -> list[Derived]:
        info, trail = source.info, self._trail(source)
        own, cell = info.tags[self._factor], self._study.design.cell(source.info.tags)
        if trail is None or len(self._library) < 2:
            lacking = (
                source if trail is None else next(e for e in self._demos if e.info.tags[self._factor] != own)
            )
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
        other = others[draw(self._study.design.seed, _key(source)) % len(others)]
        gripper: JsonValue = [list(each) for each in self._prompting.gripper.on(source)]
        lenders: JsonValue = [each.path.stem for each in self._donors(source, other)]
        options, shown = (
            trail.options | {"pasted": other, "gripper": gripper, "cutouts": lenders},
            (*present, other),
        )
        beside = Derived(source, DISTRACTOR, cell, info.camera, info.instruction, None, options, shown)
        cell = cell.replacing(self._factor, other)
        swap = replace(
            beside, method=SWAP, cell=cell, instruction=reworded(self._study, source, cell, self._factor)
        )
        return [swap] if self._swap_only else [swap, beside]

    def jobs(
        self, wanted: Sequence[Sequence[Derived]], stage: Path, workers: Workers, listener: Listener
    ) -> list[Job]:
        trails = [self._trails(group[0].source) for group in wanted]
        donors = [self._donors(group[0].source, str(group[0].options["pasted"])) for group in wanted]
        problems = follow(
            [*(one for each in trails for one in each), *(each[0] for each in donors)], workers, listener
        )
        spares = [
            one for each in donors if each[0].path in problems for one in each if one.path not in problems
        ]
        problems |= follow(spares, workers, listener)
        jobs: list[Job] = []
        for group, (own, *grippers), candidates in zip(wanted, trails, donors, strict=True):
            donor = next((each for each in candidates if each.path not in problems), None)
            problem = next((problems[each.path] for each in (own, *grippers) if each.path in problems), None)
            if problem or donor is None:
                jobs.append(
                    partial(str, problem or f"no {candidates[0].words} could be cut out of other demos")
                )
                continue
            seed = draw(self._study.design.seed, "places", _key(own.demo))
            rows = np.random.RandomState(seed % 2**32).permutation(len(self._demos))[:_MOST_PLACES]
            places_m = [self._grasps_m[self._demos[row].info.id] for row in rows]
            jobs.append(
                _ObjectJob(
                    group, own, grippers, donor, [each for each in places_m if each is not None], seed, stage
                )
            )
        return jobs

    def _trail(self, demo: EpisodeFile) -> Trail | None:
        models, pixels = self._prompting.models, self._prompting.clicks.on(demo)
        if not (pixels or models.detector):
            if not (grasp := seen_at(demo, self._grasps_m[demo.info.id])):
                return None
            pixels = (grasp[0],)
        words = words_of(demo.info.tags[self._factor])
        return Trail(demo, pixels, words, models, self._study.root / ".cache" / "masks")

    def _trails(self, demo: EpisodeFile) -> list[Trail]:
        """The object's, and then those of the gripper's parts."""
        own = self._trail(demo)
        assert own is not None
        return [own, *(replace(own, pixels=(pixel,)) for pixel in self._prompting.gripper.on(demo))]

    def _donors(self, source: EpisodeFile, value: str) -> list[Trail]:
        """Those seen by the same camera come first."""
        seed = self._study.design.seed

        def rank(trail: Trail) -> tuple[bool, int]:
            return trail.demo.info.camera != source.info.camera, draw(seed, _key(source), _key(trail.demo))

        return sorted(self._library[value], key=rank)[:_DONORS_TRIED]


@dataclass(frozen=True)
class _ObjectJob:
    wanted: Sequence[Derived]
    own: Trail
    grippers: Sequence[Trail]
    donor: Trail
    places_m: Sequence[Floats]
    """Where objects stood in other demos."""
    seed: int
    stage: Path

    def __call__(self) -> None:
        demo, lender = self.own.demo, self.donor.demo
        camera, masks = demo.info.camera, self.own.masks()
        clip = SwapClip(partial(demo.images, camera), masks, [each.masks() for each in self.grippers])
        (image,) = lender.images(lender.info.camera, [0])
        here, there = (seen_at(each, grasp_point_m(each)) for each in (demo, lender))
        pasted = Cutout.of(image, self.donor.masks()[0])
        scale = here[1] / there[1] if here and there else size_of(masks[0]) / size_of(pasted.mask)

        seen = [found for point_m in self.places_m if here and (found := seen_at(demo, point_m))]
        place = clip.free_place([np.array(pixel) for pixel, _ in seen], self.seed)
        nearness = next((each / here[1] for pixel, each in seen if here and (place == pixel).all()), 1.0)
        for each in self.wanted:
            if each.method == SWAP:
                images = clip.edited(
                    Prop(pasted, scale), Prop(Cutout.of(clip.first, masks[0]), nearness), place
                )
            else:
                images = clip.edited(None, Prop(pasted, scale * nearness), place)
            each.write(self.stage, map(encode_jpeg, images), camera)


def _key(demo: EpisodeFile) -> tuple[list[tuple[str, str]], int, str]:
    """Choices go by a demo's slot, so that a study that is recorded again from its seed gets the same."""
    info = demo.info
    return sorted(info.tags.items()), info.index, info.origin.fingerprint if info.origin else ""
