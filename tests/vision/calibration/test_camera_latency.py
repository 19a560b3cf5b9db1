import numpy as np
import pytest
from board_views import GRIP, LENS, flanges, held

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.vision.calibration.geometry import to_frame
from robot_stack.vision.calibration.latency import fit_latency

pytestmark = pytest.mark.heavy


def wave(poses, rng, latency_s, swing=0.3, period_s=2.0, frames=100, wobble=0.0):
    def joints(time_s):
        return poses[0] + swing * np.sin(time_s * 2 * np.pi / period_s) * np.array([0.5, 0, 0, 0, 0.4, 0, 0])

    epoch_ns, arm_s = 1_800_000_000 * 10**9, np.arange(0, 10, 0.02)
    detections = [
        (
            epoch_ns + round((s + latency_s) * 1e9),
            held(joints(s), rng, GRIP @ to_frame(rng.normal(0, wobble, 6))),
        )
        for s in np.linspace(0, 10, frames)
    ]
    return LENS, [epoch_ns + round(s * 1e9) for s in arm_s], flanges(list(map(joints, arm_s))), detections


@pytest.mark.parametrize("latency_s", [-0.043, 0.0, 0.127])
def test_latency_is_found_with_its_sign(poses, rng, latency_s):
    fit = fit_latency(*wave(poses, rng, latency_s, wobble=0.001))
    assert fit.latency_s == pytest.approx(latency_s, abs=0.003)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"frames": 10}, "a fit needs 20"),
        ({"swing": 0.005}, "hardly moved"),
        ({"latency_s": 0.8}, "clearly best"),
        ({"period_s": 0.4, "wobble": 0.002}, "clearly best"),
        ({"swing": 0.6, "wobble": 0.012}, "still disagree"),
    ],
)
def test_a_poor_wave_is_refused(poses, rng, options, reason):
    with pytest.raises(RobotStackError, match=reason):
        fit_latency(*wave(poses, rng, **{"latency_s": 0.05} | options))


def test_each_state_needs_a_stamp():
    with pytest.raises(InputError, match="one for each"):
        fit_latency(LENS, [0], np.zeros((2, 4, 4)), [])
