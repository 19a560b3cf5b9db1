"""Shows a policy recorded demos, and compares its chunks with what was demonstrated."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Floats, Joints
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.steps import MAIN_IMAGE, align, build_observation
from robot_stack.policies.protocol import Policy
from robot_stack.robot.kinematics import JOINT_NAMES

UNITS = ("deg",) * 6 + ("mm",)
PER_UNIT: Floats = np.append(np.full(6, 180 / math.pi), 1000)

_MOST_DEMOS = 10
_MOST_CHUNKS = 12
_MOST_SCALE = 1.3
_MOVES = np.append(np.full(6, 2.0), 3.0)
"""In `UNITS`. A column that holding still gets this close to says nothing of the policy."""


@dataclass(frozen=True)
class Trace:
    """One demo's actions, and the chunks that the policy gave at some of its steps."""

    actions: Joints
    chunks: dict[int, Joints]


@dataclass(frozen=True)
class OpenLoopResult:
    errors: Floats
    """Each column's mean absolute error, in `UNITS`."""
    still_errors: Floats
    """The same for a policy that answers with the state."""
    scales: Floats
    """How far the policy's actions range, as a multiple of the demos': the joints' from the state."""
    demos: int
    chunks: int
    example: Trace
    rate_hz: float

    def rows(self) -> Iterator[tuple[str, str, float, float]]:
        return zip(JOINT_NAMES, UNITS, self.errors.tolist(), self.still_errors.tolist(), strict=True)

    @property
    def suspects(self) -> list[str]:
        scaled = (self.still_errors > _MOVES) & (
            (self.scales > _MOST_SCALE) | (self.scales < 1 / _MOST_SCALE)
        )
        wrong = scaled | (self.errors > np.maximum(self.still_errors, _MOVES))
        return list(itertools.compress(JOINT_NAMES, wrong))


def rehearse(policy: Policy, episodes: Sequence[EpisodeFile], listener: Listener) -> OpenLoopResult:
    """On up to ten demos, spread over those that it was trained on. If there are none, over all."""
    manifest = policy.manifest
    episodes = [each for each in episodes if each.info.id in manifest.episodes] or episodes
    if not episodes:
        raise InputError("The study has no demos to check against; record some with `robot-stack collect`.")
    episodes = [episodes[index] for index in _spread(len(episodes), _MOST_DEMOS)]
    errors, still_errors, motions, traces = [], [], [], []
    for episode in episodes:
        episode.check_piper("shown to a policy")
        info = episode.info
        steps = align(episode, manifest.rate_hz, info.camera)
        rows, chunks = _spread(len(steps.states), _MOST_CHUNKS), {}
        for row, image in zip(rows, episode.images(info.camera, steps.frame_rows[rows]), strict=True):
            state = steps.states[row]
            chunk = policy.infer(
                build_observation(
                    {MAIN_IMAGE: image}, state, info.instruction, manifest.image_size, manifest.resize
                )
            )
            chunks[row] = chunk = chunk[: len(steps.actions) - row]
            shown = steps.actions[row : row + len(chunk)]
            errors.append(np.abs(chunk - shown))
            still_errors.append(np.abs(state - shown))
            motions.append(np.stack([chunk, shown], axis=1) - np.append(state[:6], 0))
        traces.append(Trace(steps.actions, chunks))
        listener(Progress(len(traces), len(episodes)))
    mean, still = (np.concatenate(each).mean(axis=0) * PER_UNIT for each in (errors, still_errors))
    predicted, demonstrated = np.concatenate(motions).std(axis=0)
    return OpenLoopResult(
        mean,
        still,
        predicted / np.maximum(demonstrated, 1e-9),
        len(episodes),
        len(errors),
        traces[0],
        manifest.rate_hz,
    )


def _spread(count: int, most: int) -> list[int]:
    return [round(each) for each in np.linspace(0, count - 1, min(count, most))]
