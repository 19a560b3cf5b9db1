"""Sessions for a given list of slots, so that many processes can fill one study."""

from collections import deque
from collections.abc import Sequence

from robot_stack.core.errors import RobotStackError
from robot_stack.datasets.recorder import EpisodeRecorder, SessionContext
from robot_stack.design.plan import Slot
from robot_stack.design.scene import demo_scene
from robot_stack.policies.protocol import Policy
from robot_stack.robot.messages import EpisodeRequest, Readings, SessionOutput
from robot_stack.robot.success import SuccessDetector
from robot_stack.runtime.sessions.rollout import Rollout

_MAX_MISSES = 10


class Demos:
    """Records each slot with the scripted operator, in new scenes until it succeeds."""

    def __init__(self, sitting: SessionContext, slots: Sequence[Slot]) -> None:
        self._sitting, self._slots = sitting, deque(slots)
        self._cue, self._misses = EpisodeRequest(), 0
        self._take: EpisodeRecorder | None = None

    def step(self, readings: Readings) -> SessionOutput | None:
        if self._cue.source is None:
            if not self._slots:
                return None
            self._scene = demo_scene(self._sitting.study.spec, self._slots[0], self._misses)
            self._cue, self._watch = self._cue.next(self._scene, "teleop"), SuccessDetector(self._scene)
        else:
            take = self._take = self._take or EpisodeRecorder(
                self._sitting, self._slots[0], self._scene, readings.now_ns
            )
            take.add(readings)
            self._watch.update(readings)
            if not readings.playing:
                self._end(take)
        return SessionOutput(self._cue)

    def close(self) -> None:
        if self._take is not None:
            self._take.set_aside("the run ended during it")

    def _end(self, take: EpisodeRecorder) -> None:
        self._take, self._cue = None, self._cue.at_rest()
        if self._watch.succeeded:
            take.keep("success")
            self._slots.popleft()
            self._misses = 0
            return
        take.set_aside("the scripted operator missed")
        self._misses += 1
        if self._misses == _MAX_MISSES:
            raise RobotStackError(
                f"The scripted operator missed {_MAX_MISSES} times at {self._slots[0].cell}."
            )


class Trials:
    """Runs one policy in each slot."""

    def __init__(self, sitting: SessionContext, name: str, policy: Policy, slots: Sequence[Slot]) -> None:
        self._rollouts = (Rollout(sitting, name, name, policy, slot, None) for slot in slots)
        self._rollout: Rollout | None = None
        self._cue = EpisodeRequest()

    def step(self, readings: Readings) -> SessionOutput | None:
        if self._rollout is not None:
            target = self._rollout.step(readings)
            if not self._rollout.ended:
                return SessionOutput(self._cue, target)
            self._rollout.keep()
        self._rollout = next(self._rollouts, None)
        if self._rollout is None:
            return None
        self._cue = self._cue.next(self._rollout.scene, "policy")
        return SessionOutput(self._cue)

    def close(self) -> None:
        if self._rollout is not None:
            self._rollout.set_aside("the run ended during it")
