"""What is only displayed: the cameras' frame rates, the latest stop, and the time that is left."""

import itertools
import statistics
from collections import deque
from collections.abc import Iterable, Iterator

from robot_stack.core.clock import NS_PER_S
from robot_stack.robot.arm_messages import Fault
from robot_stack.robot.messages import Readings
from robot_stack.runtime.operator.status import DeviceHealth, Prompt, SessionStatus

_MOVING = ("running", "policy_driving")
_EFFECTS_OF_A_STOP = {
    "collect": "The demo under way was not kept.",
    "evaluate": "That ended the trial.",
    "correct": "That ended the rollout.",
}
_SILENT_S = 1.0
_LONGEST_EPISODE = 3
"""An episode counts as at most this multiple of the median, as a longer one included a break."""


class CameraHealth:
    def __init__(self, cameras: Iterable[str]) -> None:
        self._stamps_ns: dict[str, deque[int]] = {name: deque(maxlen=30) for name in cameras}
        self._now_ns = 0
        self.images: dict[str, bytes] = {}
        """Each camera's newest JPEG that has not been sent to the console yet."""

    def update(self, readings: Readings) -> None:
        self._now_ns = readings.now_ns
        for name, frames in readings.frames.items():
            self._stamps_ns[name].extend(readings.now_ns for _ in frames)
            if frames:
                self.images[name] = frames[-1].jpeg

    def health(self) -> Iterator[DeviceHealth]:
        for name, stamps in self._stamps_ns.items():
            part = f"Camera {name}"
            if not stamps:
                yield DeviceHealth(part=part, text="no image", ok=False)
            elif (age_s := (self._now_ns - stamps[-1]) / NS_PER_S) > _SILENT_S:
                yield DeviceHealth(part=part, text=f"no image for {age_s:.0f} s", ok=False)
            elif span_ns := stamps[-1] - stamps[0]:
                yield DeviceHealth(
                    part=part, text=f"{(len(stamps) - 1) * NS_PER_S / span_ns:.0f} Hz", ok=True
                )
            else:
                yield DeviceHealth(part=part, text="starting", ok=True)


class LastStop:
    """Remembers why the arm stopped until it moves again. The simulator clears a fault at once."""

    def __init__(self) -> None:
        self.text = ""
        self._cause: str | None = None
        self._was_moving = False

    def update(self, session: SessionStatus, prompt: Prompt, fault: Fault | None) -> None:
        is_moving, cause = prompt.stage in _MOVING, fault.cause if fault else None
        if cause and cause != self._cause:
            effect = _EFFECTS_OF_A_STOP[session.activity] if self._was_moving else ""
            self.text = f"The arm stopped because {cause}. {effect}".strip()
        elif is_moving and not self._was_moving:
            self.text = ""
        self._cause, self._was_moving = cause, is_moving


class TimeLeft:
    """Estimates the remaining time from the last 20 episodes, including redos and set-up changes."""

    def __init__(self) -> None:
        self._done: int | None = None
        self._ends_ns: deque[int] = deque(maxlen=21)

    def update(self, done: int, now_ns: int) -> None:
        if self._done is not None and done > self._done:
            self._ends_ns.append(now_ns)
        self._done = done

    def seconds_for(self, episodes: int) -> float | None:
        lengths = [(end - start) / NS_PER_S for start, end in itertools.pairwise(self._ends_ns)]
        if not lengths:
            return None
        longest = _LONGEST_EPISODE * statistics.median(lengths)
        return episodes * statistics.fmean(min(each, longest) for each in lengths)
