"""Records the plan's demos, one take at a time."""

from collections import deque

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.data.info import Outcome
from robot_stack.data.take import Sitting, Take
from robot_stack.design.scene import demo_scene
from robot_stack.robot.control import Fault
from robot_stack.robot.messages import Cue, Orders, Readings
from robot_stack.robot.protocols import Request
from robot_stack.robot.success import SuccessWatch

_MAX_MISSES = 5
_SHORTEST_TAKE_S = 0.5
"""A `keep` that comes sooner is a key that bounced."""


class CollectionSession:
    """Lays out the next scene, waits for `start`, and records until `keep` or `redo`.

    With `auto` it starts each take itself, and keeps it if the scripted operator succeeded. On a
    free-running rig, the wait for `start` is the stagehand's. It ends when the plan is complete, or when
    the study holds `count` demos.
    """

    hint = "Recording. Enter keeps the take, r redoes it, and Space stops the arm."

    def __init__(
        self, sitting: Sitting, *, auto: bool, count: int | None = None, listener: Listener = ignore
    ) -> None:
        self._sitting, self._auto, self._listener = sitting, auto, listener
        self._waits = not (auto or sitting.rig.is_free_running)
        self._plan = sitting.study.plan()
        self._goal = self._plan.goal(count)
        self._cue = Cue()
        self._take: Take | None = None
        self._kept: Take | None = None
        """It is saved at the next step, when the arm is no longer being commanded."""
        self._requests: deque[Request] = deque()
        self._attempt = 0
        self._length_s = 0.0
        self._playing = False
        self._running = self._prepare()

    @property
    def recording(self) -> bool:
        """Whether a take is under way, or will be once the accepted requests are carried out."""
        return self._requests[-1] == "start" if self._requests else self._cue.source is not None

    @property
    def has_requests(self) -> bool:
        return bool(self._requests)

    @property
    def briefing(self) -> str:
        instruction = self._sitting.study.spec.instruction_for(self._slot.cell)
        return (
            f'Take {self._plan.done + 1} of {self._goal}: {self._slot.cell}: "{instruction}"\n'
            f"Lay out {self._scene.describe()}."
        )

    def request(self, request: Request) -> str | None:
        """Accepts the operator's request for a coming step, or says why not."""
        if self._auto:
            return "This run is automatic; start it without --auto to decide each take."
        if request in ("success", "failure"):
            return "A demo takes no verdict; keep or redo it."
        if self.recording == (request == "start"):
            return (
                "A take is running; keep or redo it." if self.recording else "No take is running; start one."
            )
        if request == "keep" and (self._requests or self._length_s < _SHORTEST_TAKE_S):
            return "The take has only just begun, and goes on."
        self._requests.append(request)
        return None

    def interrupt(self, fault: Fault) -> None:
        """A take that the operator had already kept is saved all the same."""
        if self._kept is not None:
            return
        keep = self._take is not None and self._take.has_all_streams and "keep" in self._requests
        self._requests.clear()
        if not keep:
            self._listener(Progress(0, 0, "The take was not kept.", needs_operator=True))
        self._finish(keep=keep)

    def step(self, readings: Readings) -> Orders | None:
        if self._kept is not None:
            self._save(self._kept)
            self._running = self._prepare()
        elif self._running and readings.cue.serial == self._cue.serial:
            if self._cue.source is not None:
                self._record(readings)
            elif self._requests:
                self._requests.popleft()
                self._cue = self._cue.next(self._scene, "teleop")
                self._announce("Recording", needs_operator=True)
        return Orders(self._cue) if self._running else None

    def close(self) -> None:
        if self._take is not None and self._take.has_all_streams and "keep" in self._requests:
            self._finish(keep=True)
        if self._kept is not None:
            self._save(self._kept)
        if self._take is not None:
            self._take.discard()
            self._take = None

    def _prepare(self) -> bool:
        """Cues the next scene, and says whether there is one."""
        slot = self._plan.next_slot()
        if slot is None or self._plan.done >= self._goal:
            return False
        self._slot, self._length_s, self._playing = slot, 0.0, False
        self._scene = demo_scene(self._sitting.study.spec, slot, self._attempt)
        self._cue = self._cue.next(self._scene, None if self._waits else "teleop")
        self._announce("Ready for" if self._waits else "Recording", needs_operator=self._waits)
        return True

    def _record(self, readings: Readings) -> None:
        if self._take is None:
            self._take = Take(self._sitting, self._slot, self._scene, readings.now_ns)
            self._watch = SuccessWatch(self._scene)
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
            self._finish(keep=self._watch.succeeded)
        elif self._requests:
            self._finish(keep=self._requests.popleft() == "keep")

    @property
    def _outcome(self) -> Outcome:
        """With no twin to ask, a take is good if the operator keeps it."""
        return "success" if self._watch.succeeded or self._sitting.rig.is_attended else "failure"

    def _finish(self, *, keep: bool) -> None:
        take, self._take = self._take, None
        if keep:
            self._kept, self._cue = take, self._cue.at_rest()
            return
        if take is not None:
            take.discard()
        self._attempt += 1
        if self._auto and self._attempt == _MAX_MISSES:
            raise RobotStackError(
                f"The scripted operator missed {_MAX_MISSES} times in a row at {self._slot.cell}; "
                "move the spots and the plate in study.yaml further apart, "
                "or raise the rig's max_speed_rad_s."
            )
        self._running = self._prepare()

    def _save(self, take: Take) -> None:
        self._kept = None
        take.keep(self._outcome)
        self._plan.fill(self._slot)
        self._attempt = 0
        news = f"Kept {self._slot.cell}: {self._length_s:.1f} s, {self._outcome}"
        self._listener(Progress(self._plan.done, self._goal, news, needs_operator=not self._auto))

    def _announce(self, state: str, *, needs_operator: bool) -> None:
        if self._auto or needs_operator:
            message = f"{state} take {self._plan.done + 1}: {self._slot.cell}"
            self._listener(Progress(self._plan.done, self._goal, message, needs_operator))
