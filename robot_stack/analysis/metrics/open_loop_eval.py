"""Open-loop evaluation: feeds a policy recorded demos, and compares its chunks with their actions."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Floats, Joints
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.observations import observe
from robot_stack.datasets.steps import align
from robot_stack.policies.protocol import Policy, predict
from robot_stack.robot.joints import JointLayout

_MAX_DEMOS = 10
_MAX_CHUNKS = 12
_MAX_SCALE = 1.3
_PER_SI_UNIT = {"deg": 180 / math.pi, "mm": 1000}
_MIN_MOTION = {"deg": 2.0, "mm": 3.0}
"""A column in which holding still has a smaller error moves too little to judge the policy by."""


@dataclass(frozen=True)
class OpenLoopResult:
    joints: JointLayout
    errors: Floats
    """Each column's mean absolute error, in degrees or millimetres."""
    still_errors: Floats
    """The errors of a baseline that holds still: it answers with the current state."""
    scales: Floats
    """The standard deviation of the policy's actions over the demos'. Angles count from the state."""
    demos: int
    chunks: int
    example_actions: Joints
    example_chunks: dict[int, Joints]
    """The chunks that the policy gave at some steps of the demo that has `example_actions`."""
    rate_hz: float

    def rows(self) -> Iterator[tuple[str, str, float, float]]:
        """Each column's name, unit, error, and error when holding still."""
        return zip(self.joints.names, _units(self.joints), self.errors, self.still_errors, strict=True)

    @property
    def suspect_columns(self) -> list[str]:
        """The columns in which the policy has the wrong scale, or does worse than holding still."""
        floor = [_MIN_MOTION[unit] for unit in _units(self.joints)]
        is_scaled = (self.scales > _MAX_SCALE) | (self.scales < 1 / _MAX_SCALE)
        is_wrong = self.errors > np.maximum(self.still_errors, floor)
        is_wrong |= is_scaled & (self.still_errors > floor)
        return list(itertools.compress(self.joints.names, is_wrong))


def display_scale(joints: JointLayout) -> Floats:
    """For each column, the factor from radians to degrees or from metres to millimetres."""
    return np.array([_PER_SI_UNIT[unit] for unit in _units(joints)])


def _units(joints: JointLayout) -> list[str]:
    return ["mm" if column in joints.grippers else "deg" for column in range(len(joints))]


def demos_to_check(manifest: Manifest, episodes: Sequence[EpisodeFile]) -> list[EpisodeFile]:
    """Up to ten of the demos that the policy was trained on, or of all `episodes` if it has none."""
    episodes = [each for each in episodes if each.info.id in manifest.episodes] or episodes
    if not episodes:
        raise InputError("The study has no demos to check against; record some with `robot-stack collect`.")
    episodes = [episodes[index] for index in _evenly_spaced(len(episodes), _MAX_DEMOS)]
    for episode in episodes:
        episode.check_piper("shown to a policy")
    return episodes


def evaluate_open_loop(policy: Policy, episodes: Sequence[EpisodeFile], listener: Listener) -> OpenLoopResult:
    manifest, joints = policy.manifest, policy.manifest.joints
    errors, still_errors, motions, traces = [], [], [], []
    for episode in episodes:
        info = episode.info
        steps = align(episode, manifest.rate_hz, manifest.cameras_from(info.image_slots))
        rows, chunks = _evenly_spaced(len(steps.states), _MAX_CHUNKS), {}
        policy.reset()
        for row in rows:
            recent, state = (
                steps.select(slice(max(0, row + 1 - manifest.history), row + 1)),
                steps.states[row],
            )
            observation = observe(
                manifest, list(zip(recent.images(), recent.states, strict=True)), info.instruction
            )
            chunks[row] = chunk = predict(policy, observation)[: len(steps.actions) - row]
            recorded = steps.actions[row : row + len(chunk)]
            errors.append(np.abs(chunk - recorded))
            still_errors.append(np.abs(state - recorded))
            motions.append(np.stack([chunk, recorded], axis=1))
            motions[-1][..., joints.arm] -= state[joints.arm]
        traces.append((steps.actions, chunks))
        listener(Progress(len(traces), len(episodes)))
    mean, still = (
        np.concatenate(each).mean(axis=0) * display_scale(joints) for each in (errors, still_errors)
    )
    predicted, demonstrated = np.concatenate(motions).std(axis=0)
    scales = predicted / np.maximum(demonstrated, 1e-9)
    return OpenLoopResult(
        joints, mean, still, scales, len(episodes), len(errors), *traces[0], manifest.rate_hz
    )


def _evenly_spaced(count: int, limit: int) -> list[int]:
    return [round(each) for each in np.linspace(0, count - 1, min(count, limit))]
