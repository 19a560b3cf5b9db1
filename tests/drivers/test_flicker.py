import numpy as np
import pytest
from helpers import ROOT

from robot_stack.drivers.realsense.flicker import flickers, ripple
from robot_stack.drivers.realsense.spec import RealSenseSpec
from robot_stack.drivers.rig_file import Rig, load_rig
from robot_stack.workflows.doctor.cameras import _flicker


def camera(**keys):
    return RealSenseSpec(driver="realsense", serial="1", **keys)


@pytest.mark.parametrize("mains_hz", [50, 60])
@pytest.mark.parametrize("exposure_ms", [1, 8.33, 10, 15, 16.67])
def test_the_ripple_is_that_of_a_lamps_light_summed_over_the_exposure(exposure_ms, mains_hz):
    times_s = np.linspace(0, 0.01, 400)[:, None] + np.linspace(0, exposure_ms / 1000, 2000)
    collected = (np.sin(2 * np.pi * mains_hz * times_s) ** 2).mean(axis=1)
    assert ripple(exposure_ms, mains_hz) == pytest.approx(np.ptp(collected), abs=2e-3)


@pytest.mark.parametrize("mains_hz", [50, 60])
@pytest.mark.parametrize("rate_hz", [15, 30, 60, 90])
def test_the_mains_frequency_gives_a_steady_exposure_that_fits_a_frame(mains_hz, rate_hz):
    exposure_ms = camera(mains_hz=mains_hz, rate_hz=rate_hz).exposure_ms
    assert not flickers(round(exposure_ms, 1), mains_hz)  # A colour sensor counts in 0.1 ms.
    assert exposure_ms * rate_hz < 1000


def test_an_exposure_changes_only_when_asked_and_reaches_the_nodes():
    assert (camera().exposure_ms, camera(mains_hz=60, exposure_ms=15).exposure_ms) == (15, 15)
    for name in ("rig.yaml", "tripod-and-wrist.yaml"):
        rig = Rig.model_validate_json(load_rig(str(ROOT / "calibration" / name)).model_dump_json())
        assert [each.exposure_ms for each in rig.cameras.values()] == [10, 10]


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        ({}, "warning", "15 ms flickers under lamps on 50 or 60 Hz mains; give mains_hz"),
        ({"mains_hz": 60, "exposure_ms": 10}, "warning", "set exposure_ms to 16.67"),
        ({"mains_hz": 50, "exposure_ms": 5, "rate_hz": 120}, "warning", "lower rate_hz"),
        ({"exposure_ms": 20}, "ok", "steady if the lamps run on 50 Hz"),
        ({"mains_hz": 60}, "ok", "steady if the lamps run on 60 Hz"),
    ],
)
def test_doctor_warns_about_an_exposure_that_flickers(keys, status, words):
    result = _flicker("left", camera(**keys))
    assert (result.status, words in result.message) == (status, True)
