"""The simulated arm, and the rig file's keys for it and for the simulated cameras."""

from dataclasses import dataclass

from pydantic import Field, model_validator

from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import Feedback, Limits
from robot_stack.robot.calibration import AnyCalibration
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.config.camera import CameraSpec, Pixels
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.viewpoint import Viewpoint
from robot_stack.robot.kinematics import GRIPPER_OPEN_M, Chain
from robot_stack.robot.protocols import Arm, Camera
from robot_stack.robot.safety.guard import rig_limits
from robot_stack.robot.sim_state import SimHandle


@dataclass(frozen=True)
class SimArm:
    limits: Limits
    sim: SimHandle
    firmware = ""

    def read(self) -> Feedback:
        state = self.sim.state().joints
        return Feedback(states=[state], latest=state, heard_ns=state.stamp_ns, powered=True, mode="CAN")

    def enable(self) -> None:
        """Its motors are always on."""

    def send(self, setpoint: Joints) -> Joints:
        self.sim.drive(setpoint)
        return setpoint

    def reset_gripper(self) -> None:
        """Its gripper has no errors."""


class SimArmSpec(ArmSpec):
    robot = "piper-twin"
    is_simulated = True
    max_opening_m: float = Field(default=GRIPPER_OPEN_M, gt=0, le=GRIPPER_OPEN_M)
    max_speed_rad_s: float = Field(default=3.0, gt=0, le=3.0)
    max_lead_rad: float = Field(default=1.0, ge=0.05, le=1.0)
    """More than a PIPER's, because one setpoint covers a whole tick. This limit only slows the arm."""

    def open(self, context: DeviceContext, *, watching: bool) -> Arm:
        return SimArm(rig_limits(self), context.sim)


class SimCameraSpec(CameraSpec, Viewpoint):
    width: Pixels = 320
    height: Pixels = 240
    depth: bool = False

    @model_validator(mode="after")
    def _has_a_place(self) -> "SimCameraSpec":
        self.check_mount(self.is_on_wrist)
        return self

    @property
    def has_depth(self) -> bool:
        return self.depth

    def known_calibration(self, arm: Chain, position: str | None = None) -> AnyCalibration:
        if self.is_on_wrist:
            return self.on_wrist(arm, self.width, self.height)
        return self.calibration_at(self.width, self.height, position)

    def nominal_hz(self, tick_hz: float) -> float:
        return tick_hz

    def open(self, name: str, context: DeviceContext) -> Camera:
        from robot_stack.drivers.mujoco.camera import SimCamera

        return context.keep(SimCamera(name, self, context.rig.simulated_arm, context.sim))
