"""What a lab's own nodes get from a run, and how their commands are read."""

import json
import math
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, StillPolicy, evaluate_in_process, small_study
from ros_programs import install_programs
from running import background, run
from sensor_msgs.msg import JointState
from standard_arm import HOME, tool_pose

from robot_stack.core.clock import SimulatedClock, to_ns
from robot_stack.core.errors import InputError
from robot_stack.drivers.rig_file import SIM_RIG, load_rig
from robot_stack.policies.serving.server import serving
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import JointSample
from robot_stack.robot.urdf import calibrated_cameras, urdf_of
from robot_stack.runtime.launch.planning import plan_bringup, plan_evaluation
from robot_stack.runtime.launch.processes import graph_of
from robot_stack.runtime.launch.rviz import with_tf_and_rviz
from robot_stack.runtime.sequencer import EpisodeSequencer
from robot_stack_ros import topics
from robot_stack_ros.rig_listener import RigListener

pytestmark = pytest.mark.heavy

POSE = [0.1, 0.2, -0.3, 0.4, 0.5, 0.6, 0.07]


def read_command(source, names, positions):
    return topics.commands(source).decode(JointState(name=names, position=positions)).position.tolist()


def test_a_commands_joints_may_come_in_any_order_or_without_names():
    order = [6, 2, 0, 5, 1, 4, 3]
    assert read_command("policy", [JOINT_NAMES[i] for i in order], [POSE[i] for i in order]) == POSE
    assert read_command("policy", [], POSE) == POSE
    *angles, gripper = read_command("teleop", JOINT_NAMES[:6], POSE[:6])
    assert (angles, math.isnan(gripper)) == (POSE[:6], True)


@pytest.mark.parametrize(
    ("names", "positions", "cause"),
    [
        ([*JOINT_NAMES[:6], "joint7"], POSE, "unknown joint 'joint7'"),
        (JOINT_NAMES[:6], POSE[:6], "leaves out gripper"),
        (JOINT_NAMES, POSE[:6], "do not pair up"),
        ([*JOINT_NAMES, "joint1"], [*POSE, 0.0], "give each joint once"),
    ],
)
def test_a_command_whose_joints_are_in_doubt_is_refused(names, positions, cause):
    with pytest.raises(InputError, match=cause):
        read_command("policy", names, positions)


def test_a_played_bags_joint_states_are_not_taken_for_the_arms():
    clock, callbacks, refusals = SimulatedClock(), {}, []
    clock.sleep_until(to_ns(1000))
    node = SimpleNamespace(
        run=plan_bringup(SIM_RIG),
        clock=clock,
        listen=lambda topic, hear: callbacks.update({topic.name: hear}),
        refuse=lambda topic, reason: refusals.append(topic.name),
    )
    listener = RigListener(node)
    of_an_earlier_run_s, of_this_run_s, live_s = 5, 950, [990, 999, 1000]
    for stamp_s in (of_an_earlier_run_s, live_s[0], of_this_run_s, *live_s[1:]):
        callbacks["arm/joint_states"](JointSample(to_ns(stamp_s), np.zeros(7)))
    assert [each.stamp_ns for each in listener.read(clock.now_ns()).states] == list(map(to_ns, live_s))
    assert refusals == ["arm/joint_states"] * 2


@pytest.mark.parametrize(("names", "is_shown"), [(["one"], True), (["one", "other"], False)])
def test_a_blind_comparison_shows_no_planned_path(tmp_path, monkeypatch, names, is_shown):
    study, outputs, step = small_study(tmp_path / "study", trial_limit_s=0.3), [], EpisodeSequencer.step
    monkeypatch.setattr(EpisodeSequencer, "step", lambda *given: outputs.append(step(*given)) or outputs[-1])
    evaluate_in_process(study, **{name: StillPolicy(study, id=name) for name in names})
    assert any(each.plan is not None for each in outputs[:-1]) == is_shown


@pytest.mark.e2e
def test_a_node_in_robot_state_publishers_place_gets_all_that_rviz_shows(tmp_path, monkeypatch):
    tripod = {"camera_factor": None, "images": {"main": "scene"}, "camera_positions": {"scene": "viewpoint"}}
    study = small_study(tmp_path / "study", trial_limit_s=0.5, trials_per_cell=99, **tripod)
    small = {"driver": "sim", "width": 96, "height": 72}
    cameras = {"scene": small | {"position_m": [0.6, 0, 0.5]}, "wrist": small | {"mount": "wrist"}}
    (tmp_path / "rig.yaml").write_text(json.dumps({"arm": {"driver": "sim"}, "cameras": cameras}))
    rig = load_rig(str(tmp_path / "rig.yaml"))
    with serving(StillPolicy(study)) as url, ExitStack() as stack:
        planned = plan_evaluation(study, rig, [f"it={url}"])
        graph = graph_of(planned)  # The nodes keep the real ROS installation in their environment.
        install_programs(tmp_path, monkeypatch, "robot_state_publisher")
        graph = with_tf_and_rviz(graph, planned, tmp_path, rviz=False)
        for name, content in graph.files.items():
            (tmp_path / name).write_text(content)
        *nodes, state_publisher = graph.processes
        options = {"env": graph.environment | {"ROS_LOG_DIR": str(tmp_path)}, "cwd": tmp_path}
        for node in nodes:
            stack.enter_context(background(tmp_path, *node.command, **options))
        peer = (sys.executable, ROOT / "tests/support/tf_peer.py", *state_publisher.command[1:])
        found = json.loads(run(*peer, **options))

    stands = [{}, {"scene": "left"}, {"scene": "right"}]
    assert set(found["models"]) == {urdf_of(rig.arm, calibrated_cameras(rig, each)) for each in stands}
    box, table = (np.array(found["workspace"][name]) for name in ("box", "table"))
    assert (len(box), len(table), set(table[:, 2])) == (24, 8, {rig.arm.table_height_m})
    assert (tuple(box.min(0)), tuple(box.max(0))) == (rig.arm.workspace_min_m, rig.arm.workspace_max_m)
    np.testing.assert_allclose(found["path"], np.tile(tool_pose(HOME)[:3, 3], (16, 1)), atol=1e-6)
    stamps_s, frames = zip(*found["infos"], strict=True)
    assert set(frames) == {"scene_color_optical_frame"}
    assert np.diff(stamps_s) == pytest.approx(1 / study.spec.rate_hz)
    assert 0 < found["clock_s"] < 1e6  # Simulated time, and not Unix time.
    assert (found["is_set"], found["speed"], found["width"]) == (False, rig.arm.max_speed_rad_s, 96)
    assert "arm/commands/policy: unknown joint 'joint7'" in found["refusal"]
