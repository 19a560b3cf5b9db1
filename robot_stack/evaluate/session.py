"""Runs the trial suite on one or more policies."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from robot_stack.core.clock import to_ns
from robot_stack.core.images import decode_jpeg
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.core.types import Joints
from robot_stack.data.info import Outcome, Trial
from robot_stack.data.steps import Observation, build_observation
from robot_stack.data.take import Sitting, Take
from robot_stack.design.plan import Slot
from robot_stack.design.scene import trial_scene
from robot_stack.design.suite import decoy_for, trial_slots
from robot_stack.evaluate.fairness import conditions_of
from robot_stack.evaluate.schedule import check_admissible, remaining_trials
from robot_stack.evaluate.scoring import shortcut_score
from robot_stack.policy.execution import ChunkExecutor
from robot_stack.policy.protocol import Policy
from robot_stack.robot.messages import Cue, Frame, Orders, Readings
from robot_stack.robot.success import SuccessWatch


class _Rollout:
    """One policy in one scene. It ends at the first success, as a policy never stops by itself."""

    def __init__(self, sitting: Sitting, name: str, policy: Policy, slot: Slot) -> None:
        spec = sitting.study.spec
        self.name, self.slot = name, slot
        self._sitting, self._policy = sitting, policy
        self._decoy = decoy_for(spec, slot.cell)
        self.scene = trial_scene(spec, slot, self._decoy)
        self.outcome: Outcome | None = None
        self._executor = ChunkExecutor(policy, to_ns(sitting.rig.inference_delay_s))
        self._watch = SuccessWatch(self.scene)
        self._take: Take | None = None
        self._states: list[Joints] = []
        self._frame: Frame | None = None

    def step(self, readings: Readings) -> Joints | None:
        take = self._take = self._take or Take(self._sitting, self.slot, self.scene, readings.now_ns)
        take.add(readings)
        self._watch.update(readings)
        self._states += [sample.position for sample in readings.states]
        frame = self._frame = next(reversed(readings.frames[take.camera]), self._frame)

        out_of_time = readings.now_ns - take.start_ns >= to_ns(self._sitting.study.spec.trial_limit_s)
        if (self._watch.succeeded or out_of_time) and take.has_all_streams:
            self._keep(take)
            return None
        if frame is None:
            return None

        def observe() -> Observation:
            size = self._policy.manifest.image_size
            return build_observation(decode_jpeg(frame.jpeg), self._states[-1], take.instruction, size)

        return self._executor.action(readings.now_ns, observe)

    def discard(self) -> None:
        if self._take is not None:
            self._take.discard()

    def _keep(self, take: Take) -> None:
        manifest = self._policy.manifest
        trial = Trial(
            policy=self.name,
            checkpoint=manifest.id,
            label=manifest.label(self.slot.cell),
            conditions=conditions_of(self._sitting.study.spec, self._sitting.rig),
            decoy=self._decoy,
            shortcut=shortcut_score(np.array(self._states), self.scene, self._decoy),
        )
        self._take = None
        self.outcome = "success" if self._watch.succeeded else "failure"
        take.keep(self.outcome, trial)


class EvaluationSession:
    """Runs the trials that are not on disk yet, so an interrupted evaluation resumes."""

    def __init__(self, sitting: Sitting, policies: Mapping[str, Policy], listener: Listener = ignore) -> None:
        study = sitting.study
        check_admissible(study, sitting.rig, {name: policy.manifest for name, policy in policies.items()})
        self._sitting, self._policies, self._listener = sitting, policies, listener
        self._remaining = deque(remaining_trials(study, policies))
        self._total = len(trial_slots(study.spec)) * len(policies)
        self._cue = Cue()
        self._rollout = self._next("Starting")

    def step(self, readings: Readings) -> Orders | None:
        target = None
        if self._rollout is not None and readings.cue.serial == self._cue.serial:
            rollout = self._rollout
            target = rollout.step(readings)
            if rollout.outcome is not None:
                self._rollout = self._next(f"{rollout.name}: {rollout.outcome} at {rollout.slot.cell}")
        return Orders(self._cue, target) if self._rollout is not None else None

    def close(self) -> None:
        if self._rollout is not None:
            self._rollout.discard()
            self._rollout = None

    def _next(self, news: str) -> _Rollout | None:
        self._listener(Progress(self._total - len(self._remaining), self._total, news))
        if not self._remaining:
            return None
        name, slot = self._remaining.popleft()
        rollout = _Rollout(self._sitting, name, self._policies[name], slot)
        self._cue = self._cue.next(rollout.scene, "policy")
        return rollout
