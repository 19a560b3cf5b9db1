"""Runs the trial suite on one or more policies."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.data.take import Sitting
from robot_stack.design.suite import trial_slots
from robot_stack.evaluate.rollout import Rollout
from robot_stack.evaluate.schedule import check_admissible, remaining_trials
from robot_stack.policy.protocol import Policy
from robot_stack.robot.control import Fault
from robot_stack.robot.messages import Cue, Orders, Readings
from robot_stack.robot.protocols import Request

_VERDICT = "Did it succeed? Press y or n, or r to run the trial again."


class EvaluationSession:
    """Runs the trials that are not on disk yet, so an interrupted evaluation resumes."""

    hint = "Running. Enter ends the trial, and Space stops the arm."

    def __init__(self, sitting: Sitting, policies: Mapping[str, Policy], listener: Listener = ignore) -> None:
        study = sitting.study
        check_admissible(study, sitting.rig, {name: policy.manifest for name, policy in policies.items()})
        self._sitting, self._policies, self._listener = sitting, policies, listener
        self._worker = ThreadPoolExecutor(1) if sitting.rig.is_free_running else None
        self._remaining = deque(remaining_trials(study, policies))
        self._total = len(trial_slots(study.spec)) * len(policies)
        self._cue = Cue()
        self._rollout = self._next("Starting")

    @property
    def briefing(self) -> str:
        assert self._rollout is not None
        rollout, number = self._rollout, self._total - len(self._remaining) + 1
        instruction = self._sitting.study.spec.instruction_for(rollout.slot.cell)
        return (
            f'Trial {number} of {self._total}, for {rollout.name}: {rollout.slot.cell}: "{instruction}"\n'
            f"Lay out {rollout.scene.describe()}."
        )

    def request(self, request: Request) -> str | None:
        rollout = self._rollout
        if not self._sitting.rig.is_attended:
            return "The twin judges these trials itself."
        if rollout is None or rollout.outcome is not None:
            return "The trial is over."
        if request == "redo":
            self._start_again(rollout, "Dropped")
        elif request == "success" or request == "failure":
            rollout.ended, rollout.outcome = True, request
        elif rollout.ended or request == "start":
            return _VERDICT
        else:
            rollout.ended = True
        return None

    def interrupt(self, fault: Fault) -> None:
        """A policy that trips the guard has failed. Were that trial run again, its rate would be too high."""
        rollout = self._rollout
        if rollout is None or rollout.ended:
            return
        asks = self._sitting.rig.is_attended and fault.blame in ("operator", "obstacle")
        if asks or fault.blame in ("command", "obstacle"):
            rollout.ended, rollout.fault = True, fault.cause
            rollout.outcome = None if asks else "failure"
        else:
            self._start_again(rollout, "Not counted")

    def step(self, readings: Readings) -> Orders | None:
        target, rollout = None, self._rollout
        if rollout is not None and readings.cue.serial == self._cue.serial:
            target = rollout.step(readings)
            if rollout.ended and self._cue.source is not None:
                self._cue = self._cue.at_rest()
                if rollout.outcome is None:
                    self._listener(Progress(0, 0, _VERDICT, needs_operator=True))
            elif rollout.outcome is not None and rollout.is_whole:
                self._rollout = None
                rollout.keep()
                self._remaining.popleft()
                self._rollout = self._next(f"{rollout.name}: {rollout.outcome} at {rollout.slot.cell}")
        return Orders(self._cue, target) if self._rollout is not None else None

    def close(self) -> None:
        rollout, self._rollout = self._rollout, None
        if rollout is not None and rollout.outcome is not None and rollout.is_whole:
            rollout.keep()
        elif rollout is not None:
            rollout.discard()
        if self._worker is not None:
            self._worker.shutdown(wait=False, cancel_futures=True)

    def _start_again(self, rollout: Rollout, news: str) -> None:
        rollout.discard()
        self._rollout = self._next(f"{news}: this trial will be run again.")

    def _next(self, news: str) -> Rollout | None:
        done, attended = self._total - len(self._remaining), self._sitting.rig.is_attended
        self._listener(Progress(done, self._total, news, needs_operator=attended and self._cue.serial > 0))
        if not self._remaining:
            return None
        name, slot = self._remaining[0]
        rollout = Rollout(self._sitting, name, self._policies[name], slot, self._worker)
        self._cue = self._cue.next(rollout.scene, "policy")
        return rollout
