"""Runs an arm: it carries out commands, and turns whatever goes wrong into a latched hold."""

import math
from contextlib import suppress

import numpy as np

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import (
    ArmCommand,
    ArmStatus,
    ControlCycle,
    Fault,
    Feedback,
    Limits,
    LinkError,
    Phase,
    SendError,
    TripError,
    latch,
)
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import JointSample, Source
from robot_stack.robot.protocols import Arm
from robot_stack.robot.safety.guard import Guard
from robot_stack.robot.safety.motion import Follow, Move

LEADER_SEEN = "a leader arm or another program is sending targets on its bus; unplug or stop that"
OTHER_SENDER_SEEN = (
    "another program on this PC is sending on its CAN interface, such as piper_ros or a script that uses "
    "piper_sdk; stop that"
)
_GRIPPER_WARNING = "clearing this resets the gripper, which lets go of what it holds"

_ENABLE_TIMEOUT_S = 5
_START_SLACK_RAD = math.radians(5)
_SENDER_GONE_NS = to_ns(1)
_SEND_FAILING_NS = to_ns(0.03)
"""How long sends must keep failing to be a fault. A healthy adapter's queue is sometimes full for a cycle."""
_BLIND_NS = to_ns(0.5)
"""How long the hold is still sent without feedback. The arm may be elsewhere when that returns."""
_SESSION_TIMEOUT_NS = to_ns(1)
_LAST_HOLD_ATTEMPTS = 3


def _is_recent(seen_ns: int | None, now_ns: int) -> bool:
    return seen_ns is not None and now_ns - seen_ns < _SENDER_GONE_NS


def fault_cause(feedback: Feedback, spec: ArmSpec, now_ns: int) -> str | None:
    """What is wrong with the arm or with its bus at this moment."""
    if _is_recent(feedback.other_sender_ns, now_ns):
        return OTHER_SENDER_SEEN
    age_ns = now_ns - feedback.heard_ns
    if age_ns > to_ns(spec.feedback_timeout_s):
        detail = f" ({feedback.link_error})" if feedback.link_error else ""
        return f"it sent no feedback for {age_ns / NS_PER_S:.2f} s{detail}; {feedback.silence_fix}"
    return "; ".join(feedback.faults) or None


def unfit_to_enable(feedback: Feedback, limits: Limits) -> str | None:
    """Why enabling the arm would be unsafe now, or None if it would be safe."""
    if feedback.mode not in ("standby", "CAN"):
        return (
            f"The arm is in {feedback.mode} mode, and leaving that takes a reset, which drops it. "
            "Lower it to its rest by hand, then switch it off and on."
        )
    pose = feedback.latest.position
    outside = np.abs(pose - limits.clamp(pose))[:6]
    if outside.max() > _START_SLACK_RAD:
        return (
            f"{JOINT_NAMES[outside.argmax()]} is {math.degrees(outside.max()):.0f} degrees outside its "
            "limits, and would jump. Move it inside by hand, or widen the limits in the rig file."
        )
    return None


class ArmController:
    """A real arm starts `off`, and nothing is sent until it is enabled. This never cuts the motors' power."""

    def __init__(self, arm: Arm, spec: ArmSpec) -> None:
        self._arm, self._spec = arm, spec
        self._guard = Guard(spec, arm.limits)
        self._engaged = self._owes_hold = self._released = False
        self._grips = False
        """Whether the gripper still has our last command. Its measured width would loosen its grip."""
        self._enabling_since_ns: int | None = None
        self._sends_failing_since_ns: int | None = None
        self._motion: Move | Follow | None = None
        self._session_ns: int | None = None
        self._answer: tuple[int, str | None] = (0, None)
        self._fault: Fault | None = None
        self._warned_of_reset = False
        self._feedback = self._arm.read()
        if spec.is_simulated:
            self._reset(spec.home, None, 0)

    @property
    def status(self) -> ArmStatus:
        answered, refusal = self._answer
        return ArmStatus(
            phase=self._phase,
            fault=self._fault,
            answered=answered,
            refusal=refusal,
            firmware=self._arm.firmware,
            power_cycles=self._feedback.power_cycles,
        )

    def execute(self, command: ArmCommand, now_ns: int) -> str | None:
        """Starts on a command, or says why not. One with an id is the session's, and shows that it lives."""
        refusal = None if command.action == "heartbeat" else self._start(command, now_ns)
        if command.id:
            self._session_ns = now_ns
            if command.action != "heartbeat":
                self._answer = (command.id, refusal)
        return refusal

    def set_target(self, source: Source, target: JointSample, now_ns: int) -> None:
        if isinstance(self._motion, Follow) and self._motion.source == source:
            if source == "teleop" and np.isnan(target.position[6:]).any():  # No word of a leader's trigger.
                target = JointSample(target.stamp_ns, np.append(target.position[:6], self._guard.setpoint[6]))
            try:
                self._motion.set_target(target, now_ns)
            except TripError as trip:
                self._trip(trip.fault, now_ns)

    def step(self, now_ns: int) -> ControlCycle:
        self._feedback = self._arm.read()
        for stage in (self._check, self._advance):
            try:
                stage(now_ns)
            except TripError as trip:
                self._trip(trip.fault, now_ns)
        return ControlCycle(self._feedback, self._transmit(now_ns))

    def close(self, now_ns: int) -> None:
        """Leaves the arm holding where it is."""
        self._feedback = self._arm.read()
        with suppress(TripError):
            self._check(now_ns)
        self._trip(Fault(cause="its driver ended"), now_ns)
        for _ in range(_LAST_HOLD_ATTEMPTS):
            if self._transmit(now_ns):
                return

    @property
    def _phase(self) -> Phase:
        if self._enabling_since_ns is not None:
            return "enabling"
        if not self._engaged:
            return "off"
        return self._motion.phase if self._motion else "holding" if self._guard.is_still else "moving"

    def _hears_leader(self, now_ns: int) -> bool:
        return _is_recent(self._feedback.overheard_ns, now_ns)

    def _fault_cause(self, now_ns: int) -> str | None:
        return LEADER_SEEN if self._hears_leader(now_ns) else fault_cause(self._feedback, self._spec, now_ns)

    def _is_gripper_error(self, cause: str | None) -> bool:
        """Whether nothing else is wrong."""
        return cause == "; ".join(self._feedback.gripper_faults)

    def _check(self, now_ns: int) -> None:
        feedback, cause = self._feedback, self._fault_cause(now_ns)
        if self._is_gripper_error(cause):
            cause = f"{cause}; {_GRIPPER_WARNING}"
            self._warned_of_reset |= self._fault is None
        if self._engaged and not (feedback.powered and feedback.mode == "CAN"):
            switched = feedback.powered and feedback.mode != "standby"
            lost = (
                f"it went into {feedback.mode} mode" if switched else "its motors lost power, or it was reset"
            )
            cause, self._engaged = f"{lost}: {cause}" if cause else lost, False
            self._owes_hold = feedback.mode == "CAN"  # If only one motor is off, the others still push.
        if _is_recent(feedback.other_sender_ns, now_ns):  # One hold, as repeating it would fight its targets.
            self._owes_hold |= self._engaged
            self._engaged = self._grips = False
        if self._hears_leader(now_ns) or now_ns - feedback.heard_ns > _BLIND_NS + self._feedback_ns:
            self._engaged = False
        if self._hears_leader(now_ns):
            self._owes_hold = False
        if self._hears_leader(now_ns) or not feedback.powered:
            self._grips = False
        if cause in (LEADER_SEEN, OTHER_SENDER_SEEN) and self._fault and cause not in self._fault.cause:
            # The operator takes the arm to be held, and must hear that it no longer is.
            self._fault = self._fault.model_copy(update={"cause": f"{self._fault.cause}. Now {cause}"})
        if cause:
            raise TripError(cause, forced=feedback.forced)
        if self._motion and self._session_silence_ns(now_ns) > _SESSION_TIMEOUT_NS:
            raise TripError("the session that hears the stop key has stopped answering")

    def _session_silence_ns(self, now_ns: int) -> int:
        return 0 if self._session_ns is None else now_ns - self._session_ns

    def _go_on_enabling(self, since_ns: int, now_ns: int) -> None:
        """Until its motors are on, the arm may sag or be lifted. So the first target goes along with it."""
        feedback = self._feedback
        if refusal := unfit_to_enable(feedback, self._guard.limits):
            raise TripError(f"it could not be enabled. {refusal.removesuffix('.')}")
        self._start_here()
        if feedback.powered and feedback.mode == "CAN":
            self._enabling_since_ns, self._engaged, self._grips = None, True, True
        elif now_ns - since_ns > to_ns(_ENABLE_TIMEOUT_S):
            what = f"it stayed in {feedback.mode} mode" if feedback.powered else "its motors stayed off"
            raise TripError(f"{what} for {_ENABLE_TIMEOUT_S} s; support it, and switch it off and on")

    def _start_here(self) -> None:
        (self._guard.hold if self._grips else self._guard.start)(self._feedback.latest.position)

    @property
    def _feedback_ns(self) -> int:
        return to_ns(self._spec.feedback_timeout_s)

    def _advance(self, now_ns: int) -> None:
        is_session_late = self._session_silence_ns(now_ns) > to_ns(self._spec.command_timeout_s)
        if self._enabling_since_ns is not None:
            self._go_on_enabling(self._enabling_since_ns, now_ns)
        elif self._engaged and self._motion is None:  # In a latched hold too, where a joint may be forced.
            self._guard.advance(now_ns, None, self._feedback.latest)
        elif (
            self._engaged and isinstance(self._motion, Move) and is_session_late
        ):  # Nobody hears the stop key.
            self._motion.pause(now_ns, self._feedback.latest)
        elif self._engaged and self._motion is not None:
            self._motion.advance(now_ns, self._feedback.latest)
            if self._motion.phase == "holding":
                self._motion = None

    def _transmit(self, now_ns: int) -> JointSample | None:
        enabling = self._enabling_since_ns is not None
        if not (self._engaged or enabling or self._owes_hold):
            self._sends_failing_since_ns = None
            return None
        try:
            if enabling and not self._feedback.powered:
                self._arm.enable()
            sent = self._arm.send(self._guard.setpoint)
        except LinkError as error:
            self._on_failed_send(error, now_ns)
            return None
        self._owes_hold, self._sends_failing_since_ns = False, None
        return JointSample(now_ns, sent)

    def _on_failed_send(self, error: LinkError, now_ns: int) -> None:
        if self._sends_failing_since_ns is None:
            self._sends_failing_since_ns = now_ns
        if isinstance(error, SendError) and now_ns - self._sends_failing_since_ns < _SEND_FAILING_NS:
            return
        # The arm runs on to its last target, and a late hold would jerk it back.
        self._engaged = self._owes_hold = False
        self._trip(Fault(cause=str(error)), now_ns)

    def _trip(self, fault: Fault, now_ns: int) -> None:
        if self._fault is None:
            state = self._feedback.latest
            self._guard.hold(state.position if now_ns - state.stamp_ns <= self._feedback_ns else None)
        self._fault = latch(self._fault, fault)
        self._motion = self._enabling_since_ns = None

    def _start(self, command: ArmCommand, now_ns: int) -> str | None:
        if command.action == "stop":
            self._trip(command.fault, now_ns)
            self._owes_hold |= self._released and self._feedback.powered
        elif command.action == "rest":
            self._motion = None
        elif command.action == "release":
            self._motion, self._engaged, self._released = None, False, self._engaged
        elif command.action == "clear":
            return self._clear(now_ns)
        elif command.action == "reset":
            return self._reset(self._pose_for(command), command.source, now_ns)
        else:
            return self._start_motion(command, now_ns)
        return None

    def _clear(self, now_ns: int) -> str | None:
        cause = self._fault_cause(now_ns)
        if self._is_gripper_error(cause):
            if not self._warned_of_reset:  # The operator saw only an earlier fault.
                self._warned_of_reset = True
                return f"The fault is not cleared yet, as {cause}; {_GRIPPER_WARNING}. Clear it again."
            cause = self._reset_gripper()
        if cause:
            return f"The fault cannot be cleared, as {cause}."
        self._fault, self._warned_of_reset = None, False
        return None

    def _reset_gripper(self) -> str | None:
        """Leaves the gripper as wide as it is. Returns why it could not be reset, if so."""
        try:
            self._arm.reset_gripper()
        except LinkError as error:
            return str(error)
        self._guard.start(np.append(self._guard.setpoint[:6], self._feedback.latest.position[6]))
        return None

    def _start_motion(self, command: ArmCommand, now_ns: int) -> str | None:
        if self._fault:
            return f"The arm stopped because {self._fault.cause}. Clear that first."
        if command.action == "enable":
            return None if self._phase != "off" else self._enable(now_ns)
        if self._phase != "holding":
            return (
                "The arm is off; enable it first."
                if self._phase == "off"
                else "The arm is busy; wait for it."
            )
        if command.source is not None:
            self._motion = Follow(
                self._guard,
                self._spec,
                command.source,
                now_ns,
                keep_grip=command.keep_grip,
                relative=command.relative,
            )
        else:
            try:
                self._motion = Move(self._guard, self._spec, self._pose_for(command), now_ns)
            except TripError as trip:
                return f"The way is not clear: {trip}. Lead the arm up and away first."
        return None

    def _pose_for(self, command: ArmCommand) -> Joints:
        if command.pose is not None:
            return np.array(command.pose)
        if command.action == "home":
            return np.append(self._spec.home_rad, self._guard.limits.clamp(self._spec.home)[6])
        return np.array([*self._spec.park_rad, self._guard.setpoint[6]])

    def _reset(self, pose: Joints, source: Source | None, now_ns: int) -> str | None:
        """The simulator is putting the arm at `pose`. It holds there, or follows `source` from there."""
        if not self._spec.is_simulated:
            return "Only a simulated arm can be reset."
        self._fault, self._motion, self._engaged, self._grips = None, None, True, True
        self._guard.start(pose)
        if source is not None:
            self._motion = Follow(self._guard, self._spec, source, now_ns - 1, keep_grip=False)
            self.set_target(source, JointSample(now_ns, self._guard.setpoint), now_ns)
        return None

    def _enable(self, now_ns: int) -> str | None:
        if cause := self._fault_cause(now_ns):
            return f"The arm cannot be enabled, as {cause}."
        if refusal := unfit_to_enable(self._feedback, self._guard.limits):
            return refusal
        self._enabling_since_ns, self._released = now_ns, False
        return None
