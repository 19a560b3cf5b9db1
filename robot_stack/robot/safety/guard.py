"""The one place through which every command reaches an arm, real or simulated."""

import math

import numpy as np

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.types import Floats, Joints
from robot_stack.robot.arm_messages import Limits, TripError
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import JointSample
from robot_stack.robot.safety.workspace import Workspace

# A target this little outside is an overshoot or a leader's wider range, and is brought inside.
# One further out is a mistake, and trips the guard.
_JOINT_SLACK: Joints = np.append(np.full(6, math.radians(20)), 0.05)
_WORKSPACE_SLACK_M = 0.05

_LONGEST_STEP_S = 0.04
"""A late turn of the loop makes up this much time at most, or one period if that is longer."""
_STALL_NS = to_ns(0.15)
_PROGRESS_RAD = 0.01
_ROUNDING = 1e-9


def rig_limits(arm: ArmSpec) -> Limits:
    lower, upper = np.array([*arm.lower_rad, 0]), np.array([*arm.upper_rad, arm.max_opening_m])
    return Limits(lower, upper, arm.max_speed_rad_s, arm.max_acceleration_rad_s2)


class Guard:
    """Moves a setpoint towards its goal, a step at a time, within every limit.

    It takes a step only if it could still brake to a halt inside the limits afterwards.
    """

    def __init__(self, spec: ArmSpec, limits: Limits) -> None:
        self._spec, self.limits = spec, limits
        self._workspace = Workspace.of(spec, limits.upper[6])
        self._longest_step_s = max(_LONGEST_STEP_S, 1 / spec.rate_hz)
        self._period_s, self._last_ns = 0.0, 0
        self._velocity: Floats = np.zeros(6)
        self._lagging: JointSample | None = None
        self.setpoint: Joints = limits.clamp(np.zeros(7))

    def admit(self, target: Joints, sender: str) -> Joints:
        """The goal for a target: the same, or the nearest pose that is allowed."""
        if target.shape != (len(JOINT_NAMES),) or not np.isfinite(target).all():
            raise TripError(f"the {sender} sent a target that is not seven finite numbers", "command")
        goal = self.limits.clamp(target)
        for index in np.flatnonzero(np.abs(target - goal) > _JOINT_SLACK):
            scale, unit = (1000, "mm") if index == 6 else (180 / math.pi, "degrees")
            asked, limit = float(target[index]) * scale, goal[index] * scale
            raise TripError(
                f"the {sender} sent {JOINT_NAMES[index]} to {asked:.4g} {unit}, "
                f"past its limit of {limit:.0f}",
                "command",
            )
        if self._workspace.depth_m(goal) > _WORKSPACE_SLACK_M:
            raise TripError(f"the {sender} sent the arm {self._workspace.breach(goal)}", "command")
        inside = self._workspace.nearest_inside(goal)
        return goal if inside is None else self.limits.clamp(inside)

    def advance(
        self, now_ns: int, goal: Joints | None, state: JointSample, speed_rad_s: float = math.inf
    ) -> Joints:
        """The next setpoint. With no goal, it brakes."""
        self._period_s = min((now_ns - self._last_ns) / NS_PER_S, self._longest_step_s)
        self._last_ns = now_ns
        self._check_tracking(state)
        braking = self._towards(np.zeros(6))
        velocity = braking if goal is None else self._towards(self._wanted(goal, speed_rad_s))
        if velocity.any():
            allowed_m = max(self._workspace.depth_m(self.setpoint), 0)  # From outside, the way in is open.
            if not self._can_halt(velocity, state.position, allowed_m):
                velocity = braking
            if self._workspace.depth_m(self._after(velocity * self._period_s)) > allowed_m + _ROUNDING:
                raise TripError("it could not brake in time for the workspace's boundary", "command")
        self._velocity = velocity
        self.setpoint = self.limits.clamp(self._after(velocity * self._period_s))
        if goal is not None:
            self.setpoint[6] = np.clip(goal[6], self.limits.lower[6], self.limits.upper[6])
        return self.setpoint

    def hold(self, pose: Joints | None) -> None:
        """Stops at once: at `pose`, or else at the last setpoint. The gripper keeps its last command."""
        self.start(self.setpoint if pose is None else np.append(pose[:6], self.setpoint[6]))

    def start(self, pose: Joints) -> None:
        self.setpoint, self._velocity, self._lagging = self.limits.clamp(pose), np.zeros(6), None

    @property
    def is_still(self) -> bool:
        return not self._velocity.any()

    def _wanted(self, goal: Joints, speed_rad_s: float) -> Floats:
        """Straight for the goal, no faster than allows a halt on it."""
        error = goal[:6] - self.setpoint[:6]
        distance = float(np.abs(error).max())
        if distance < _ROUNDING:
            return np.zeros(6)
        acceleration = self.limits.acceleration_rad_s2
        gain = acceleration * self._period_s
        speed = min(
            math.sqrt(gain**2 + 2 * acceleration * distance) - gain, self.limits.speed_rad_s, speed_rad_s
        )
        return np.asarray(error * (speed / distance))

    def _towards(self, velocity: Floats) -> Floats:
        """All joints change speed together, which keeps the direction of the motion."""
        change = velocity - self._velocity
        largest, allowed = np.abs(change).max(), self.limits.acceleration_rad_s2 * self._period_s
        return velocity if largest <= allowed else self._velocity + change * (allowed / largest)

    def _can_halt(self, velocity: Floats, measured: Joints, allowed_m: float) -> bool:
        step = velocity * self._period_s
        skid = velocity * (np.abs(velocity).max() / (2 * self.limits.acceleration_rad_s2))
        halt = self._after(step + skid)
        lead_rad = np.maximum(np.abs(self.setpoint - measured), self._spec.max_lead_rad)
        return bool(
            (np.abs(halt - self.limits.clamp(halt)) <= _ROUNDING).all()
            and (np.abs(halt - measured) <= lead_rad + _ROUNDING).all()
            and all(
                self._workspace.depth_m(self._after(step + skid * share)) <= allowed_m
                for share in (0, 0.5, 1)
            )
        )

    def _after(self, travel: Floats) -> Joints:
        return np.asarray(self.setpoint + np.append(travel, 0))

    def _check_tracking(self, state: JointSample) -> None:
        """A moving arm always lags. It is in trouble only if it lags and gains no ground."""
        error = (self.setpoint - state.position)[:6]
        joint = int(np.abs(error).argmax())
        if abs(error[joint]) <= self._spec.max_tracking_error_rad:
            self._lagging = None
        elif (
            self._lagging is None
            or (state.position - self._lagging.position)[joint] * np.sign(error[joint]) > _PROGRESS_RAD
        ):
            self._lagging = state
        elif state.stamp_ns - self._lagging.stamp_ns >= _STALL_NS:
            raise TripError(
                f"{JOINT_NAMES[joint]} stayed {math.degrees(abs(error[joint])):.0f} degrees from its "
                f"target for {_STALL_NS / NS_PER_S:g} s; check that nothing blocks it",
                "obstacle",
            )
