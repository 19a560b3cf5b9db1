"""The session's side of the console, which acts as an input device and as a display."""

from collections import deque
from typing import Any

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
from robot_stack.runtime.operator.ending import ending_of
from robot_stack.runtime.operator.monitors import CameraHealth, LastStop, TimeLeft
from robot_stack.runtime.operator.status import (
    ConsoleStatus,
    DeviceHealth,
    Ending,
    Prompt,
    RigSummary,
    SessionStatus,
)

_PERIOD_NS = to_ns(1 / 15)
_STALE_NS = to_ns(1)
_TELEOP_TIMEOUT_NS = to_ns(0.5)
"""The arm holds after this long without a command. A page that drives it sends 30 a second."""
_MAX_PUSH_S = 0.15
_STEPS_PER_S = 20
"""While a key is down, the gripper moves by this many of the rig's `step_m` a second."""
_FIRST_TAB_TIMEOUT_NS = to_ns(30)
_RELOAD_TIMEOUT_NS = to_ns(5)
_RELEASED = "The arm holds, because the page that drove it lost focus or closed. The episode continues."


class ConsoleBridge:
    """Sends the session's status to the console, and turns its commands into operator input.

    A command counts only if it answers a current status, except that a stop or a takeover is never too late.
    Motion arrives as small increments and never as a velocity, so the arm stops when the commands stop.
    """

    def __init__(
        self, socket: ConsoleSocket, rig: RigSpec, clock: Clock, listener: Listener, *, auto: bool
    ) -> None:
        """`clock` must be the host's clock, even when the session runs on simulated time."""
        self._socket, self._clock, self._listener = socket, clock, listener
        self._setup = RigSummary(
            robot=rig.robot,
            cameras=tuple(rig.cameras),
            wrist_cameras=tuple(name for name, camera in rig.cameras.items() if camera.is_on_wrist),
            calibration=rig.calibration,
            table_height_m=rig.arm.table_height_m,
            is_automatic=auto,
            warning=UNGUARDED if rig.teleop.mode == "shared_bus" else "",
        )
        self._rig = rig
        self._positions: dict[str, str] = {}
        self._speed_m_s = rig.teleop.key_step_m * _STEPS_PER_S
        self._cameras, self._time_left = CameraHealth(rig.cameras), TimeLeft()
        self._messages: deque[str] = deque(maxlen=6)
        self._prompt, self._prompt_id = Prompt(stage="preparing"), 0
        self._prompt_key: object = None
        self._last_stop = LastStop()
        self._push_s = np.zeros(6)
        self._driven_ns: int | None = None
        self._read_ns = clock.now_ns()
        self._tab_deadline_ns = self._read_ns + _FIRST_TAB_TIMEOUT_NS
        self._sent_ns: int | None = None
        self._wants_images = self._has_tabs = False

    def tell(self, progress: Progress) -> None:
        """Passes progress on to the listener, and keeps the lasting messages for the page."""
        if progress.message and progress.is_record:
            self._messages.append(progress.message)
        self._listener(progress)

    def read(self, now_ns: int) -> OperatorInput:
        now_ns, keys, grip, release = self._clock.now_ns(), [], False, False
        is_driving = self._prompt.by_hand and self._prompt.stage == "running"
        for command in self._socket.receive():
            self._wants_images = self._wants_images if command.wants_images is None else command.wants_images
            if command.has_tabs is not None and command.has_tabs != self._has_tabs:
                self._has_tabs, self._tab_deadline_ns = command.has_tabs, now_ns + _RELOAD_TIMEOUT_NS
            keys += self._keys_of(command, now_ns)
            if command.release:
                self._push_s[:], release = 0, True
            elif is_driving and command.push_s and self._is_current(command, now_ns):
                self._push_s = np.clip(self._push_s + command.push_s, -_MAX_PUSH_S, _MAX_PUSH_S)
                self._driven_ns, grip = now_ns, grip != command.grip
        halt = self._driven_ns is not None and (release or now_ns - self._driven_ns > _TELEOP_TIMEOUT_NS)
        if halt and is_driving:
            self.tell(Progress(0, 0, _RELEASED, needs_operator=True, is_record=True))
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
        if session.camera_positions != self._positions:
            self._positions = session.camera_positions
            calibration = self._rig.calibration_at(self._positions)
            self._setup = self._setup.model_copy(update={"calibration": calibration})
        prompt_key = prompt.stage, prompt.keys, prompt.question, session.done, session.scene, session.tags
        self._prompt_id += prompt_key != self._prompt_key
        self._prompt, self._prompt_key = prompt, prompt_key
        self._last_stop.update(session, prompt, arm.fault)
        if (self._sent_ns is None or now_ns - self._sent_ns >= _PERIOD_NS) and self._socket.can_send:
            self._sent_ns, images = now_ns, {}
            if self._wants_images:
                images, self._cameras.images = self._cameras.images, {}
            ending = ending_of(session) if prompt.stage == "done" else None
            self._socket.send(self._update(session, prompt, arm, ending) | {"images": images})

    def show_ending(self, session: SessionStatus, ending: Ending) -> None:
        """Sends the run's last status, which the page goes on showing."""
        self._last_stop = LastStop()
        update = self._update(session, Prompt(stage="done"), ArmStatus(), ending)
        self._socket.send_last(update | {"images": {}})

    def replaces_terminal(self) -> bool:
        """Whether the run can do without a terminal: a page is open, or is about to be."""
        return self._has_tabs or self._clock.now_ns() < self._tab_deadline_ns

    def close(self) -> None:
        self._socket.close()

    def _update(
        self, session: SessionStatus, prompt: Prompt, arm: ArmStatus, ending: Ending | None
    ) -> dict[str, Any]:
        fault = arm.fault.cause if arm.fault else None
        arm_health = DeviceHealth(part="Arm", text="stopped" if fault else arm.phase, ok=not fault)
        status = ConsoleStatus(
            stamp_ns=self._clock.now_ns(),
            prompt_id=self._prompt_id,
            session=session,
            prompt=prompt,
            health=(arm_health, *self._cameras.health()),
            fault=fault,
            last_stop=self._last_stop.text,
            ending=ending,
            remaining_s=self._time_left.seconds_for(session.total - session.done),
            messages=tuple(self._messages),
        )
        return {"setup": self._setup.model_dump_json(), "status": status.model_dump_json()}

    def _is_current(self, command: ConsoleCommand, now_ns: int) -> bool:
        return command.prompt_id == self._prompt_id and 0 <= now_ns - command.stamp_ns <= _STALE_NS

    def _keys_of(self, command: ConsoleCommand, now_ns: int) -> list[Key]:
        if command.key is None:
            return []
        is_in_time = command.key == "take_over" or self._is_current(command, now_ns)
        if command.key == "stop" or (is_in_time and command.key in self._prompt.keys):
            return [command.key]
        self._messages.append("A key was ignored, because it came late or does not answer this prompt.")
        return []


class OptionalKeyboard:
    """A keyboard that tolerates a closed standard input while the console is open in a browser."""

    def __init__(self, keyboard: InputDevice, console: ConsoleBridge) -> None:
        self._keyboard, self._console = keyboard, console

    def read(self, now_ns: int) -> OperatorInput:
        try:
            return self._keyboard.read(now_ns)
        except RobotStackError:
            if self._console.replaces_terminal():
                return OperatorInput()
            raise
