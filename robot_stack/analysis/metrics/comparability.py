"""Whether a study's trials can be compared. `study.yaml` and the rig may have been edited between them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path

from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.core.errors import InputError
from robot_stack.core.records import Record
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.info import Conditions
from robot_stack.datasets.study import Study
from robot_stack.design.plan import Slot
from robot_stack.design.scene import Scene, trial_scene
from robot_stack.design.spec import StudySpec
from robot_stack.design.suite import decoy_for, trial_slots
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.config.rig import RigSpec


class _SetUp(Record):
    """All that two policies must have in common in one slot."""

    robot: str
    scene: Scene
    instruction: str
    calibration: dict[str, Calibration]
    """Only on the simulator is it where the cameras are. Elsewhere their reference images say that."""
    conditions: Conditions

    @classmethod
    def of(cls, each: TrialEpisode) -> "_SetUp":
        info = each.episode.info
        return cls(
            robot=info.robot,
            scene=each.scene,
            instruction=info.instruction,
            calibration=info.calibration if info.robot == "piper-twin" else {},
            conditions=each.trial.conditions,
        )

    def difference(self, other: "_SetUp") -> str | None:
        """The name of the first part that differs by more than rounding."""
        ours, theirs = (
            json.loads(each.model_dump_json(), parse_float=lambda text: round(float(text), 9))
            for each in (self, other)
        )
        for parts in (ours, theirs):
            parts.update(parts.pop("conditions"))
        return next((name for name in ours if ours[name] != theirs[name]), None)


def conditions_of(spec: StudySpec, rig: RigSpec) -> Conditions:
    return Conditions(
        trial_limit_s=spec.trial_limit_s,
        rate_hz=spec.rate_hz,
        inference_delay_s=None if rig.is_free_running else rig.inference_delay_s,
        max_speed_rad_s=rig.arm.max_speed_rad_s,
    )


def check_unchanged(spec: StudySpec, rig: RigSpec, trials: Iterable[TrialEpisode]) -> None:
    """Refuses to add trials that would be run otherwise than those on disk."""
    conditions, calibration = conditions_of(spec, rig), {} if rig.is_free_running else rig.calibration
    for each in trials:
        slot = each.episode.info.slot
        now = _SetUp(
            robot=rig.robot,
            scene=trial_scene(spec, slot, decoy_for(spec, slot.cell)),
            instruction=spec.instruction_for(slot.cell),
            calibration=calibration,
            conditions=conditions,
        )
        if part := now.difference(_SetUp.of(each)):
            raise InputError(
                f"{each.episode.path} was run with another {part} than study.yaml and the rig give now; "
                "undo the change, or move trials/ and voided/ aside to evaluate afresh."
            )


def caveats(study: Study, trials: Mapping[str, Sequence[TrialEpisode]]) -> list[str]:
    """What a reader must know before comparing these policies' figures."""
    if not trials:
        return []
    demos = [study.store.open_entry(entry) for entry in study.store.originals()]
    return [
        *_uneven_suites(study.spec, trials),
        *_uneven_set_ups(trials),
        *_leaks(study.spec, trials),
        *_not_interleaved(trials),
        *_moved_objects(study.spec, demos),
        *_moved_cameras([*demos, *(each.episode for group in trials.values() for each in group)]),
    ]


def _uneven_suites(spec: StudySpec, trials: Mapping[str, Sequence[TrialEpisode]]) -> Iterator[str]:
    suite = set(trial_slots(spec))
    for name, group in trials.items():
        done = len(suite & {each.episode.info.slot for each in group})
        if done < len(suite):
            yield f"{name} is incomplete: it has {done} of the suite's {len(suite)} trials."
        if strays := sum(each.episode.info.slot not in suite for each in group):
            yield f"{strays} of the trials counted for {name} are not part of the present suite."


def _leaks(spec: StudySpec, trials: Mapping[str, Sequence[TrialEpisode]]) -> Iterator[str]:
    for name, group in trials.items():
        if leaked := sum(
            not each.trial.ood and each.episode.info.cell not in spec.base_cells for each in group
        ):
            yield f"{name} was trained on the cells of {leaked} trials that were meant to be OOD."
        for label, words in (("second_view", "second views"), ("synthetic", "synthetic images")):
            if filled := sum(each.trial.label == label for each in group):
                yield f"{name} was trained on {words} of the cells of {filled} of its OOD trials."
        slots = Counter(each.episode.info.slot for each in group)
        if repeats := len(group) - len(slots):
            yield f"{repeats} trials of {name} repeat a scene; void the extra ones with `episodes reject`."


def _not_interleaved(trials: Mapping[str, Sequence[TrialEpisode]]) -> Iterator[str]:
    """The simulator has no operator to sway, and no light that changes."""
    sittings = {
        name: {each.episode.info.session for each in group if not each.episode.has_objects}
        for name, group in trials.items()
    }
    for one, other in combinations(sittings, 2):
        if sittings[one] and sittings[other] and sittings[one].isdisjoint(sittings[other]):
            yield f"{one} and {other} ran in separate sessions, so their comparison was not blind."


def _uneven_set_ups(trials: Mapping[str, Sequence[TrialEpisode]]) -> Iterator[str]:
    first: dict[Slot, tuple[_SetUp, Path]] = {}
    for each in (each for group in trials.values() for each in group):
        set_up, path = _SetUp.of(each), each.episode.path
        reference, origin = first.setdefault(each.episode.info.slot, (set_up, path))
        if part := set_up.difference(reference):
            yield f"The policies were not tried alike: {path.name} has another {part} than {origin.name}."
            return


def _moved_cameras(episodes: Iterable[EpisodeFile]) -> Iterator[str]:
    views: defaultdict[str, set[int]] = defaultdict(set)
    for info in (episode.info for episode in episodes):
        if info.camera in info.views:
            views[info.camera].add(info.views[info.camera])
    for camera, numbers in views.items():
        if len(numbers) > 1:
            yield (
                f"The camera {camera} was moved between demos or trials, "
                f"so its tag stands for {len(numbers)} "
                f"views; compare them in views/{camera}/."
            )


def _moved_objects(spec: StudySpec, demos: Iterable[EpisodeFile]) -> Iterator[str]:
    spots = dict(zip(spec.targets, spec.scene.spots_m, strict=False))
    strays = 0
    for scene in (episode.info.scene for episode in demos):
        if scene and spec.scene.placement == "fixed" and scene.target in spots:
            place, (x, y) = scene.objects[scene.target], spots[scene.target]
            strays += max(abs(place.x_m - x), abs(place.y_m - y)) > spec.scene.jitter_m + 1e-9
    if strays:
        yield (
            f"In {strays} demos the target is not where study.yaml now puts it, "
            "so trials in seen cells may be less familiar than their label says."
        )
