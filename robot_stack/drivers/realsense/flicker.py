"""Which exposures flicker under lamps that run on mains power.

Such a lamp pulses twice in each cycle. An exposure of a whole number of pulses always collects the same
light, and any other collects more or less, depending on when it starts.
"""

import math

import numpy as np

MAINS_HZ = (50, 60)

_VISIBLE = 0.02
_LONGEST_MS = 17
"""Longer exposures blur the arm's motion."""


def ripple(exposure_ms: float, mains_hz: float) -> float:
    """The share of a lamp's pulsing that is left after this exposure, from 0 to 1."""
    return abs(float(np.sinc(2 * mains_hz * exposure_ms / 1000)))


def flickers(exposure_ms: float, mains_hz: float) -> bool:
    return ripple(exposure_ms, mains_hz) > _VISIBLE


def steady_exposure_ms(mains_hz: float, rate_hz: float) -> float:
    """As many pulses as fit well within a frame and do not blur, and at least one."""
    pulse_ms = 500 / mains_hz
    return round(pulse_ms * max(1, math.floor(min(_LONGEST_MS, 990 / rate_hz) / pulse_ms)), 2)
