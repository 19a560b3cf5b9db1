import hashlib
import json
import shutil
import subprocess
import sys

import cv2
import foreign
import h5py
import numpy as np
import PIL.Image
import pytest
from foreign import RED, STEPS, aloha, lerobot_v3, motion, robomimic
from helpers import FIXTURE, ROOT
from importing import SAY, assert_holds, episodes, steps_of
from standard_arm import HOME

from robot_stack.core.errors import InputError
from robot_stack.datasets import log
from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.exporters.selection import ViewFilter
from robot_stack.datasets.importers import pipeline
from robot_stack.datasets.importers.arms import ArmTrajectory
from robot_stack.datasets.importers.options import ImportOptions
from robot_stack.datasets.importers.piper import checked_as_piper
from robot_stack.datasets.importers.source_episode import Trajectory
from robot_stack.datasets.steps import align
from robot_stack.datasets.study import Study
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.models import PIPER

ROBOSUITE = ROOT.parent / "shared" / "data" / "robosuite_lift_demo.hdf5"


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("colour", ["rgb", "bgr"])
def test_aloha_comes_in_true_colours(run, source, root, jpeg, colour):
    path = aloha(source / "episode_0.hdf5", colour=colour, jpeg=jpeg)
    result = run(path, *SAY, *(("--colour", "bgr") if colour == "bgr" else ()))
    (episode,) = episodes(root)
    assert_holds(episode, 0)
    assert (episode.info.camera, episode.info.robot) == ("cam_high", "other")
    assert all(f"Assumed {what}" in result.err for what in ("50 Hz", "the right arm", "that a policy sees"))
    assert ("gave RGB" in result.err) == (colour == "rgb")
    with h5py.File(path) as before, h5py.File(episode.path) as after:
        stored, kept = before["observations/images/cam_high"][0], after["cameras/cam_high/jpeg"][0]
        assert stored.tobytes().startswith(kept.tobytes()) == (jpeg and colour == "bgr")


@pytest.mark.parametrize(
    ("layout", "extra"),
    [
        ("cobot-magic", {"base_action": np.zeros((STEPS, 2))}),
        ("piper-aio", {"collect": [b"teleop"] * STEPS, "observations/eef_pose": np.zeros((STEPS, 14))}),
    ],
)
def test_agilex_layouts_have_their_own_rate_and_keep_their_depth(run, source, root, layout, extra):
    depth = {"observations/images_depth/cam_high": np.full((STEPS, 32, 48), 777, np.uint16)}
    run(aloha(source / "episode_0.hdf5", extra=extra | depth), *SAY)
    (episode,) = episodes(root)
    assert (episode.info.origin.layout, episode.info.origin.rate_hz) == (layout, 30)
    assert_holds(episode, 0)
    with h5py.File(episode.path) as file:
        assert cv2.imdecode(file["cameras/cam_high/depth_png"][-1], cv2.IMREAD_UNCHANGED)[0, 0] == 777


@pytest.mark.parametrize("libero", [False, True])
def test_robomimic_and_libero_come_in_order_and_upright(run, tmp_path, root, libero):
    run(robomimic(tmp_path / "demos.hdf5", 11, libero=libero), *SAY)
    for seed, episode in enumerate(episodes(root)):
        assert_holds(episode, seed)
    info = episode.info
    assert (info.origin.name, info.origin.robot, len(info.columns)) == ("demo_10", "Panda", 9)
    assert info.tags == {"instruction": "open the drawer" if libero else "lift it"}
    with pytest.raises(InputError, match="audited but not"):
        episode.check_piper("replayed")


@pytest.mark.parametrize("video", [True, False])
def test_lerobot_v3_episodes_get_their_own_part_of_a_shared_file(run, source, root, video):
    result = run(lerobot_v3(source, video=video), "--rate", 50)
    for seed, episode in enumerate(episodes(root)):
        assert_holds(episode, seed)
    assert [each.info.instruction for each in episodes(root)] == ["lift", "push", "lift"]
    assert "says 30 Hz, so --rate is not used" in result.err


def test_missing_videos_leave_episodes_to_audit_that_do_not_come_twice(run, cli, source, root, tmp_path):
    videos = (lerobot_v3(source) / "videos").rename(tmp_path / "videos")
    assert "are missing" in run(source, "--tag", "room=lab").err
    assert [each.info.camera for each in episodes(root)] == [""] * 3
    assert cli("audit", root).status == 0
    videos.rename(source / "videos")
    assert json.loads(run(source, "--tag", "room=lab", "--json").out)["skipped"] == 3


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("data_path", "../{file_index}.parquet", "outside the dataset"),
        ("video_path", "/videos/{video_key}.mp4", "outside the dataset"),
        ("codebase_version", "v1.6", "v1.6, from before v2"),
        ("codebase_version", "v4.0", "convert it to v2.1 or v3.0"),
        ("fps", 0, "its rate is 0 Hz"),
        ("features", {}, "no feature 'observation.state'"),
    ],
)
def test_a_wrong_lerobot_description_is_refused(refused, source, key, value, expected):
    path = lerobot_v3(source, episodes=2) / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    assert expected in refused(source)


@pytest.mark.parametrize("pattern", ["videos/*/*/*.mp4", "data/*/*.parquet", "meta/tasks.parquet"])
def test_a_truncated_lerobot_file_is_named(run, source, pattern):
    (path,) = lerobot_v3(source, episodes=1).glob(pattern)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    result = run(source)
    assert (result.status, f"{path} is cut short" in result.err) == (2, True)


def test_a_video_with_too_few_frames_is_refused(run, source, root, tmp_path):
    shutil.copytree(
        lerobot_v3(tmp_path / "short", episodes=2) / "videos",
        lerobot_v3(source) / "videos",
        dirs_exist_ok=True,
    )
    result = run(source)
    assert (result.status, len(episodes(root)), "frames for its 6 actions" in result.err) == (1, 2, True)


@pytest.mark.parametrize(("kind", "images"), [("aloha", False), ("lerobot", False), ("lerobot", True)])
def test_export_then_import_returns_the_demos(run, cli, source, root, tmp_path, kind, images):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))
    export(study, source, kind, images=images, keep_idle=True)
    assert run(source).status == 0
    for old, new in zip(study.store.demos(), episodes(root), strict=True):
        for key in ("tags", "instruction", "camera", "robot", "columns"):
            assert getattr(new.info, key) == getattr(old.info, key)
        before = align(old, study.design.rate_hz)
        np.testing.assert_array_equal(steps_of(new).actions, before.actions.astype(np.float32))
    design = Study.open(root).design
    assert (design.names("task"), design.camera_factor, design.rate_hz) == (["object"], "viewpoint", 5)
    assert json.loads(cli("import", source, study.root, "--json").out)["skipped"] == 2
    export(Study.open(root), tmp_path / "again", "aloha")


def test_two_views_of_a_demo_are_two_episodes_with_or_without_the_sidecar(run, cli, source, root, tmp_path):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))
    export(study, source, "lerobot", ViewFilter(all_views=True, include_held_out=True))
    planned = Study.create(root)
    assert "Held-out cells got 2" in run(source).err
    assert len({each.info.cell for each in planned.store.demos()}) == 4
    (source / "export.json").unlink()
    assert json.loads(cli("import", source, tmp_path / "bare", "--json").out)["imported"] == 4


def test_an_earlier_export_keeps_its_id_and_gains_what_import_needs(run, source, root, tmp_path):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))
    sidecar, path = export(study, source, "aloha").sidecar, source / "export.json"
    content = json.loads(path.read_text())
    del content["factors"], content["camera_factor"]
    for origin in content["episodes"]:
        for key in ("robot", "arm_model", "actions_crc32", "derivation", "correction"):
            del origin[key]
    path.write_text(json.dumps(content))
    assert sidecar.id == hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
    run(source)
    assert {each.info.robot for each in episodes(root)} == {"other"}
    assert export(study, source, "aloha").files_written == 0
    assert json.loads(path.read_text())["camera_factor"] == "viewpoint"


def test_a_renumbered_export_does_not_get_anothers_tags(refused, source, tmp_path):
    export(Study.open(shutil.copytree(FIXTURE, tmp_path / "study")), source, "aloha")
    (source / "episode_1.hdf5").replace(source / "episode_0.hdf5")
    assert "its tags would be wrong" in refused(source)


def test_files_that_cannot_be_imported_get_their_cause(refused, source):
    whole = aloha(source / "whole.hdf5").read_bytes()
    path = source / "episode_0.hdf5"
    for content, expected in [
        (whole[: len(whole) // 2], "cut short"),
        (b"", "is empty"),
        (b"%PDF-1.7", "not an HDF5 file"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (min((FIXTURE / "episodes").glob("*.h5")).read_bytes(), "episodes merge"),
    ]:
        path.write_bytes(content)
        assert expected in refused(path)
    for name, expected in [
        ("arm/jointStatePosition/puppetLeft", "data_tools"),
        ("data/demo_1/states", "raw robosuite"),
        ("weights", "HDF5 with an unknown layout"),
    ]:
        with h5py.File(path, "w") as file:
            file[name] = [0]
        assert expected in refused(path)
    (source / "capture/episode0/arm/jointState").mkdir(parents=True)
    assert "data_tools" in refused(source / "capture")
    assert "holds no episodes" in refused(source / "capture/episode0/arm")
    assert "episodes merge" in refused(FIXTURE)
    assert "There is no file" in refused(source / "nowhere")


@pytest.mark.skipif(not ROBOSUITE.exists(), reason="needs ../shared/data/robosuite_lift_demo.hdf5")
def test_a_real_robosuite_file_is_explained(refused):
    assert "raw robosuite" in refused(ROBOSUITE)


@pytest.mark.parametrize(
    ("name", "dataset", "expected"),
    [
        ("action", {"data": np.full((STEPS, 14), np.nan)}, "action is nan in row 0"),
        ("action", {"data": np.zeros((STEPS - 1, 14))}, "6 images in"),
        ("observations/qpos", {"data": np.zeros((STEPS + 1, 14))}, "7 states for 6 actions"),
        ("action", {"shape": (10**12, 14), "chunks": (1, 14), "dtype": "f4"}, "1,000,000 steps"),
        ("action", {"shape": (STEPS, 14), "dtype": "f4"}, "never filled"),
        ("action", {"data": np.full((STEPS, 14), b"x")}, "does not hold numbers"),
        (
            "observations/images/big",
            {"shape": (STEPS, 10**5, 10**5, 3), "dtype": "u1", "chunks": True},
            "8192",
        ),
    ],
)
def test_wrong_numbers_are_refused(refused, source, name, dataset, expected):
    path = aloha(source / "episode_0.hdf5")
    with h5py.File(path, "r+") as file:
        file.pop(name, None)
        file.create_dataset(name, **dataset)
    assert expected in refused(path, *SAY)


def test_bad_files_are_named_and_the_good_come_in_numeric_order(run, source, root):
    for number in (10, 2, 1):
        aloha(source / "cups" / f"episode_{number}.hdf5", number, jpeg=True)
    (source / "cups/episode_3.hdf5").write_text("no")
    (source / "cups/._episode_2.hdf5").write_text("a Mac's")
    with h5py.File(source / "cups/episode_1.hdf5", "r+") as file:
        file["observations/images/cam_high"][3, 620:] = 0
    result = run(source, *SAY, "--json")
    assert (result.status, len(json.loads(result.out)["problems"])) == (1, 2)
    assert "episode_1.hdf5: one of its images" in result.err
    assert "episode_3.hdf5: it is not an HDF5" in result.err
    assert [each.info.origin.name for each in episodes(root)] == ["cups/episode_2", "cups/episode_10"]
    assert not list((root / "drafts").rglob("*.h5"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), "give --instruction"),
        ((*SAY, "--arm", "lfet"), "did you mean 'left'?"),
        ((*SAY, "--colour", "grb"), "--colour"),
        ((*SAY, "--rate", "nan"), "1 to 1000"),
        ((*SAY, "--tag", "object"), "as in object=cup"),
        ((*SAY, "--camera", "cam_hihg"), "did you mean 'cam_high'?"),
        ((*SAY, "--gripper-scale", 2), "is for --robot piper"),
        ((*SAY, "--robot", "piper", "--gripper-scale", 100), "give --gripper-scale"),
        ((*SAY, "--tags", "nowhere.csv"), "There is no file"),
        (("--preview", "study.yaml"), "such as preview.png"),
    ],
)
def test_bad_options_write_nothing(refused, source, options, expected):
    assert expected in refused(aloha(source / "episode_0.hdf5"), *options)


def test_both_arms_are_kept_unless_only_one_ever_moves(run, cli, source, root, tmp_path):
    aloha(source / "episode_0.hdf5", 0, moving=["left"])
    aloha(source / "episode_1.hdf5", 1, moving=["right"])
    assert "Kept both arms" in cli("import", source, tmp_path / "both", *SAY).err
    assert [steps_of(each).actions.shape for each in episodes(tmp_path / "both")] == [(STEPS, 14)] * 2
    assert "the left arm is still" in run(source, *SAY, "--arm", "left").err
    assert_holds(episodes(root)[0], 0)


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


@pytest.fixture
def tagged(source, tmp_path):
    """Episodes 0 and 7, and the options that give them a table."""
    for number in (0, 7):
        aloha(source / f"episode_{number}.hdf5", number)

    def tagged(text):
        (tmp_path / "tags.csv").write_text(text)
        return source, "--tags", tmp_path / "tags.csv"

    return tagged


def test_a_table_starts_a_study(run, tagged, root):
    table = tagged(
        "Episode;Object;Room;instruction\n7;cup;;take the cup\nepisode_0.hdf5;pen;hall;take the pen\n"
    )
    assert "object (task)" in run(*table, "--tag", "room=lab").err
    assert [(each.info.tags, each.info.instruction) for each in episodes(root)] == [
        ({"object": "pen", "room": "hall"}, "take the pen"),
        ({"object": "cup", "room": "lab"}, "take the cup"),
    ]
    assert Study.open(root).design.names("nuisance") == ["room"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("0,cup\n1,pen", "line 3: no episode is '1'"),
        ("0,cup", "no row for episode_7"),
        ("0,cup\n7,pen\nepisode_7,cup", "also on line 3"),
        ("0,cup\n7,", "no value for the factor 'object'"),
    ],
)
def test_a_table_must_fit_the_source(refused, tagged, rows, expected):
    assert expected in refused(*tagged(f"episode,object\n{rows}\n"), *SAY)


def test_a_number_that_two_folders_have_is_not_guessed_at(refused, tagged, source):
    aloha(source / "pens/episode_0.hdf5", 3)
    assert "fits both" in refused(*tagged("episode,object\n0,cup\n"), *SAY)


def test_a_planned_study_gives_its_spellings_and_instruction(run, tagged, root):
    study = Study.create(root)
    table = tagged("episode,object,remark\n0,Tissue Bag,fine\n7,TISSUE_BAG,\n")
    assert "no value for the factor 'viewpoint'" in run(*table).err
    assert "did you mean 'left'?" in run(*table, "--tag", "viewpoint=lft").err
    assert "A new one goes in" in run(*table, "--tag", "room=lab").err
    assert "passed over remark" in run(*table, "--tag", "Viewpoint=Left").err
    first, second = (each.info for each in study.store.demos())
    assert first.tags == second.tags == {"object": "tissue_bag", "viewpoint": "left"}
    assert (first.index, second.index, first.instruction) == (0, 1, study.spec.instruction_for(first.slot))


def test_an_import_resumes_skips_and_can_be_undone(run, source, root):
    def interrupt(progress):
        raise KeyboardInterrupt

    def counts(*options):
        result = json.loads(run(source, *SAY, *options, "--json").out)
        return result["imported"], result["skipped"]

    for number in range(3):
        aloha(source / f"episode_{number}.hdf5", number)
    shutil.copy(source / "episode_2.hdf5", source / "episode_2 copy.hdf5")
    with pytest.raises(KeyboardInterrupt):
        pipeline.import_episodes(source, root, ImportOptions(instruction="lift it"), interrupt)
    (root / "drafts/import/left.h5").write_text("by a kill")
    assert counts() == (2, 2)
    assert not (root / "drafts/import/left.h5").exists()
    study = Study.open(root)
    resumed = study.log.decisions().in_force[-1]
    study.log.append(log.Rejected(episodes=(study.store.kept()[0].id,)))
    assert counts("--colour", "bgr", "--no-video", "--arm", "left") == (0, 4)
    study.log.append(log.Undone(of=resumed.id))
    assert counts("--no-video") == (2, 2)
    assert [each.info.camera for each in study.store.demos()] == ["", ""]


def test_a_preview_lists_and_draws_but_imports_nothing(run, source, root, tmp_path):
    aloha(source / "episode_4.hdf5", moving=["left", "right"])
    result = run(source, "--preview", tmp_path / "look.png")
    assert all(word in result.out for word in ("episode_4", "left, right", "50 Hz", *foreign.CAMERAS))
    colours = {colour for _, colour in PIL.Image.open(tmp_path / "look.png").convert("RGB").getcolors(10**6)}
    assert {RED, RED[::-1]} <= colours
    assert not root.exists()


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


def test_the_format_tables_and_the_importers_load_no_optional_or_heavy_package():
    code = (
        "import sys; from robot_stack.datasets.formats import IMPORTERS; assert 'numpy' not in sys.modules;"
        "[each.load() for each in IMPORTERS.values()]; assert not {'av', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
