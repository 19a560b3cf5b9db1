"""Runs the trial suite on one or more policies. With several, the operator is never told which is running."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from string import ascii_uppercase

from robot_stack.analysis.metrics.stopping_rule import StoppingRule
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets.recorder import SessionContext, set_aside_leftovers
from robot_stack.design.plan import Slot
from robot_stack.design.suite import trial_slots
from robot_stack.policies.protocol import Policy
from robot_stack.robot.arm_messages import Fault
from robot_stack.robot.messages import EpisodeRequest, Readings, SessionOutput
from robot_stack.runtime.operator.status import QualityResult, SessionStatus, Stage
from robot_stack.runtime.sessions.protocol import Request
from robot_stack.runtime.sessions.rollout import PolicyError, Rollout
from robot_stack.runtime.sessions.trial_schedule import check_admissible, remaining_trials

_VERDICT = "Did it succeed? Press y or n, or r to void the trial and run it again."
_KEYS: dict[Stage, tuple[Request, ...]] = {
    "running": ("keep", "success", "failure", "redo"),
    "deciding": ("success", "failure", "redo"),
}


class EvaluationSession:
    """Runs the trials that are not on disk yet, so an interrupted evaluation resumes."""

    hint = "Running. Enter ends the trial, and Space stops the arm."

    def __init__(
        self, sitting: SessionContext, policies: Mapping[str, Policy], listener: Listener = ignore
    ) -> None:
        study, manifests = sitting.study, {name: policy.manifest for name, policy in policies.items()}
        check_admissible(study, sitting.rig, manifests)
        set_aside_leftovers(study, "trial")
        for manifest in manifests.values():
            study.manifests.keep(manifest)
        self._sitting, self._policies, self._listener = sitting, policies, listener
        self._worker = ThreadPoolExecutor(1) if sitting.rig.is_free_running else None
        self._remaining = deque(remaining_trials(study, policies, secret=sitting.id))
        self._total = len(trial_slots(study.spec)) * len(policies)
        self._referee = StoppingRule(study, manifests)
        self._cue = EpisodeRequest()
        self._laid_out: Slot | None = None
        self._verdict: QualityResult | None = None
        self._tell(self._referee.forecast())
        self._rollout = self._next("Starting")

    @property
    def briefing(self) -> str:
        assert self._rollout is not None
        rollout, number = self._rollout, self._total - len(self._remaining) + 1
        instruction = self._sitting.study.spec.instruction_for(rollout.slot.cell)
        verb = "The same scene again: put back" if rollout.slot == self._laid_out else "Lay out"
        return (
            f'Trial {number} of {self._total}, for {rollout.code}: {rollout.slot.cell}: "{instruction}"\n'
            f"{verb} {rollout.scene.describe()}."
        )

    @property
    def brief(self) -> SessionStatus:
        rollout, stage = self._rollout, self._stage
        progress = SessionStatus(
            activity="evaluate",
            done=self._total - len(self._remaining),
            total=self._total,
            stage=stage,
            verdict=self._verdict,
            stopping=self._referee.stopping,
        )
        if rollout is None:
            return progress
        spec, cell = self._sitting.study.spec, rollout.slot.cell
        return progress.model_copy(
            update={
                "keys": _KEYS.get(stage, ()) if self._sitting.rig.is_attended else (),
                "tags": dict(cell),
                "instruction": spec.instruction_for(cell),
                "camera": cell[spec.camera_factor],
                "scene": rollout.scene,
                "code": rollout.code,
                "is_repeat": rollout.slot == self._laid_out,
                "length_s": rollout.length_s,
            }
        )

    def request(self, request: Request) -> str | None:
        rollout = self._rollout
        if not self._sitting.rig.is_attended:
            return "The simulator judges these trials itself."
        if rollout is None or rollout.outcome is not None or rollout.void is not None:
            return "The trial is over."
        if request == "redo":
            rollout.ended, rollout.void = True, "the operator voided it"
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
        rollout.ended, rollout.fault = True, fault.cause
        if self._sitting.rig.is_attended and fault.blame in ("operator", "obstacle"):
            return
        if fault.blame in ("command", "obstacle"):
            rollout.outcome = "failure"
        else:
            rollout.void = f"the arm stopped because {fault.cause}"

    def step(self, readings: Readings) -> SessionOutput | None:
        target, rollout = None, self._rollout
        if rollout is not None and readings.cue.serial == self._cue.serial:
            try:
                target = rollout.step(readings)
            except RobotStackError as error:
                raise self._give_up(rollout, error) from None
            if rollout.ended and self._cue.source is not None:
                self._cue = self._cue.at_rest()
                if rollout.outcome is None and rollout.void is None:
                    self._listener(Progress(0, 0, _VERDICT, needs_operator=True))
            elif rollout.void is not None or (rollout.outcome is not None and rollout.is_whole):
                self._rollout = None
                self._rollout = self._next(self._store(rollout))
        return SessionOutput(self._cue, target) if self._rollout is not None else None

    def close(self) -> None:
        rollout, self._rollout = self._rollout, None
        if rollout is not None and rollout.outcome is not None and rollout.is_whole:
            rollout.keep()
        elif rollout is not None:
            rollout.set_aside(rollout.void or "the run ended during it")
        if self._worker is not None:
            self._worker.shutdown(wait=False, cancel_futures=True)

    @property
    def _stage(self) -> Stage:
        if (rollout := self._rollout) is None:
            return "done"
        return "saving" if rollout.outcome or rollout.void else "deciding" if rollout.ended else "running"

    def _store(self, rollout: Rollout) -> str:
        self._laid_out = rollout.slot
        if rollout.void is not None:
            rollout.set_aside(rollout.void)
            self._verdict = QualityResult(grade="not_kept", text=f"{rollout.void}, so it is run again")
            return f"Not counted, as {rollout.void}. This trial will be run again."
        self._referee.add(rollout.keep())
        self._remaining.popleft()
        self._verdict = QualityResult(grade="good", text=f"{rollout.code}: {rollout.outcome}")
        if self._remaining and self._remaining[0][1] != rollout.slot:
            self._tell(self._referee.ruling())
        return f"{rollout.code}: {rollout.outcome} at {rollout.slot.cell}"

    def _give_up(self, rollout: Rollout, error: RobotStackError) -> RobotStackError:
        """A server's address would tell which policy this was."""
        rollout.void = str(error)
        if len(self._policies) == 1 or not isinstance(error, PolicyError):
            return error
        return RobotStackError(
            f"The server of {rollout.code} failed, and its trial is void. "
            "`robot-stack doctor --policy URL` checks "
            "a server. `robot-stack report` has the cause, but also shows the results so far."
        )

    def _next(self, news: str) -> Rollout | None:
        done, attended = self._total - len(self._remaining), self._sitting.rig.is_attended
        self._listener(Progress(done, self._total, news, needs_operator=attended and self._cue.serial > 0))
        if not self._remaining:
            return None
        name, slot = self._remaining[0]
        rollout = Rollout(
            self._sitting, name, self._code(name, slot), self._policies[name], slot, self._worker
        )
        self._cue = self._cue.next(rollout.scene, "policy")
        return rollout

    def _code(self, name: str, slot: Slot) -> str:
        """Its place in this scene. A lasting name would let the operator learn a policy's manner."""
        count = len(self._policies)
        waiting = sum(other == slot for _, other in islice(self._remaining, count))
        return name if count == 1 else f"policy {ascii_uppercase[(count - waiting) % 26]}"

    def _tell(self, message: str | None) -> None:
        if message:
            self._listener(Progress(0, 0, message, self._sitting.rig.is_attended, is_record=True))
