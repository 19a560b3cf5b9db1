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
from robot_stack.robot.messages import EpisodeRequest, Readings, SessionOutput
from robot_stack.robot.safety.guard import Guard, rig_limits
from robot_stack.robot.success import SuccessDetector
from robot_stack.runtime.sessions.protocol import Request

_AFTERWARDS_S = 0.5


def check_replayable(episode: EpisodeFile, rig: RigSpec) -> None:
    """Refuses, before anything moves, an episode that would trip the guard on the way."""
    episode.check_piper("played on one" if episode.info.camera else "played")
    commands = episode.commands()
    if (
        not commands.values.size
        or commands.values.shape[1:] != (7,)
        or not np.isfinite(commands.values).all()
    ):
        raise InputError(
            f"{episode.path} has commands that are missing or not finite; choose another episode."
        )
    if rig.arm.driver == "piper":
        guard = Guard(rig.arm, rig_limits(rig.arm))
        for stamp_ns, command in zip(commands.stamps_ns, commands.values, strict=True):
            try:
                guard.admit(command, "episode")
            except TripError as trip:
                at_s = (stamp_ns - commands.stamps_ns[0]) / NS_PER_S
                raise InputError(f"{episode.path} does not fit this rig: at {at_s:.1f} s {trip}.") from None


class ReplaySession:
    hint = "Playing. Space stops the arm."

    def __init__(self, episode: EpisodeFile, speed: float, listener: Listener) -> None:
        self._info, self._speed, self._listener = episode.info, speed, listener
        self._commands, self._states = episode.commands(), episode.states()
        self._cue = EpisodeRequest(start=self._commands.values[0].tolist()).next(self._info.scene, "replay")
        self._watch = SuccessDetector(scene) if (scene := self._info.scene) else None
        self._start_ns: int | None = None
        self._worst_rad = 0.0
        self._fault: Fault | None = None
        self._over = False

    @property
    def briefing(self) -> str:
        origin = "" if self._info.robot == "piper" else ", from the simulator"
        layout = f", or lay out {self._info.scene.describe()}" if self._info.scene else ""
        return f'Replay{origin}: "{self._info.instruction}"\nClear the table{layout}.'

    def request(self, request: Request) -> str | None:
        return self.hint

    def interrupt(self, fault: Fault) -> None:
        self._fault = fault

    def step(self, readings: Readings) -> SessionOutput | None:
        if cause := self._fault.cause if self._fault else readings.fault:
            raise RobotStackError(f"The replay did not finish, because {cause}.")
        if self._over:
            return None
        if readings.cue.serial != self._cue.serial:
            return SessionOutput(self._cue)
        start_ns = self._start_ns = readings.now_ns if self._start_ns is None else self._start_ns

        def recorded_ns(stamp_ns: int) -> int:
            return int(self._commands.stamps_ns[0]) + round((stamp_ns - start_ns) * self._speed)

        if self._watch:
            self._watch.update(readings)
        for state in readings.states:
            error = state.position - _at(self._states, recorded_ns(state.stamp_ns))
            self._worst_rad = max(self._worst_rad, float(np.abs(error[:6]).max()))
        if recorded_ns(readings.now_ns) > self._commands.stamps_ns[-1] + _AFTERWARDS_S * NS_PER_S:
            self._finish(known=bool(readings.objects))
            return None
        return SessionOutput(self._cue, _at(self._commands, recorded_ns(readings.now_ns)))

    def close(self) -> None:
        """Nothing is recorded."""

    def _finish(self, *, known: bool) -> None:
        self._over = True
        worst_deg = math.degrees(self._worst_rad)
        news = f"Played. No joint was more than {worst_deg:.1f} degrees from its recorded path."
        if known and self._watch and self._info.scene:
            news += (
                f" The {self._info.scene.target} is {'' if self._watch.succeeded else 'not '}on the plate."
            )
        self._listener(Progress(1, 1, news, needs_operator=True))


def _at(series: Series, stamp_ns: int) -> Joints:
    """The joints glide between samples, and the gripper switches."""
    row = int(
        np.clip(np.searchsorted(series.stamps_ns, stamp_ns, side="right") - 1, 0, len(series.values) - 1)
    )
    stamps, values = series.stamps_ns[row : row + 2] - stamp_ns, series.values[row : row + 2]
    return np.array([*(np.interp(0, stamps, column) for column in values.T[:6]), values[0, 6]])
