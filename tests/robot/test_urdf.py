"""The URDF is read by MuJoCo's own URDF parser, which shares no code with our kinematics."""

from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from robot_stack.drivers.mujoco.bindings import mujoco
from robot_stack.drivers.rig_file import load_rig
from robot_stack.robot import frames
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.models import MODELS

pytestmark = pytest.mark.heavy

CAMERAS = {
    "base": {
        "driver": "sim",
        "position_m": [0.62, 0.42, 0.42],
        "positions": {"far": {"position_m": [1, 0, 1]}},
    },
    "above": {"driver": "sim", "position_m": [0.3, 0, 0.9], "aim_m": [0.3, 0, 0]},
    "wrist": {"driver": "sim", "mount": "wrist"},
}


def write_urdf(cli, folder, *flags, **arm):
    (folder / "rig.yaml").write_text(yaml.safe_dump({"arm": {"driver": "sim", **arm}, "cameras": CAMERAS}))
    done = cli("urdf", "--rig", folder / "rig.yaml", "--out", folder / "rig.urdf", *flags)
    assert done.status == 0, done.err
    return load_rig(str(folder / "rig.yaml")), ElementTree.parse(folder / "rig.urdf").getroot()


def poses_in(robot):
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", fusestatic="false")
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(robot, "unicode"))
    data = mujoco.MjData(model)

    def pose_of(frame, state):
        for name, value in zip(JOINT_NAMES, state, strict=True):
            data.joint(name).qpos = value
        mujoco.mj_kinematics(model, data)
        return np.column_stack([data.body(frame).xmat.reshape(3, 3), data.body(frame).xpos])

    return pose_of


@pytest.mark.parametrize("model", MODELS)
def test_another_reader_finds_our_tool_and_camera_poses(cli, tmp_path, model):
    rig, robot = write_urdf(cli, tmp_path, model=model)
    arm, pose_of = rig.arm.kinematics, poses_in(robot)
    states = np.random.default_rng(0).uniform(arm.lower, arm.upper, (1000, 7))
    found = np.array([pose_of("tool", state) for state in states])
    assert np.abs(found - arm.tool_pose(states)[:, :3]).max() < 1e-7
    for name in CAMERAS:
        found = [pose_of(f"{name}_color_optical_frame", state) for state in states]
        wanted = [
            rig.calibration_of(name).at(flange).camera_to_base[:3] for flange in arm.flange_pose(states)
        ]
        assert np.abs(np.subtract(found, wanted)).max() < 1e-7


def test_the_transforms_for_tf_are_those_of_the_urdf(cli, tmp_path):
    rig, robot = write_urdf(cli, tmp_path, model="piper_x")
    state, pose_of = np.array([0.3, 1.0, -0.8, 0.4, -0.5, 0.6, 0.05]), poses_in(robot)
    poses = {frames.BASE_FRAME: np.eye(4)}
    for joint in frames.joints_of(rig.arm.kinematics, rig.calibration | rig.wrist_calibration):
        poses[joint.child] = poses[joint.parent] @ joint.transform(state)
    for name in poses.keys() - {"finger_left", "finger_right"}:  # MuJoCo's parser ignores `mimic`.
        assert np.allclose(poses[name][:3], pose_of(name, state)), name
    assert np.linalg.norm((poses["finger_left"] - poses["finger_right"])[:3, 3]) == pytest.approx(0.05)
    ahead, up = poses["base_color_frame"][:3, 0], poses["base_color_frame"][:3, 2]
    assert (np.allclose(ahead, poses["base_color_optical_frame"][:3, 2]), up[2] > 0) == (True, True)


def test_it_has_the_rigs_limits_and_the_chosen_tripod_position(cli, tmp_path):
    _, robot = write_urdf(cli, tmp_path, "--position", "base=far", max_speed_rad_s=0.7, max_opening_m=0.06)
    assert (
        robot.find("joint[@name='joint2']/limit").attrib.items()
        >= {"upper": "3.14", "velocity": "0.7"}.items()
    )
    assert robot.find("joint[@name='finger_left_joint']/limit").get("upper") == "0.03"
    assert robot.find("joint[@name='base_color_frame_joint']/origin").get("xyz") == "1 0 1"


@pytest.mark.parametrize(
    ("flag", "said"),
    [("bass=far", "did you mean 'base'"), ("base", "CAMERA=NAME"), ("wrist=far", "no calibration")],
)
def test_a_wrong_position_is_refused(cli, tmp_path, flag, said):
    write_urdf(cli, tmp_path)
    done = cli("urdf", "--rig", tmp_path / "rig.yaml", "--out", tmp_path / "other.urdf", "--position", flag)
    assert (done.status, said in done.err) == (2, True)
