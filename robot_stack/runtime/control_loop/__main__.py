"""The control loop's process. It holds the arm and ends when the arm's node closes the channel, or dies."""

import gc
import signal
import socket
import sys
import time
from contextlib import ExitStack, closing

from robot_stack.core.clock import beats
from robot_stack.core.errors import RobotStackError
from robot_stack.core.priority import raise_to_real_time
from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import ArmCommand
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.sim_state import SimState
from robot_stack.runtime.control_loop.channel import Channel
from robot_stack.runtime.control_loop.loop import Answer, ControlLoop, Servos, Target
from robot_stack.runtime.control_loop.process import Started
from robot_stack.runtime.launch.devices import open_controller
from robot_stack.runtime.launch.events import Failure
from robot_stack.runtime.launch.run import Run


class _RelayedSim:
    """The simulator, as an emulated arm reaches it by way of the arm's node."""

    def __init__(self, channel: Channel, timeout_s: float) -> None:
        self._setpoint: Joints | None = None
        self._channel, deadline_s = channel, time.monotonic() + timeout_s
        while not (states := [each for each in channel.receive(1) if isinstance(each, SimState)]):
            if not channel.is_open or time.monotonic() > deadline_s:
                raise RobotStackError("The arm's control loop never heard of the simulator.")
        self.latest = states[-1]

    def state(self) -> SimState:
        return self.latest

    def drive(self, setpoint: Joints) -> None:
        self._setpoint = setpoint

    def flush(self) -> None:
        if self._setpoint is not None:
            self._channel.send(Servos(self._setpoint))


def _run(run: Run, channel: Channel) -> None:
    clock, signals = run.make_clock(), list[int]()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    sim = _RelayedSim(channel, run.start_timeout_s) if run.rig.needs_simulator else None
    with ExitStack() as stack:
        context = DeviceContext(run.rig, clock, stack, sim)
        controller = open_controller(context, run.pacing, watching=run.only_watches)
        loop = context.keep(ControlLoop(controller, clock))
        gc.freeze()  # A full collection of all that was imported would take longer than a turn.
        channel.send(Started(controller.status, raise_to_real_time()))
        for _ in beats(clock, run.rig.arm.rate_hz):
            for message in channel.receive():
                match message:
                    case Target():
                        loop.set_target(message)
                    case ArmCommand():
                        channel.send(Answer(loop.call(message)))
                    case SimState() if sim:
                        sim.latest = message
            if signals or not channel.is_open:
                return
            for report in loop.reports():
                channel.send(report)
            if sim:
                sim.flush()


def main() -> None:
    with closing(Channel(socket.socket(fileno=int(sys.argv[1])))) as channel:
        try:
            _run(Run.model_validate_json(sys.argv[2]), channel)
        except (RobotStackError, OSError) as error:
            channel.send(Failure.of(error))


main()
