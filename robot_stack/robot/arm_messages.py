"""What passes between the arm's driver, its controller and the sequencer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from robot_stack.core.errors import RobotStackError
from robot_stack.core.records import Record
from robot_stack.core.types import Joints
from robot_stack.robot.messages import JointSample, Source

Phase = Literal["off", "enabling", "holding", "moving", "engaging", "following"]
"""In `off` nothing is transmitted. The arm may still be powered, and then keeps its last target."""

Action = Literal[
    "enable", "clear", "home", "park", "move", "follow", "rest", "stop", "release", "reset", "heartbeat"
]
"""`rest` ends a motion, and `stop` also latches a fault. Only a simulated arm can be `reset`.

After `release` nothing is transmitted, as before `enable`. The motors stay on.
"""


Blame = Literal["rig", "command", "operator", "obstacle"]
"""An obstacle may be the policy's doing, or a snagged cable."""


class Fault(Record):
    cause: str
    """A clause that completes "The arm stopped because ...", with the fix if there is one."""
    blame: Blame = "rig"
    forced: bool = False
    """A collision, a stalled motor or a blocked joint came with this fault, or while it was latched.

    A joint that was forced may report a false angle until the arm is switched off and on.
    """


STOPPED = Fault(cause="the operator stopped it", blame="operator")


def latch(first: Fault | None, later: Fault) -> Fault:
    """The fault to keep: the first one, marked as forced if a later one is."""
    if first is None:
        return later
    return first.model_copy(update={"forced": True}) if later.forced and not first.forced else first


class TripError(Exception):
    """Ends whatever the arm is doing in a hold."""

    def __init__(self, cause: str, blame: Blame = "rig", *, forced: bool = False) -> None:
        super().__init__(cause)
        self.fault = Fault(cause=cause, blame=blame, forced=forced or blame == "obstacle")


class LinkError(RobotStackError):
    """A frame could not be put on the bus."""


class SendError(LinkError):
    """The adapter did not take a frame. The next one may well go through."""


class ArmCommand(Record):
    action: Action
    id: int = 0
    pose: tuple[float, ...] | None = None
    """For `move` and `reset`."""
    source: Source | None = None
    keep_grip: bool = False
    """For `follow`."""
    relative: bool = False
    """For `follow`: the joints copy the source's motion from where they are, and do not go to its pose."""
    fault: Fault = STOPPED
    """For `stop`."""


class ArmStatus(Record):
    phase: Phase = "off"
    fault: Fault | None = None
    """The first cause. It stays until the operator clears it."""
    answered: int = 0
    """The id of the session's latest command."""
    refusal: str | None = None
    """Why that command was not carried out."""
    firmware: str = ""
    power_cycles: int = 0
    """How often the enabled arm was seen to be switched off and on in this run."""


@dataclass(frozen=True)
class Limits:
    lower: Joints
    upper: Joints
    speed_rad_s: float
    acceleration_rad_s2: float

    def __and__(self, other: "Limits") -> "Limits":
        return Limits(
            np.maximum(self.lower, other.lower),
            np.minimum(self.upper, other.upper),
            min(self.speed_rad_s, other.speed_rad_s),
            min(self.acceleration_rad_s2, other.acceleration_rad_s2),
        )

    def clamp(self, joints: Joints) -> Joints:
        return np.asarray(np.clip(joints, self.lower, self.upper))


@dataclass(frozen=True)
class Feedback:
    """What the arm has said since it was last read."""

    states: Sequence[JointSample]
    latest: JointSample
    heard_ns: int
    """When the oldest of its joints, gripper and status was last reported."""
    powered: bool
    mode: str
    """"standby", "CAN", or the name of a mode in which it does not listen to us."""
    faults: Sequence[str] = ()
    overheard: Sequence[JointSample] = ()
    """Targets that someone else sent on the bus."""
    overheard_ns: int | None = None
    other_sender_ns: int | None = None
    """When another program on this PC last sent on the bus. We cannot hear what it sent."""
    link_error: str | None = None
    silence_fix: str = "check its power and its CAN cable"
    """What to do if the feedback has stopped."""
    gripper_faults: Sequence[str] = ()
    """Those of the `faults` that resetting the gripper may clear."""
    forced: bool = False
    """One of the `faults` is a collision or a stalled motor."""
    power_cycles: int = 0


@dataclass(frozen=True)
class ControlCycle:
    """One turn of the arm's loop."""

    feedback: Feedback
    sent: JointSample | None
