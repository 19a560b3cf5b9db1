"""Gets the arm's targets from a policy, for a trial or between two corrections."""

from concurrent.futures import Executor
from functools import partial

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Joints
from robot_stack.datasets.recorder import SessionContext
from robot_stack.design.plan import Slot
from robot_stack.policies.execution import ChunkExecutor
from robot_stack.policies.protocol import InvalidActionsError, Policy
from robot_stack.robot.messages import Readings
from robot_stack.runtime.sessions.recent_readings import RecentReadings

_MOST_WAIT_S = 30


class PolicyError(RobotStackError):
    """Its message may say which policy it is about."""


class PolicyRunner:
    """A new one resets the policy, and knows no observation or chunk from before it was made."""

    def __init__(
        self, context: SessionContext, name: str, policy: Policy, slot: Slot, worker: Executor
    ) -> None:
        spec = context.study.spec
        self._name, renames = name, context.study.log.renames()
        self._instruction = renames.instruction_as_trained(
            spec.instruction_for(slot), slot.cell, policy.manifest
        )
        delay_s = context.rig.pacing(spec.rate_hz).inference_delay_s
        self._is_real_time = delay_s is None
        self._executor = ChunkExecutor(policy, to_ns(delay_s or 0), worker if self._is_real_time else None)
        self._recent = RecentReadings(policy.manifest, context.image_slots(slot.cell))
        self._timeout_ns = to_ns(context.rig.arm.command_timeout_s)
        self._last_ns = self._heard_ns = self._unanswered_ns = self._late_ns = 0

    @property
    def waited_ns(self) -> int:
        """How long the arm has held in real time, because the policy or one of our nodes was late."""
        return self._unanswered_ns + self._late_ns

    @property
    def delays_ns(self) -> list[int]:
        return self._executor.delays_ns

    @property
    def plan(self) -> Joints | None:
        return self._executor.plan

    def step(self, readings: Readings) -> Joints | None:
        """The target for this turn, or None if the arm should hold."""
        elapsed_ns, self._last_ns = readings.now_ns - (self._last_ns or readings.now_ns), readings.now_ns
        self._heard_ns = readings.now_ns if readings.states else self._heard_ns or readings.now_ns
        if self._is_real_time and max(elapsed_ns, readings.now_ns - self._heard_ns) > self._timeout_ns:
            # This node or the arm's was held up, so the arm paused. The chunk resumes from where it was.
            self._late_ns, elapsed_ns = self._late_ns + elapsed_ns, 0
        self._recent.add(readings)
        if not self._recent.is_complete:
            return None
        try:
            observe = partial(self._recent.observation, self._instruction)
            target = self._executor.action(readings.now_ns - self._late_ns, observe)
        except InvalidActionsError:
            raise
        except RobotStackError as error:
            raise PolicyError(str(error)) from None
        if target is None and self._is_real_time:
            self._unanswered_ns += elapsed_ns
        if self._unanswered_ns > to_ns(_MOST_WAIT_S):
            raise PolicyError(
                f"The policy {self._name!r} left the arm without actions for {_MOST_WAIT_S} s, so this "
                "rollout does not count; check its server with `robot-stack doctor --policy URL`."
            )
        return target
