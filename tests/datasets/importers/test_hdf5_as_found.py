import json
import tracemalloc

import cv2
import h5py
import numpy as np
import pytest
from foreign import STEPS, aloha, images, motion, png, robomimic
from importing import SAY, assert_holds, depth_mm, episodes, steps_of

HIGH, DEPTH = "observations/images/cam_high", "observations/images_depth/cam_high"


def write(path, content, **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(content)
        if attributes:
            file["data"].attrs.update(attributes)
    return path


def jpegs(seed=0):
    """As recorders make them, by passing RGB arrays to OpenCV."""
    return [cv2.imencode(".jpg", frame)[1].tobytes() for frame in images(seed)]


def ragged(files):
    rows = np.empty(len(files), h5py.vlen_dtype(np.uint8))
    for row, file in enumerate(files):
        rows[row] = np.frombuffer(file, np.uint8)
    return rows


@pytest.mark.parametrize(
    "stored",
    [
        np.array(jpegs()),
        ragged(jpegs()),
        images().transpose(0, 3, 1, 2),
        np.concatenate([images(), images()[..., :1]], axis=-1),
    ],
    ids=["strings", "ragged", "channels first", "rgba"],
)
def test_images_come_in_true_colours_however_they_are_stored(run, source, root, stored):
    assert run(aloha(source / "episode_0.hdf5", extra={HIGH: stored}), *SAY).status == 0
    assert_holds(*episodes(root), 0)


@pytest.mark.parametrize(
    ("dtype", "value", "hole", "shape"),
    [
        ("f4", 0.777, np.inf, (32, 48, 1)),
        ("f2", 0.777, np.nan, (32, 48)),
        ("f8", 777.2, 1e6, (32, 48)),
        ("i4", 777, -1, (1, 32, 48)),
        ("png", 777, 0, (32, 48)),
    ],
)
def test_depth_comes_in_millimetres(run, source, root, dtype, value, hole, shape):
    depths = np.full((STEPS, 32, 48), value, "u2" if dtype == "png" else dtype)
    depths[:, 0] = hole
    stored = ragged(list(map(png, depths))) if dtype == "png" else depths.reshape(STEPS, *shape)
    assert "in millimetres" in run(aloha(source / "episode_0.hdf5", extra={DEPTH: stored}), *SAY).err
    assert depth_mm(*episodes(root), "cam_high")[:2, 0].tolist() == [0, 777]


@pytest.mark.parametrize(
    ("make", "key"), [(aloha, "observations/depths/top"), (robomimic, "data/demo_0/obs/top_depth")]
)
def test_depth_that_no_camera_gets_is_named(run, source, make, key):
    source.mkdir()
    make(source / "episode_0.hdf5")
    with h5py.File(source / "episode_0.hdf5", "r+") as file:
        file[key] = np.ones((STEPS, 32, 48))
    assert f"depth in {key.removeprefix('data/demo_0/')}, so it is left out" in run(source, *SAY).err


def test_depth_of_eight_bits_is_left_out(run, source, root):
    assert "hold no distances" in run(aloha(source / "episode_0.hdf5", extra={DEPTH: images()}), *SAY).err
    assert_holds(*episodes(root), 0)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({"instruction": "fold the towel"}, "fold the towel"),
        ({"language_raw": ["叠毛巾".encode()]}, "叠毛巾"),
        ({"instruction": np.array([b"fold it"] * STEPS)}, "fold it"),
        ({"instruction": "instructions.npy"}, "lift it"),
        ({"instruction": np.zeros((4, 8))}, "lift it"),
    ],
)
def test_an_instruction_is_read_from_a_dataset(run, source, root, extra, expected):
    run(aloha(source / "episode_0.hdf5", extra=extra), *SAY)
    assert episodes(root)[0].info.instruction == expected


@pytest.mark.parametrize("state", ["obs/joint_pos", "states/articulation/robot/joint_position"])
def test_isaac_lab_has_its_own_state_and_rate(run, refused, source, root, state):
    content = dict(zip((state, "actions", "obs/table_cam"), (*motion(0), images()), strict=True))
    settings = json.dumps({"type": 2, "sim_args": {"dt": 0.01, "decimation": 4}})
    path = write(source / "a.hdf5", {f"data/demo_0/{k}": v for k, v in content.items()}, env_args=settings)
    assert "isaac lab controller" in refused(path, *SAY, "--robot", "piper")
    run(path, *SAY)
    (episode,) = episodes(root)
    assert (episode.info.origin.layout, episode.info.origin.rate_hz) == ("isaac-lab", 25)
    assert_holds(episode, 0)


def test_robotwin_acts_towards_the_next_pose_and_has_its_instruction_beside_it(run, source, root):
    poses = motion(0)[0]
    content = {"observation/head_camera/rgb": np.array(jpegs())}
    content["observation/head_camera/depth"] = np.full((STEPS, 32, 48), 777.0)
    for side, arm in (("left", poses), ("right", poses * 0)):
        content |= {f"joint_action/{side}_arm": arm[:, :6], f"joint_action/{side}_gripper": arm[:, 6]}
    write(source / "data/episode0.hdf5", content)
    (source / "instructions").mkdir()
    (source / "instructions/episode0.json").write_text('{"seen": ["beat the block", "hit it"]}')
    assert "Assumed the left arm" in run(source).err
    (episode,) = episodes(root)
    assert (episode.info.instruction, episode.info.camera) == ("beat the block", "head_camera")
    np.testing.assert_array_equal(steps_of(episode).states, poses)
    np.testing.assert_array_equal(steps_of(episode).actions, poses[[1, 2, 3, 4, 5, 5]])
    assert depth_mm(episode, "head_camera")[0, 0] == 777


def own_layout(seed=0):
    states, actions = motion(seed)
    arrays = {"puppet/joints": states[:, :6], "puppet/gripper": states[:, 6], "master/target": actions}
    return arrays | {"eyes/top/rgb": ragged(jpegs(seed)), "eyes/side/rgb": images(seed)}


KEYS = ("--state-key", "puppet/joints", "--state-key", "puppet/gripper", "--action-key", "master/target")


def test_a_preview_lists_the_keys_of_an_unknown_layout(run, refused, source, tmp_path):
    path = write(source / "take.h5", own_layout())
    assert "--state-key and --action-key, from master/target, puppet/gripper" in refused(path)
    listed = run(path, "--preview", tmp_path / "look.png").out
    assert ["eyes/side/rgb", "images", "32", "x", "48", "x", "3"] in map(str.split, listed.splitlines())
    assert "no array 'master/taget'" in refused(path, *KEYS[:-1], "master/taget")


def test_options_name_the_arrays_of_any_layout(run, source, root):
    run(
        write(source / "take.h5", own_layout()),
        *SAY,
        *KEYS,
        "--image-key",
        "eyes/top/rgb",
        "--robot",
        "piper",
    )
    (episode,) = episodes(root)
    assert (episode.info.image_slots, episode.info.robot) == ({"main": "top"}, "piper")
    assert_holds(episode, 0)


def test_numbered_groups_are_episodes_and_a_final_observation_is_left_out(run, source, root):
    content = {f"traj_{seed}/{key}": array for seed in (10, 2) for key, array in own_layout(seed).items()}
    content["traj_10/master/target"] = content["traj_10/master/target"][:-1]
    assert "In traj_10, the last observation has no" in run(write(source / "a.h5", content), *SAY, *KEYS).err
    first, second = episodes(root)
    assert_holds(first, 2)
    assert (second.frame_count("side"), len(steps_of(second).states)) == (STEPS - 1, STEPS - 1)


@pytest.mark.parametrize("name", ["action", HIGH, DEPTH])
def test_a_partly_written_array_is_refused(refused, source, name):
    path = aloha(source / "episode_0.hdf5", extra={DEPTH: np.ones((STEPS, 32, 48), np.uint16)})
    with h5py.File(path, "r+") as file:
        whole = file.pop(name)[:]
        file.create_dataset(name, whole.shape, whole.dtype, chunks=(1, *whole.shape[1:]))[:4] = whole[:4]
    assert "only 4 of its 6 chunks were written" in refused(path, *SAY)


def test_a_million_unwritten_frames_are_refused_before_any_is_read(refused, source):
    path = write(source / "episode_0.hdf5", {})
    with h5py.File(path, "r+") as file:
        for name, shape in {"observations/qpos": (14,), "action": (14,), HIGH: (8, 8, 3)}.items():
            file.create_dataset(name, (10**6, *shape), "u1", chunks=(1, *shape))[0] = 1
    refused(path, *SAY)  # The first run loads the command's modules.
    tracemalloc.start()
    message, (_, peak) = refused(path, *SAY), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "declares 1,000,000 steps, but only 1 of" in message
    assert peak < 10**7


def test_a_missing_compression_plugin_is_not_called_damage(refused, source):
    path = aloha(source / "episode_0.hdf5")
    with h5py.File(path, "r+") as file:
        del file["action"]
        options = {"chunks": (STEPS, 14), "compression": 32015, "allow_unknown_filter": True}
        file.create_dataset("action", (STEPS, 14), "f4", **options).id.write_direct_chunk((0, 0), b"zstd")
    assert "install hdf5plugin" in refused(path, *SAY)
