"""An arm's model, from the rig through the simulator and the stored episode to scores, replay and import."""

import h5py
import numpy as np
import pytest
from helpers import FIXTURE, collect_in_process, small_study, write_piper_rig

from robot_stack.analysis.metrics.attempts import demo_paths
from robot_stack.core.errors import InputError
from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import SIM_RIG, Rig, load_rig
from robot_stack.robot.models import PIPER
from robot_stack.runtime.launch.planning import plan_collection
from robot_stack.runtime.sessions.replay import check_replayable
from robot_stack.vision.augment.prompts import grasp_point_m

pytestmark = pytest.mark.heavy


def sim_rig(model):
    small = {name: each.model_dump() | {"width": 32, "height": 32} for name, each in SIM_RIG.cameras.items()}
    return Rig(arm={"driver": "sim", "model": model}, cameras=small)


def write_demo(folder, joint, angle_rad):
    """Ten steps, in which one joint turns from home to this angle."""
    folder.mkdir()
    joints = np.tile(PIPER.home, (10, 1))
    joints[:, joint] = np.linspace(joints[0, joint], angle_rad, 10)
    with h5py.File(folder / "episode_0.hdf5", "w") as file:
        file["observations/qpos"] = file["action"] = joints
        file["observations/images/main"] = np.zeros((10, 16, 16, 3), np.uint8)
    return folder


@pytest.mark.parametrize("model", ["piper_x", "piper_l", "piper_h"])
def test_a_demo_is_collected_and_measured_with_its_own_model(model, tmp_path):
    study = small_study(tmp_path / "study")
    collect_in_process(study, 1, sim_rig(model))
    (demo,) = study.store.demos()
    assert (demo.info.arm_model, demo.info.outcome) == (model, "success")
    target = demo.info.scene.objects[demo.info.scene.target]
    assert grasp_point_m(demo)[:2] == pytest.approx([target.x_m, target.y_m], abs=0.003)
    ((path,),) = demo_paths(study).values()
    assert path.points[:, 2].min() == pytest.approx(0.018, abs=0.005)  # The script's height for a grasp.


def test_models_do_not_mix_and_an_export_keeps_its_own(cli, tmp_path):
    study = small_study(tmp_path / "study")
    collect_in_process(study, 1, sim_rig("piper_x"))
    with pytest.raises(InputError, match="models piper and piper_x must not share"):
        plan_collection(study, SIM_RIG, auto=True, count=1)
    export(study, tmp_path / "export", "aloha")
    assert cli("import", tmp_path / "export", tmp_path / "again").status == 0
    (demo,) = Study.open(tmp_path / "again").store.demos()
    check_replayable(demo, sim_rig("piper_x"))
    with pytest.raises(InputError, match=r"from a piper_x, and the rig's arm\.model is piper,"):
        check_replayable(demo, SIM_RIG)


def test_an_episode_that_stores_no_model_is_of_the_standard_arm():
    store = Study.open(FIXTURE).store
    assert store.demos()[0].info.kinematics is PIPER
    store.check_models(["piper_h"])  # Its study can go on, once the lab has named its arm.


def test_joint_6_is_imported_to_its_hard_stop_and_replayed_only_within_the_rigs_limits(cli, tmp_path):
    source, say = write_demo(tmp_path / "source", 5, 2.8), ("--instruction", "turn it")
    result = cli("import", source, tmp_path / "study", *say, "--robot", "piper")
    assert (result.status, "joint6 passes its limits of -2.09 to 2.09 rad" in result.err) == (0, True)
    (demo,) = Study.open(tmp_path / "study").store.demos()
    with pytest.raises(InputError, match=r"sent joint6 to .* past its limit of 120"):
        check_replayable(demo, SIM_RIG)

    wide = write_piper_rig(tmp_path / "rig.yaml", arm={"upper_rad": [*PIPER.upper_rad[:5], 2.9]})
    check_replayable(demo, load_rig(str(wide)))
    result = cli("import", source, tmp_path / "other", *say, "--rig", wide)
    assert (result.status, "Caution" in result.err) == (0, False)
    result = cli("import", write_demo(tmp_path / "far", 5, 3.2), tmp_path / "no", *say, "--rig", wide)
    assert (result.status, "from -2.97 to 2.97 rad" in result.err) == (2, True)


def test_an_import_is_held_to_the_range_of_the_model_that_it_names(cli, tmp_path):
    start = ("import", write_demo(tmp_path / "source", 3, 2.2), tmp_path / "study", "--instruction", "roll")
    assert "joint4 is 2.2 in row 9, and a PIPER's goes" in cli(*start, "--robot", "piper").err
    assert "the rig's arm.model is piper;" in cli(*start, "--robot", "piper_h", "--rig", "sim").err
    assert cli(*start, "--robot", "piper_h").status == 0
    assert Study.open(tmp_path / "study").store.demos()[0].info.arm_model == "piper_h"
    other = write_demo(tmp_path / "other", 0, 0.5)
    assert "must not share" in cli("import", other, *start[2:], "--robot", "piper_l").err
