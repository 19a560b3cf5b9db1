"""Whether a study's trials can be compared. `study.yaml` and the rig may have been edited between them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path

from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.core.errors import InputError
from robot_stack.core.records import Record
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.info import Conditions
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.study import Study
from robot_stack.design.image_slots import slots_for_all
from robot_stack.design.plan import Slot
from robot_stack.design.scene import Scene
from robot_stack.design.spec import StudySpec
from robot_stack.design.suite import trial_slots
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.config.measured import view_name
from robot_stack.robot.config.rig import RigSpec


class _SetUp(Record):
    """All that two policies must have in common in one slot."""

    robot: str
    arm_model: str
    scene: Scene | None
    instruction: str
    calibration: dict[str, Calibration]
    """Only on the simulator is it where the cameras are. Elsewhere their reference images say that."""
    conditions: Conditions

    @classmethod
    def of(cls, each: TrialEpisode) -> "_SetUp":
        info = each.episode.info
        return cls(
            robot=info.robot,
            arm_model=info.kinematics.name,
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
        differing = [name for name in ours if ours[name] != theirs[name]]
        if None in (self.conditions.max_acceleration_rad_s2, other.conditions.max_acceleration_rad_s2):
            differing = [name for name in differing if name != "max_acceleration_rad_s2"]
        return next(iter(differing), None)


def conditions_of(spec: StudySpec, rig: RigSpec) -> Conditions:
    return Conditions(
        trial_limit_s=spec.trial_limit_s,
        rate_hz=spec.rate_hz,
        inference_delay_s=rig.pacing(spec.rate_hz).inference_delay_s,
        max_speed_rad_s=rig.arm.max_speed_rad_s,
        max_acceleration_rad_s2=rig.arm.max_acceleration_rad_s2,
    )


def check_unchanged(spec: StudySpec, rig: RigSpec, trials: Iterable[TrialEpisode]) -> None:
    """Refuses to add trials that would be run otherwise than those on disk."""
    conditions = conditions_of(spec, rig)
    for each in trials:
        slot = each.episode.info.slot
        now = _SetUp(
            robot=rig.robot,
            arm_model=rig.arm.model,
            scene=spec.trial_scene(slot),
            instruction=spec.instruction_for(slot),
            calibration=rig.calibration_at(spec.positions_for(slot.cell)) if rig.arm.is_simulated else {},
            conditions=conditions,
        )
        if part := now.difference(_SetUp.of(each)):
            raise InputError(
                f"{each.episode.path} was run with another {part} than study.yaml and the rig give now; "
                "undo the change, or move trials/ and voided/ aside to evaluate afresh."
            )


def check_same_cameras(
    spec: StudySpec, rig: RigSpec, manifest: Manifest, trials: Iterable[TrialEpisode]
) -> None:
    """Refuses to show a policy other cameras than in its trials on disk. Slots that it ignores may change."""
    for each in trials:
        info = each.episode.info
        now = manifest.cameras_from(spec.cameras_for(info.cell) or slots_for_all(rig.cameras))
        for slot, camera in manifest.cameras_from(info.image_slots).items():
            if camera != now[slot]:
                raise InputError(
                    f"{each.episode.path} was run with the camera {camera} as the image {slot}, which is now "
                    f"{now[slot]}; put {camera} back under `images` in study.yaml, or give this policy "
                    "another name."
                )


def caveats(study: Study, trials: Mapping[str, Sequence[TrialEpisode]]) -> list[str]:
    """What a reader must know before comparing these policies' figures."""
    if not trials:
        return []
    demos = [study.store.open_entry(entry) for entry in study.store.originals()]
    all_trials = [each for group in trials.values() for each in group]
    return [
        *_uneven_suites(study.spec, trials),
        *_uneven_set_ups(all_trials),
        *_uneven_guards(all_trials),
        *_leaks(study.spec, trials),
        *_leaked_instructions(demos, all_trials),
        *_unseen_instructions(demos, all_trials),
        *_not_interleaved(trials),
        *study.spec.scene_cautions(each.info.scene for each in demos if each.info.scene),
        *_moved_cameras([*demos, *(each.episode for each in all_trials)]),
        *_doubted_angles(study, demos, trials),
    ]


def _uneven_suites(spec: StudySpec, trials: Mapping[str, Sequence[TrialEpisode]]) -> Iterator[str]:
    suite = set(trial_slots(spec))
    for name, group in trials.items():
        done = len(suite & {each.episode.info.slot for each in group})
        if done < len(suite):
            yield f"{name} is incomplete: it has {done} of the suite's {len(suite)} trials."
        if extra := sum(each.episode.info.slot not in suite for each in group):
            yield f"{extra} of the trials counted for {name} are not part of the present suite."


def _uneven_guards(trials: Sequence[TrialEpisode]) -> Iterator[str]:
    """Simulated trials that store no acceleration limit ran without one, and without a table limit."""
    simulated = [each for each in trials if each.episode.info.robot == "piper-twin"]
    unguarded = sum(each.trial.conditions.max_acceleration_rad_s2 is None for each in simulated)
    if 0 < unguarded < len(simulated):
        yield (
            f"{unguarded} of the {len(simulated)} trials ran in an older simulator, which had no "
            "acceleration, table or workspace limit. To compare like with like, move trials/ aside and "
            "evaluate again."
        )


def _leaks(spec: StudySpec, trials: Mapping[str, Sequence[TrialEpisode]]) -> Iterator[str]:
    for name, group in trials.items():
        seen_cells = [each.episode.info.cell for each in group if not each.trial.ood]
        if leaked := sum(cell not in spec.base_cells for cell in seen_cells):
            yield f"{name} was trained on the cells of {leaked} trials that were meant to be OOD."
        for label, words in (("second_view", "second views"), ("synthetic", "synthetic images")):
            if filled := sum(each.trial.label == label for each in group):
                yield f"{name} was trained on {words} of the cells of {filled} of its OOD trials."
        if repeats := len(group) - len({each.episode.info.slot for each in group}):
            yield f"{repeats} trials of {name} repeat a scene; void the extra ones with `episodes reject`."


def _leaked_instructions(demos: Sequence[EpisodeFile], trials: Sequence[TrialEpisode]) -> Iterator[str]:
    held_out = {each.episode.info.instruction for each in trials if each.trial.held_out_instruction}
    for text in sorted(held_out & {demo.info.instruction for demo in demos}):
        yield f'The instruction "{text}" is held out, but demos have it, so it may not be new to a policy.'


def _unseen_instructions(demos: Sequence[EpisodeFile], trials: Sequence[TrialEpisode]) -> Iterator[str]:
    """A phrasing that was added or reworded after the demos makes a trial harder than its label says."""
    cells, known = {demo.info.cell for demo in demos}, {demo.info.instruction for demo in demos}
    ordinary = (each.episode.info for each in trials if not each.trial.held_out_instruction)
    for text in sorted({info.instruction for info in ordinary if info.cell in cells} - known):
        yield f'No demo has the instruction "{text}", but its trials are counted with the familiar ones.'


def _not_interleaved(trials: Mapping[str, Sequence[TrialEpisode]]) -> Iterator[str]:
    """The simulator has no operator to sway, and no light that changes."""
    sessions = {
        name: {each.episode.info.session for each in group if not each.episode.has_objects}
        for name, group in trials.items()
    }
    for one, other in combinations(sessions, 2):
        if sessions[one] and sessions[other] and sessions[one].isdisjoint(sessions[other]):
            yield f"{one} and {other} ran in separate sessions, so their comparison was not blind."


def _uneven_set_ups(trials: Sequence[TrialEpisode]) -> Iterator[str]:
    first: dict[Slot, tuple[_SetUp, Path]] = {}
    for each in trials:
        set_up, path = _SetUp.of(each), each.episode.path
        reference, origin = first.setdefault(each.episode.info.slot, (set_up, path))
        if part := set_up.difference(reference):
            yield f"The policies were not tried alike: {path.name} has another {part} than {origin.name}."
            return


def _moved_cameras(episodes: Iterable[EpisodeFile]) -> Iterator[str]:
    """Each tripod position has reference images of its own, so a planned move is not among these."""
    numbers: dict[tuple[str, str | None], set[int]] = defaultdict(set)
    for info in (episode.info for episode in episodes):
        for camera in filter(info.views.__contains__, info.image_slots.values()):
            numbers[camera, info.camera_positions.get(camera)].add(info.views[camera])
    for (camera, position), used in numbers.items():
        if len(used) > 1:
            how = "between demos or trials" if position is None else f"within its position {position}"
            yield (
                f"The camera {camera} was moved {how}, so its tag stands for {len(used)} "
                f"views; compare them in views/{view_name(camera, position)}/."
            )


def _doubted_angles(
    study: Study, demos: Sequence[EpisodeFile], trials: Mapping[str, Sequence[TrialEpisode]]
) -> Iterator[str]:
    doubts = study.log.decisions().doubts
    groups = {f"trials of {name}": [each.episode for each in group] for name, group in trials.items()}
    for label, episodes in (groups | {"demos": list(demos)}).items():
        if doubted := [each for each in episodes if doubts.get(each.info.id)]:
            yield (
                f"The arm's angles may be false in {len(doubted)} of the {len(episodes)} {label}, such as "
                f"{doubted[0].path.stem}, as {doubts[doubted[0].info.id]}."
            )
