"""Records demos, one episode at a time."""

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets.info import Outcome
from robot_stack.datasets.recorder import EpisodeRecorder, SessionContext, check_room
from robot_stack.design.cell import Cell
from robot_stack.design.plan import Slot
from robot_stack.drivers.mujoco.abilities import simulation_cautions
from robot_stack.robot.arm_messages import Fault
from robot_stack.robot.messages import EpisodeRequest, Readings, SessionOutput
from robot_stack.robot.operator_input import Key
from robot_stack.robot.success import SuccessDetector
from robot_stack.runtime.operator.set_up import factors_to_change, set_up_text, success_text
from robot_stack.runtime.operator.status import SessionStatus, Stage
from robot_stack.runtime.sessions.demo_queue import FixedQueue, PlanQueue
from robot_stack.runtime.sessions.demo_saver import DemoSaver

_SHORTEST_EPISODE_S = 0.5
"""A `keep` that comes sooner is a key that bounced."""
_REPLAN_NS = to_ns(0.5)
"""How often a session that waits for the operator looks for changes to the study."""
_OFFER = "Press r to redo it, or Enter to keep it all the same."
_REDONE = "the operator redid it"


class CollectionSession:
    """Asks for the next demo's scene, and records until the operator presses `keep` or `redo`.

    With `auto` it keeps each demo in which the scripted operator succeeded. It records the slots of
    `queue`, or by default the study's plan until the study holds `count` demos.
    """

    def __init__(
        self,
        context: SessionContext,
        *,
        auto: bool,
        count: int | None = None,
        listener: Listener = ignore,
        queue: FixedQueue | None = None,
    ) -> None:
        self._context, self._spec, self._auto, self._listener = context, context.study.spec, auto, listener
        self.store = context.study.store
        self._queue = queue or PlanQueue(context, count, self._tell)
        self._saver = DemoSaver(context.study, self._tell, asks=not auto)
        self._request = EpisodeRequest()
        self._recorder: EpisodeRecorder | None = None
        self._ended = False
        """The episode is stored at the next step, when the arm is no longer being commanded."""
        self._why_not_kept: str | None = None
        self._key: Key | None = None
        """`keep` or `redo`, until a step has acted on it."""
        self._attempt = self._replan_ns = 0
        self._last_cell: Cell | None = None
        """That of this run's latest episode, which is still set up."""
        if context.rig.needs_simulator and queue is None:
            for caution in simulation_cautions(self._spec, context.study.plan().wanted):
                self._tell(f"Caution: {caution}")
        self._running = self._request_demo(self._queue.next_slot())

    @property
    def title(self) -> str:
        instruction = self._spec.instruction_for(self._slot)
        return f'Demo {self._queue.done + 1} of {self._queue.goal}: {self._slot.cell}: "{instruction}"'

    @property
    def set_up(self) -> str:
        return set_up_text(self._spec, self._last_cell, self._slot.cell, self._request.scene)

    @property
    def hint(self) -> str:
        if self._saver.undecided:
            return _OFFER
        return (
            f"{success_text(self._spec, self._slot.cell)}Recording. Enter keeps the episode, and r redoes it."
        )

    @property
    def status(self) -> SessionStatus:
        queue, stage = self._queue, self._stage
        progress = SessionStatus(
            activity="collect",
            study=str(self._context.study.root),
            done=queue.done,
            total=queue.goal,
            stage=stage,
            result=self._saver.result,
        )
        if stage == "done":
            return progress
        return progress.with_episode(
            self._context,
            self._slot,
            keys=() if self._auto or stage == "saving" else ("keep", "redo"),
            scene=self._request.scene,
            changes=factors_to_change(self._spec, self._last_cell, self._slot.cell),
            length_s=self._length_s,
            script=self._script if stage == "running" else "",
        )

    def handle(self, key: Key) -> str | None:
        if self._auto:
            return "This run is automatic; start it without --auto to decide each episode."
        if key not in ("keep", "redo"):
            return "A demo is not judged; keep or redo it."
        if self._stage in ("saving", "done"):
            return "No episode is running; start one."
        if key == "keep" and self._length_s < _SHORTEST_EPISODE_S:
            return "The episode has only just begun, and goes on."
        self._key = key
        return None

    def interrupt(self, fault: Fault) -> None:
        if self._ended or self._saver.undecided:
            return
        if self._recorder is not None:
            self._recorder.trip = fault.cause
        self._cut_short(f"the arm stopped because {fault.cause}")

    def step(self, readings: Readings) -> SessionOutput | None:
        if self._ended:
            self._store()
            self._move_on()
        elif self._saver.undecided:
            if self._key:
                self._why_not_kept = _REDONE if self._key == "redo" else None
                self._saver.decide(keep=self._key == "keep")
                self._move_on()
        elif self._running and readings.request.serial == self._request.serial:
            self._record(readings)
        elif self._running and readings.awaits_operator and readings.now_ns >= self._replan_ns:
            self._replan_ns = readings.now_ns + _REPLAN_NS
            self._follow_plan()
        return SessionOutput(self._request) if self._running else None

    def close(self) -> None:
        if self._recorder is not None:
            if not self._ended:
                self._cut_short("the run ended during it")
            self._store()
        elif self._key == "redo":
            self._saver.decide(keep=False)

    @property
    def _stage(self) -> Stage:
        if not self._running:
            return "done"
        return "saving" if self._ended or self._key else "deciding" if self._saver.undecided else "running"

    @property
    def _outcome(self) -> Outcome:
        """Where the simulator cannot tell, a demo that the operator keeps is a success."""
        return "success" if self._detector.succeeded or not self._detector.can_tell else "failure"

    def _tell(self, message: str) -> None:
        self._listener(Progress(0, 0, message, needs_operator=not self._auto, is_record=True))

    def _follow_plan(self) -> None:
        """Takes up a reject, a retag or a bridge that was made while the operator had yet to start."""
        queue, before = self._queue, (self._queue.done, self._queue.goal, self._slot)
        slot = queue.next_slot()
        if (queue.done, queue.goal, slot) != before:
            self._tell(f"The study has changed, and {queue.done} of {queue.goal} demos are now recorded.")
        if slot != self._slot:
            self._attempt = 0
            self._running = self._request_demo(slot)

    def _request_demo(self, slot: Slot | None) -> bool:
        """Asks for the next demo's scene, and says whether there is one."""
        queue = self._queue
        if slot is None:
            self._listener(Progress(1, 1))
            return False
        check_room(self._context.study)
        self._slot, self._length_s, self._playing, self._script = slot, 0.0, False, ""
        self._request = self._request.next(self._spec.demo_scene(slot, self._attempt), "teleop")
        self._request = self._request.with_positions(self._spec.positions_for(slot.cell))
        self._detector = SuccessDetector(self._request.scene)
        if self._auto:
            self._listener(Progress(queue.done, queue.goal, f"Recording demo {queue.done + 1}: {slot.cell}"))
        return True

    def _record(self, readings: Readings) -> None:
        if self._recorder is None:
            self._recorder = EpisodeRecorder(self._context, self._slot, readings)
        self._recorder.add(readings)
        self._detector.update(readings)
        self._length_s = (readings.now_ns - self._recorder.start_ns) / NS_PER_S
        self._follow_script(readings)
        if not self._recorder.has_all_streams:
            return
        if self._auto and not readings.playing:
            self._end(None if self._detector.succeeded else "the scripted operator missed")
        elif self._key:
            self._end(None if self._key == "keep" else _REDONE)

    def _follow_script(self, readings: Readings) -> None:
        if readings.playing and readings.operator == "scripted":
            self._script = "The script is driving."
        elif self._playing and not readings.playing and not self._auto and self._request.scene:
            ending = f" in {self._outcome}" if self._detector.can_tell else ""
            self._script = f"The script has ended{ending}. Keep or redo it."
            self._listener(Progress(0, 0, self._script, needs_operator=True))
        self._playing = readings.playing

    def _cut_short(self, reason: str) -> None:
        """An episode that the operator had already kept is saved all the same."""
        keep = self._recorder is not None and self._recorder.has_all_streams and self._key == "keep"
        self._end(None if keep else reason)

    def _end(self, why_not_kept: str | None) -> None:
        self._ended, self._why_not_kept, self._key = True, why_not_kept, None
        self._request = self._request.at_rest()

    def _store(self) -> None:
        recorder, self._recorder, self._ended = self._recorder, None, False
        if recorder is not None and self._why_not_kept is None:
            self._saver.keep(recorder, self._outcome)
            self._queue.fill(self._slot)
        else:
            self._saver.set_aside(recorder, self._why_not_kept or "")

    def _move_on(self) -> None:
        self._key = None
        if self._saver.undecided:
            self._listener(Progress(0, 0, _OFFER, needs_operator=True))
            return
        self._last_cell = self._slot.cell
        self._attempt = 0 if self._why_not_kept is None else self._attempt + 1
        if self._auto and self._attempt == self._queue.max_misses:
            raise RobotStackError(
                f"The scripted operator missed {self._attempt} times in a row at {self._slot.cell}; "
                "move the spots and the plate in study.yaml further apart, "
                "or raise the rig's max_speed_rad_s."
            )
        self._running = self._request_demo(self._queue.next_slot())
