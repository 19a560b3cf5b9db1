"""The PIPER's driver."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from robot_stack.core.clock import Clock
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.types import Joints
from robot_stack.drivers.piper import health, ids
from robot_stack.drivers.piper.can_link import CanLink
from robot_stack.drivers.piper.decoder import FrameDecoder
from robot_stack.drivers.piper.gripper import Gripper
from robot_stack.drivers.piper.handshake import FEEDBACK_MOVED_FIX, Handshake
from robot_stack.drivers.piper.model_check import NO_POSE, WINDOW, ModelCheck
from robot_stack.drivers.piper.port import Port
from robot_stack.drivers.piper.power_cycles import PowerCycleCounter
from robot_stack.drivers.piper.spec import PiperArmSpec
from robot_stack.robot.arm_messages import Feedback, Limits, LinkError
from robot_stack.robot.firmware import zero_offset
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import JointSample
from robot_stack.robot.safety.guard import rig_limits

_CAN_CONTROL, _JOINT_MOVES, _FULL_SPEED = 1, 1, 100
_POSITION_SPEED, _HIGH_FOLLOW = 0x00, 0xAD


class PiperArm:
    """A PIPER on a CAN interface. It sends only queries until `enable` or `send` is called.

    The constructor connects and waits for fresh feedback. With `watching`, a leader arm commands the bus: the
    driver then sends nothing, and `firmware` must be given because it cannot be queried.
    """

    def __init__(
        self,
        port: Port,
        spec: PiperArmSpec,
        clock: Clock,
        firmware: str | None = None,
        *,
        watching: bool = False,
    ) -> None:
        self._spec, self._clock = spec, clock
        with ExitStack() as stack:
            self.link = CanLink(port, clock)
            stack.callback(self.link.close)
            self._decoder = FrameDecoder(self.link)
            self._power_cycles = PowerCycleCounter(self.link.sdk)
            handshake = Handshake(self.link, self._decoder, clock)
            handshake.wait_for_feedback()
            self.firmware = firmware if watching and firmware else handshake.firmware()
            self._offset = zero_offset(self.firmware)
            if firmware and (zero_offset(firmware) != self._offset).any():
                raise InputError(
                    f"The arm has the firmware {self.firmware}, "
                    "whose joint zeros are 2 degrees from those of "
                    f"{firmware}; correct teleop.firmware in the rig file. "
                    "Demos recorded with it are off by that."
                )
            self.model_check = ModelCheck(spec.model, self._offset, firmware_is_assumed=watching)
            self._refuse_another_model()
            self._gripper = Gripper(self.link.sdk, spec.grip_nm, clock.now_ns())
            self.stroke_m = None if watching else handshake.stroke_m()
            self.limits = rig_limits(spec)
            if self.stroke_m is not None:
                self.limits = self._intersect(handshake.limits(self.stroke_m))
            stack.pop_all()

    def read(self) -> Feedback:
        states, overheard = self._decoder.read()
        sdk, stamps_ns = self.link.sdk, self._decoder.stamps_ns
        latest = self._decoder.latest
        assert latest is not None
        self._power_cycles.update([state.stamp_ns for state in states], stamps_ns)
        self._compare_models()
        powered = health.is_powered(sdk)
        gripper_faults = self._gripper.faults(self._clock.now_ns(), arm_is_powered=powered)
        return Feedback(
            states=list(map(self._with_zero_offset, states)),
            latest=self._with_zero_offset(latest),
            heard_ns=min(latest.stamp_ns, stamps_ns[ids.STATUS], stamps_ns[ids.GRIPPER]),
            powered=powered,
            mode=health.mode_of(sdk),
            faults=[*filter(None, [self.model_check.mismatch]), *health.faults_of(sdk), *gripper_faults],
            gripper_faults=gripper_faults,
            overheard=list(map(self._with_zero_offset, overheard)),
            overheard_ns=self._decoder.overheard_ns,
            other_sender_ns=self.link.other_sender.seen_ns,
            link_error=self.link.trouble,
            silence_fix=self._silence_fix(latest),
            forced=health.is_forced(sdk),
            power_cycles=self._power_cycles.count,
        )

    def enable(self) -> None:
        with self.link.sending() as sdk:
            sdk.EnablePiper()  # Its return value is ignored, as it comes from earlier feedback.

    def send(self, setpoint: Joints) -> Joints:
        """Checks, clamps and rounds the whole setpoint before any frame goes out. Returns what was sent."""
        if setpoint.shape != (len(JOINT_NAMES),) or not np.isfinite(setpoint).all():
            raise LinkError("a setpoint was not seven finite numbers, and was not sent")
        lower, upper = ((each - self._offset) * ids.COUNTS for each in (self.limits.lower, self.limits.upper))
        wanted = (self.limits.clamp(setpoint) - self._offset) * ids.COUNTS
        counts = np.clip(np.rint(wanted), np.ceil(lower - 1e-6), np.floor(upper + 1e-6))
        *angles, width = map(int, counts)
        following = _HIGH_FOLLOW if self._spec.high_follow else _POSITION_SPEED
        with self.link.sending() as sdk:
            sdk.MotionCtrl_2(_CAN_CONTROL, _JOINT_MOVES, _FULL_SPEED, following)
            sdk.JointCtrl(*angles)
            self._gripper.send(width, self._clock.now_ns())
        return np.asarray(counts / ids.COUNTS + self._offset)

    def reset_gripper(self) -> None:
        assert self._decoder.latest is not None
        width = round(self.limits.clamp(self._decoder.latest.position)[6] * ids.COUNTS[6])
        with self.link.sending():
            self._gripper.reset(width, self._clock.now_ns())

    def close(self) -> None:
        """Closes the CAN link. The arm stays powered and holds its last target."""
        self.link.close()

    def _refuse_another_model(self) -> None:
        if not self._spec.check_model:
            self._decoder.flange_samples = None
            return
        if self._decoder.flange_samples:
            self.model_check.compare(self._decoder.flange_samples)
        if self.model_check.error_m is None:
            raise RobotStackError(NO_POSE)
        if self.model_check.mismatch:
            raise InputError(f"The arm on {self.link.name} cannot be used, as {self.model_check.mismatch}.")

    def _compare_models(self) -> None:
        samples = self._decoder.flange_samples
        if self.model_check.is_settled:
            self._decoder.flange_samples = None
        elif samples is not None and len(samples) == WINDOW:
            self.model_check.compare(samples)
            samples.clear()

    def _silence_fix(self, latest: JointSample) -> str:
        if self.link.moved_ns is not None and self.link.moved_ns > latest.stamp_ns:
            return FEEDBACK_MOVED_FIX
        return self.link.replug_advice if self.link.error else Feedback.silence_fix

    def _with_zero_offset(self, sample: JointSample) -> JointSample:
        return JointSample(sample.stamp_ns, sample.position + self._offset, sample.current_a)

    def _intersect(self, own: Limits) -> Limits:
        limits = self.limits & replace(own, lower=own.lower + self._offset, upper=own.upper + self._offset)
        for index in np.flatnonzero(limits.lower >= limits.upper):
            raise InputError(
                f"The arm allows {JOINT_NAMES[index]} from {own.lower[index]:.2f} to "
                f"{own.upper[index]:.2f} rad, "
                "which the rig file rules out; correct its lower_rad and upper_rad."
            )
        return limits
