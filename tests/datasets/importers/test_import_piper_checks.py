import shutil

import numpy as np
import pytest
from foreign import aloha, motion, robomimic
from helpers import FIXTURE
from importing import SAY, episodes, steps_of
from standard_arm import HOME

from robot_stack.core.errors import InputError
from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.importers.arms import ArmTrajectory
from robot_stack.datasets.importers.piper import checked_as_piper
from robot_stack.datasets.importers.source_episode import Trajectory
from robot_stack.datasets.study import Study
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.models import PIPER


def test_only_what_fits_a_piper_becomes_its_data(run, refused, source, root, tmp_path):
    def written(states, actions):
        both = {"observations/qpos": np.hstack([states] * 2), "action": np.hstack([actions] * 2)}
        return aloha(source / "episode_0.hdf5", extra=both)

    piper, (states, actions) = (*SAY, "--arm", "left", "--robot", "piper"), motion(0)
    assert "robosuite controller" in refused(robomimic(tmp_path / "demos.hdf5"), *piper)
    assert "a PIPER's goes from" in refused(written(np.degrees(states), np.degrees(actions)), *piper)
    assert "not joint targets" in refused(written(states, actions - states), *piper)
    normalised = written(*(each / [1, 1, 1, 1, 1, 1, 0.07] for each in (states, actions)))
    assert "give --gripper-scale" in refused(normalised, *piper)
    run(normalised, *piper, "--gripper-scale", 0.07)
    (episode,) = episodes(root)
    assert (episode.info.robot, episode.info.columns) == ("piper", JOINT_NAMES)
    np.testing.assert_allclose(steps_of(episode).actions, actions)
    export(Study.open(shutil.copytree(FIXTURE, tmp_path / "sim")), tmp_path / "out", "aloha")
    assert "must not fill one plan" in run(tmp_path / "out").err


@pytest.mark.parametrize(
    ("names", "jump_rad", "expected"),
    [
        ("joint6 joint2 joint3 joint4 joint5 joint1 gripper", 0, "joints 1 to 6"),
        ("gripper a b c d e f", 0, "joints 1 to 6"),
        ("x y z roll pitch yaw gripper", 0, "joints 1 to 6"),
        ("joint_0 joint_1 joint_2 joint_3 joint_4 joint_5 gripper", 1, "joint1 jumps by 1.00 rad in row 3"),
    ],
)
def test_columns_in_another_order_and_dropouts_are_refused_as_piper_data(names, jump_rad, expected):
    states, actions = np.tile(HOME, (2, 9, 1))
    actions[3, 0] += jump_rad
    with pytest.raises(InputError, match=expected):
        checked_as_piper(
            ArmTrajectory(
                Trajectory(states, tuple(names.split())), Trajectory(actions, tuple(names.split()))
            ),
            1,
            PIPER,
        )
