"""Plays an episode's commands on the arm again."""

import math

import numpy as np

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.progress import Listener, Progress
from robot_stack.core.types import Joints
from robot_stack.datasets.episode import EpisodeFile, Series
from robot_stack.robot.arm_messages import Fault, TripError
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.joints import PIPER_JOINTS
from robot_stack.robot.messages import EpisodeRequest, Readings, SessionOutput
from robot_stack.robot.operator_input import Key
from robot_stack.robot.safety.guard import Guard, rig_limits
from robot_stack.robot.success import SuccessDetector

_AFTERWARDS_S = 0.5


def check_replayable(episode: EpisodeFile, rig: RigSpec) -> None:
    """Refuses, before anything moves, an episode that would trip the guard on the way."""
    episode.check_piper("played on one" if episode.info.camera else "played")
    if (model := episode.info.kinematics.name) != rig.arm.model:
        raise InputError(
            f"{episode.path} is from a {model}, and the rig's arm.model is {rig.arm.model}, on which the "
            "same angles put the gripper elsewhere; play it on a rig of its own model."
        )
    commands = episode.commands()
    if (
        not commands.values.size
        or commands.values.shape[1:] != (len(PIPER_JOINTS),)
        or not np.isfinite(commands.values).all()
    ):
        raise InputError(
            f"{episode.path} has commands that are missing or not finite; choose another episode."
        )
    guard = Guard(rig.arm, rig_limits(rig.arm))
    for stamp_ns, command in zip(commands.stamps_ns, commands.values, strict=True):
        try:
            guard.admit(command, "episode")
        except TripError as trip:
            at_s = (stamp_ns - commands.stamps_ns[0]) / NS_PER_S
            raise InputError(f"{episode.path} does not fit this rig: at {at_s:.1f} s {trip}.") from None


class ReplaySession:
    hint = "Playing."
    status = store = None

    def __init__(self, episode: EpisodeFile, speed: float, listener: Listener) -> None:
        self._info, self._speed, self._listener = episode.info, speed, listener
        self._commands, self._states = episode.commands(), episode.states()
        self._request = EpisodeRequest(start=self._commands.values[0].tolist()).next(
            self._info.scene, "replay"
        )
        self._detector = SuccessDetector(self._info.scene)
        self._start_ns: int | None = None
        self._worst_rad = 0.0
        self._fault: Fault | None = None
        self._over = False

    @property
    def title(self) -> str:
        origin = "" if self._info.robot == "piper" else ", from the simulator"
        return f'Replay{origin}: "{self._info.instruction}"'

    @property
    def set_up(self) -> str:
        layout = f", or lay out {self._info.scene.describe()}" if self._info.scene else ""
        return f"Clear the table{layout}."

    def handle(self, key: Key) -> str | None:
        return self.hint

    def interrupt(self, fault: Fault) -> None:
        self._fault = fault

    def step(self, readings: Readings) -> SessionOutput | None:
        if self._fault:
            raise RobotStackError(f"The replay did not finish, because {self._fault.cause}.")
        if self._over:
            return None
        if readings.request.serial != self._request.serial:
            return SessionOutput(self._request)
        start_ns = self._start_ns = readings.now_ns if self._start_ns is None else self._start_ns

        def recorded_ns(stamp_ns: int) -> int:
            return int(self._commands.stamps_ns[0]) + round((stamp_ns - start_ns) * self._speed)

        self._detector.update(readings)
        for state in readings.states:
            error = state.position - _at(self._states, recorded_ns(state.stamp_ns))
            self._worst_rad = max(self._worst_rad, float(np.abs(error[PIPER_JOINTS.arm]).max()))
        if recorded_ns(readings.now_ns) > self._commands.stamps_ns[-1] + _AFTERWARDS_S * NS_PER_S:
            self._finish()
            return None
        return SessionOutput(self._request, _at(self._commands, recorded_ns(readings.now_ns)))

    def close(self) -> None:
        """Nothing is recorded."""

    def _finish(self) -> None:
        self._over = True
        worst_deg = math.degrees(self._worst_rad)
        news = f"Played. No joint was more than {worst_deg:.1f} degrees from its recorded path."
        if self._detector.can_tell and self._info.scene:
            news += (
                f" The {self._info.scene.target} is {'' if self._detector.succeeded else 'not '}on the plate."
            )
        self._listener(Progress(1, 1, news, needs_operator=True))


def _at(series: Series, stamp_ns: int) -> Joints:
    """The joints glide between samples, and the gripper switches."""
    row = int(
        np.clip(np.searchsorted(series.stamps_ns, stamp_ns, side="right") - 1, 0, len(series.values) - 1)
    )
    stamps, values = series.stamps_ns[row : row + 2] - stamp_ns, series.values[row : row + 2]
    return PIPER_JOINTS.interpolate(0, stamps.astype(float), values, gripper_row=0)
