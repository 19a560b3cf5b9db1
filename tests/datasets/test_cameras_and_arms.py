"""Several cameras and two arms, through import and export."""

import io
import json
import shutil

import av
import h5py
import numpy as np
import PIL.Image
import pyarrow.parquet as pq
import pytest
from foreign import STEPS, aloha, motion, openpi_config
from helpers import FIXTURE, edit
from standard_arm import HOME

from robot_stack.datasets.manifest import read_manifest
from robot_stack.datasets.pi0_transforms import scale_gripper
from robot_stack.datasets.study import Study
from robot_stack.robot.joints import TWO_PIPER_JOINTS

pytestmark = pytest.mark.heavy

BLUE = (20, 60, 200)
PIPER = ("--instruction", "lift it", "--robot", "piper")


def camera(name, colour=BLUE):
    return {f"observations/images/{name}": np.full((STEPS, 20, 24, 3), colour, np.uint8)}


def slots_of(root):
    return [each.info.image_slots for each in Study.open(root).store.demos()]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def bring(cli, tmp_path, root):
    """Imports an ALOHA episode, whose wrist camera is small and blue."""

    def bring(*options, seed=0, extra=None, **more):
        extra = camera("cam_left_wrist") | (extra or {})
        source = aloha(tmp_path / f"source/episode_{seed}.hdf5", seed, extra=extra, **more)
        result = cli("import", source, root, *PIPER, *options)
        assert result.status == 0, result.err
        return result.err

    return bring


@pytest.fixture
def send(cli, root, out):
    return lambda *options: cli("export", root, out, "--jobs", 1, "--format", *options)


def last_image(out, options, slot):
    if options == "aloha":
        with h5py.File(out / "episode_0.hdf5") as file:
            return file[f"observations/images/{slot}"][-1]
    key = f"observation.images.{slot}"
    if "--images" in options:
        rows = pq.read_table(out / "data/chunk-000/episode_000000.parquet")[key].to_pylist()
        return np.array(PIL.Image.open(io.BytesIO(rows[-1]["bytes"])))
    with av.open(str(out / f"videos/chunk-000/{key}/episode_000000.mp4")) as video:
        return list(video.decode(video=0))[-1].to_ndarray(format="rgb24")


@pytest.mark.parametrize("options", ["aloha", "lerobot", "lerobot --images"])
def test_every_camera_comes_in_goes_out_and_comes_back(bring, send, cli, root, out, tmp_path, options):
    bring()
    slots = {"main": "cam_high", "cam_left_wrist": "cam_left_wrist"}
    assert (Study.open(root).design.images, slots_of(root)) == (slots, [slots])
    result = send(*options.split())
    assert (result.status, "Not exported" in result.err) == (0, False)
    assert last_image(out, options, "main").shape == (32, 48, 3)
    np.testing.assert_allclose(last_image(out, options, "cam_left_wrist"), np.full((20, 24, 3), BLUE), atol=6)
    assert read_manifest(out / "manifest.json").image_slots == tuple(slots)
    assert cli("import", out, tmp_path / "back").status == 0
    assert (Study.open(tmp_path / "back").design.images, slots_of(tmp_path / "back")) == (slots, [slots])


def test_pi0_gets_the_scene_and_both_wrists_and_the_rest_is_named(bring, send, out):
    bring(extra=camera("cam_low") | camera("cam_right_wrist"))
    result = send("lerobot", "--json")
    assert len(json.loads(result.out)["images"]) == 4
    assert "configs leave out cam_low" in result.err
    config = openpi_config(out)
    shades = {"main": 0.2, "cam_left_wrist": 0.4, "cam_right_wrist": 0.6}
    row = {f"observation.images.{slot}": np.full((3, 4, 4), shade) for slot, shade in shades.items()}
    row |= {"observation.state": HOME, "action": np.array([HOME]), "prompt": "lift it"}
    inputs = config.PiperInputs()({key: row[column] for key, column in config.COLUMNS.items()})
    assert {name: image.max() for name, image in inputs["image"].items()} == {
        "base_0_rgb": 51,
        "left_wrist_0_rgb": 102,
        "right_wrist_0_rgb": 153,
    }
    assert all(inputs["image_mask"].values())


def test_a_camera_that_is_left_out_is_named_with_its_fix(bring, send, cli, tmp_path):
    bring()
    assert "not among a policy's images: cam_low" in bring(seed=1, extra=camera("cam_low"))
    assert "the camera cam_low, in 1 demo. To export it, name it under `images`" in send("aloha").err
    viewpoints = shutil.copytree(FIXTURE, tmp_path / "viewpoints")
    told = cli("export", viewpoints, tmp_path / "views", "--format", "aloha", "--jobs", 1).err
    assert "the camera left, in 1 demo. --views all" in told


def test_a_second_view_changes_only_the_slot_of_the_camera_factor(send, root, out):
    study = Study.open(shutil.copytree(FIXTURE, root))
    for episode in study.store.demos():
        episode.path.chmod(0o644)
        with h5py.File(episode.path, "r+") as file:
            file.copy("cameras/left", "cameras/hand")
    edit(study, images={"main": "{viewpoint}", "wrist": "hand"})
    assert send("aloha", "--views", "all", "--include-held-out").status == 0
    listed = json.loads((out / "export.json").read_text())["episodes"]
    assert [each["second_view"] for each in listed] == [False, True] * 2
    assert all(each["images"] == {"main": each["tags"]["viewpoint"], "wrist": "hand"} for each in listed)


def test_odd_names_become_slots_and_the_rigs_names_can_replace_them(bring, root):
    bring("--camera", "laptop-cam", extra=camera("laptop-cam") | camera("main") | camera("2"))
    (before,) = slots_of(root)
    assert (before["main"], before["main_2"], before["camera_2"]) == ("laptop-cam", "main", "2")
    edit(Study.open(root), images={"main": "scene", "cam_left_wrist": "wrist", "extra": "cam_high"})
    assert slots_of(root) == [{"main": "laptop-cam", "cam_left_wrist": "cam_left_wrist", "extra": "cam_high"}]


def test_an_import_fills_the_slots_that_a_study_has(bring, root):
    Study.create(root, "custom")
    told = bring("--tag", "skill=drawer,lighting=dim,tripod=near")
    assert "Assumed that the camera cam_left_wrist fills the study's image wrist" in told
    assert slots_of(root) == [{"main": "cam_high", "wrist": "cam_left_wrist"}]


def test_two_arms_are_audited_and_exported_but_never_driven(bring, send, cli, root, out, tmp_path):
    for seed in range(2):
        bring("--tag", f"object=o{seed},room=r{seed}", seed=seed, moving=("left", "right"))
    assert cli("audit", root).status == cli("episodes", "list", root).status == send("lerobot").status == 0
    table = pq.read_table(out / "data/chunk-000/episode_000001.parquet").to_pydict()
    actions = np.hstack([motion(1)[1]] * 2)
    np.testing.assert_allclose(table["action"], actions)
    assert read_manifest(out / "manifest.json").joints == TWO_PIPER_JOINTS
    config = openpi_config(out)
    scaled = config.scale_gripper(actions)
    np.testing.assert_allclose(scaled, scale_gripper(actions, TWO_PIPER_JOINTS, config.STROKE_M), atol=1e-6)
    padded = np.pad(scaled, ((0, 0), (0, 18)))
    np.testing.assert_allclose(config.PiperOutputs()({"actions": padded})["actions"], actions, atol=1e-6)

    cli("import", out, tmp_path / "back")
    cli("import", out, tmp_path / "one", "--arm", "right")
    firsts = (Study.open(tmp_path / name).store.demos()[0].info for name in ("back", "one"))
    assert [(each.robot, len(each.columns)) for each in firsts] == [("piper-bimanual", 14), ("piper", 7)]
    episode = Study.open(root).store.demos()[0].path
    for command in (("replay", episode, "--rig", "sim"), ("train", root, "--name", "both")):
        result = cli(*command)
        assert (result.status, "robot-stack drives one" in result.err) == (2, True), result.err
