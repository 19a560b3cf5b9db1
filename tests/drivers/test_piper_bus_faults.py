"""Trouble on the bus and in the arm's settings that the vendor's sources and its users report."""

import socket
from contextlib import closing

import can
import numpy as np
import pytest
from bench import Bench, emulated
from can.interfaces.socketcan import SocketcanBus
from hypothesis import given
from hypothesis import strategies as st

from robot_stack.core.errors import RobotStackError
from robot_stack.drivers.emulated.bus import EmulatedCounter
from robot_stack.drivers.piper import ids, other_sender
from robot_stack.drivers.piper.other_sender import OtherSenderDetector
from robot_stack.drivers.piper.port import Port
from robot_stack.robot.arm_messages import SendError
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.firmware import find_firmware, zero_offset
from robot_stack.robot.models import PIPER

pytestmark = pytest.mark.heavy

HOME = PIPER.home
FAR = np.array([1.5, *HOME[1:6], 0.01])
SHARED = {"driver": "shared_leader", "firmware": "S-V1.8-2"}


@pytest.fixture
def bench():
    with Bench() as bench:
        yield bench


@pytest.fixture
def swinging(bench):
    """It follows a policy from where it was enabled, which is quicker than going home first."""
    bench.do("enable").execute("follow", source="policy")
    bench.run(0.5, FAR)
    return bench


def from_the_start(kind):
    return [{"kind": kind, "take": 0}]


def gripper_codes(bench, since):
    return [frame.data[6] for frame in bench.frames[since:] if frame.arbitration_id == ids.GRIPPER_TARGET]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("other_sender", "another program on this PC .* piper_ros"),
        ("limits_corrupted", r"joint1 are nonsense \(-0.1 to -0.1 degrees.* restore its defaults"),
        ("feedback_moved", "moved to the ids 3A0-3AF.* configure it as a follower"),
        ("send_fails", "No buffer space.* replug the adapter.* scripts/can-up can0="),
    ],
)
def test_trouble_at_start_up_is_named_with_its_fix_and_nothing_is_commanded(kind, expected):
    with Bench(emulated(faults=from_the_start(kind)), connect=False) as bench:
        with pytest.raises(RobotStackError, match=expected):
            bench.connect()
        assert {frame.arbitration_id for frame in bench.frames} <= {
            ids.FIRMWARE,
            ids.SETTING_QUERY,
            ids.LIMIT_QUERY,
        }


def test_another_sender_gets_one_hold_and_then_no_fight(swinging):
    swinging.inject("other_sender", for_s=0.3)
    assert swinging.until(lambda: swinging.status.fault, FAR) <= 0.02
    assert "piper_ros" in swinging.status.fault.cause
    last, since = swinging.cycles[-1], len(swinging.frames)
    assert last.sent.position[:6] == pytest.approx(last.feedback.latest.position[:6], abs=1e-4)
    swinging.run(0.5, FAR)
    assert "another program" in swinging.execute("clear")
    swinging.run(1, FAR)
    assert (len(swinging.frames), swinging.status.phase) == (since, "off")
    assert swinging.execute("clear") is None
    swinging.do("enable")


def test_another_sender_is_noticed_on_a_shared_bus_where_the_leader_is_not_one():
    with Bench(emulated(teleop=SHARED), watching=True) as bench:
        bench.run(0.2)
        assert bench.status.fault is None
        bench.inject("other_sender")
        bench.run(0.03)
        assert "another program" in bench.status.fault.cause


def test_frames_that_an_earlier_run_left_in_the_queue_are_not_another_sender():
    with Bench(connect=False) as bench:
        bench.inject("cable_pulled", for_s=0.5)
        cycle, left = bench.emulator.cycle, [20]

        def draining():
            frames = list(cycle())
            bench.emulator.queued += left.pop() if frames and left else 0
            return frames

        bench.emulator.cycle = draining
        bench.connect().do("enable")
        assert left == []


@given(st.lists(st.tuples(st.sampled_from(["send", "transmit", "drop", "reset"]), st.integers(1, 30))))
def test_our_own_frames_never_count_however_they_are_queued_and_a_steady_sender_does(events):
    counter, queued = EmulatedCounter(), 0
    counter.count = 1000
    detector = OtherSenderDetector(counter)
    for event, frames in events:
        if event == "send":
            queued += frames
            for _ in range(frames):
                detector.note_own_frame()
        elif event == "reset":
            counter.count = 0
        else:
            counter.count += min(frames, queued) * (event == "transmit")
            queued -= min(frames, queued)
        detector.poll(0)
    assert detector.seen_ns is None
    counter.count += 1 + sum(frames for event, frames in events if event == "send")
    detector.poll(1)
    assert detector.seen_ns == 1


def test_the_kernels_counter_is_read_again_and_again_and_may_be_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(other_sender, "SYSFS_NET", tmp_path)
    path = tmp_path / "can0" / "statistics" / "tx_packets"
    with closing(Port("can0").open_tx_counter()) as counter:
        detector = OtherSenderDetector(counter)
        assert not detector.has_counter
        path.parent.mkdir(parents=True)
        for now_ns, text in enumerate(["500\n", "500\n", "", "9000\n", "9001\n"]):
            assert detector.seen_ns is None
            path.write_text(text)
            detector.poll(now_ns)
        assert detector.seen_ns == 4


def test_a_send_that_fails_now_and_then_does_not_latch(swinging):
    for _ in range(3):
        swinging.inject("send_fails", for_s=0.015)
        swinging.run(0.1, FAR)
    assert [cycle.sent for cycle in swinging.cycles[-30:]].count(None) == 3
    assert swinging.status.fault is None


def test_sends_that_keep_failing_latch_with_the_error_frames_and_the_cure(swinging):
    swinging.inject("bus_errors", for_s=0.1)
    swinging.run(0.2, FAR)
    assert swinging.status.fault is None
    swinging.inject("send_fails", for_s=0.2)
    assert swinging.until(lambda: swinging.status.fault, FAR) <= 0.05
    for words in ("No buffer space", " CAN error frames: corrupted frames", "replug the adapter", "can-up"):
        assert words in swinging.status.fault.cause
    swinging.run(0.3, FAR)
    where = swinging.joints
    swinging.run(0.2, FAR)
    assert (swinging.joints[:6], swinging.status.phase) == (pytest.approx(where[:6], abs=1e-3), "off")


def test_a_query_that_fails_once_is_repeated():
    with Bench(connect=False) as bench:
        failures = [can.CanOperationError("No buffer space available")]

        def fail_once(frame):
            if failures:
                raise failures.pop()

        bench.emulator.on_frame = fail_once
        assert (bench.connect().arm.firmware, failures) == ("S-V1.8-2", [])


def test_python_cans_send_does_not_wait_for_a_full_socket(bench, monkeypatch):
    full, unread = socket.socketpair(type=socket.SOCK_DGRAM)
    with full, unread:
        full.settimeout(5)
        bus = object.__new__(SocketcanBus)
        bus.socket, bus.channel, bus._is_shutdown = full, "can0", True
        monkeypatch.setattr(bench.arm.link.sdk.GetCanBus().send_bus, "send", bus.send)
        with pytest.raises(SendError, match="Transmit buffer full"):
            [bench.arm.send(HOME) for _ in range(10_000)]


def test_feedback_that_moves_while_running_gets_its_own_fix(swinging):
    swinging.inject("feedback_moved")
    swinging.until(lambda: swinging.status.fault, FAR)
    assert "configure it as a follower" in swinging.status.fault.cause


def test_a_gripper_error_is_cleared_only_by_the_operator_and_the_gripper_stays_as_it_is(bench):
    bench.do("enable").execute("follow", source="policy")
    wide = np.append(bench.joints[:6], 0.06)
    bench.run(0.03, wide)
    bench.inject("gripper_error", for_s=0.05)
    bench.run(0.6, wide)
    assert "driver fault; clearing this resets the gripper, which lets go" in bench.status.fault.cause
    assert set(gripper_codes(bench, 0)) == {1}
    since, width_m = len(bench.frames), bench.joints[6]
    assert bench.execute("clear") is None
    assert gripper_codes(bench, since) == [2, 1]
    bench.run(0.7)
    assert (bench.status.fault, bench.targets()[-1, 6]) == (None, pytest.approx(width_m, abs=1e-4))


def test_a_gripper_is_not_reset_without_a_warning_and_a_lasting_error_comes_back(bench):
    bench.do("enable").execute("stop")
    bench.inject("gripper_error")
    bench.inject("motor_hot", for_s=0.1)
    bench.run(0.05)
    assert "too hot" in bench.execute("clear")
    bench.run(0.1)
    assert "lets go of what it holds. Clear it again" in bench.execute("clear")
    assert 2 not in gripper_codes(bench, 0)
    assert bench.execute("clear") is None
    assert bench.until(lambda: bench.status.fault) <= 0.51


def test_a_gripper_that_stays_off_although_it_is_commanded_is_a_fault(bench, monkeypatch):
    cycle = bench.emulator.cycle
    monkeypatch.setattr(
        bench.emulator,
        "cycle",
        lambda: [(i, d[:6] + bytes(2) if i == ids.GRIPPER else d) for i, d in cycle()],
    )
    bench.run(0.6)
    assert bench.execute("enable") is None
    bench.until(lambda: bench.status.fault, timeout_s=1)
    assert "the gripper's motor stays off" in bench.status.fault.cause


def test_a_leader_moves_the_joints_before_it_has_reported_its_trigger():
    offset = [0.02, -0.035, 0.035, 0, 0.1, 0]
    rig = emulated(
        teleop={"driver": "leader", "offset_rad": offset},
        leader_offset_rad=offset,
        faults=from_the_start("trigger_untouched"),
    )
    with Bench(rig) as bench:
        leader = rig.teleop.open_leader(DeviceContext(rig, bench.clock, bench, bench.world))
        bench.do("enable").execute("follow", source="teleop")
        width_m = bench.targets()[-1, 6]
        while bench.status.phase == "engaging":
            bench.step(leader.target(), "teleop")
        bench.run(0.2, leader.target(), "teleop")
        assert (bench.status.fault, ids.GRIPPER_TARGET in leader.link.counts) == (None, False)
        assert bench.targets()[-1] == pytest.approx([*HOME[:6], width_m], abs=1e-4)


def test_a_policy_may_not_leave_the_gripper_out(swinging):
    swinging.step(np.append(FAR[:6], np.nan))
    assert "not seven finite numbers" in swinging.status.fault.cause


def test_on_a_shared_bus_the_target_has_the_followers_width_until_the_trigger_is_reported():
    with Bench(emulated(teleop=SHARED, faults=from_the_start("trigger_untouched")), watching=True) as bench:
        bench.world.request(bench.world._request.next(None, None))  # The leader moves.
        bench.until(lambda: bench.cycles and bench.cycles[-1].sent)
        assert bench.cycles[-1].sent.position == pytest.approx([*HOME[:6], bench.joints[6]], abs=1e-3)


@pytest.mark.parametrize("firmware", ["S-V1.6-10", "S-V1.10-0", "S-V1.12-25"])
def test_a_long_firmware_version_is_read_whole_and_has_the_new_zeros(firmware):
    with Bench(emulated(firmware=firmware)) as bench:
        assert len(bench.arm.link.sdk.GetPiperFirmwareVersion()) == 8
        assert (bench.status.firmware, zero_offset(bench.status.firmware).any()) == (firmware, False)


@given(st.integers(0, 99), st.dates().map(lambda day: f"{day:%y%m%d}") | st.just(""))
def test_the_production_date_is_not_taken_for_part_of_the_version(revision, date):
    assert find_firmware(f"H-V1.2-1\0S-V1.8-{revision}{date}\0\00015".encode()) == f"S-V1.8-{revision}"


def test_a_version_before_digits_that_are_no_date_has_the_sdks_length():
    assert find_firmware(b"S-V1.8-22509250015\0") == "S-V1.8-2"
