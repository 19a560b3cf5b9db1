"""Runs the check's motions one by one, each as an episode that the operator starts."""

import math
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import Fault, TripError
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import EpisodeRequest, Equipment, JointSample, Readings, SessionOutput
from robot_stack.robot.operator_input import Key
from robot_stack.runtime.sessions.arm_check.figures import (
    Figures,
    GripperFigures,
    HoldFigures,
    JointFigures,
    Trace,
)
from robot_stack.runtime.sessions.arm_check.motions import GRIPPER, STEPS, Motion, Step, plan_motion
from robot_stack.runtime.sessions.arm_check.report import ArmReport, StepResult

_WATCH_HOLD_S = 2.0
_ASTRAY_RAD = math.radians(2)
"""No joint may go further than this outside the range that it was asked to cover."""
_REPLAN_RAD = 0.01


@dataclass
class _Recording:
    """One motion, from when the arm follows it."""

    start_ns: int
    states: list[JointSample] = field(default_factory=list)
    commands: list[JointSample] = field(default_factory=list)
    halt_s: float | None = None
    is_complete: bool = False
    figures: Figures | None = None
    confirmed: bool | None = None

    def traces(self) -> tuple[Trace, Trace]:
        return Trace.of(self.states, self.start_ns), Trace.of(self.commands, self.start_ns)


class ArmCheckSession:
    """Stops at the first surprise, and saves its report to `path` after each motion and at its end.

    With `auto` there is nobody to say what the arm did, so no direction is confirmed.
    """

    status = store = None

    def __init__(
        self, rig: RigSpec, path: Path, equipment: Equipment, listener: Listener, *, auto: bool
    ) -> None:
        self._arm, self._path, self._listener, self._auto = rig.arm, path, listener, auto
        self._report = ArmReport.begin(rig).model_copy(update={"firmware": equipment.firmware})
        self._steps = deque(STEPS)
        self._request = EpisodeRequest(from_here=True).next(None, "replay")
        self._pose: Joints | None = None
        self._motion: Motion | None = None
        self._recording: _Recording | None = None
        self._surprise: str | None = None

    @property
    def title(self) -> str:
        return f"Motion {len(self._report.steps) + 1} of {len(STEPS)}: {self._step.name}"

    @property
    def set_up(self) -> str:
        if self._motion is None:
            return "The arm has not reported its pose."
        return f"You should see that {self._motion.expected}. {self._motion.note}".strip()

    @property
    def hint(self) -> str:
        if self._motion and self._is_asking:
            return f"Did you see that {self._motion.expected}? Press y or n."
        return "Watch the arm."

    def handle(self, key: Key) -> str | None:
        if not (self._recording and self._is_asking and key in ("success", "failure")):
            return self.hint
        self._recording.confirmed = key == "success"
        if key == "failure" and self._motion:
            self._surprise = f"the operator did not see that {self._motion.expected}"
        return None

    def interrupt(self, fault: Fault) -> None:
        is_ours = self._recording and self._recording.halt_s and self._step.halt == "stop"
        if not is_ours:
            self._surprise = self._surprise or f"the arm stopped because {fault.cause}"

    def step(self, readings: Readings) -> SessionOutput | None:
        if not self._steps:
            return None
        self._pose = readings.states[-1].position if readings.states else self._pose
        if self._surprise and self._request.source is None:
            raise self._give_up(self._surprise)
        if self._surprise:
            self._request = self._request.at_rest()
        elif readings.request.serial != self._request.serial:
            self._plan()
        elif self._recording and self._recording.is_complete:
            self._conclude(self._recording)
        else:
            return self._move(readings)
        return SessionOutput(self._request) if self._steps else None

    def close(self) -> None:
        self._save()

    @property
    def _step(self) -> Step:
        return self._steps[0]

    @property
    def _is_asking(self) -> bool:
        recording = self._recording
        return bool(recording and recording.figures and recording.confirmed is None and not self._surprise)

    def _plan(self) -> None:
        """Until it is enabled, the arm may sag or be moved by hand."""
        if (pose := self._pose) is None:
            return
        if self._motion is None or np.abs(pose - self._motion.poses[0]).max() > _REPLAN_RAD:
            try:
                self._motion = plan_motion(self._step, self._arm, pose)
            except TripError as trip:
                self._surprise = str(trip)

    def _move(self, readings: Readings) -> SessionOutput:
        motion, halt = self._motion, self._step.halt
        assert motion is not None
        recording = self._recording = self._recording or _Recording(readings.now_ns)
        recording.states += readings.states
        recording.commands += readings.commands
        time_s = (readings.now_ns - recording.start_ns) / NS_PER_S
        if recording.halt_s is not None:
            recording.is_complete = time_s >= recording.halt_s + _WATCH_HOLD_S
            return SessionOutput(self._request)
        if readings.states and (astray := _astray(motion, readings.states[-1].position)):
            self._surprise, halt = astray, "stop"
        elif halt and time_s >= motion.leg_s / 2:
            recording.halt_s = time_s
        elif time_s >= motion.duration_s:
            recording.is_complete = True
        else:
            return SessionOutput(self._request, motion.at(time_s))
        self._request = self._request.at_rest()
        return SessionOutput(self._request, halt=halt)

    def _conclude(self, recording: _Recording) -> None:
        asks = not (self._auto or self._step.halt)
        if recording.figures is None:
            recording.figures = figures = self._measure(recording)
            self._surprise = figures.surprise()
            self._tell(f"{self._step.name}: {figures}.")
            if asks and not self._surprise:
                self._tell(self.hint)
        elif recording.confirmed or not asks:
            self._save()
            self._steps.popleft()
            self._motion, self._request = None, self._request.next(None, "replay")
            if self._steps:
                self._plan()
            else:
                self._save(outcome="passed")
                self._listener(Progress(1, 1))

    def _measure(self, recording: _Recording) -> Figures:
        states, commands = recording.traces()
        if recording.halt_s is not None:
            return HoldFigures.of(states, recording.halt_s)
        kind = GripperFigures if self._step.column == GRIPPER else JointFigures
        return kind.of(states, commands, self._step.column)

    def _give_up(self, surprise: str) -> RobotStackError:
        problem = f"The check stopped at {self._step.name}, as {surprise}."
        self._save(outcome="surprise", problem=problem)
        return RobotStackError(f"{problem} Support the arm before you switch it off.")

    def _save(self, **changes: object) -> None:
        """Adds the recording to the report, however far it got."""
        recording, self._recording = self._recording, None
        if recording and self._motion:
            states, commands = recording.traces()
            result = StepResult(
                name=self._step.name,
                expected=self._motion.expected,
                confirmed=recording.confirmed,
                figures=recording.figures,
                states=states,
                commands=commands,
            )
            changes["steps"] = (*self._report.steps, result)
        self._report = self._report.model_copy(update=changes)
        self._report.save(self._path)

    def _tell(self, message: str) -> None:
        self._listener(Progress(0, 0, message, needs_operator=True))


def _astray(motion: Motion, pose: Joints) -> str | None:
    """Says which joint has moved where it was not sent, if one has."""
    beyond_rad = np.abs(pose - np.clip(pose, np.min(motion.poses, axis=0), np.max(motion.poses, axis=0)))[
        :GRIPPER
    ]
    if beyond_rad.max() <= _ASTRAY_RAD:
        return None
    return f"{JOINT_NAMES[beyond_rad.argmax()]} moved {math.degrees(beyond_rad.max()):.0f} degrees unasked"
