import json
import shutil

import h5py
import numpy as np
import pytest
from foreign import STEPS, aloha, lerobot_v3
from helpers import FIXTURE, ROOT
from importing import SAY, episodes

ROBOSUITE = ROOT.parent / "shared" / "data" / "robosuite_lift_demo.hdf5"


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
