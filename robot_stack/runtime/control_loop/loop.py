"""One turn of the arm's control loop, and what goes into it and comes out of it."""

from dataclasses import dataclass

from robot_stack.core.clock import Clock
from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import ArmCommand, ArmStatus, ControlCycle
from robot_stack.robot.messages import JointSample, Source
from robot_stack.robot.safety.bus_monitor import BusMonitor
from robot_stack.robot.safety.controller import ArmController


@dataclass(frozen=True)
class Target:
    source: Source
    sample: JointSample


@dataclass(frozen=True)
class Report:
    """What happened in one turn."""

    stamp_ns: int
    cycle: ControlCycle
    status: ArmStatus


@dataclass(frozen=True)
class Answer:
    """The result of a command."""

    refusal: str | None


@dataclass(frozen=True)
class Servos:
    """Where an emulated arm drives the simulator's servos."""

    setpoint: Joints


class ControlLoop:
    """Takes a turn when it is asked to. `ControlProcess` has the same methods, and keeps its own time."""

    def __init__(self, controller: ArmController | BusMonitor, clock: Clock) -> None:
        self._controller, self._clock = controller, clock

    def set_target(self, target: Target) -> None:
        self._controller.set_target(target.source, target.sample, self._clock.now_ns())

    def send(self, command: ArmCommand) -> None:
        self.call(command)

    def call(self, command: ArmCommand) -> str | None:
        """Starts on a command, or says why not."""
        return self._controller.execute(command, self._clock.now_ns())

    def reports(self) -> list[Report]:
        now_ns = self._clock.now_ns()
        return [Report(now_ns, self._controller.step(now_ns), self._controller.status)]

    def close(self) -> None:
        """Leaves the arm holding where it is."""
        self._controller.close(self._clock.now_ns())
