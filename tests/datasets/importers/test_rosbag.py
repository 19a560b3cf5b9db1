import json
import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from foreign import STEPS, aloha, images, motion
from foreign_bags import COLOUR, COMMAND, DEPTH, NAMES, START_NS, STATE, Recording
from importing import SAY, assert_holds, depth_mm, episodes, steps_of

from robot_stack.core import extras
from robot_stack.datasets.importers.rosbag import timing

STATES, ACTIONS = motion(0)


@pytest.fixture
def imported(run, root):
    """The only episode of an import that must succeed, and the import's notes."""

    def imported(source, *options):
        result = run(source, *SAY, *options)
        assert result.status == 0, result.err
        (episode,) = episodes(root)
        return episode, result.err

    return imported


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("MCAP", "STORAGE"), ("MCAP", "FILE"), ("SQLITE3", None), ("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE")],
)
def test_piper_ros_and_realsense_need_no_options(imported, source, storage, compression):
    bag = Recording().arm(shuffle=True).camera().custom().joints("/joint_ctrl", 0 * ACTIONS)
    bag.compressed(f"{COLOUR}/compressed", images(1)[:-1]).raw(
        DEPTH, np.full((STEPS, 32, 48), 731, "u2"), "16UC1"
    )
    episode, notes = imported(bag.write(source, storage, compression), "--robot", "piper")
    assert_holds(episode, 0)
    assert (episode.cameras(), episode.info.origin.rate_hz) == (["top"], 10)
    assert (depth_mm(episode, "top") == 731).all()
    assert f"not imported: /arm_status, {COLOUR}/compressed, /joint_ctrl." in notes


def test_a_folder_has_bags_and_bare_files_of_both_generations(run, source, root, tmp_path):
    Recording().arm(0).compressed("/top/image_raw/compressed", images(0)).write(source / "take_0")
    bare = Recording().arm(1).raw(COLOUR, images(1)[..., ::-1], "bgr8").write(tmp_path / "take_1", "SQLITE3")
    shutil.copy(bare / "take_1.db3", source)
    Recording(ros1=True).arm(2).camera(2).write(source / "take_2.bag")
    assert run(source, *SAY).status == 0
    for seed, episode in zip(range(3), episodes(root), strict=True):
        assert_holds(episode, seed)
    assert json.loads(run(source, *SAY, "--json").out)["skipped"] == 3


def test_bags_beside_converted_episodes_are_named_and_left_out(run, source, root, tmp_path):
    bag = Recording().arm(1).camera(1).write(source / "take_0")
    aloha(bag / "episode_0.hdf5")
    aloha(source / "episode_1.hdf5", 2)
    (source / "broken.bag").write_text("not a bag")
    (source / "calibration.tar.zstd").write_text("nor this")
    note = f"Left out the bags beside the other episodes: {source / 'broken.bag'}, {bag}. "
    for options in (("--preview", tmp_path / "preview.png"), ()):
        result = run(source, *SAY, *options)
        assert (result.status, note in result.err) == (0, True), result.err
    assert len(episodes(root)) == 2


def test_the_preview_lists_topics_even_if_they_make_no_episode(run, source, tmp_path):
    result = run(Recording().custom().write(source), "--preview", tmp_path / "preview.png")
    assert "/arm_status PiperStatusMsg other 6 10" in " ".join(result.out.split())
    assert "no topic with joint positions" in result.err


def test_yuyv_and_depth_in_metres_are_converted_and_a_string_is_the_instruction(run, source, root):
    frames = [cv2.cvtColor(each, cv2.COLOR_RGB2YUV_YUY2) for each in images()]
    bag = Recording().arm().raw("/image_raw", frames, "yuv422_yuy2")
    bag.raw("/depth/image_raw", np.full((STEPS, 32, 48), 0.5, "f4"), "32FC1")
    bag.add("/task", "std_msgs/msg/String", [("pour it",)], stamp=None)
    assert run(bag.write(source), "--image-key", "depth/image_raw").status == 0
    (episode,) = episodes(root)
    assert_holds(episode, 0)
    assert (episode.info.instruction, depth_mm(episode, "camera").mean()) == ("pour it", 500)


def test_topics_are_named_and_joined(imported, refused, source):
    bag = Recording().camera().joints("/follower", STATES).joints("/leader", ACTIONS[:, :6], NAMES[:6])
    bag.add("/leader/gripper", "std_msgs/msg/Float64", ACTIONS[:, 6:].tolist(), stamp=None).write(source)
    assert "--state-key and --action-key, from /follower, /leader, /leader/gripper" in refused(source, *SAY)
    assert "/follower" in refused(source, *SAY, "--state-key", "/folower")
    keys = "--state-key", "/follower", "--action-key", "/leader", "--action-key", "/leader/gripper"
    episode, _ = imported(source, *keys, "--robot", "piper")
    np.testing.assert_array_equal(steps_of(episode).actions, ACTIONS[:-1])  # The gripper has no stamps.


def test_without_commands_the_next_state_is_the_action_only_on_request(imported, refused, source):
    Recording().camera().joints("/joint_states", STATES).write(source)
    assert "give --action-key /joint_states" in refused(source, *SAY)
    episode, notes = imported(source, "--action-key", "/joint_states")
    np.testing.assert_array_equal(steps_of(episode).actions, STATES[1:])
    assert "each action is the next state" in notes


def test_two_publishers_and_two_fingers_make_seven_columns(imported, source):
    bag = Recording().camera().joints(STATE, STATES).joints("/joint_states", ACTIONS[:, :6], NAMES[:6])
    fingers = ACTIONS[:, 6:] * [-0.5, 0.5]
    fingers[2] = np.nan
    episode, notes = imported(bag.joints("/joint_states", fingers, ("joint8", "joint7")).write(source))
    assert_holds(episode, 0)
    assert ("joint7 minus joint8" in notes, "joint7 is NaN in places" in notes) == (True, True)


def test_cobot_magic_has_two_arms(imported, source):
    bag, names = Recording().camera(), [f"joint{number}" for number in range(7)]
    for seed, side in enumerate(("left", "right")):
        for role, rows in zip(("puppet", "master"), motion(seed), strict=True):
            bag.joints(f"/{role}/joint_{side}", rows, names)
    episode, _ = imported(bag.write(source), "--arm", "right", "--robot", "piper")
    np.testing.assert_array_equal(steps_of(episode).actions, motion(1)[1])


@pytest.mark.parametrize(
    ("stamp", "fault"),
    [(lambda ns: 0, "no usable stamps"), (lambda ns: ns - 10**12, "stamps on another clock")],
)
def test_a_camera_with_wrong_stamps_is_timed_by_arrival(imported, source, stamp, fault):
    episode, notes = imported(Recording().arm(steps=STEPS + 1).camera(stamp=stamp).write(source))
    np.testing.assert_array_equal(steps_of(episode).actions, motion(0, STEPS + 1)[1][:STEPS])
    assert f"{COLOUR} has {fault}" in notes


def test_a_slow_simulators_clock_gives_the_rate(imported, source):
    clock = {"stamp": lambda ns: 10**9 + (ns - START_NS) // 2}
    episode, _ = imported(Recording().arm(**clock).camera(**clock).write(source))
    assert_holds(episode, 0)
    assert episode.info.origin.rate_hz == 20


def test_jitter_and_lost_frames_leave_the_rate():
    generator = np.random.default_rng(0)
    times = (np.arange(600) / 29.97 + generator.normal(0, 0.003, 600)) * 1e9
    assert timing.rate_hz(times[generator.random(600) > 0.1].astype(np.int64)) == 30


def test_lost_frames_and_short_topics_are_reported(imported, source):
    frames = [None if row in (0, 1, 2, 6, 7) else each for row, each in enumerate(images(0, 16))]
    episode, notes = imported(Recording().arm(steps=20).raw(COLOUR, frames, "rgb8").write(source))
    assert len(steps_of(episode)) == 13
    for part in ("the first 0.3 s are left out", "the last 0.4 s are left out", "pauses for up to 0.3 s"):
        assert part in notes


def test_a_broken_image_names_its_topic_and_video_is_left_out(run, source):
    bag, kind = Recording().arm(), "sensor_msgs/msg/CompressedImage"
    for topic, coding in (("/top/compressed", "jpeg"), ("/side/compressed", "h264")):
        bag.add(topic, kind, [(coding, np.ones(9, np.uint8))] * STEPS)
    assert "on /top/compressed, a compressed image is no valid" in run(bag.write(source), *SAY).err
    assert "not imported: /side/compressed." in run(source, *SAY, "--no-video").err


def test_two_takes_in_one_bag_are_refused(refused, source):
    Recording().arm(steps=40).write(source, rows=[*range(5), *range(35, 40)])
    assert "pauses for 3.1 s" in refused(source, *SAY)


@pytest.mark.parametrize(("storage", "suffix"), [("MCAP", "mcap"), ("SQLITE3", "db3")])
def test_a_split_bag_is_read_up_to_a_crash(imported, source, tmp_path, storage, suffix):
    bag, steps = Recording().arm(steps=12).raw(COLOUR, np.zeros((12, 360, 480, 3), np.uint8), "rgb8"), 12
    source.mkdir()
    for number, rows in ((9, range(4)), (10, range(4, steps))):
        content = next(bag.write(tmp_path / str(number), storage, rows=rows).glob(f"*.{suffix}")).read_bytes()
        (source / f"source_{number}.{suffix}").write_bytes(content[: -1_000_000 if number == 10 else None])
    episode, notes = imported(source)
    actions = steps_of(episode).actions
    assert 6 < len(actions) < steps
    np.testing.assert_array_equal(actions, motion(0, steps)[1][: len(actions)])
    assert ("is cut off" in notes, "no metadata.yaml" in notes) == (True, True)


def test_sqlites_journal_is_read_and_left_as_it_is(imported, source, tmp_path):
    live = Recording().arm().camera().write(tmp_path / "live", "SQLITE3")
    with closing(sqlite3.connect(live / "live.db3")) as database:
        database.executescript(
            "CREATE TEMP TABLE kept AS SELECT * FROM messages; DELETE FROM messages;"
            "PRAGMA journal_mode = WAL; INSERT INTO messages SELECT * FROM kept;"
        )
        shutil.copytree(live, source)
    before = {path: path.read_bytes() for path in source.iterdir()}
    assert_holds(imported(source)[0], 0)
    assert {path: path.read_bytes() for path in source.iterdir()} == before


@pytest.mark.parametrize("name", ["x.mcap", "x.db3", "x.db3.zstd", "x.bag"])
def test_a_file_that_is_no_bag_is_named(refused, tmp_path, name):
    (tmp_path / name).write_text("no bag " * 100)
    assert ("as a ROS 1 bag" if name == "x.bag" else "is not a bag") in refused(tmp_path / name, *SAY)


def test_a_missing_file_or_extra_is_named(refused, run, source, monkeypatch):
    (Recording().joints(COMMAND, ACTIONS).write(source) / "source.mcap").unlink()
    assert "lists source.mcap, which is missing" in refused(source, *SAY)
    monkeypatch.setattr(extras, "installed", lambda extra: False)
    assert '".[bags]"' in run(source, *SAY).err
