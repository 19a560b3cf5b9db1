"""One policy in one scene."""

from concurrent.futures import Executor

import numpy as np

from robot_stack.analysis.metrics.comparability import conditions_of
from robot_stack.analysis.metrics.rows import Attempt, number_of
from robot_stack.analysis.metrics.shortcut_score import attempt
from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.types import Joints
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.info import Outcome, Trial
from robot_stack.datasets.recorder import EpisodeRecorder, SessionContext
from robot_stack.design.plan import Slot
from robot_stack.design.suite import trial_slots
from robot_stack.policies.protocol import InvalidActionsError, Policy, offers_rtc
from robot_stack.robot.messages import Readings
from robot_stack.robot.success import SuccessDetector
from robot_stack.runtime.sessions.policy_runner import PolicyRunner

_STREAMS_WITHIN_S = 1


class Rollout:
    """Runs one trial. In the simulator it ends at the first success, as a policy never stops by itself."""

    def __init__(
        self,
        context: SessionContext,
        name: str,
        code: str,
        policy: Policy,
        slot: Slot,
        worker: Executor,
    ) -> None:
        spec = context.study.spec
        self._name, self.code, self.slot = name, code, slot
        self._context, self._policy = context, policy
        self._label = context.study.manifests.renamed(policy.manifest).label(slot.cell)
        self._decoy = spec.decoy_for(slot.cell)
        self._planned = len(trial_slots(spec))
        self.scene = spec.trial_scene(slot)
        self.ended = False
        self.outcome: Outcome | None = None
        """On a rig with an operator, it is theirs to give."""
        self.fault: str | None = None
        self.void: str | None = None
        """Why the trial does not count."""
        self._runner = PolicyRunner(context, name, policy, slot, worker)
        self._detector = SuccessDetector(self.scene)
        self._recorder: EpisodeRecorder | None = None
        self._states: list[Joints] = []
        self._now_ns = 0

    @property
    def is_whole(self) -> bool:
        return self._recorder is not None and self._recorder.has_all_streams

    @property
    def length_s(self) -> float:
        return (self._now_ns - self._recorder.start_ns) / NS_PER_S if self._recorder else 0.0

    @property
    def plan(self) -> Joints | None:
        """The action chunk that is running."""
        return None if self.ended else self._runner.plan

    def step(self, readings: Readings) -> Joints | None:
        if self.void is not None or (self.ended and self.is_whole):
            return None
        recorder = self._recorder = self._recorder or EpisodeRecorder(
            self._context, self.slot, readings, self._trial()
        )
        recorder.add(readings)
        self._now_ns = readings.now_ns
        self._detector.update(readings)
        self._states += [sample.position for sample in readings.states]

        # A slow server is not the policy's failure, so the trial's clock stands still for it.
        out_of_time = readings.now_ns - recorder.start_ns - self._runner.waited_ns >= to_ns(
            self._context.study.spec.trial_limit_s
        )
        if not self.ended and (self._detector.succeeded or out_of_time) and self.is_whole:
            self.ended = True
            if not self._context.rig.is_attended:
                self.outcome = "success" if self._detector.succeeded else "failure"
        if (
            self.ended
            and not self.is_whole
            and readings.now_ns - recorder.start_ns > to_ns(_STREAMS_WITHIN_S)
        ):
            self.void = "it ended before the arm and every camera had been heard"
        try:
            return None if self.ended else self._runner.step(readings)
        except InvalidActionsError as error:  # Were the trial run again, a policy could gain by failing.
            self.ended, self.outcome, self.fault = True, "failure", error.fault
            return None

    def keep(self) -> EpisodeFile:
        recorder, self._recorder = self._recorder, None
        assert recorder is not None
        assert self.outcome is not None
        recorder.trip = self.fault
        return recorder.keep(self.outcome, self._trial())

    def set_aside(self, reason: str) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder is not None:
            recorder.trip = recorder.trip or self.fault
            recorder.set_aside(reason, self._trial())

    def _trial(self) -> Trial:
        """As it stands so far."""
        manifest, rig = self._policy.manifest, self._context.rig
        floor_m, found = rig.arm.table_height_m, Attempt()
        if self._states and self.scene:
            found = attempt(rig.arm.kinematics, np.array(self._states), self.scene, self._decoy, floor_m)
        return Trial(
            policy=self._name,
            checkpoint=manifest.id,
            label=self._label,
            conditions=conditions_of(self._context.study.spec, self._context.rig),
            decoy=self._decoy,
            shortcut=number_of(found.score),
            fault=self.fault,
            delays_s=tuple(each / NS_PER_S for each in self._runner.delays_ns),
            rtc=offers_rtc(self._policy),
            waited_s=self._runner.waited_ns / NS_PER_S,
            table_height_m=floor_m,
            held_out_instruction=self.slot.held_out_instruction,
            planned=self._planned,
        )
