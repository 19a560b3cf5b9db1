"""Executes a policy's action chunks in time with the clock."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

import numpy as np

from robot_stack.core.clock import to_ns
from robot_stack.core.types import Joints
from robot_stack.datasets.observations import Observation
from robot_stack.policies.protocol import Policy, offers_rtc, predict

_DELAY_WINDOW = 10
"""The next inference delay is expected to be the longest of this many recent ones."""


@dataclass(frozen=True)
class _Chunk:
    observed_ns: int
    start_ns: int
    """When its first step is due."""
    actions: Future[Joints]


class ChunkExecutor:
    """Runs one policy for one trial: it resets the policy, and requests a chunk every `replan_steps`.

    The running chunk continues until the new one arrives. The new chunk's steps that have passed by then are
    dropped. A policy that offers real-time chunking is also sent the rest of the running chunk.

    Joint angles are interpolated between steps, so the policy may have any rate. Without a `worker`,
    inference blocks, and its chunk takes effect `delay_ns` after the observation. With one, inference runs
    there, and its chunk takes effect on return.
    """

    def __init__(self, policy: Policy, delay_ns: int, worker: Executor | None = None) -> None:
        self._policy, self._delay_ns, self._worker = policy, 0 if worker else delay_ns, worker
        self._period_ns, self._joints = to_ns(1 / policy.manifest.rate_hz), policy.manifest.joints
        self._running: _Chunk | None = None
        self._pending: _Chunk | None = None
        self.delays_ns: list[int] = []
        """From each observation to the instant at which its chunk took over."""

    @property
    def plan(self) -> Joints | None:
        """All steps of the running chunk. It is the same array until the next chunk takes over."""
        return self._running.actions.result(0) if self._running else None

    def action(self, now_ns: int, observe: Callable[[], Observation]) -> Joints | None:
        """The target for this instant, or None when there is none and the arm should hold."""
        self._receive(now_ns)
        due = self._running is None or self._step(self._running, now_ns) >= self._policy.manifest.replan_steps
        if due and self._pending is None:
            self._pending = _Chunk(now_ns, now_ns, self._infer(self._with_tail(observe(), now_ns)))
            self._receive(now_ns)
        if self._running is None:
            return None
        actions, step = self._running.actions.result(0), self._step(self._running, now_ns)
        if step >= len(actions):
            return None
        place = (now_ns - self._running.start_ns) / self._period_ns
        return self._joints.interpolate(place, np.arange(float(len(actions))), actions, step)

    def _with_tail(self, observation: Observation, now_ns: int) -> Observation:
        if self._running is None or not offers_rtc(self._policy):
            return observation
        tail = self._running.actions.result(0)[self._step(self._running, now_ns) :]
        delay_steps = -(-max(self.delays_ns[-_DELAY_WINDOW:]) // self._period_ns)
        tail = self._policy.manifest.conventions.to_policy(tail)
        return replace(observation, tail=tail, delay_steps=delay_steps + 1) if len(tail) else observation

    def _infer(self, observation: Observation) -> Future[Joints]:
        is_first = self._running is None

        def infer() -> Joints:
            if is_first:  # On the worker, so that it follows any call that the last trial left running.
                self._policy.reset()
            return predict(self._policy, observation)

        if self._worker is not None:
            return self._worker.submit(infer)
        done: Future[Joints] = Future()
        done.set_result(infer())
        return done

    def _receive(self, now_ns: int) -> None:
        pending = self._pending
        if pending is not None and pending.actions.done() and now_ns - pending.observed_ns >= self._delay_ns:
            start_ns = pending.observed_ns + (self._held_ns(pending, now_ns) if self._worker else 0)
            self._running, self._pending = replace(pending, start_ns=start_ns), None
            self.delays_ns.append(now_ns - pending.observed_ns)

    def _held_ns(self, pending: _Chunk, now_ns: int) -> int:
        """How long the arm was held while it waited for this chunk. That time uses up none of its steps."""
        ran_until_ns = pending.observed_ns
        if self._running is not None:
            end_ns = self._running.start_ns + (len(self._running.actions.result(0)) - 1) * self._period_ns
            ran_until_ns = max(ran_until_ns, end_ns)
        return max(0, now_ns - ran_until_ns)

    def _step(self, chunk: _Chunk, now_ns: int) -> int:
        """The nearest step, since ticks and steps need not line up to the nanosecond."""
        return (now_ns - chunk.start_ns + self._period_ns // 2) // self._period_ns
