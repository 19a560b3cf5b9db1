"""The first-day check, on the emulated arm. Time is simulated, except where the command itself runs."""

import json
import re

import numpy as np
import pytest
from bench import SessionBench, emulated
from helpers import ROOT, write_piper_rig

from robot_stack.core.errors import RobotStackError
from robot_stack.drivers.piper import ids
from robot_stack.robot.arm_messages import TripError
from robot_stack.robot.messages import Equipment, JointSample
from robot_stack.robot.models import MODELS
from robot_stack.runtime.sessions.arm_check.figures import GripperFigures, HoldFigures, JointFigures, Trace
from robot_stack.runtime.sessions.arm_check.motions import STEPS, plan_motion
from robot_stack.runtime.sessions.arm_check.report import ArmReport
from robot_stack.runtime.sessions.arm_check.session import ArmCheckSession

pytestmark = pytest.mark.heavy


@pytest.fixture
def path(tmp_path):
    return tmp_path / "check.json"


def checking(path, *faults):
    rig, equipment = emulated(attended=True, faults=faults), Equipment(firmware="S-V1.8-2")
    return SessionBench(
        rig, lambda hear: ArmCheckSession(rig, path, equipment, hear, auto=False), source="replay"
    )


def start(bench):
    bench.press("go", asked="enable")
    bench.press("go", asked="start")


def keys_of(content):
    if isinstance(content, dict):
        return set(content).union(
            *(keys_of(each) for key, each in content.items() if key not in ("rig", "versions"))
        )
    return set().union(*map(keys_of, content[:9])) if isinstance(content, list) else set()


def test_a_sound_arm_passes_and_moves_only_when_asked(path):
    with checking(path) as bench:
        bench.play(0.2)
        assert not {frame.arbitration_id for frame in bench.frames} & (ids.COMMANDS | {ids.ENABLE})
        bench.press("go", asked="enable")
        before = bench.joints
        for step in STEPS:
            if step.halt == "release":
                bench.press("go", asked="clear_fault")
            bench.asked("start")
            bench.play(0.1)
            assert bench.joints == pytest.approx(before, abs=2e-3)
            bench.press("go")
            bench.expect(f"{step.name}: ")
            if not step.halt:
                bench.press("go")  # Enter is no answer.
                bench.press("success")
            assert (
                np.flatnonzero(abs(bench.joints - before)[:6] > 0.01).tolist()
                == [step.column][: step.column < 6]
            )
            before, sent = bench.joints, len(bench.frames)
        bench.press("go", asked="park")
        bench.finish()
        assert (len(bench.frames), bench.status.phase) == (sent, "off")
    report = ArmReport.read(path)
    assert (report.outcome, report.firmware, report.model) == ("passed", "S-V1.8-2", "piper")
    assert [each.confirmed for each in report.steps] == [True] * 7 + [None] * 2
    joint3, *_, gripper, stop, release = (each.figures for each in report.steps)
    assert (joint3.turned_deg, joint3.lag_s) == (pytest.approx(-20, abs=0.1), pytest.approx(0.05, abs=0.02))
    assert (gripper.open_mm, gripper.closed_mm) == pytest.approx((70, 0), abs=0.5)
    assert all(each.speed_deg_s > 8 and each.overrun_deg < 1 for each in (stop, release))
    formats = (ROOT / "docs/reference/formats.md").read_text()
    assert {key for key in keys_of(json.loads(path.read_text())) if f"`{key}`" not in formats} == set()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"kind": "arm_blocked", "after_s": 0.2}, "joint3 stayed . degrees from its target"),
        ({"kind": "arm_blocked", "after_s": 1.6}, r"came to rest \d\.\d degrees from its target"),
        (
            {"kind": "joint_slipped", "joint": 5, "by_deg": 5, "after_s": 0.5},
            "joint5 moved . degrees unasked",
        ),
    ],
)
def test_it_stops_at_a_joint_that_is_blocked_or_strays_and_keeps_the_trace(path, fault, cause):
    with checking(path, fault) as bench:
        start(bench)
        with pytest.raises(RobotStackError, match=cause):
            bench.finish()
        assert bench.status.phase == "holding"
    report = ArmReport.read(path)
    (step,) = report.steps
    assert (report.outcome, bool(re.search(cause, report.problem))) == ("surprise", True)
    assert len(step.states.currents_a) == len(step.states.positions) > 50


def test_it_stops_when_the_operator_saw_something_else(path):
    with checking(path) as bench:
        start(bench)
        bench.expect("Did you see that the forearm tilts so that the gripper goes up?")
        with pytest.raises(RobotStackError, match="stopped at joint3, as the operator did not see"):  # noqa: PT012
            bench.press("failure")
            bench.finish()
    assert [each.confirmed for each in ArmReport.read(path).steps] == [False]


def test_a_run_that_is_ended_midway_leaves_its_trace(path):
    with checking(path) as bench:
        start(bench)
        bench.play(0.5)
    report = ArmReport.read(path)
    assert (report.outcome, report.steps[0].figures, bool(report.steps[0].commands.times_s)) == (
        "unfinished",
        None,
        True,
    )


@pytest.mark.parametrize("model", MODELS)
def test_from_rest_no_motion_takes_the_gripper_below_where_it_lay(model):
    arm = type(emulated().arm)(driver="piper", model=model)
    pose, words = np.array([*arm.park_rad, 0]), []
    rest_m = arm.kinematics.tool_pose(pose)[2, 3]
    for step in STEPS:
        motion = plan_motion(step, arm, pose)
        pose = motion.poses[-1]
        words.append(motion.expected)
        assert arm.kinematics.tool_pose(pose)[2, 3] > rest_m
    assert words[:3] == [
        "the forearm tilts so that the gripper goes up",
        "the upper arm tilts so that the elbow goes up",
        "the whole arm turns anticlockwise, seen from above",
    ]


def test_a_joint_turns_the_other_way_at_a_limit_and_not_at_all_without_room():
    arm = emulated().arm
    pose = np.array([2.6, *arm.home[1:]])
    assert "turns clockwise" in plan_motion(STEPS[2], arm, pose).expected
    narrow = arm.model_copy(update={"lower_rad": (2.5, *arm.lower_rad[1:])})
    with pytest.raises(TripError, match="joint1 has no room"):
        plan_motion(STEPS[2], narrow, pose)


def test_the_figures_are_those_of_a_known_trace():
    times_s = np.arange(0, 3, 0.005)

    def ramp(delay_s=0.0, size=0.07, creep=0.0):
        values = size * np.clip(times_s - delay_s, 0, 1) + creep * times_s
        return Trace.of(
            [JointSample(round(1e9 * t), np.full(7, v)) for t, v in zip(times_s, values, strict=True)], 0
        )

    late = JointFigures.of(ramp(0.4, 0.3), ramp(0, 0.3), 0)
    assert (late.lag_s, late.tracking_error_deg) == pytest.approx((0.4, np.degrees(0.12)), abs=0.003)
    assert "lagged 0.40 s" in late.surprise()
    assert (
        "opened to 70 mm, and its stroke is set to 100"
        in GripperFigures.of(ramp(), ramp(size=0.1), 6).surprise()
    )
    assert HoldFigures.of(ramp(), 0.5).overrun_deg == pytest.approx(np.degrees(0.035), abs=0.01)
    assert "did not hold" in HoldFigures.of(ramp(creep=0.02), 1).surprise()


def test_the_command_refuses_the_simulator_and_an_existing_file(cli, path):
    assert "This checks a PIPER" in cli("check-arm", "--rig", "sim", "--out", path).err
    path.write_text("earlier")
    assert "exists" in cli("check-arm", "--rig", "emulated", "--out", path).err
    assert path.read_text() == "earlier"


@pytest.mark.realtime
def test_the_command_writes_its_file_when_a_joint_is_blocked(cli, path):
    rig = write_piper_rig(path.with_name("rig.yaml"), emulation={"faults": [{"kind": "arm_blocked"}]})
    result = cli("check-arm", "--rig", rig, "--out", path)
    assert (result.status, "stopped at joint3" in result.err, str(path) in result.err) == (1, True, True)
    report = ArmReport.read(path)
    assert (report.outcome, report.firmware, len(report.steps)) == ("surprise", "S-V1.8-2", 1)
    assert ("piper_sdk" in report.versions, report.rig["arm"]["max_speed_rad_s"]) == (True, 1.5)
    assert any("check that nothing blocks it" in each for each in report.messages)
