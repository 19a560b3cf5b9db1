"""The driver tells the models apart by the pose that the arm reports."""

import itertools
import struct

import can
import numpy as np
import pytest
from bench import Bench, emulated
from hypothesis import given, settings
from hypothesis import strategies as st
from piper_sdk import C_PiperForwardKinematics, C_PiperInterface_V2, LogLevel

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.drivers.emulated.piper_frames import pose_frames
from robot_stack.drivers.piper import ids
from robot_stack.drivers.piper.model_check import WINDOW, ModelCheck
from robot_stack.robot.models import MODELS, PIPER

pytestmark = pytest.mark.heavy

SHARED = {"driver": "shared_leader", "firmware": "S-V1.8-2"}
ANGLES = st.tuples(*(st.floats(low, high) for low, high in zip(PIPER.lower, PIPER.upper, strict=True)))


def with_pose(bench, monkeypatch, change):
    """Passes the data of each frame of the reported pose through `change`. None drops it."""
    cycle = bench.emulator.cycle

    def changed():
        frames = [(i, change(i, data) if i in ids.END_POSE else data) for i, data in cycle()]
        return [frame for frame in frames if frame[1] is not None]

    monkeypatch.setattr(bench.emulator, "cycle", changed)


@pytest.mark.parametrize(("written", "real"), list(itertools.permutations(MODELS, 2)))
def test_each_model_is_refused_behind_each_others_rig_file(written, real):
    with Bench(emulated(arm={"model": written}, model=real), connect=False) as bench:
        with pytest.raises(InputError, match=f"fits a {MODELS[real].label}; write `model: {real}` under"):
            bench.connect()
        assert {frame.arbitration_id for frame in bench.frames} == {ids.FIRMWARE}


@pytest.mark.parametrize(
    ("model", "firmware"), [*((name, "S-V1.8-2") for name in MODELS), ("piper", "S-V1.5-8")]
)
def test_the_right_model_is_confirmed_at_rest_and_enabled(model, firmware):
    with Bench(emulated(arm={"model": model}, firmware=firmware)) as bench:
        assert (bench.arm.model_check.candidates, bench.arm.model_check.error_m < 1e-4) == (
            [MODELS[model]],
            True,
        )
        bench.do("enable")


def test_the_emulators_pose_is_what_the_sdk_decodes_and_computes():
    angles = [0.3, 1.1, -0.7, 0.4, 0.8, -0.5]
    sdk = C_PiperInterface_V2("pose", judge_flag=False, can_auto_init=False, logger_level=LogLevel.SILENT)
    for identifier, data in pose_frames(PIPER.flange_pose(np.array(angles))):
        sdk.ParseCANFrame(can.Message(arbitration_id=identifier, data=data))
    pose = sdk.GetArmEndPoseMsgs().end_pose
    decoded = [getattr(pose, f"{axis}_axis") / 1000 for axis in ("X", "Y", "Z", "RX", "RY", "RZ")]
    assert decoded == pytest.approx(C_PiperForwardKinematics(1).CalFK(angles)[-1], abs=0.01)


@settings(max_examples=60)
@given(ANGLES, st.tuples(*[st.floats(-3, 3)] * 7), st.integers(-8, 8), st.sampled_from(list(MODELS)))
def test_a_pose_from_another_instant_never_rules_the_right_model_out(start, speeds, lag, model):
    def angles(sample):
        return np.add(start, np.multiply(speeds, sample / 200))

    check = ModelCheck(model, np.zeros(7), firmware_is_assumed=False)
    check.compare([(angles(n), MODELS[model].flange_pose(angles(n - lag))[:3, 3]) for n in range(WINDOW)])
    assert check.mismatch is None


@given(ANGLES)
def test_the_closest_two_models_differ_in_every_pose_at_rest(angles):
    check = ModelCheck("piper", np.zeros(7), firmware_is_assumed=False)
    check.compare([(np.array(angles), MODELS["piper_h"].flange_pose(np.array(angles))[:3, 3])] * WINDOW)
    assert (check.error_m > 0.007, "`model: piper_h`" in check.mismatch) == (True, True)


def test_when_the_first_samples_cannot_tell_the_check_goes_on_and_holds_the_arm(monkeypatch):
    with Bench(emulated(model="piper_h"), connect=False) as bench:
        shake_um = itertools.cycle([20_000, -20_000])

        def shaken(identifier, data):
            first, second = struct.unpack(">ii", data)
            is_shaken = identifier == ids.END_POSE[0] and not bench.cycles
            return struct.pack(">ii", first, second + next(shake_um)) if is_shaken else data

        with_pose(bench, monkeypatch, shaken)
        assert not bench.connect().arm.model_check.is_settled
        bench.execute("enable")
        assert bench.until(lambda: bench.status.fault) < 0.3
        assert "`model: piper_h`" in bench.status.fault.cause
        assert "`model: piper_h`" in bench.execute("clear")


@pytest.mark.parametrize(
    ("emulation", "expected"),
    [({"model": "piper_l"}, "`model: piper_l`"), ({"firmware": "S-V1.5-8"}, "older than .* teleop.firmware")],
)
def test_a_shared_bus_is_checked_without_sending(emulation, expected):
    with Bench(emulated(teleop=SHARED, **emulation), watching=True, connect=False) as bench:
        bench.emulator.speed_rad_s = 0.0
        with pytest.raises(InputError, match=expected):
            bench.connect()
        assert bench.frames == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda identifier, data: None, "reports no pose"),
        (lambda identifier, data: bytes(8), "reports no pose"),
        (lambda identifier, data: struct.pack(">ii", 900_000, 0), "fits no model"),
    ],
)
def test_an_arm_that_cannot_be_checked_needs_the_rig_file_to_say_so(change, expected, monkeypatch):
    with Bench(connect=False) as bench:
        with_pose(bench, monkeypatch, change)
        with pytest.raises(RobotStackError, match=f"{expected}.*`check_model: false`"):
            bench.connect()
        bench.rig = emulated(arm={"check_model": False})
        bench.connect().do("enable")
