"""Plays a policy's chunks of actions against the clock."""

from collections.abc import Callable
from dataclasses import dataclass

from robot_stack.core.clock import to_ns
from robot_stack.core.types import Joints
from robot_stack.data.steps import Observation
from robot_stack.policy.protocol import Policy


@dataclass(frozen=True)
class _Chunk:
    observed_ns: int
    actions: Joints


class ChunkExecutor:
    """Asks for a new chunk every `replan_steps`, and acts on it `delay_ns` after its observation.

    Until then the chunk before it runs on, and the new one's steps that pass meanwhile are dropped.
    """

    def __init__(self, policy: Policy, delay_ns: int) -> None:
        self._policy, self._delay_ns = policy, delay_ns
        self._period_ns = to_ns(1 / policy.manifest.rate_hz)
        self._running: _Chunk | None = None
        self._awaited: _Chunk | None = None

    def action(self, now_ns: int, observe: Callable[[], Observation]) -> Joints | None:
        """The target for this instant, or None when there is none and the arm should hold."""
        self._receive(now_ns)
        due = self._running is None or self._step(self._running, now_ns) >= self._policy.manifest.replan_steps
        if due and self._awaited is None:
            self._awaited = _Chunk(now_ns, self._policy.infer(observe()))
            self._receive(now_ns)
        if self._running is None or (step := self._step(self._running, now_ns)) >= len(self._running.actions):
            return None
        target: Joints = self._running.actions[step]
        return target

    def _receive(self, now_ns: int) -> None:
        if self._awaited is not None and now_ns - self._awaited.observed_ns >= self._delay_ns:
            self._running, self._awaited = self._awaited, None

    def _step(self, chunk: _Chunk, now_ns: int) -> int:
        """The nearest step, since ticks and steps need not line up to the nanosecond."""
        return (now_ns - chunk.observed_ns + self._period_ns // 2) // self._period_ns
