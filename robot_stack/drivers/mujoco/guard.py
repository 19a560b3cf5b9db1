"""The guard of the simulator in lock-step. It works in ticks, and nothing that it lets through can do harm."""

import numpy as np

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.types import Joints
from robot_stack.robot.kinematics import HOME, JOINT_NAMES, within_limits
from robot_stack.robot.messages import EpisodeRequest, JointSample


class TwinGuard:
    """Keeps setpoints inside the joint limits and under the speed limit. Its safe state is to hold.

    A malformed command is a fault: the guard then holds until the next request.
    """

    def __init__(self, max_speed_rad_s: float, period_ns: int) -> None:
        self._max_step_rad = max_speed_rad_s * period_ns / NS_PER_S
        self._serial: int | None = None
        self._setpoint: Joints = HOME
        self.fault: str | None = None

    def admit(self, cue: EpisodeRequest, state: JointSample, command: Joints | None) -> JointSample:
        """The setpoint to send for this tick, given the command of the request's source, if any."""
        if cue.serial != self._serial:
            self._serial, self.fault = cue.serial, None
            self._setpoint = within_limits(state.position)
        if command is not None and cue.source is not None and self.fault is None:
            if command.shape == (len(JOINT_NAMES),) and np.isfinite(command).all():
                self._setpoint = self._towards(within_limits(command))
            else:
                self.fault = f"the {cue.source} sent a command that is not seven finite numbers"
                self._setpoint = self._with_joints(within_limits(state.position))
        return JointSample(state.stamp_ns, self._setpoint)

    def _with_joints(self, pose: Joints) -> Joints:
        """`pose`, with the gripper's last command, so that what it holds does not drop."""
        return np.append(pose[:6], self._setpoint[6])

    def _towards(self, goal: Joints) -> Joints:
        """Slows all joints alike, which keeps the direction of the motion."""
        step = goal[:6] - self._setpoint[:6]
        largest = np.abs(step).max()
        if largest <= self._max_step_rad:
            return goal
        slowed = np.append(self._setpoint[:6] + step * (self._max_step_rad / largest), goal[6])
        return within_limits(slowed)
