"""The guard and the controller, judged by the frames that reach the bus. Time is simulated."""

import math

import numpy as np
import pytest
from bench import PERIOD_S, Bench, emulated
from standard_arm import HOME, PARK, solve_ik, tool_pose

from robot_stack.drivers.piper import ids
from robot_stack.robot.arm_messages import ArmCommand
from robot_stack.robot.messages import JointSample
from robot_stack.robot.safety.workspace import Workspace

pytestmark = pytest.mark.heavy

FAR = np.array([1.5, *HOME[1:6], 0.01])
COUNT_RAD = math.radians(0.001)


@pytest.fixture
def bench():
    with Bench() as bench:
        yield bench


def lowered(by_m, sideways_m=0.0):
    start = np.array([0, 1.6, -1.0, 0, 0.9, 0, 0.07])
    pose = tool_pose(start)
    pose[1:3, 3] = sideways_m, 0.02 - by_m
    return solve_ik(pose, start)


def swinging(bench):
    bench.following().run(0.5, FAR)
    assert 0.3 < bench.joints[0] < 1
    return bench


def assert_holds(bench, target):
    """One target from now on, near where the arm is and with its grip kept, whatever is commanded."""
    since, where = len(bench.frames), bench.joints
    bench.run(0.4, target)
    targets = bench.targets(since)
    assert len(targets) == 40
    assert (targets == targets[0]).all()
    assert np.abs(bench.joints - where)[:6].max() < 0.05
    assert targets[0, 6] == pytest.approx(FAR[6])


def test_enabling_starts_from_the_measured_pose(bench):
    where = bench.joints
    bench.do("enable")
    assert np.abs(bench.targets() - where).max() < 1e-3
    assert bench.joints == pytest.approx(where, abs=2e-3)


def test_home_and_park_are_slow_and_never_switch_the_motors_off(bench):
    assert "enable it first" in bench.execute("home")
    assert bench.at_home().joints == pytest.approx(HOME, abs=0.005)
    assert bench.do("park").joints[:6] == pytest.approx(PARK, abs=0.005)
    bench.controller.close(bench.now_ns)
    assert np.abs(np.diff(bench.targets()[:, :6], axis=0)).max() <= 0.5 * PERIOD_S + 2 * COUNT_RAD
    assert all(frame.data[1] == 2 for frame in bench.frames if frame.arbitration_id == ids.ENABLE)
    assert bench.cycles[-1].feedback.powered


@pytest.mark.parametrize(
    ("fault", "command", "cause", "blame"),
    [
        ("collision", FAR, "it reports a collision", "rig"),
        ("motor_hot", FAR, "joint2's motor is too hot", "rig"),
        (None, [*FAR[:3], math.nan, *FAR[4:]], "not seven finite numbers", "command"),
        (None, FAR[:6], "not seven finite numbers", "command"),
        (None, [math.radians(900), *FAR[1:]], "joint1 to 900 degrees, past its limit of 150", "command"),
        (None, [*FAR[:6], 1.0], "gripper to 1000 mm", "command"),
        (None, [0, 2.4, -0.9, 0, 0, 0, 0], "below the table", "command"),
    ],
)
def test_a_fault_ends_in_a_latched_hold_within_200_ms(bench, fault, command, cause, blame):
    swinging(bench)
    if fault:
        bench.inject(fault, for_s=0.3)
    assert bench.until(lambda: bench.status.fault, command) <= 0.2
    assert (cause in bench.status.fault.cause, bench.status.fault.blame) == (True, blame)
    assert_holds(bench, FAR)
    assert cause in bench.execute("home")
    assert bench.execute("clear") is None
    assert_holds(bench, FAR)


@pytest.mark.parametrize(("source", "latched_s"), [("teleop", 0.2), ("replay", 0.2), ("policy", 1.02)])
def test_a_silent_source_is_held_within_200_ms_and_latches(bench, source, latched_s):
    bench.following(source).run(0.1, [*HOME[:6], FAR[6]], source)
    bench.run(0.5, FAR, source)
    since = len(bench.frames)
    assert bench.until(lambda: bench.status.fault) <= latched_s
    assert (f"the {source} sent no command" in bench.status.fault.cause, bench.status.fault.blame) == (
        True,
        "rig",
    )
    assert np.abs(bench.targets(since)[round(0.2 / PERIOD_S) :] - bench.joints)[:, :6].max(initial=0) < 0.01
    assert_holds(bench, FAR)


def test_a_policy_that_is_late_for_less_than_a_second_goes_on_from_the_hold(bench):
    swinging(bench).run(0.2)
    since = len(bench.frames)
    bench.run(0.6)
    assert np.ptp(bench.targets(since), axis=0).max() == 0
    bench.run(2, FAR)
    assert (bench.status.fault, bench.joints[0]) == (None, pytest.approx(FAR[0], abs=0.01))
    assert np.abs(np.diff(bench.targets(since)[:, 0], 2)).max() <= 5 * PERIOD_S**2 + 4 * COUNT_RAD


def test_a_move_pauses_within_200_ms_while_its_session_is_silent(bench):
    def run_with_heartbeats(turns):
        for _ in range(turns):
            bench.execute("heartbeat", id=1)
            bench.step()

    bench.do("enable").execute("home")
    run_with_heartbeats(50)
    bench.run(0.2)
    since = len(bench.frames)
    bench.run(0.6)
    assert (np.ptp(bench.targets(since), axis=0).max(), bench.status.phase) == (0, "moving")
    run_with_heartbeats(250)
    assert (bench.status.fault, bench.joints) == (None, pytest.approx(HOME, abs=0.005))
    assert np.abs(np.diff(bench.targets(since)[:, :6], axis=0)).max() <= 0.5 * PERIOD_S + 2 * COUNT_RAD


def test_the_stop_key_sends_one_hold_after_a_release(bench):
    swinging(bench).execute("release")
    since = len(bench.frames)
    bench.run(0.02)
    where = bench.joints
    bench.execute("stop")
    bench.run(0.2)
    assert bench.targets(since)[:, :6] == pytest.approx(where[None, :6], abs=0.02)


@pytest.mark.parametrize("fault", ["other_sender", "leader_appears"])
def test_another_sender_is_named_behind_an_earlier_fault(bench, fault):
    swinging(bench).execute("stop")
    bench.inject(fault)
    bench.run(0.3)
    assert bench.status.fault.cause.count("another program") == 1


def test_the_stop_key_holds_at_the_next_frame(bench):
    swinging(bench).execute("stop")
    assert bench.status.fault.blame == "operator"
    assert_holds(bench, FAR)


def test_a_blocked_arm_is_not_pushed(bench):
    swinging(bench).inject("arm_blocked")
    assert bench.until(lambda: bench.status.fault, FAR) < 0.35
    assert "joint1 stayed" in bench.status.fault.cause
    assert_holds(bench, FAR)


def test_a_slow_arm_is_waited_for(bench):
    bench.following()
    bench.emulator.speed_rad_s = 0.3
    leads = []
    while bench.joints[0] < 1:
        bench.step(FAR)
        leads.append(bench.cycles[-1].sent.position[0] - bench.joints[0])
        assert bench.status.fault is None
    assert 0.2 < max(leads) <= 0.35


def test_a_pulled_cable_is_named_and_its_return_moves_nothing(bench):
    swinging(bench).inject("cable_pulled", for_s=2)
    assert bench.until(lambda: bench.status.fault, FAR) <= 0.2
    assert "CAN cable" in bench.status.fault.cause
    since = len(bench.frames)
    bench.run(3, FAR)
    assert (len(bench.frames), bench.status.phase) == (since, "off")
    where = bench.joints
    assert bench.execute("clear") is None
    assert bench.do("enable").joints[:6] == pytest.approx(where[:6], abs=2e-3)


def test_a_loose_connector_does_not_jerk_the_arm_back_and_enabling_keeps_the_grip(bench):
    swinging(bench).run(0.05, np.append(FAR[:6], 0))
    bench.inject("cable_pulled", for_s=0.3)
    bench.run(0.29, np.append(FAR[:6], 0))
    where = bench.joints
    bench.run(1, FAR)
    bench.execute("clear")
    assert bench.do("enable").joints[:6] == pytest.approx(where[:6], abs=0.005)
    assert bench.targets()[-1, 6] == 0


def test_an_arm_that_sags_while_it_is_being_enabled_does_not_jump_back(bench):
    bench.at_home().inject("motors_off", for_s=0.05)
    bench.run(0.1)
    assert (bench.execute("clear"), bench.execute("enable")) == (None, None)
    bench.until(lambda: bench.status.phase == "holding")
    assert bench.joints[1] < HOME[1] - 0.3
    assert bench.targets()[-1, :6] == pytest.approx(bench.joints[:6], abs=0.05)


def test_when_one_motor_goes_off_the_others_are_told_to_hold(bench, monkeypatch):
    cycle = swinging(bench).emulator.cycle
    monkeypatch.setattr(
        bench.emulator, "cycle", lambda: [(i, bytes(8) if i == ids.MOTORS[4] else d) for i, d in cycle()]
    )
    bench.until(lambda: bench.status.fault, FAR)
    where, since = bench.joints, len(bench.frames)
    bench.run(0.5, FAR)
    assert (bench.joints[0], len(bench.frames)) == (pytest.approx(where[0], abs=0.02), since)


def test_a_wider_gripper_keeps_further_from_the_table():
    sideways = np.array([0.896, 2.413, -1.629, -0.487, -0.267, -0.981, 0])
    depths_m = [Workspace.of(emulated().arm, opening_m).depth_m(sideways) for opening_m in (0.07, 0.1)]
    assert depths_m[0] <= 0 < 0.01 < depths_m[1]


def test_without_feedback_the_last_setpoint_is_held(bench, monkeypatch):
    cycle = swinging(bench).emulator.cycle
    monkeypatch.setattr(bench.emulator, "cycle", lambda: [f for f in cycle() if f[0] != ids.JOINTS[1]])
    assert bench.until(lambda: bench.status.fault, FAR) <= 0.2
    assert "no feedback" in bench.status.fault.cause
    assert (bench.targets()[-1] == bench.targets()[-2]).all()


def test_a_leader_that_appears_silences_our_side_and_latches(bench):
    swinging(bench).inject("leader_appears", for_s=1)
    since = len(bench.frames)
    bench.run(0.5, FAR)
    assert "a leader arm" in bench.status.fault.cause
    assert "a leader arm" in bench.execute("clear")
    bench.run(2, FAR)
    bench.controller.close(bench.now_ns)
    assert (len(bench.frames), bench.status.phase, bench.status.fault is None) == (since, "off", False)


@pytest.mark.parametrize(("fault", "cause"), [("teach_mode", "teach mode"), ("motors_off", "lost power")])
def test_an_arm_that_leaves_our_control_is_not_taken_back(bench, fault, cause):
    swinging(bench).inject(fault)
    bench.until(lambda: bench.status.fault, FAR)
    since = len(bench.frames)
    bench.run(0.5, FAR)
    assert (cause in bench.status.fault.cause, len(bench.frames)) == (True, since)


def test_teach_mode_is_never_left_by_a_reset(bench):
    bench.inject("teach_mode")
    bench.run(0.1)
    assert "which drops it" in bench.execute("enable")


def test_enabling_gives_up_and_refuses_a_pose_that_would_jump(bench):
    bench.inject("motors_off")
    bench.execute("enable")
    bench.until(lambda: bench.status.fault)
    assert (bench.status.phase, "motors stayed off" in bench.status.fault.cause) == ("off", True)
    narrow = {"lower_rad": [-2, 0.5, -2.9, -1, -1, -1], "park_rad": HOME[:6].tolist()}
    with Bench(emulated(arm=narrow)) as other:
        other.run(0.1)
        assert "joint2 is 29 degrees outside" in other.execute("enable")


def test_a_session_that_stops_answering_takes_the_stop_key_with_it(bench):
    bench.following("teleop").controller.execute(ArmCommand(action="heartbeat", id=1), bench.now_ns)
    bench.until(lambda: bench.status.fault, HOME, "teleop")
    assert "stop key" in bench.status.fault.cause


def test_only_fresh_commands_of_the_ordered_source_count(bench):
    bench.following()
    for _ in range(110):
        bench.controller.set_target("teleop", JointSample(bench.now_ns + 1, FAR), bench.now_ns)
        for offset_ns in (-(10**9), 10**9):
            bench.controller.set_target("policy", JointSample(bench.now_ns + offset_ns, FAR), bench.now_ns)
        bench.step()
    assert abs(bench.joints[0]) < 1e-3
    assert "no command" in bench.status.fault.cause


def test_coarse_commands_are_interpolated(bench):
    bench.following()
    for step in range(150):
        bench.step(np.append(0.005 * step, HOME[1:]) if step % 10 == 0 else None)
    assert np.diff(bench.targets()[-50:, 0]) / PERIOD_S == pytest.approx(0.5, abs=0.03)


def test_a_leader_is_closed_in_on_gently_and_again_after_a_jump(bench):
    def fastest(seconds, target):
        since = len(bench.frames)
        bench.run(seconds, target, "teleop")
        return np.abs(np.diff(bench.targets(since)[:, 0])).max() / PERIOD_S

    bench.at_home().execute("follow", source="teleop")
    bench.run(1)
    assert (bench.status.phase, bench.status.fault) == ("engaging", None)  # A still leader is silent.
    assert (fastest(1, FAR) < 0.51, bench.targets()[-1, 6]) == (True, HOME[6])  # The gripper waits.
    assert fastest(3, FAR) < 0.51
    assert bench.status.phase == "following"
    assert fastest(1, np.append(1.1, FAR[1:])) > 1
    assert fastest(1, HOME) < 0.51


def test_a_target_just_under_the_table_slides_along_it(bench):
    bench.following().run(2, lowered(0))
    for sideways_m in np.linspace(0, 0.1, 100):
        bench.step(lowered(0.03, sideways_m))
    bench.run(0.5, lowered(0.03, 0.1))
    assert bench.status.fault is None
    assert tool_pose(bench.joints)[1, 3] == pytest.approx(0.1, abs=0.005)
    assert (
        -0.004
        < max(map(Workspace.of(bench.rig.arm, bench.arm.limits.upper[6]).depth_m, bench.targets()))
        < 1e-4
    )


def test_a_move_through_the_table_is_refused_before_it_starts(bench):
    bench.at_home()
    assert "below the table" in bench.execute("move", pose=(0, 2.4, -0.9, 0, 0, 0, 0))
    assert (bench.status.phase, bench.status.fault) == ("holding", None)
