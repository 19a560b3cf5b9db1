"""Runs the trial suite on one or more policies. With several, the operator is never told which is running."""

from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from string import ascii_uppercase

from robot_stack.analysis.metrics.stopping_rule import StoppingRule
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets.recorder import SessionContext, set_aside_leftovers
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.design.suite import trial_slots
from robot_stack.drivers.mujoco.abilities import simulation_cautions
from robot_stack.policies.protocol import Policy
from robot_stack.robot.arm_messages import Fault
from robot_stack.robot.messages import EpisodeRequest, Readings, SessionOutput
from robot_stack.robot.operator_input import Key
from robot_stack.runtime.operator.set_up import factors_to_change, set_up_text, success_text
from robot_stack.runtime.operator.status import EpisodeResult, SessionStatus, Stage
from robot_stack.runtime.sessions.first_frames import FirstFrames
from robot_stack.runtime.sessions.policy_runner import PolicyError
from robot_stack.runtime.sessions.rollout import Rollout
from robot_stack.runtime.sessions.trial_schedule import check_admissible, remaining_trials

_JUDGE = "Did it succeed? Press y or n, or r to void the trial and run it again."
_KEYS: dict[Stage, tuple[Key, ...]] = {
    "running": ("keep", "success", "failure", "redo"),
    "deciding": ("success", "failure", "redo"),
}


class EvaluationSession:
    """Runs a list of trials, each a policy's name and a slot. `total` also counts those that are done."""

    hint = "Running. Enter ends the trial."

    def __init__(
        self,
        context: SessionContext,
        policies: Mapping[str, Policy],
        trials: Sequence[tuple[str, Slot]],
        total: int,
        rule: StoppingRule | None = None,
        listener: Listener = ignore,
    ) -> None:
        self._context, self._policies, self._listener = context, policies, listener
        self._remaining, self._total, self._rule = deque(trials), total, rule
        self.store = context.study.store
        self._worker = ThreadPoolExecutor(1)
        self._request = EpisodeRequest()
        self._laid_out: Slot | None = None
        self._first_frames = FirstFrames(context.study)
        self._result: EpisodeResult | None = None
        if context.rig.needs_simulator:
            for caution in simulation_cautions(
                context.study.spec, dict.fromkeys(slot.cell for _, slot in trials)
            ):
                self._tell(f"Caution: {caution}")
        self._tell(rule.forecast() if rule and trials else None)
        self._rollout = self._next("Starting")

    @classmethod
    def resume(
        cls, context: SessionContext, policies: Mapping[str, Policy], listener: Listener = ignore
    ) -> "EvaluationSession":
        """The session for the suite's trials that are not on disk yet. It needs the `evaluate` lock."""
        study, manifests = context.study, {name: policy.manifest for name, policy in policies.items()}
        for caution in check_admissible(study, context.rig, manifests):
            listener(Progress(0, 0, caution, needs_operator=True))
        set_aside_leftovers(study, "trial")
        for manifest in manifests.values():
            study.manifests.keep(manifest)
        trials = remaining_trials(study, policies, secret=context.id)
        total = len(trial_slots(study.spec)) * len(policies)
        renamed = {name: study.manifests.renamed(manifest) for name, manifest in manifests.items()}
        return cls(context, policies, trials, total, StoppingRule(study, renamed), listener)

    @property
    def title(self) -> str:
        assert self._rollout is not None
        cell, number = self._rollout.slot.cell, self._total - len(self._remaining) + 1
        instruction = self._context.study.spec.instruction_for(self._rollout.slot)
        return f'Trial {number} of {self._total}, for {self._rollout.code}: {cell}: "{instruction}"'

    @property
    def set_up(self) -> str:
        assert self._rollout is not None
        spec, rollout = self._context.study.spec, self._rollout
        again = "The same scene again. " * self._is_repeat(rollout.slot)
        text = set_up_text(spec, self._last_cell, rollout.slot.cell, rollout.scene)
        return again + text + self._first_frames.guidance

    @property
    def status(self) -> SessionStatus:
        rollout, stage = self._rollout, self._stage
        progress = SessionStatus(
            activity="evaluate",
            study=str(self._context.study.root),
            done=self._total - len(self._remaining),
            total=self._total,
            stage=stage,
            result=self._result,
            stopping=self._rule.stopping if self._rule else None,
        )
        if rollout is None:
            return progress
        return progress.with_episode(
            self._context,
            rollout.slot,
            keys=_KEYS.get(stage, ()) if self._context.rig.is_attended else (),
            scene=rollout.scene,
            first_trial=self._first_frames.trial_id,
            code=rollout.code,
            changes=factors_to_change(self._context.study.spec, self._last_cell, rollout.slot.cell),
            is_repeat=self._is_repeat(rollout.slot),
            length_s=rollout.length_s,
        )

    def handle(self, key: Key) -> str | None:
        rollout = self._rollout
        if not self._context.rig.is_attended:
            return "The simulator judges these trials itself."
        if rollout is None or rollout.outcome is not None or rollout.void is not None:
            return "The trial is over."
        if key == "redo":
            rollout.ended, rollout.void = True, "the operator voided it"
        elif key == "success" or key == "failure":
            rollout.ended, rollout.outcome = True, key
        elif rollout.ended:
            return self._question(rollout)
        else:
            rollout.ended = True
        return None

    def interrupt(self, fault: Fault) -> None:
        """A policy that trips the guard has failed. Were that trial run again, its rate would be too high."""
        rollout = self._rollout
        if rollout is None or rollout.ended:
            return
        rollout.ended, rollout.fault = True, fault.cause
        if self._context.rig.is_attended and fault.blame in ("operator", "obstacle"):
            return
        if fault.blame in ("command", "obstacle"):
            rollout.outcome = "failure"
        else:
            rollout.void = f"the arm stopped because {fault.cause}"

    def step(self, readings: Readings) -> SessionOutput | None:
        target, rollout = None, self._rollout
        if rollout is not None and readings.request.serial == self._request.serial:
            try:
                target = rollout.step(readings)
            except RobotStackError as error:
                raise self._give_up(rollout, error) from None
            if rollout.ended and self._request.source is not None:
                self._request = self._request.at_rest()
                if rollout.outcome is None and rollout.void is None:
                    self._listener(Progress(0, 0, self._question(rollout), needs_operator=True))
            elif rollout.void is not None or (rollout.outcome is not None and rollout.is_whole):
                self._rollout = None
                self._rollout = self._next(self._store(rollout))
        if self._rollout is None:
            return None
        is_blind = len(self._policies) > 1  # The length and the shape of a chunk would give its policy away.
        return SessionOutput(self._request, target, plan=None if is_blind else self._rollout.plan)

    def close(self) -> None:
        rollout, self._rollout = self._rollout, None
        if rollout is not None and rollout.outcome is not None and rollout.is_whole:
            self._store(rollout)
        elif rollout is not None:
            rollout.set_aside(rollout.void or "the run ended during it")
        self._worker.shutdown(wait=False, cancel_futures=True)

    @property
    def _stage(self) -> Stage:
        if (rollout := self._rollout) is None:
            return "saving" if self._remaining else "done"
        return "saving" if rollout.outcome or rollout.void else "deciding" if rollout.ended else "running"

    @property
    def _last_cell(self) -> Cell | None:
        return self._laid_out.cell if self._laid_out else None

    def _is_repeat(self, slot: Slot) -> bool:
        return self._laid_out is not None and (self._laid_out.cell, self._laid_out.index) == (
            slot.cell,
            slot.index,
        )

    def _question(self, rollout: Rollout) -> str:
        return success_text(self._context.study.spec, rollout.slot.cell) + _JUDGE

    def _store(self, rollout: Rollout) -> str:
        self._laid_out = rollout.slot
        if rollout.void is not None:
            rollout.set_aside(rollout.void)
            if self._rule:
                self._rule.reread_voids()
            self._result = EpisodeResult(grade="void", text=f"{rollout.void}, so it is run again")
            return f"Not counted, as {rollout.void}. This trial will be run again."
        trial = rollout.keep()
        self._first_frames.add(rollout.slot, trial)
        self._remaining.popleft()
        why = f"; the arm stopped because {rollout.fault}" if rollout.fault else ""
        self._result = EpisodeResult(grade=rollout.outcome, text=f"{rollout.code}: {rollout.outcome}{why}")
        if self._rule:
            self._rule.add(trial)
            if self._remaining and self._remaining[0][1] != rollout.slot:
                self._tell(self._rule.new_advice())
        return f"{rollout.code}: {rollout.outcome} at {rollout.slot.cell}{why}"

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
        done, attended = self._total - len(self._remaining), self._context.rig.is_attended
        self._listener(
            Progress(done, self._total, news, needs_operator=attended and self._request.serial > 0)
        )
        if not self._remaining:
            self._tell(self._rule.conclude() if self._rule else None)
            return None
        name, slot = self._remaining[0]
        rollout = Rollout(
            self._context, name, self._code(name, slot), self._policies[name], slot, self._worker
        )
        if attended and rollout.scene is None:
            self._first_frames.show(slot)
        positions = self._context.study.spec.positions_for(slot.cell)
        self._request = self._request.next(rollout.scene, "policy").with_positions(positions)
        return rollout

    def _code(self, name: str, slot: Slot) -> str:
        """Its place in this scene. A lasting name would let the operator learn a policy's manner."""
        count = len(self._policies)
        waiting = sum(other == slot for _, other in islice(self._remaining, count))
        return name if count == 1 else f"policy {ascii_uppercase[(count - waiting) % 26]}"

    def _tell(self, message: str | None) -> None:
        if message:
            self._listener(Progress(0, 0, message, self._context.rig.is_attended, is_record=True))
