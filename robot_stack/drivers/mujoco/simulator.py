"""The simulator on a real clock, with the scripted operator's hand in it. It is the `emulated` rig's world."""

import threading

import numpy as np

from robot_stack.core.clock import NS_PER_S, Clock, to_ns
from robot_stack.core.types import Joints
from robot_stack.drivers.mujoco.physics import Physics
from robot_stack.drivers.mujoco.scripted_operator import BoardOperator, ScriptedOperator
from robot_stack.robot.config.arm import PARK
from robot_stack.robot.config.emulation import InjectedFault
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.kinematics import HOME
from robot_stack.robot.messages import EpisodeRequest
from robot_stack.robot.sim_state import SimState

_FRESH_NS = to_ns(0.004)
_RETURN_RAD_S = 1.0
_AT_REST: Joints = np.array([*PARK, 0.0])


class Simulator:
    """Its physics catches up with the clock whenever it is looked at. The arm is never reset."""

    def __init__(self, rig: RigSpec, clock: Clock) -> None:
        assert rig.emulation is not None
        self._clock, self._lock = clock, threading.Lock()
        self.faults = list(rig.emulation.faults)
        self._twin, self._setpoint = Physics(), _AT_REST
        self._twin.lay_out(EpisodeRequest(), _AT_REST)
        cameras = {name: place.calibration_at(640, 480) for name, place in rig.emulation.cameras.items()}
        self._operator, self._presenter = ScriptedOperator(), BoardOperator(cameras)
        self._cue, self._hand = EpisodeRequest(), HOME
        self._ready = self._played = -1
        self._starts_ns = [clock.now_ns()]
        """Of the run, and then of each episode."""
        self._state = self._describe(clock.now_ns())

    def cue(self, cue: EpisodeRequest) -> None:
        """A new serial lays its scene out, and a source starts the episode."""
        with self._lock:
            if cue.serial != self._cue.serial:
                self._twin.lay_out(cue, np.array(self._twin.snapshot().joints))
            if cue.source is not None and cue != self._cue:
                self._starts_ns.append(self._clock.now_ns())
            self._cue = cue

    def drive(self, setpoint: Joints) -> None:
        self._setpoint = setpoint

    def state(self) -> SimState:
        with self._lock:
            now_ns = self._clock.now_ns()
            if (elapsed_ns := now_ns - self._state.stamp_ns) >= _FRESH_NS:
                self._twin.advance(self._setpoint, elapsed_ns, self._twin.cue)
                self._move_hand(now_ns, elapsed_ns)
                self._state = self._describe(now_ns)
            return self._state

    def _move_hand(self, now_ns: int, elapsed_ns: int) -> None:
        operator = self._presenter if self._cue.showing else self._operator
        target = operator.target(now_ns, self._cue)
        if target is not None:
            self._hand = target
            self._played = self._played if operator.playing else self._cue.serial
        elif self._cue.source is None:
            distance, step = np.abs(HOME - self._hand).max(), _RETURN_RAD_S * elapsed_ns / NS_PER_S
            if distance <= step:
                self._hand, self._ready = HOME, self._cue.serial
            else:
                self._hand = self._hand + (HOME - self._hand) * (step / distance)

    def _describe(self, now_ns: int) -> SimState:
        board = self._cue.showing.board if self._cue.showing else None
        return SimState(
            stamp_ns=now_ns,
            snapshot=self._twin.snapshot().model_copy(update={"board": board}),
            hand=self._hand.tolist(),
            ready=self._ready,
            played=self._played,
            faults=tuple((each.kind, each.camera) for each in self.faults if self._in_force(each, now_ns)),
        )

    def _in_force(self, fault: InjectedFault, now_ns: int) -> bool:
        if fault.episode >= len(self._starts_ns):
            return False
        elapsed_ns = now_ns - self._starts_ns[fault.episode] - to_ns(fault.after_s)
        return elapsed_ns >= 0 and (fault.for_s is None or elapsed_ns < to_ns(fault.for_s))
