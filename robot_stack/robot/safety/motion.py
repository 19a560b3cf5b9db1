"""The two kinds of motion: a slow move to a pose, and following a source's commands.

`advance` moves the guard's setpoint on by one period, or raises `TripError`. A motion has
ended when its `phase` is `holding`.
"""

import math

import numpy as np

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import Phase, TripError
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.messages import JointSample, Source
from robot_stack.robot.safety.guard import Guard

_ARRIVED_RAD = 0.003
_CAUGHT_UP_RAD = 0.03
_JUMP_RAD = 0.5
"""No hand moves a leader this far between two commands: it was moved while it was unplugged."""
_GRIPPER_M, _GRIPPER_NS = 0.01, to_ns(0.5)
"""A gripper that is this far from the source's gets this long to catch up, once the joints have."""
_LONGEST_RAMP_NS = to_ns(0.1)
_SPARE_NS = to_ns(3)
_ENGAGE_TIMEOUT_S = 30
_LONGEST_PAUSE_NS: dict[Source, int] = {"policy": to_ns(1)}
"""A trial survives a pause, as its clock stands still. A demo or a replay would be spoilt by one."""


def _distance(first: Joints, second: Joints) -> float:
    return float(np.abs(first - second)[:6].max())


class Move:
    """A slow, straight line in joint space."""

    def __init__(self, guard: Guard, spec: ArmSpec, pose: Joints, now_ns: int) -> None:
        """Raises `TripError`, before anything moves, if the way is not clear."""
        self._guard, self._speed_rad_s = guard, min(spec.gentle_speed_rad_s, guard.limits.speed_rad_s)
        self._start, self._start_ns = np.append(guard.setpoint[:6], pose[6]), now_ns
        self._end = guard.admit(pose, "move")
        self._duration_ns = max(1, to_ns(_distance(self._start, self._end) / self._speed_rad_s))
        for share in np.linspace(0, 1, 12):
            self._goal(share)
        self._paused_ns: int | None = None
        self.phase: Phase = "moving"

    def pause(self, now_ns: int, state: JointSample) -> None:
        """Holds the arm in this turn. The next `advance` goes on from here."""
        if self._paused_ns is None:
            self._paused_ns = now_ns
            self._guard.hold(state.position)
        self._guard.advance(now_ns, None, state)

    def advance(self, now_ns: int, state: JointSample) -> None:
        if self._paused_ns is not None:
            self._start_ns, self._paused_ns = self._start_ns + now_ns - self._paused_ns, None
        elapsed_ns = now_ns - self._start_ns
        goal = self._goal(min(1, elapsed_ns / self._duration_ns))
        setpoint = self._guard.advance(now_ns, goal, state, self._speed_rad_s)
        if elapsed_ns >= self._duration_ns and _distance(setpoint, goal) < _ARRIVED_RAD:
            self.phase = "holding"
        elif elapsed_ns > 2 * self._duration_ns + _SPARE_NS:
            raise TripError("it did not get where it was sent; lead it away from the workspace's boundary")

    def _goal(self, share: float) -> Joints:
        return self._guard.admit(self._start + share * (self._end - self._start), "move")


class Follow:
    """Interpolates one source's commands. It closes in gently, until it has caught up with them.

    The arm holds as soon as a command is overdue. That is a fault, unless the source may pause and is back
    in time.
    """

    def __init__(
        self,
        guard: Guard,
        spec: ArmSpec,
        source: Source,
        now_ns: int,
        *,
        keep_grip: bool,
        relative: bool = False,
    ) -> None:
        self._offset: Joints | None = None if relative else np.zeros_like(guard.setpoint)
        self._keep_grip = keep_grip
        self._guard, self._spec, self.source = guard, spec, source
        self._timeout_ns = to_ns(spec.command_timeout_s)
        self._start_ns = self._ramp_start_ns = self._ready_ns = now_ns
        self._ramp_ns = 1
        self._from = guard.setpoint
        self._last: JointSample | None = None
        self._gentle, self._paused = True, False
        self.phase: Phase = "engaging"

    def set_target(self, command: JointSample, now_ns: int) -> None:
        """Takes the source's next command, unless it has expired, is from the future or is out of order."""
        previous_ns = self._last.stamp_ns if self._last else self._start_ns
        if command.stamp_ns <= previous_ns or abs(now_ns - command.stamp_ns) > self._timeout_ns:
            return
        goal = self._guard.admit(self._shifted(command.position), self.source)
        if self._last is not None:
            self._from = self._guard.setpoint if self._paused else self._goal(self._last, now_ns)
            self._gentle |= self.source == "teleop" and _distance(goal, self._last.position) > _JUMP_RAD
        self._ramp_start_ns, self._ramp_ns = now_ns, min(command.stamp_ns - previous_ns, _LONGEST_RAMP_NS)
        self._last, self._paused = JointSample(command.stamp_ns, goal), False

    def advance(self, now_ns: int, state: JointSample) -> None:
        if self.phase == "engaging" and now_ns - self._start_ns > to_ns(_ENGAGE_TIMEOUT_S):
            what = "could not be caught up with" if self._last else "sent nothing"
            raise TripError(f"the {self.source} {what} for {_ENGAGE_TIMEOUT_S} s; run `robot-stack doctor`")
        if self._last is None:
            self._guard.advance(now_ns, None, state)
            return
        if (age_ns := now_ns - min(self._last.stamp_ns, self._ramp_start_ns)) > self._timeout_ns:
            self._pause(age_ns, now_ns, state)
            return
        goal = self._goal(self._last, now_ns)
        if self._keep_grip or self._gentle:
            goal[6] = self._guard.setpoint[6]
        setpoint = self._guard.advance(
            now_ns, goal, state, self._spec.gentle_speed_rad_s if self._gentle else math.inf
        )
        if self._gentle and _distance(setpoint, self._last.position) < _CAUGHT_UP_RAD:
            self._gentle = False
            self._ready_ns = now_ns + _GRIPPER_NS * bool(abs(setpoint - self._last.position)[6] > _GRIPPER_M)
        if not self._gentle and now_ns >= self._ready_ns:
            self.phase = "following"

    def _pause(self, age_ns: int, now_ns: int, state: JointSample) -> None:
        if age_ns > _LONGEST_PAUSE_NS.get(self.source, 0):
            raise TripError(f"the {self.source} sent no command for {age_ns / NS_PER_S:.2f} s")
        if not self._paused:
            self._paused = True
            self._guard.hold(state.position)
        self._guard.advance(now_ns, None, state)

    def _shifted(self, target: Joints) -> Joints:
        """When following relatively, the first target stands for the pose that the arm is in."""
        if target.shape != self._from.shape:
            return target  # The guard refuses it.
        if self._offset is None:
            self._offset = np.append((self._guard.setpoint - target)[:6], 0)
        return target + self._offset

    def _goal(self, last: JointSample, now_ns: int) -> Joints:
        share = min(1.0, (now_ns - self._ramp_start_ns + 1 / self._spec.rate_hz * NS_PER_S) / self._ramp_ns)
        return np.append((self._from + share * (last.position - self._from))[:6], last.position[6])
