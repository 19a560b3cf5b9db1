"""What the driver can tell of a joint that was forced: currents, forced faults and power cycles."""

import struct

import numpy as np
import pytest
from bench import Bench, emulated
from standard_arm import HOME

from robot_stack.drivers.piper import ids

pytestmark = pytest.mark.heavy

FAR = np.array([1.5, *HOME[1:]])


@pytest.fixture
def bench():
    with Bench() as bench:
        yield bench


def slip_deg(bench):
    return np.degrees(bench.joints - bench.cycles[-1].feedback.latest.position)[:6]


def test_a_slipped_joint_hides_its_error_until_a_power_cycle(bench):
    bench.at_home().inject("joint_slipped", for_s=0.1)
    bench.run(0.6)
    assert bench.status.fault is None
    assert bench.cycles[-1].feedback.latest.position == pytest.approx(HOME, abs=0.005)
    assert slip_deg(bench) == pytest.approx([0, 5, 0, 0, 0, 0], abs=0.05)
    bench.inject("cable_pulled", for_s=1)
    bench.run(1.2)
    assert (slip_deg(bench)[1], bench.status.power_cycles) == (pytest.approx(5, abs=0.05), 0)
    bench.power_cycle()
    feedback = bench.cycles[-1].feedback
    assert (feedback.mode, feedback.powered, bench.status.power_cycles) == ("standby", False, 1)
    assert slip_deg(bench) == pytest.approx(np.zeros(6), abs=0.05)


def test_the_fault_says_which_joint_slips_and_how_far():
    with Bench(emulated(faults=[{"kind": "joint_slipped", "take": 0, "joint": 5, "by_deg": -20}])) as bench:
        bench.run(0.05)
        assert slip_deg(bench) == pytest.approx([0, 0, 0, 0, -20, 0], abs=0.05)


def test_what_could_be_something_else_is_not_counted_as_a_power_cycle(bench):
    bench.inject("cable_pulled", for_s=1)  # It returns in standby with its motors off, as it went.
    bench.run(1.2)
    assert bench.execute("clear") is None
    bench.do("enable").inject("motors_off", for_s=1)
    bench.run(1.2)
    assert bench.status.power_cycles == 0


def test_currents_are_decoded_as_the_sdk_does_and_rise_when_a_joint_is_blocked(bench):
    bench.following().run(0.3, FAR)
    free = bench.cycles[-1].feedback.latest.current_a[0]
    bench.inject("arm_blocked")
    bench.until(lambda: bench.status.fault, FAR)
    assert bench.cycles[-1].feedback.latest.current_a[0] > free + 2
    assert bench.status.fault.forced

    for number, identifier in enumerate(ids.MOTOR_CURRENTS):
        bench.emulator.emit((identifier, struct.pack(">hhi", 7, 500 * number - 1200, 9)))
        bench.arm.link.sdk.ParseCANFrame(bench.emulator._outgoing[-1])
    for identifier in ids.JOINTS:
        bench.emulator.emit((identifier, bytes(8)))
    motors = bench.arm.link.sdk.GetArmHighSpdInfoMsgs()
    theirs = [getattr(motors, f"motor_{number}").current / 1000 for number in range(1, 7)]
    assert bench.arm.read().states[0].current_a.tolist() == theirs == [-1.2, -0.7, -0.2, 0.3, 0.8, 1.3]


@pytest.mark.parametrize("watching", [False, True])
def test_a_collision_marks_a_fault_that_is_already_latched(watching):
    teleop = {"driver": "shared_leader", "firmware": "S-V1.8-2"} if watching else None
    with Bench(emulated(teleop=teleop), watching=watching) as bench:
        bench.inject("motor_hot")
        bench.run(0.1)
        assert not bench.status.fault.forced
        bench.inject("collision", for_s=0.05)
        bench.run(0.2)
        assert (bench.status.fault.cause, bench.status.fault.forced) == ("joint2's motor is too hot", True)


def test_a_stalled_motor_is_forced(bench, monkeypatch):
    cycle, stalled = bench.emulator.cycle, struct.pack(">5xB2x", 1 << 7)
    monkeypatch.setattr(
        bench.emulator, "cycle", lambda: [(i, stalled if i == ids.MOTORS[2] else d) for i, d in cycle()]
    )
    bench.run(0.1)
    assert (bench.status.fault.cause, bench.status.fault.forced) == ("joint3's motor has stalled", True)


def test_a_joint_that_is_pushed_away_during_a_latched_hold_is_forced(bench, monkeypatch):
    bench.at_home().inject("motor_hot")
    bench.run(0.3)
    assert not bench.status.fault.forced
    drive = bench.world.drive
    monkeypatch.setattr(bench.world, "drive", lambda servo: drive(servo + 0.2 * np.eye(7)[0]))
    bench.run(0.6)
    assert (bench.status.fault.blame, bench.status.fault.forced) == ("rig", True)
