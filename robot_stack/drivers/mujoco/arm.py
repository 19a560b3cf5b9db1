"""The simulated arm, behind the same interface as a real one."""

from dataclasses import dataclass

from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import Feedback, Limits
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
