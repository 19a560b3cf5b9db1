"""Starts the control loop in a process of its own, and passes messages to it and from it."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from robot_stack.core.errors import RobotStackError
from robot_stack.robot.arm_messages import ArmCommand, ArmStatus
from robot_stack.robot.sim_state import SimHandle, SimState
from robot_stack.runtime.control_loop.channel import Channel, socket_pair
from robot_stack.runtime.control_loop.loop import Answer, Report, Servos, Target
from robot_stack.runtime.launch.events import Failure
from robot_stack.runtime.launch.run import Run

_ANSWER_TIMEOUT_S = 2
_EXIT_TIMEOUT_S = 3
_POLL_S = 0.05


@dataclass(frozen=True)
class Started:
    """The loop has connected to the arm."""

    status: ArmStatus
    is_real_time: bool


class ControlProcess:
    """A `ControlLoop` that runs by itself. However long its owner is held up, it guards the arm."""

    def __init__(self, run: Run) -> None:
        ours, theirs = socket_pair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __package__, str(theirs.fileno()), run.model_dump_json()],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-Z cannot suspend it, and it gets its own share of the CPU.
            )
        self._channel, self._start_timeout_s = Channel(ours), run.start_timeout_s
        self._sim: SimHandle | None = None
        self._relayed: SimState | None = None
        self._started: Started | None = None
        self._reports: list[Report] = []
        self._unanswered, self._answer = 0, Answer(None)

    def connect(self, sim: SimHandle | None) -> Started:
        """Waits until the loop has connected to the arm. An emulated arm moves in `sim`."""
        self._sim = sim
        self._wait(lambda: self._started is not None, self._start_timeout_s)
        if self._started is None:
            raise RobotStackError(f"The arm's control loop did not start within {self._start_timeout_s:g} s.")
        return self._started

    def set_target(self, target: Target) -> None:
        self._channel.send(target)

    def send(self, command: ArmCommand) -> None:
        self._unanswered += 1
        self._channel.send(command)

    def call(self, command: ArmCommand) -> str | None:
        """Sends a command and waits for the answer. Gives the reason if it is refused."""
        self.send(command)
        self._wait(lambda: not self._unanswered, _ANSWER_TIMEOUT_S)
        return "The arm's control loop does not answer." if self._unanswered else self._answer.refusal

    def reports(self) -> list[Report]:
        """One for each turn that the loop has taken since the last call."""
        self._exchange(0)
        reports, self._reports = self._reports, []
        return reports

    def close(self) -> None:
        """The loop holds the arm where it is, and ends."""
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT_S)
        self._process.kill()

    def _wait(self, done: Callable[[], bool], timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while not done() and time.monotonic() < deadline_s:
            self._exchange(_POLL_S)

    def _exchange(self, timeout_s: float) -> None:
        if self._sim and (state := self._sim.state()) is not self._relayed:
            self._relayed = state
            self._channel.send(state)
        for message in self._channel.receive(timeout_s):
            match message:
                case Report():
                    self._reports.append(message)
                case Answer():
                    self._unanswered, self._answer = self._unanswered - 1, message
                case Servos() if self._sim:
                    self._sim.drive(message.setpoint)
                case Started():
                    self._started = message
                case Failure():
                    raise message.as_error()
        if not self._channel.is_open:
            raise RobotStackError("The arm's control loop has ended, and the arm keeps its last target.")
