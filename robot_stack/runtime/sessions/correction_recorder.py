"""Records what the operator drives between taking over and handing back."""

from collections import deque

import numpy as np

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.types import Joints
from robot_stack.datasets.info import Correction
from robot_stack.datasets.recorder import EpisodeRecorder, SessionContext
from robot_stack.datasets.steps import IDLE_RAD, MARGIN_S
from robot_stack.design.plan import Slot
from robot_stack.robot.grasp import CLOSING_M
from robot_stack.robot.messages import Readings

_STILL: Joints = np.append(np.full(6, IDLE_RAD), CLOSING_M)


class CorrectionRecorder:
    """Starts just before the operator's first motion.

    Their hesitation is left out, because it would teach a policy to freeze just where it went wrong.
    """

    def __init__(self, context: SessionContext, slot: Slot, correction: Correction) -> None:
        self._context, self._slot, self._correction = context, slot, correction
        self._waiting: deque[Readings] = deque()
        self._held: Joints | None = None
        self.episode: EpisodeRecorder | None = None
        """None until the operator has moved the arm."""
        self.length_s = 0.0

    def add(self, readings: Readings) -> None:
        self._waiting.append(readings)
        if self.episode is None:
            while readings.now_ns - self._waiting[0].now_ns > to_ns(MARGIN_S):
                self._waiting.popleft()
            if not self._has_moved(readings):
                return
            first = self._waiting[0]
            self.episode = EpisodeRecorder(self._context, self._slot, first, correction=self._correction)
        while self._waiting:
            self.episode.add(self._waiting.popleft())
        self.length_s = (readings.now_ns - self.episode.start_ns) / NS_PER_S

    def _has_moved(self, readings: Readings) -> bool:
        if not readings.commands:
            return False
        self._held = readings.commands[0].position if self._held is None else self._held
        return bool((np.abs(readings.commands[-1].position - self._held) > _STILL).any())
