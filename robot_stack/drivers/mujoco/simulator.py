"""The simulated world of the `sim` and `emulated` rigs: physics, the scripted operator, injected faults."""

import threading

import numpy as np

from robot_stack.core.clock import NS_PER_S, Clock, to_ns
from robot_stack.core.types import Joints
from robot_stack.drivers.mujoco.physics import Physics
from robot_stack.drivers.mujoco.scripted_operator import ScriptedOperator
from robot_stack.robot.config.emulation import InjectedFault
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import EpisodeRequest
from robot_stack.robot.sim_state import SimState

_FRESH_NS = to_ns(0.004)
_RETURN_RAD_S = 1.0


class Simulator:
    """Its physics catches up with the clock whenever its state is read."""

    def __init__(self, rig: RigSpec, clock: Clock) -> None:
        self._arm, self._cameras, self._clock, self._lock = rig.arm, rig.cameras, clock, threading.Lock()
        self.faults = list(rig.emulation.faults) if rig.emulation else []
        model = rig.simulated_arm
        self._home = model.home
        self._setpoint = rig.arm.home if rig.arm.is_simulated else np.array([*model.park_rad, 0.0])
        self._physics = Physics(model, None, self._setpoint)
        self._operator = ScriptedOperator(model, rig.emulated_calibration)
        self._request, self._hand = EpisodeRequest(), self._home
        self._ready = self._played = -1
        self._starts_ns = [clock.now_ns()]
        """Of the run, and then of each episode."""
        self._state = self._describe(clock.now_ns())

    def request(self, request: EpisodeRequest) -> None:
        """A new serial lays its scene out, and a source starts the episode."""
        with self._lock:
            starts = request.source is not None and not request.handovers and request != self._request
            # A service may have moved the simulated arm since its scene was laid out.
            if request.serial != self._request.serial or (starts and self._arm.is_simulated):
                pose = np.array(self._physics.snapshot().joints)
                if self._arm.is_simulated:
                    pose, self._hand = np.array(request.start or self._arm.home), self._home
                self._physics.lay_out(request.scene, pose)
            if starts:
                self._starts_ns.append(self._clock.now_ns())
            self._request = request

    def drive(self, setpoint: Joints) -> None:
        self._setpoint = setpoint

    def state(self) -> SimState:
        with self._lock:
            now_ns = self._clock.now_ns()
            if (elapsed_ns := now_ns - self._state.stamp_ns) >= _FRESH_NS:
                self._physics.advance(self._setpoint, elapsed_ns)
                self._move_hand(now_ns, elapsed_ns)
                self._state = self._describe(now_ns)
            return self._state

    def _move_hand(self, now_ns: int, elapsed_ns: int) -> None:
        target = self._operator.target(now_ns, self._request, self._hand, self._setpoint)
        if target is not None:
            self._hand = target
            self._played = self._played if self._operator.playing else self._request.serial
        elif self._request.source is None:
            distance, step = np.abs(self._home - self._hand).max(), _RETURN_RAD_S * elapsed_ns / NS_PER_S
            if distance <= step:
                self._hand, self._ready = self._home, self._request.serial
            else:
                self._hand = self._hand + (self._home - self._hand) * (step / distance)

    def _describe(self, now_ns: int) -> SimState:
        snapshot = self._physics.snapshot()
        if job := self._request.calibration:
            on_table = self._cameras[job.camera].is_on_wrist
            snapshot = snapshot.model_copy(update={"board": job.board, "board_on_table": on_table})
        return SimState(
            stamp_ns=now_ns,
            snapshot=snapshot,
            hand=self._hand.tolist(),
            ready=self._ready,
            played=self._played,
            positions=self._request.positions,
            episode=len(self._starts_ns) - 1,
            faults=tuple((each.kind, each.camera) for each in self.faults if self._is_active(each, now_ns)),
        )

    def _is_active(self, fault: InjectedFault, now_ns: int) -> bool:
        if fault.episode >= len(self._starts_ns):
            return False
        elapsed_ns = now_ns - self._starts_ns[fault.episode] - to_ns(fault.after_s)
        return elapsed_ns >= 0 and (fault.for_s is None or elapsed_ns < to_ns(fault.for_s))
