"""Aligns an episode's streams to the evenly spaced steps of a policy, and trims their idle ends."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import InputError
from robot_stack.core.images import Resize, fit_image
from robot_stack.core.types import Image, Integers, Joints
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.measurements import latest_rows
from robot_stack.datasets.observations import Observation
from robot_stack.robot.joints import JointLayout

MARGIN_S = 0.3
IDLE_RAD, _IDLE_M = 0.005, 0.0005
"""How far a joint or a gripper may be from its first or last position, and still count as idle."""

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class AlignedSteps:
    """An episode at a policy's rate. Each array has one row for each step."""

    episode: EpisodeFile
    image_slots: Mapping[str, str]
    states: Joints
    actions: Joints
    frame_rows: Mapping[str, Integers]
    """For each image slot, which of its camera's frames each step shows."""

    def __len__(self) -> int:
        return len(self.states)

    def select(self, steps: slice | Integers | list[int]) -> "AlignedSteps":
        rows = {slot: each[steps] for slot, each in self.frame_rows.items()}
        return replace(self, states=self.states[steps], actions=self.actions[steps], frame_rows=rows)

    def frames(self, slot: str) -> Iterator[Image]:
        """One slot's image at each step."""
        return self.episode.images(self.image_slots[slot], self.frame_rows[slot])

    def images_at(self, step: int) -> dict[str, Image]:
        """One step's images, by slot."""
        frames = [(camera, int(self.frame_rows[slot][step])) for slot, camera in self.image_slots.items()]
        return dict(zip(self.image_slots, self.episode.images_at(frames), strict=True))

    def images(self) -> Iterator[dict[str, Image]]:
        """Each step's images, by slot."""
        for _, *images in zip(range(len(self)), *map(self.frames, self.image_slots), strict=True):
            yield dict(zip(self.image_slots, images, strict=True))


def align(episode: EpisodeFile, rate_hz: float, image_slots: Mapping[str, str] | None = None) -> AlignedSteps:
    """Samples the state, the command and the slots' cameras at `rate_hz`, from when they have all begun.

    Each step takes the latest sample at or before its time, because that is all a running policy could have.
    The slots are the episode's own, unless others are given.
    """
    slots = episode.info.image_slots if image_slots is None else image_slots
    states, commands = episode.states(), episode.commands()
    streams = [states.stamps_ns, commands.stamps_ns, *map(episode.frame_stamps_ns, slots.values())]
    start_ns = max(stamps[0] for stamps in streams)
    period_ns = to_ns(1 / rate_hz)
    instants = start_ns + period_ns * np.arange((states.stamps_ns[-1] - start_ns) // period_ns + 1)
    state_rows, command_rows, *frame_rows = (latest_rows(stamps, instants) for stamps in streams)
    frames = dict(zip(slots, frame_rows, strict=True))
    return AlignedSteps(episode, slots, states.values[state_rows], commands.values[command_rows], frames)


def at_rows(items: Iterable[_Item], rows: Iterable[int]) -> Iterator[_Item]:
    """The items at these rows, in one pass. The rows may repeat or skip, but never go back."""
    repeats = Counter(rows)
    for row, item in zip(range(max(repeats, default=-1) + 1), items, strict=False):
        yield from [item] * repeats[row]


def common_slots(episodes: Sequence[EpisodeFile]) -> tuple[str, ...]:
    """The names of the image slots that all these episodes have. It raises if they differ."""
    if not episodes:
        return ()
    first, slots = episodes[0], episodes[0].info.image_slots
    for other in (each for each in episodes if each.info.image_slots.keys() != slots.keys()):
        raise InputError(
            f"{first.path} has the images {', '.join(slots)}, and {other.path.name} has "
            f"{', '.join(other.info.image_slots)}; under `images` in study.yaml, name the cameras that "
            "all demos have, or reject the demos of one kind."
        )
    return tuple(slots)


def chunks_of(actions: Joints, horizon: int, rows: Integers | None = None) -> Joints:
    """(rows, horizon, columns): the action chunk that starts at each row. The last action pads the end."""
    starts = np.arange(len(actions)) if rows is None else rows
    return np.asarray(actions[np.minimum(starts[:, None] + np.arange(horizon), len(actions) - 1)])


def aligned_steps(
    episode: EpisodeFile, rate_hz: float, image_size: int, resize: Resize = "area", *, stride: int = 1
) -> Iterator[tuple[Observation, Joints]]:
    """Yields each step's observation, from the episode's image slots, together with its action."""
    steps = align(episode, rate_hz).select(slice(None, None, stride))
    for images, state, action in zip(steps.images(), steps.states, steps.actions, strict=True):
        fitted = {slot: fit_image(image, (image_size, image_size), resize) for slot, image in images.items()}
        yield Observation(fitted, state, episode.info.instruction), action


def active_steps(states: Joints, actions: Joints, rate_hz: float, joints: JointLayout) -> range:
    """The steps from just before the first commanded or measured motion to just after the last.

    The idle steps around them are left out of training, because a policy that imitates them never starts.
    """
    steps = np.stack([states, actions], axis=1)
    tolerances = [_IDLE_M if column in joints.grippers else IDLE_RAD for column in range(len(joints))]
    head, tail = _idle_steps(steps, tolerances), _idle_steps(steps[::-1], tolerances)
    if head + tail > len(steps):  # Nothing clearly moves, so keep everything.
        return range(len(steps))
    margin = math.ceil(MARGIN_S * rate_hz)
    return range(max(0, head - margin), len(steps) - max(0, tail - margin))


def _idle_steps(steps: Joints, tolerances: list[float]) -> int:
    # Against the first step, not the previous one, so that a slow motion counts too.
    moved = np.flatnonzero((np.abs(steps - steps[0]) > tolerances).any(axis=(1, 2)))
    return int(moved[0]) if len(moved) else len(steps)
