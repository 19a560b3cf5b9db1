import io
import json
import math

import av
import numpy as np
import PIL.Image
import pyarrow.parquet as pq
import pytest
from foreign import STEPS, grey, lerobot_v2, lerobot_v3, motion, png, write_parquet
from importing import assert_holds, depth_mm, episodes, steps_of

DEPTH = "observation.images.top_depth"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


def info_of(root):
    return json.loads((root / "meta/info.json").read_text())


def describe(root, **changes):
    (root / "meta/info.json").write_text(json.dumps(info_of(root) | changes))


def change_table(root, pattern, changes):
    (path,) = root.glob(pattern)
    write_parquet(path, pq.read_table(path).to_pydict() | changes)


def add_features(root, features, columns):
    describe(root, features=info_of(root)["features"] | features)
    change_table(root, "data/*/*", columns)


@pytest.mark.parametrize(
    ("frames", "steps", "notice"),
    [
        (STEPS + 4, STEPS, "its last frames are left out"),
        (STEPS - 2, STEPS - 2, "steps after it are left out"),
    ],
)
def test_a_video_and_its_table_are_cut_to_one_length(run, source, root, frames, steps, notice):
    result = run(lerobot_v2(source, frames=frames))
    assert (result.status, "In episode_0, " in result.err, notice in result.err) == (0, True, True)
    kept = steps_of(*episodes(root))
    np.testing.assert_array_equal(kept.actions, motion(0)[1][:steps])
    greys = [image[28, 20, 0] for image in kept.frames("main")]
    np.testing.assert_allclose(greys, [grey(0, step) for step in range(steps)], atol=4)


def test_a_video_that_is_much_too_short_is_not_called_damaged(run, source):
    result = run(lerobot_v2(source, frames=2))
    assert (result.status, "only 2 frames for its 6 actions" in result.err) == (2, True)
    assert "copy" not in result.err
    assert run(source, "--no-video").status == 0


def test_rows_are_found_when_the_file_index_is_stale(run, source, root):
    (path,) = lerobot_v3(source, video=False).glob("data/*/*")
    table = pq.read_table(path)
    pq.write_table(table[:STEPS], path)
    pq.write_table(table[STEPS:], path.with_name("file-001.parquet"))
    change_table(source, "meta/episodes/*/*", {"data/file_index": [0, 0, 7]})
    assert "In episode_1, episode_2, `meta` names the wrong table" in run(source).err
    assert len(episodes(root)) == 3
    for seed, episode in enumerate(episodes(root)):
        assert_holds(episode, seed)


def test_an_episode_does_not_get_anothers_frames_from_a_stale_video_index(run, source, root):
    spans = {"from_timestamp": [0, 0], "to_timestamp": [STEPS / 30] * 2}
    changes = {f"videos/observation.images.top/{name}": times for name, times in spans.items()}
    change_table(lerobot_v3(source, episodes=2), "meta/episodes/*/*", changes)
    assert "as episode 0, so its video's file_index" in run(source).err
    assert len(episodes(root)) == 1


@pytest.mark.parametrize("keys", [("data_path", "video_path"), ("codebase_version",)])
@pytest.mark.parametrize(("write", "other"), [(lerobot_v2, lerobot_v3), (lerobot_v3, lerobot_v2)])
def test_a_description_of_the_other_version_still_imports(run, source, root, tmp_path, write, other, keys):
    wrong = info_of(other(tmp_path / "other"))
    describe(write(source), **{key: wrong[key] for key in keys})
    result = run(source)
    assert (result.status, "usual ones are used" in result.err) == (0, "data_path" in keys)
    for seed, episode in enumerate(episodes(root)):
        assert_holds(episode, seed)


@pytest.fixture
def split(source):
    """The state and the action, each as a gripper's column and then the joints'."""
    columns = {
        f"{group}.{part}.position": values[:, where].tolist()
        for group, values in zip(("observation.states", "actions"), motion(0), strict=True)
        for part, where in (("effector", slice(6, 7)), ("joint", slice(6)))
    }
    describe(
        lerobot_v2(source), features={"observation.images.top": {"dtype": "video", "shape": [32, 48, 3]}}
    )
    add_features(
        source, {key: {"dtype": "float32", "shape": [len(rows[0])]} for key, rows in columns.items()}, columns
    )
    return source


def test_a_split_state_is_joined_with_the_gripper_last(run, split, root):
    assert (
        "Assumed that the action is actions.joint.position, actions.eff" in run(split, "--robot", "piper").err
    )
    assert_holds(*episodes(root), 0)


def test_options_choose_the_columns(run, refused, split, root):
    assert "did you mean 'actions.joint.position'" in refused(split, "--action-key", "action.joint.position")
    run(split, "--action-key", "actions.joint.position")
    np.testing.assert_array_equal(steps_of(*episodes(root)).actions, motion(0)[1][:, :6])


def tiff(image):
    content = io.BytesIO()
    PIL.Image.fromarray(image).save(content, "TIFF")
    return content.getvalue()


@pytest.mark.parametrize(
    ("dtype", "cell"),
    [
        ("image", {"bytes": png(np.full((32, 48), 777, np.uint16))}),
        ("image", {"bytes": tiff(np.full((32, 48), 0.777, np.float32))}),
        ("float32", np.full((32, 48), 0.777).tolist()),
    ],
)
def test_depth_in_the_table_comes_in_millimetres(run, source, root, dtype, cell):
    add_features(lerobot_v2(source), {DEPTH: {"dtype": dtype, "shape": [32, 48, 1]}}, {DEPTH: [cell] * STEPS})
    run(source)
    assert (depth_mm(*episodes(root), "top") == 777).all()


def test_the_codes_of_a_depth_video_come_in_millimetres(run, source, root):
    codes = np.zeros((64, 64), np.uint16)
    codes[8:] = round(4095 * math.log((0.777 + 3.5) / (0.01 + 3.5)) / math.log((5 + 3.5) / (0.01 + 3.5)))
    (folder := lerobot_v2(source) / "videos/chunk-000" / DEPTH).mkdir()
    with av.open(str(folder / "episode_000000.mp4"), "w") as container:
        stream = container.add_stream("libx265", rate=30, options={"x265-params": "lossless=1:log-level=0"})
        stream.height, stream.width, stream.pix_fmt = 64, 64, "gray12le"
        for _ in range(STEPS):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(codes, format="gray12le")))
        container.mux(stream.encode())
    settings = {"is_depth_map": True, "video.pix_fmt": "gray12le", "video.depth_max": 5}
    add_features(source, {DEPTH: {"dtype": "video", "shape": [64, 64, 1], "info": settings}}, {})
    run(source)
    assert depth_mm(*episodes(root), "top")[[0, 9], 0].tolist() == [0, 777]


def test_depth_of_eight_bits_is_left_out(run, source, root):
    cells = [{"bytes": png(np.full((32, 48), 77, np.uint8))}] * STEPS
    add_features(lerobot_v2(source), {DEPTH: {"dtype": "image", "shape": [32, 48, 1]}}, {DEPTH: cells})
    assert "hold no distances" in run(source).err
    assert_holds(*episodes(root), 0)


@pytest.mark.parametrize("pattern", ["data/*/*", "videos/*/*/*", "meta/info.json", "meta/tasks.jsonl"])
def test_a_git_lfs_pointer_is_named_as_one(run, source, pattern):
    (path,) = lerobot_v2(source).glob(pattern)
    path.write_text(POINTER)
    result = run(source)
    assert (result.status, f"{path.name} is a Git LFS pointer" in result.err) == (2, True)


def test_a_dataset_from_before_v2_is_named_as_one(refused, source):
    (source / "meta_data").mkdir(parents=True)
    (source / "meta_data/info.json").write_text('{"fps": 10, "video": 1}')
    assert "it is LeRobot v1, from before v2" in refused(source)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"task_index": [4] * STEPS}, "lists no such task"),
        ({"action": ["up"] * STEPS}, "is not as LeRobot writes it"),
        ({"frame_index": [0, 1, 2, 4, 5, 6]}, "have gaps"),
        ({"episode_index": [0] * 5 + [1]}, "has 5 of its rows"),
    ],
)
def test_a_fault_in_the_data_is_not_blamed_on_the_copy(refused, source, changes, expected):
    change_table(lerobot_v2(source), "data/*/*", changes)
    message = refused(source).replace(str(source), "")
    assert (expected in message, "copy" in message) == (True, False)
