"""Stands in for the controller while a leader on the arm's own bus drives it. It transmits nothing."""

from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import ArmCommand, ArmStatus, ControlCycle, Fault, Phase, latch
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.messages import JointSample, Source
from robot_stack.robot.protocols import Arm
from robot_stack.robot.safety.controller import fault_cause

UNGUARDED = (
    "The leader drives the arm directly over their shared bus: limits, hold and the stop key cannot stop it."
)


class BusMonitor:
    """Reports the leader's targets as what was sent. While it is silent, its last one is repeated."""

    def __init__(self, arm: Arm, spec: ArmSpec) -> None:
        self._arm, self._spec = arm, spec
        self._feedback = arm.read()
        self._target: Joints | None = None
        self._following = False
        self._answer: tuple[int, str | None] = (0, None)
        self._fault: Fault | None = None

    @property
    def status(self) -> ArmStatus:
        phase: Phase = (
            "holding" if not self._following else "engaging" if self._target is None else "following"
        )
        answered, refusal = self._answer
        return ArmStatus(
            phase=phase,
            fault=self._fault,
            answered=answered,
            refusal=refusal,
            firmware=self._arm.firmware,
            power_cycles=self._feedback.power_cycles,
        )

    def execute(self, command: ArmCommand, now_ns: int) -> str | None:
        refusal = None
        if command.action in ("follow", "rest"):
            self._following = command.action == "follow" and self._fault is None
        elif command.action == "stop":
            self._trip(command.fault)
        elif command.action == "clear":
            cause = fault_cause(self._feedback, self._spec, now_ns)
            refusal = cause and f"The fault cannot be cleared, as {cause}."
            self._fault = self._fault if cause else None
        elif command.action != "heartbeat":
            refusal = "Only the leader can move the arm while they share a bus."
        if command.id and command.action != "heartbeat":
            self._answer = (command.id, refusal)
        return refusal

    def set_target(self, source: Source, target: JointSample, now_ns: int) -> None:
        """Nobody else has a say."""

    def step(self, now_ns: int) -> ControlCycle:
        feedback = self._feedback = self._arm.read()
        if feedback.overheard:
            self._target = feedback.overheard[-1].position
        if cause := fault_cause(feedback, self._spec, now_ns):
            self._trip(Fault(cause=cause, forced=feedback.forced))
        return ControlCycle(feedback, None if self._target is None else JointSample(now_ns, self._target))

    def close(self, now_ns: int) -> None:
        """The leader goes on driving."""

    def _trip(self, fault: Fault) -> None:
        self._fault, self._following = latch(self._fault, fault), False
