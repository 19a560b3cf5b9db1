"""Records the plan's demos, one take at a time."""

from collections import deque
from typing import Literal

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.data.info import Outcome
from robot_stack.data.take import Sitting, Take
from robot_stack.design.scene import demo_scene
from robot_stack.robot.messages import Cue, Orders, Readings
from robot_stack.robot.success import SuccessWatch

Request = Literal["start", "keep", "redo"]

_MAX_MISSES = 5
_SHORTEST_TAKE_S = 0.5
"""A `keep` that comes sooner is a key that bounced."""


class CollectionSession:
    """Lays out the next scene, waits for `start`, and records until `keep` or `redo`.

    With `auto` it starts each take itself, and keeps it if the scripted operator succeeded. It ends when
    the plan is complete, or when the study holds `count` demos.
    """

    def __init__(
        self, sitting: Sitting, *, auto: bool, count: int | None = None, listener: Listener = ignore
    ) -> None:
        self._sitting, self._auto, self._listener = sitting, auto, listener
        self._plan = sitting.study.plan()
        self._goal = self._plan.goal(count)
        self._cue = Cue()
        self._take: Take | None = None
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

    def request(self, request: Request) -> str | None:
        """Accepts the operator's request for a coming step, or says why not."""
        if self._auto:
            return "This run is automatic; start it without --auto to decide each take."
        if self.recording == (request == "start"):
            return (
                "A take is running; keep or redo it." if self.recording else "No take is running; start one."
            )
        if request == "keep" and (self._requests or self._length_s < _SHORTEST_TAKE_S):
            return "The take has only just begun, and goes on."
        self._requests.append(request)
        return None

    def step(self, readings: Readings) -> Orders | None:
        if self._running and readings.cue.serial == self._cue.serial:
            if self._cue.source is not None:
                self._record(readings)
            elif self._requests:
                self._requests.popleft()
                self._cue = self._cue.next(self._scene, "teleop")
                self._announce("Recording", needs_operator=True)
        return Orders(self._cue) if self._running else None

    def close(self) -> None:
        if self._take is not None:
            self._take.discard()
            self._take = None

    def _prepare(self) -> bool:
        """Cues the next scene, and says whether there is one."""
        slot = self._plan.next_slot()
        if slot is None or self._plan.done >= self._goal:
            return False
        self._slot, self._length_s = slot, 0.0
        self._scene = demo_scene(self._sitting.study.spec, slot, self._attempt)
        self._cue = self._cue.next(self._scene, "teleop" if self._auto else None)
        self._announce("Recording" if self._auto else "Ready for", needs_operator=not self._auto)
        return True

    def _record(self, readings: Readings) -> None:
        if self._take is None:
            self._take = Take(self._sitting, self._slot, self._scene, readings.now_ns)
            self._watch = SuccessWatch(self._scene)
        self._take.add(readings)
        self._watch.update(readings)
        self._length_s = (readings.now_ns - self._take.start_ns) / NS_PER_S
        if self._playing and not readings.playing and not self._auto:
            self._announce(f"The script has ended in {self._outcome}. Keep or redo", needs_operator=True)
        self._playing = readings.playing
        if not self._take.has_all_streams:
            return
        if self._auto and not readings.playing:
            self._finish(self._take, keep=self._watch.succeeded)
        elif self._requests:
            self._finish(self._take, keep=self._requests.popleft() == "keep")

    @property
    def _outcome(self) -> Outcome:
        return "success" if self._watch.succeeded else "failure"

    def _finish(self, take: Take, *, keep: bool) -> None:
        self._take = None
        if keep:
            take.keep(self._outcome)
            self._plan.fill(self._slot)
            self._attempt = 0
            news = f"Kept {self._slot.cell}: {self._length_s:.1f} s, {self._outcome}"
            self._listener(Progress(self._plan.done, self._goal, news, needs_operator=not self._auto))
        else:
            take.discard()
            self._attempt += 1
            if self._auto and self._attempt == _MAX_MISSES:
                raise RobotStackError(
                    f"The scripted operator missed {_MAX_MISSES} times in a row at {self._slot.cell}; "
                    "move the spots and the plate in study.yaml further apart, "
                    "or raise the rig's max_speed_rad_s."
                )
        self._running = self._prepare()

    def _announce(self, state: str, *, needs_operator: bool) -> None:
        message = f"{state} take {self._plan.done + 1}: {self._slot.cell}"
        self._listener(Progress(self._plan.done, self._goal, message, needs_operator))
