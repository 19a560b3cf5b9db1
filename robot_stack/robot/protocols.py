"""What the runtime needs of an arm, a camera and a leader arm, whichever driver is behind them."""

from typing import Protocol

from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import Feedback, Limits
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.messages import Frame


class Arm(Protocol):
    """An arm's driver. It has no way to disable or reset the arm, as either would drop it."""

    @property
    def firmware(self) -> str: ...

    @property
    def limits(self) -> Limits:
        """The arm's own, intersected with the rig's."""

    def read(self) -> Feedback: ...

    def enable(self) -> None: ...

    def send(self, setpoint: Joints) -> Joints:
        """Gives back the setpoint as it went onto the bus, or raises `LinkError`."""

    def reset_gripper(self) -> None:
        """Clears the gripper's errors, or raises `LinkError`. The gripper lets go of what it holds."""


class Camera(Protocol):
    @property
    def intrinsics(self) -> Intrinsics | None:
        """What the device says of its own optics."""

    def capture(self, now_ns: int) -> list[Frame]:
        """The frames taken since the last call, oldest first."""

    def close(self) -> None: ...


class LeaderArm(Protocol):
    def target(self) -> Joints | None:
        """The pose in which the operator holds it. None until that is known.

        The gripper's width is NaN until the leader has reported its trigger.
        """
