"""The rig file's keys for the simulated arm and cameras."""

from pydantic import Field

from robot_stack.drivers.mujoco.arm import SimArm
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.config.camera import CameraSpec, Pixels, Viewpoint
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.kinematics import GRIPPER_OPEN_M
from robot_stack.robot.protocols import Arm, Camera
from robot_stack.robot.safety.guard import rig_limits


class SimArmSpec(ArmSpec):
    robot = "piper-twin"
    resets = True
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

    @property
    def has_depth(self) -> bool:
        return self.depth

    @property
    def calibration(self) -> Calibration:
        return self.calibration_at(self.width, self.height)

    def nominal_hz(self, tick_hz: float) -> float:
        return tick_hz

    def open(self, name: str, context: DeviceContext) -> Camera:
        from robot_stack.drivers.mujoco.camera import SimCamera

        return context.keep(SimCamera(self.calibration, context.sim, depth=self.depth))
