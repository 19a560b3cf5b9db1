"""Records the plan's demos, one episode at a time."""

from collections import deque
from dataclasses import replace

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets.info import Outcome
from robot_stack.datasets.recorder import EpisodeRecorder, SessionContext
from robot_stack.design.scene import demo_scene
from robot_stack.robot.arm_messages import Fault
from robot_stack.robot.messages import EpisodeRequest, Readings, SessionOutput
from robot_stack.robot.success import SuccessDetector
from robot_stack.runtime.operator.status import SessionStatus, Stage
from robot_stack.runtime.sessions.demo_queue import DemoQueue
from robot_stack.runtime.sessions.protocol import Request

_MAX_MISSES = 5
_SHORTEST_TAKE_S = 0.5
"""A `keep` that comes sooner is a key that bounced."""
_OFFER = "Press r to redo it, or Enter to keep it all the same."
_KEYS: dict[Stage, tuple[Request, ...]] = {
    "ready": ("start",),
    "running": ("keep", "redo"),
    "deciding": ("keep", "redo"),
}


class CollectionSession:
    """Lays out the next scene, waits for `start`, and records until `keep` or `redo`.

    With `auto` it starts each episode itself, and keeps it if the scripted operator succeeded. On a
    free-running rig, the wait for `start` is the sequencer's. It ends when the plan is complete, or when
    the study holds `count` demos.
    """

    def __init__(
        self, sitting: SessionContext, *, auto: bool, count: int | None = None, listener: Listener = ignore
    ) -> None:
        self._sitting, self._auto, self._listener = sitting, auto, listener
        self._waits = not (auto or sitting.rig.is_free_running)
        self._ledger = DemoQueue(sitting, count, listener, attended=not auto)
        self._cue = EpisodeRequest()
        self._take: EpisodeRecorder | None = None
        self._ended = False
        """The episode is stored at the next step, when the arm is no longer being commanded."""
        self._why_not_kept: str | None = None
        self._requests: deque[Request] = deque()
        self._attempt = 0
        self._running = self._prepare()

    @property
    def recording(self) -> bool:
        """Whether an episode is under way, or will be once the accepted requests are carried out."""
        if self._requests:
            return self._requests[-1] == "start"
        return self._cue.source is not None or self._ledger.in_doubt is not None

    @property
    def has_requests(self) -> bool:
        return bool(self._requests) or self._ended

    @property
    def hint(self) -> str:
        if self._ledger.in_doubt:
            return _OFFER
        return "Recording. Enter keeps the episode, r redoes it, and Space stops the arm."

    @property
    def briefing(self) -> str:
        instruction = self._sitting.study.spec.instruction_for(self._slot.cell)
        cell = self._slot.cell
        changes = "".join(
            f"Change the {name} to {cell[name]}. " for name in self._ledger.changes_for(self._slot)
        )
        return (
            f'Take {self._ledger.done + 1} of {self._ledger.goal}: {self._slot.cell}: "{instruction}"\n'
            f"{changes}Lay out {self._scene.describe()}."
        )

    @property
    def brief(self) -> SessionStatus:
        ledger, stage = self._ledger, self._stage
        progress = SessionStatus(
            activity="collect", done=ledger.done, total=ledger.goal, stage=stage, verdict=ledger.verdict
        )
        if stage == "done":
            return progress
        spec, cell = self._sitting.study.spec, self._slot.cell
        return progress.model_copy(
            update={
                "keys": () if self._auto else _KEYS.get(stage, ()),
                "tags": dict(cell),
                "instruction": spec.instruction_for(cell),
                "camera": cell[spec.camera_factor],
                "scene": self._scene,
                "changes": tuple(ledger.changes_for(self._slot)),
                "length_s": self._length_s,
            }
        )

    def hand_over(self, operator: str | None) -> None:
        """Names who drives the coming episodes, if not the rig's own teleop."""
        self._sitting = replace(self._sitting, operator=operator)

    def request(self, request: Request) -> str | None:
        """Accepts the operator's request for a coming step, or says why not."""
        if self._auto:
            return "This run is automatic; start it without --auto to decide each episode."
        if request in ("success", "failure"):
            return "A demo takes no verdict; keep or redo it."
        is_answer = self._ledger.in_doubt is not None and not self._requests
        if not is_answer and self.recording == (request == "start"):
            return (
                "An episode is running; keep or redo it."
                if self.recording
                else "No episode is running; start one."
            )
        if request == "keep" and (self._requests or self._length_s < _SHORTEST_TAKE_S):
            return "The episode has only just begun, and goes on."
        self._requests.append(request)
        return None

    def interrupt(self, fault: Fault) -> None:
        if self._ended or self._ledger.in_doubt:
            return
        if self._take is not None:
            self._take.trip = fault.cause
        self._cut_short(f"the arm stopped because {fault.cause}")

    def step(self, readings: Readings) -> SessionOutput | None:
        if self._ended:
            self._store()
            self._move_on()
        elif self._ledger.in_doubt:
            self._hear_answer()
        elif self._running and readings.cue.serial == self._cue.serial:
            if self._cue.source is not None:
                self._record(readings)
            elif self._requests:
                self._requests.popleft()
                self._cue = self._cue.next(self._scene, "teleop")
                self._announce("Recording", needs_operator=True)
        return SessionOutput(self._cue) if self._running else None

    def close(self) -> None:
        if self._take is not None:
            if not self._ended:
                self._cut_short("the run ended during it")
            self._store()
        elif self._ledger.in_doubt and "redo" in self._requests:
            self._ledger.settle(keep=False)

    def _prepare(self) -> bool:
        """Cues the next scene, and says whether there is one."""
        if (slot := self._ledger.next_slot()) is None:
            return False
        self._slot, self._length_s, self._playing = slot, 0.0, False
        self._scene = demo_scene(self._sitting.study.spec, slot, self._attempt)
        self._cue = self._cue.next(self._scene, None if self._waits else "teleop")
        self._announce("Ready for" if self._waits else "Recording", needs_operator=self._waits)
        return True

    def _record(self, readings: Readings) -> None:
        if self._take is None:
            self._take = EpisodeRecorder(self._sitting, self._slot, self._scene, readings.now_ns)
            self._watch = SuccessDetector(self._scene)
        self._take.add(readings)
        self._watch.update(readings)
        self._length_s = (readings.now_ns - self._take.start_ns) / NS_PER_S
        if self._playing and not readings.playing and not self._auto:
            ending = f" in {self._outcome}" if readings.objects else ""
            self._announce(f"The script has ended{ending}. Keep or redo", needs_operator=True)
        self._playing = readings.playing
        if not self._take.has_all_streams:
            return
        if self._auto and not readings.playing:
            self._end(None if self._watch.succeeded else "the scripted operator missed")
        elif self._requests:
            self._end(None if self._requests.popleft() == "keep" else "the operator redid it")

    @property
    def _stage(self) -> Stage:
        if not self._running:
            return "done"
        if self._ended:
            return "saving"
        return (
            "deciding"
            if self._ledger.in_doubt
            else "running"
            if self.recording or self._cue.source
            else "ready"
        )

    @property
    def _outcome(self) -> Outcome:
        """With no simulator to ask, an episode is good if the operator keeps it."""
        return "success" if self._watch.succeeded or self._sitting.rig.is_attended else "failure"

    def _cut_short(self, reason: str) -> None:
        """An episode that the operator had already kept is saved all the same."""
        keep = self._take is not None and self._take.has_all_streams and "keep" in self._requests
        self._requests.clear()
        self._end(None if keep else reason)

    def _end(self, why_not_kept: str | None) -> None:
        self._ended, self._why_not_kept, self._cue = True, why_not_kept, self._cue.at_rest()

    def _store(self) -> None:
        take, self._take, self._ended = self._take, None, False
        if take is not None and self._why_not_kept is None:
            self._ledger.keep(take, self._outcome)
        else:
            self._ledger.set_aside(take, self._why_not_kept or "")

    def _move_on(self) -> None:
        if self._ledger.in_doubt:
            self._listener(Progress(0, 0, _OFFER, needs_operator=True))
            return
        self._attempt = 0 if self._why_not_kept is None else self._attempt + 1
        if self._auto and self._attempt == _MAX_MISSES:
            raise RobotStackError(
                f"The scripted operator missed {_MAX_MISSES} times in a row at {self._slot.cell}; "
                "move the spots and the plate in study.yaml further apart, "
                "or raise the rig's max_speed_rad_s."
            )
        self._running = self._prepare()

    def _hear_answer(self) -> None:
        """A `start` accepts the episode, and then starts the next one."""
        if self._requests:
            answer = self._requests[0] if self._requests[0] == "start" else self._requests.popleft()
            self._why_not_kept = "the operator redid it" if answer == "redo" else None
            self._ledger.settle(keep=answer != "redo")
            self._move_on()

    def _announce(self, state: str, *, needs_operator: bool) -> None:
        if self._auto or needs_operator:
            message = f"{state} take {self._ledger.done + 1}: {self._slot.cell}"
            self._listener(Progress(self._ledger.done, self._ledger.goal, message, needs_operator))
