"""A session's side of its console: one more of the operator's input devices, and a display."""

from collections import deque
from collections.abc import Callable

import numpy as np

from robot_stack.core.clock import NS_PER_S, Clock, to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress
from robot_stack.robot.arm_messages import ArmStatus
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import Readings
from robot_stack.robot.operator_input import InputDevice, Key, OperatorInput
from robot_stack.robot.safety.bus_monitor import UNGUARDED
from robot_stack.runtime.operator.console_socket import ConsoleCommand, ConsoleSocket
from robot_stack.runtime.operator.gauges import CameraHealth, TimeLeft
from robot_stack.runtime.operator.status import ConsoleStatus, DeviceHealth, Prompt, RigSummary, SessionStatus

_PERIOD_NS = to_ns(1 / 15)
_STALE_NS = to_ns(1)
_SILENT_NS = to_ns(0.5)
"""A page that drives the arm speaks 30 times a second."""
_MOST_PUSH_S = 0.15
_STEPS_PER_S = 20
"""Of a rig's `step_m`, while a key is down."""
_PAGE_AWAITED_NS = to_ns(30)
_RELOAD_NS = to_ns(5)
_LET_GO = "The arm holds, as the page that drove it was left. The episode goes on."


class ConsoleBridge:
    """It passes on only what the operator asked while looking at a current status. A stop always counts.

    Motion comes as small pushes and never as a speed, so it ends when they do.
    """

    def __init__(
        self, socket: ConsoleSocket, rig: RigSpec, clock: Clock, listener: Listener, *, auto: bool
    ) -> None:
        """`clock` is the host's, also when the simulator's time is simulated."""
        self._socket, self._clock, self._listener = socket, clock, listener
        self._setup = RigSummary(
            robot=rig.robot,
            cameras=tuple(rig.cameras),
            calibration=rig.calibration,
            table_height_m=rig.arm.table_height_m,
            is_automatic=auto,
            warning=UNGUARDED if rig.teleop.mode == "shared_bus" else "",
        )
        self._speed_m_s = rig.teleop.key_step_m * _STEPS_PER_S
        self._cameras, self._time_left = CameraHealth(rig.cameras), TimeLeft()
        self._messages: deque[str] = deque(maxlen=6)
        self._prompt, self._turn = Prompt(stage="preparing"), 0
        self._subject: object = None
        self._status: Callable[[], ConsoleStatus] | None = None
        self._push_s = np.zeros(6)
        self._driven_ns: int | None = None
        self._read_ns = clock.now_ns()
        self._page_due_ns = self._read_ns + _PAGE_AWAITED_NS
        self._sent_ns: int | None = None
        self._is_watched = self._is_attended = False

    def tell(self, progress: Progress) -> None:
        """The run's listener."""
        if progress.message and progress.is_record:
            self._messages.append(progress.message)
        self._listener(progress)

    def read(self, now_ns: int) -> OperatorInput:
        now_ns, keys, grip, let_go = self._clock.now_ns(), [], False, False
        is_driving = self._prompt.by_hand and self._prompt.stage == "running"
        for command in self._socket.receive():
            self._is_watched = self._is_watched if command.watched is None else command.watched
            if command.attended is not None and command.attended != self._is_attended:
                self._is_attended, self._page_due_ns = command.attended, now_ns + _RELOAD_NS
            keys += self._keys_of(command, now_ns)
            if command.let_go:
                self._push_s[:], let_go = 0, True
            elif is_driving and command.push_s and self._is_current(command, now_ns):
                self._push_s = np.clip(self._push_s + command.push_s, -_MOST_PUSH_S, _MOST_PUSH_S)
                self._driven_ns, grip = now_ns, grip != command.grip
        halt = self._driven_ns is not None and (let_go or now_ns - self._driven_ns > _SILENT_NS)
        if halt and is_driving:
            self.tell(Progress(0, 0, _LET_GO, needs_operator=True, is_record=True))
        if halt or not is_driving:
            self._push_s[:], self._driven_ns = 0, None
        elapsed_s, self._read_ns = (now_ns - self._read_ns) / NS_PER_S, now_ns
        push_s = np.clip(self._push_s, -elapsed_s, elapsed_s)
        self._push_s -= push_s
        return OperatorInput(keys, push_s * self._speed_m_s, grip, halt)

    def show(self, session: SessionStatus, prompt: Prompt, readings: Readings, arm: ArmStatus) -> None:
        now_ns = self._clock.now_ns()
        self._cameras.update(readings)
        self._time_left.update(session.done, now_ns)
        subject = prompt.stage, prompt.keys, prompt.question, session.done, session.scene
        self._turn += subject != self._subject
        self._prompt, self._subject = prompt, subject
        fault = arm.fault.cause if arm.fault else None

        def status() -> ConsoleStatus:
            state = "stopped" if fault else arm.phase
            return ConsoleStatus(
                stamp_ns=now_ns,
                turn=self._turn,
                session=session,
                prompt=prompt,
                health=(DeviceHealth(part="Arm", text=state, ok=not fault), *self._cameras.health()),
                fault=fault,
                remaining_s=self._time_left.seconds_for(session.total - session.done),
                messages=tuple(self._messages),
            )

        self._status = status
        if self._sent_ns is None or now_ns - self._sent_ns >= _PERIOD_NS:
            self._send(now_ns)

    def replaces_terminal(self) -> bool:
        """Whether the run can do without a terminal: a page is open, or is about to be."""
        return self._is_attended or self._clock.now_ns() < self._page_due_ns

    def close(self) -> None:
        self._is_watched = False
        self._send(self._clock.now_ns())
        self._socket.close()

    def _send(self, now_ns: int) -> None:
        if self._status is not None and self._socket.is_free:
            self._sent_ns, images = now_ns, {}
            if self._is_watched:
                images, self._cameras.images = self._cameras.images, {}
            texts = {"setup": self._setup.model_dump_json(), "status": self._status().model_dump_json()}
            self._socket.send({**texts, "images": images})

    def _is_current(self, command: ConsoleCommand, now_ns: int) -> bool:
        return command.turn == self._turn and 0 <= now_ns - command.stamp_ns <= _STALE_NS

    def _keys_of(self, command: ConsoleCommand, now_ns: int) -> list[Key]:
        if command.key is None:
            return []
        if command.key == "stop" or (self._is_current(command, now_ns) and command.key in self._prompt.keys):
            return [command.key]
        self._messages.append("A key came late or out of turn, and was ignored.")
        return []


class OptionalKeyboard:
    """A standard input that may be at its end, as long as the operator has the page."""

    def __init__(self, keyboard: InputDevice, console: ConsoleBridge) -> None:
        self._keyboard, self._console = keyboard, console

    def read(self, now_ns: int) -> OperatorInput:
        try:
            return self._keyboard.read(now_ns)
        except RobotStackError:
            if self._console.replaces_terminal():
                return OperatorInput()
            raise

    def close(self) -> None:
        self._keyboard.close()
