"""Lets a policy drive and the operator take over (DAgger). Only what the operator drives is recorded."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.core.types import Joints
from robot_stack.datasets.info import Correction
from robot_stack.datasets.recorder import SessionContext, check_room
from robot_stack.design.cell import Cell
from robot_stack.policies.protocol import Policy
from robot_stack.robot.arm_messages import Fault
from robot_stack.robot.messages import EpisodeRequest, Readings, SessionOutput, Source
from robot_stack.robot.operator_input import Key
from robot_stack.robot.success import SuccessDetector
from robot_stack.runtime.operator.set_up import factors_to_change, set_up_text
from robot_stack.runtime.operator.status import SessionStatus, Stage
from robot_stack.runtime.sessions.correction_queue import CorrectionQueue
from robot_stack.runtime.sessions.correction_recorder import CorrectionRecorder
from robot_stack.runtime.sessions.demo_saver import DemoSaver, report_leftovers
from robot_stack.runtime.sessions.policy_runner import PolicyRunner

_BOUNCE_NS = to_ns(1)
"""A hand-back that comes sooner after the takeover is a pedal that was pressed twice in a hurry."""
_KEYS: dict[Stage, tuple[Key, ...]] = {
    "policy_driving": ("take_over", "keep"),
    "taking_over": ("hand_back", "keep"),
    "running": ("hand_back", "keep", "redo"),
    "handing_back": ("take_over", "keep"),
}
_HINTS: dict[Source | None, str] = {
    "policy": "The policy drives. t takes over, and Enter ends the rollout.",
    "teleop": "You drive. b saves and hands back, Enter saves and ends the rollout, and r discards.",
}


class CorrectionSession:
    """Runs `rollouts` rollouts of one policy. Each takeover in them becomes a demo of its own.

    The arm comes to rest between two drivers, and the demo is saved then. So nothing that the policy does
    afterwards can lose it. The session needs the study's `collect` lock.
    """

    def __init__(
        self,
        context: SessionContext,
        name: str,
        policy: Policy,
        queue: CorrectionQueue,
        rollouts: int,
        listener: Listener = ignore,
    ) -> None:
        self._context, self._spec, self._listener = context, context.study.spec, listener
        self._name, self._policy, self._queue, self._total = name, policy, queue, rollouts
        self.store = context.study.store
        self._worker = ThreadPoolExecutor(1)
        self._saver = DemoSaver(context.study, self._tell, asks=False)
        self._request = self._active = EpisodeRequest()
        """What the session asks for, and what the sequencer has put into effect."""
        self._runner: PolicyRunner | None = None
        self._recorder: CorrectionRecorder | None = None
        self._next_source: Source | None = None
        """Who drives once the arm has been told to rest. With nobody, the rollout is over."""
        self._is_resting = False
        """Whether the sequencer has seen the request to rest."""
        self._why_not_kept: str | None = None
        self._last_cell: Cell | None = None
        self._done = self._now_ns = self._since_ns = 0
        report_leftovers(context.study, self._tell)
        for note in queue.notes(name):
            self._tell(note)
        self._request_rollout()

    @property
    def title(self) -> str:
        task = f'{self._slot.cell}: "{self._spec.instruction_for(self._slot)}"'
        return f"Rollout {self._done + 1} of {self._total}, for {self._name}: {task}"

    @property
    def set_up(self) -> str:
        return set_up_text(self._spec, self._last_cell, self._slot.cell, self._request.scene)

    @property
    def hint(self) -> str:
        return _HINTS.get(self._request.source, "Saving.")

    @property
    def status(self) -> SessionStatus:
        stage = self._stage
        progress = SessionStatus(
            activity="correct",
            study=str(self._context.study.root),
            done=self._done,
            total=self._total,
            stage=stage,
            result=self._saver.result,
        )
        if stage == "done":
            return progress
        return progress.with_episode(
            self._context,
            self._slot,
            keys=_KEYS.get(stage, ()),
            scene=self._request.scene,
            code=self._name,
            changes=factors_to_change(self._spec, self._last_cell, self._slot.cell),
            length_s=self._recorder.length_s if self._recorder else 0.0,
        )

    def handle(self, key: Key) -> str | None:
        if key not in _KEYS.get(self._stage, ()):
            return self.hint
        if key == "hand_back" and self._now_ns - self._since_ns < _BOUNCE_NS:
            return f"You took over less than {_BOUNCE_NS / NS_PER_S:g} s ago, so the arm stays yours."
        if key == "take_over":
            self._since_ns = self._now_ns
            self._rest(then="teleop")
        else:
            self._rest(
                "policy" if key == "hand_back" else None, "the operator discarded it" * (key == "redo")
            )
        return None

    def interrupt(self, fault: Fault) -> None:
        """Ends the rollout. A correction that the operator had already ended is saved all the same."""
        if self._request.source is None:
            self._next_source = None
        else:
            if self._recorder and self._recorder.episode:
                self._recorder.episode.trip = fault.cause
            self._rest(None, f"the arm stopped because {fault.cause}")

    def step(self, readings: Readings) -> SessionOutput | None:
        self._now_ns, self._active, target = readings.now_ns, readings.request, None
        if self._request.source is not None:
            target = self._drive(readings) if self._active == self._request else None
        elif self._is_resting:
            self._save()
            self._move_on()
        else:
            self._is_resting = True  # This step's request stops the arm, and saving may take long.
        plan = self._runner.plan if self._runner else None
        return SessionOutput(self._request, target, plan=plan) if self._done < self._total else None

    def close(self) -> None:
        if self._request.source is not None:
            self._rest(None, "the run ended during it")
        self._save()
        self._worker.shutdown(wait=False, cancel_futures=True)

    @property
    def _stage(self) -> Stage:
        request = self._request
        if self._done == self._total:
            return "done"
        source, has_begun = request.source or self._next_source, self._active == request
        if source == "teleop":
            return "running" if has_begun else "taking_over"
        if source == "policy":
            return "policy_driving" if has_begun or not request.handovers else "handing_back"
        return "saving"

    def _drive(self, readings: Readings) -> Joints | None:
        self._detector.update(readings)
        context, slot = self._context, self._slot
        if self._request.source == "teleop":
            self._recorder = self._recorder or CorrectionRecorder(context, slot, self._correction)
            self._recorder.add(readings)
            return None
        self._runner = self._runner or PolicyRunner(context, self._name, self._policy, slot, self._worker)
        return self._runner.step(readings)

    def _rest(self, then: Source | None, why_not_kept: str = "") -> None:
        """The policy's chunks go with its runner, including one that is still on its way."""
        self._request, self._runner, self._is_resting = self._request.at_rest(), None, False
        self._next_source, self._why_not_kept = then, why_not_kept or None

    def _save(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder is None:
            return
        if recorder.episode is None:
            self._tell("You did not move the arm, so there is no correction to save.")
        elif self._why_not_kept or not recorder.episode.has_all_streams:
            self._saver.set_aside(recorder.episode, self._why_not_kept or "it was too short")
        else:
            self._saver.keep(recorder.episode, "success" if self._detector.succeeded else "unknown")

    def _move_on(self) -> None:
        if self._next_source is not None:
            self._request = self._request.handed_to(self._next_source)
            return
        self._done, self._last_cell = self._done + 1, self._slot.cell
        if self._done < self._total:
            self._request_rollout()
        else:
            self._listener(Progress(1, 1))

    def _request_rollout(self) -> None:
        """Its scene is drawn as a demo's, and so is never that of a trial."""
        check_room(self._context.study)
        self._slot = slot = self._queue.next_slot()
        request = self._request.next(self._spec.demo_scene(slot, self._done), "policy")
        self._request = request.with_positions(self._spec.positions_for(slot.cell)).with_handovers()
        self._detector = SuccessDetector(request.scene)
        self._correction = Correction(
            policy=self._name, checkpoint=self._policy.manifest.id, rollout=uuid.uuid4().hex
        )

    def _tell(self, message: str) -> None:
        self._listener(Progress(0, 0, message, needs_operator=True, is_record=True))
