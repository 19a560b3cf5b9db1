"""The PIPER driver, on the unmodified SDK. Each of the SDK's known faults has a test here."""

import importlib.metadata
import struct
import threading

import can
import numpy as np
import pytest
from bench import Bench, emulated
from hypothesis import given
from hypothesis import strategies as st
from piper_sdk import C_PiperForwardKinematics
from standard_arm import HOME, LOWER_LIMITS, UPPER_LIMITS, link_frames

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.drivers.piper import ids
from robot_stack.drivers.piper.arm import PiperArm
from robot_stack.robot.arm_messages import LinkError
from robot_stack.robot.firmware import zero_offset

pytestmark = pytest.mark.heavy

QUERIES = {ids.FIRMWARE, ids.LIMIT_QUERY, ids.SETTING_QUERY}
ANGLES = st.tuples(
    *(st.floats(low, high) for low, high in zip(LOWER_LIMITS[:6], UPPER_LIMITS[:6], strict=True))
)


@pytest.fixture
def bench():
    with Bench() as bench:
        yield bench


@pytest.mark.parametrize(("firmware", "new_zeros"), [("S-V1.6-2", 0), ("S-V1.6-3", 1), ("S-V1.10-0", 1)])
@given(ANGLES)
def test_forward_kinematics_agree_with_the_sdks_for_both_zeros(firmware, new_zeros, angles):
    theirs = np.array(C_PiperForwardKinematics(new_zeros).CalFK(angles))
    ours = link_frames(np.append(angles, 0) + zero_offset(firmware))
    assert np.linalg.norm(ours[:, :3, 3] * 1000 - theirs[:, :3], axis=1).max() < 0.01


def test_an_old_firmware_gets_its_own_angles_and_reaches_the_same_pose():
    with Bench(emulated(firmware="S-V1.5-8")) as old, Bench() as new:
        old.at_home(), new.at_home()
        assert old.joints == pytest.approx(new.joints, abs=1e-3)
        assert old.cycles[-1].feedback.states[-1].position == pytest.approx(HOME, abs=4e-3)
        assert np.degrees(old.targets()[-1] - new.targets()[-1])[:6] == pytest.approx(
            [0, 2, -2, 0, 0, 0], abs=0.1
        )


def test_start_up_sends_only_queries_and_then_nothing(bench):
    sent = len(bench.frames)
    bench.run(1)
    assert {frame.arbitration_id for frame in bench.frames} == QUERIES
    assert (len(bench.frames), bench.status.phase, bench.status.firmware) == (sent, "off", "S-V1.8-2")


def test_with_no_arm_the_connection_is_refused_and_nothing_is_sent():
    with Bench(emulated(faults=[{"kind": "cable_pulled", "take": 0}]), connect=False) as bench:
        with pytest.raises(RobotStackError, match=r"No arm answers .* check its power"):
            bench.connect()
        assert bench.frames == []


def test_an_arm_that_fell_silent_is_not_mistaken_for_a_healthy_one(bench):
    bench.do("enable").inject("cable_pulled")
    bench.run(1)
    assert all(bench.arm.link.sdk.GetArmEnableStatus())  # The SDK still says so.
    assert "no feedback" in bench.execute("clear")


def test_a_failed_send_raises_and_ends_the_setpoint(bench):
    def fail_at_the_second_pair(frame):
        if frame.arbitration_id == ids.TARGETS[1]:
            raise can.CanOperationError("No buffer space available")
        bench.frames.append(frame)

    bench.emulator.on_frame = fail_at_the_second_pair
    with pytest.raises(LinkError, match="accepts no more frames"):
        bench.arm.send(HOME)
    assert bench.frames[-1].arbitration_id == ids.TARGETS[0]


def test_a_dead_port_is_reported_is_not_spun_on_and_is_opened_again(bench, monkeypatch):
    reads, receive = [], bench.emulator.receive
    monkeypatch.setattr(bench.emulator, "receive", lambda: reads.append(1) or receive())
    bench.inject("adapter_unplugged", for_s=1.5)
    bench.run(1)
    assert "No such device" in bench.status.fault.cause
    assert len(reads) < 10
    bench.run(2)
    assert bench.execute("clear") is None


def test_two_threads_never_mix_their_frames(bench):
    poses = [HOME, HOME + 0.1]
    threads = [
        threading.Thread(target=lambda p=pose: [bench.arm.send(p) for _ in range(1000)]) for pose in poses
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    angles = bench.targets()[:, :6]
    assert [np.isclose(angles, pose[:6], atol=1e-4).all(axis=1).sum() for pose in poses] == [1000, 1000]


def test_each_joint_gets_its_own_limits_intersected_with_the_rigs():
    rig = emulated(arm={"upper_rad": [1.0, 3.14, 0, 1.745, 1.22, 3.0], "max_speed_rad_s": 3}, stroke_mm=100)
    with Bench(rig, connect=False) as bench:
        bench.emulator.ranges_deg[3:] = [(-90, 80), (-60, 65), (-100, 110)]
        bench.emulator.speed_rad_s, bench.emulator.acceleration_rad_s2 = 2.0, 4.0
        limits = bench.connect().arm.limits
    assert np.degrees(limits.upper[:6]) == pytest.approx([57.3, 179.9, 0, 80, 65, 110], abs=0.05)
    assert np.degrees(limits.lower[:6]) == pytest.approx([-150, 0, -170, -90, -60, -100], abs=0.05)
    assert (limits.speed_rad_s, limits.acceleration_rad_s2, limits.upper[6]) == (2, 4, 0.1)


def test_a_sample_is_a_copy_of_three_frames_of_one_cycle(bench):
    def report(*identifiers, value):
        for identifier in identifiers:
            bench.emulator.emit((identifier, struct.pack(">ii", value, value)))

    bench.arm.read()
    report(*ids.JOINTS, value=1000)
    report(ids.JOINTS[0], ids.JOINTS[2], value=2000)  # The middle frame was lost.
    report(*ids.JOINTS, value=3000)
    report(ids.JOINTS[0], value=4000)
    states = bench.arm.read().states
    assert [set(np.degrees(each.position[:6]).round(6)) for each in states] == [{1}, {3}]
    assert states[0].stamp_ns < states[1].stamp_ns


def test_unknown_and_short_frames_are_ignored(bench):
    for frame in [(ids.STATUS, b"\x01"), (0x7FF, bytes(8)), (ids.JOINTS[2], b"")]:
        bench.emulator.emit(frame)
    bench.run(0.5)
    assert bench.status.fault is None


def test_nothing_unchecked_reaches_the_sdk(bench):
    sent = len(bench.frames)
    for bad in (np.append(HOME[:5], [np.nan, 0]), HOME[:6]):
        with pytest.raises(LinkError):
            bench.arm.send(bad)
    assert len(bench.frames) == sent
    bench.arm.send(np.full(7, np.radians(900)))
    assert (bench.targets()[-1] <= UPPER_LIMITS + 1e-9).all()


def test_feedback_beyond_the_limits_is_not_clamped(bench):
    bench.arm.read()
    for identifier in ids.JOINTS:
        bench.emulator.emit((identifier, struct.pack(">ii", -175_000, -175_000)))
    assert np.degrees(bench.arm.read().states[0].position[:6]) == pytest.approx([-175] * 6)


def test_a_second_connection_starts_afresh_and_no_thread_is_left():
    threads = set(threading.enumerate())
    with Bench() as bench:
        with pytest.raises(RobotStackError, match="Another robot-stack run"):
            PiperArm(bench.emulator.port, bench.rig.arm, bench.clock)
        first = bench.arm
        first.close()
        assert bench.connect().arm.link.sdk is not first.link.sdk
        bench.do("enable")
    assert set(threading.enumerate()) <= threads


def test_what_is_reported_as_sent_is_what_was_on_the_bus(bench):
    bench.at_home()
    reported = np.array([cycle.sent.position for cycle in bench.cycles])
    assert reported == pytest.approx(bench.targets(), abs=1e-12)
    assert bench.cycles[-1].feedback.overheard_ns is None


def test_the_sdk_and_python_can_are_pinned():
    required = " ".join(importlib.metadata.requires("robot-stack")).replace("_", "-")
    assert "piper-sdk==0.6.2" in required
    assert "python-can<5" in required


@pytest.mark.parametrize(
    "call", ["ResetPiper", "EmergencyStop", "MasterSlaveConfig", "MotorAngleLimitMaxSpdSet"]
)
def test_frames_that_drop_or_reconfigure_the_arm_cannot_be_sent(bench, call):
    arguments = {"EmergencyStop": (1,), "MasterSlaveConfig": (0xFA, 0, 0, 0)}.get(call, ())
    with pytest.raises(LinkError, match="was not sent"):
        getattr(bench.arm.link.sdk, call)(*arguments)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({"stroke_mm": 0}, "no stroke configured"), ({"firmware": "S-V1.4-1"}, "too old")],
)
def test_an_arm_that_cannot_be_driven_is_refused(changes, expected):
    with pytest.raises(RobotStackError, match=expected):
        Bench(emulated(**changes))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda frames: [(i + 0x10, data) for i, data in frames], "shifted CAN ids"),
        (lambda frames: [(i, data) for i, data in frames if i != ids.GRIPPER], "never sends 2A8"),
        (lambda frames: [(i, bytes(8)) for i in ids.TARGETS], "Only a leader is sending"),
    ],
)
def test_the_ids_on_the_bus_explain_a_silent_arm(change, expected, monkeypatch):
    with Bench(connect=False) as bench:
        cycle = bench.emulator.cycle
        monkeypatch.setattr(bench.emulator, "cycle", lambda: change(list(cycle())))
        with pytest.raises(RobotStackError, match=f"{expected}.*The ids seen are"):
            bench.connect()


def test_a_moving_leader_on_the_bus_refuses_a_rollout_before_anything_is_sent():
    with Bench(connect=False) as bench:
        bench.inject("leader_appears")
        with pytest.raises(RobotStackError, match="would fight"):
            bench.connect()
        assert bench.frames == []


def test_a_wrong_firmware_in_the_rig_file_is_caught_once_the_arm_can_be_queried():
    with pytest.raises(InputError, match=r"correct teleop\.firmware"):
        Bench(emulated(teleop={"driver": "shared_leader", "firmware": "S-V1.5-8"}))
