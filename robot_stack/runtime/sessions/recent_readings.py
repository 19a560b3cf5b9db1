"""The latest frames and states of a running episode, from which a policy's observations are built."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import TypeVar

from robot_stack.core.clock import to_ns
from robot_stack.core.images import decode_jpeg
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.observations import Observation, observe
from robot_stack.robot.messages import Frame, JointSample, Readings

S = TypeVar("S", Frame, JointSample)


class RecentReadings:
    """Keeps as much of each stream as the policy's history spans. `image_slots` are the episode's."""

    def __init__(self, manifest: Manifest, image_slots: Mapping[str, str]) -> None:
        self._manifest, self._cameras = manifest, manifest.cameras_from(image_slots)
        self._ages_ns = [to_ns(step / manifest.rate_hz) for step in reversed(range(manifest.history))]
        self._states: deque[JointSample] = deque()
        self._frames: dict[str, deque[Frame]] = {slot: deque() for slot in self._cameras}

    @property
    def is_complete(self) -> bool:
        """Whether the arm and each of the policy's cameras have been heard."""
        return bool(self._states) and all(self._frames.values())

    def add(self, readings: Readings) -> None:
        self._extend(self._states, readings.states)
        for slot, camera in self._cameras.items():
            self._extend(self._frames[slot], readings.frames[camera])

    def observation(self, instruction: str) -> Observation:
        steps = [
            (
                {slot: decode_jpeg(_aged(frames, age_ns).jpeg) for slot, frames in self._frames.items()},
                _aged(self._states, age_ns).position,
            )
            for age_ns in self._ages_ns
        ]
        return observe(self._manifest, steps, instruction)

    def _extend(self, samples: deque[S], new: Sequence[S]) -> None:
        samples.extend(new)
        while len(samples) > 1 and samples[-1].stamp_ns - samples[1].stamp_ns >= self._ages_ns[0]:
            samples.popleft()


def _aged(samples: deque[S], age_ns: int) -> S:
    """The sample that is nearest to being `age_ns` older than the newest."""
    return min(reversed(samples), key=lambda each: abs(samples[-1].stamp_ns - each.stamp_ns - age_ns))
