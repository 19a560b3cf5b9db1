"""What is measured in each motion of the check, and which results are a surprise."""

from collections.abc import Sequence

import numpy as np

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.records import Record
from robot_stack.core.types import Floats
from robot_stack.robot.joints import PIPER_JOINTS
from robot_stack.robot.messages import JointSample

_LAGS_S = np.arange(0, 1, 0.002)
_DRIFT_OVER_S = 1.0

_MAX_LAG_S = 0.3
_MAX_FINAL_ERROR_DEG = 1.0
_MIN_TURN_DEG = 5.0
_MAX_WIDTH_ERROR_MM = 3.0
_MAX_OVERRUN_DEG, _MAX_DRIFT_DEG = 5.0, 0.5


class Trace(Record):
    """A stream of joint positions, timed from the start of its motion."""

    times_s: tuple[float, ...]
    positions: tuple[tuple[float, ...], ...]
    currents_a: tuple[tuple[float, ...] | None, ...] = ()

    @classmethod
    def of(cls, samples: Sequence[JointSample], start_ns: int) -> "Trace":
        currents = [None if each.current_a is None else each.current_a.round(3).tolist() for each in samples]
        return cls(
            times_s=[round((each.stamp_ns - start_ns) / NS_PER_S, 4) for each in samples],
            positions=[each.position.round(5).tolist() for each in samples],
            currents_a=currents if any(currents) else (),
        )

    def column(self, column: int) -> Floats:
        return np.array(self.positions)[:, column]

    def at(self, times_s: Floats | Sequence[float], column: int) -> Floats:
        return np.asarray(np.interp(times_s, self.times_s, self.column(column)))


class JointFigures(Record):
    commanded_deg: float
    turned_deg: float
    lag_s: float
    tracking_error_deg: float
    """The largest distance between the setpoint and the joint."""
    final_error_deg: float

    @classmethod
    def of(cls, states: Trace, commands: Trace, column: int) -> "JointFigures":
        measured, commanded = np.degrees([states.column(column), commands.at(states.times_s, column)])
        return cls(
            commanded_deg=commanded[-1] - commanded[0],
            turned_deg=measured[-1] - measured[0],
            lag_s=_lag_s(states, commands, column),
            tracking_error_deg=np.abs(measured - commanded).max(),
            final_error_deg=abs(measured[-1] - commanded[-1]),
        )

    def __str__(self) -> str:
        return (
            f"turned {self.turned_deg:+.1f} of {self.commanded_deg:+.1f} degrees, "
            f"lag {1000 * self.lag_s:.0f} ms, tracking error {self.tracking_error_deg:.2f} degrees, "
            f"and {self.final_error_deg:.2f} at rest"
        )

    def surprise(self) -> str | None:
        if abs(self.commanded_deg) < _MIN_TURN_DEG:
            return f"the limits stored in the arm let it turn only {abs(self.commanded_deg):.1f} degrees"
        if self.final_error_deg > _MAX_FINAL_ERROR_DEG:
            return f"it came to rest {self.final_error_deg:.1f} degrees from its target"
        if self.lag_s > _MAX_LAG_S:
            return f"it lagged {self.lag_s:.2f} s behind its commands"
        return None


class GripperFigures(Record):
    commanded_mm: float
    """The widest command, which is the stroke that the arm says it has, unless the rig file allows less."""
    open_mm: float
    closed_mm: float
    lag_s: float

    @classmethod
    def of(cls, states: Trace, commands: Trace, column: int) -> "GripperFigures":
        measured_mm = 1000 * states.column(column)
        return cls(
            commanded_mm=1000 * commands.column(column).max(),
            open_mm=measured_mm.max(),
            closed_mm=measured_mm[-1],
            lag_s=_lag_s(states, commands, column),
        )

    def __str__(self) -> str:
        return (
            f"opened to {self.open_mm:.1f} of {self.commanded_mm:.0f} mm, closed to {self.closed_mm:.1f} mm, "
            f"lag {1000 * self.lag_s:.0f} ms"
        )

    def surprise(self) -> str | None:
        if abs(self.open_mm - self.commanded_mm) > _MAX_WIDTH_ERROR_MM:
            return f"it opened to {self.open_mm:.0f} mm, and its stroke is set to {self.commanded_mm:.0f} mm"
        if abs(self.closed_mm) > _MAX_WIDTH_ERROR_MM:
            return f"it closed only to {self.closed_mm:.0f} mm"
        return None


class HoldFigures(Record):
    halt_s: float
    speed_deg_s: float
    """Of the fastest joint, just before the halt."""
    overrun_deg: float
    """The furthest that any joint went after the halt."""
    drift_deg: float
    """The most that any joint moved in the last second."""

    @classmethod
    def of(cls, states: Trace, halt_s: float) -> "HoldFigures":
        times_s, angles_deg = np.array(states.times_s), np.degrees(states.positions)[:, PIPER_JOINTS.arm]
        earlier, halted = np.degrees([states.at([halt_s - 0.1, halt_s], each) for each in PIPER_JOINTS.arm]).T
        return cls(
            halt_s=halt_s,
            speed_deg_s=np.abs(halted - earlier).max() / 0.1,
            overrun_deg=np.abs(angles_deg[times_s >= halt_s] - halted).max(initial=0),
            drift_deg=np.ptp(angles_deg[times_s >= times_s[-1] - _DRIFT_OVER_S], axis=0).max(),
        )

    def __str__(self) -> str:
        return (
            f"went {self.overrun_deg:.2f} degrees further from {self.speed_deg_s:.0f} degrees a second, and "
            f"then drifted {self.drift_deg:.2f} degrees in a second"
        )

    def surprise(self) -> str | None:
        if self.overrun_deg > _MAX_OVERRUN_DEG or self.drift_deg > _MAX_DRIFT_DEG:
            return f"the arm did not hold: it {self}"
        return None


Figures = JointFigures | GripperFigures | HoldFigures


def _lag_s(states: Trace, commands: Trace, column: int) -> float:
    """The delay of the commands that fits the measured motion best, in the least-squares sense."""
    delayed = commands.at(np.array(states.times_s) - _LAGS_S[:, None], column)
    return float(_LAGS_S[np.var(delayed - states.column(column), axis=1).argmin()])
