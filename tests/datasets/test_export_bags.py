"""`mcap` writes the files and `rosbags` encodes the messages. Here the other one does each job in reverse."""

import json
import shutil
from collections import defaultdict

import foreign
import numpy as np
import pytest
import yaml
from foreign_bags import DEPTH, Recording
from helpers import FIXTURE
from importing import SAY, episodes, steps_of
from mcap.records import Schema
from mcap_ros2.decoder import DecoderFactory
from rosbags.interfaces import QosDurability
from rosbags.rosbag2 import Reader
from scipy.spatial.transform import Rotation

from robot_stack.core.errors import InputError
from robot_stack.datasets import bag_topics
from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.steps import align
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import load_rig


def read(bag):
    """Each topic's messages, decoded from the definitions in the bag alone."""
    found, decoders = defaultdict(list), DecoderFactory()
    with Reader(bag) as reader:
        for topic, _, content in reader.messages():
            schema = Schema(
                id=topic.id, name=topic.msgtype, encoding="ros2msg", data=topic.msgdef.data.encode()
            )
            found[topic.topic].append(decoders.decoder_for("cdr", schema)(content))
        for topic in reader.connections:
            is_latched = topic.ext.offered_qos_profiles[0].durability == QosDurability.TRANSIENT_LOCAL
            assert (len(found[topic.topic]), is_latched) == (topic.msgcount, topic.msgcount == 1)
    return found


def pose(transforms, frame):
    if frame == "base_link":
        return np.eye(4)
    (link,) = (each for each in transforms if each.child_frame_id == frame)
    turn, place, matrix = link.transform.rotation, link.transform.translation, np.eye(4)
    matrix[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    matrix[:3, 3] = place.x, place.y, place.z
    return pose(transforms, link.header.frame_id) @ matrix


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def copy_of(name, tmp_path):
    return Study.open(shutil.copytree(FIXTURE.with_name(name), tmp_path / "study"))


def test_other_libraries_read_the_episode_and_its_frames(tmp_path, out):
    study = copy_of("study-v1", tmp_path)
    export(study, out, "mcap", keep_idle=True)
    episode, found = study.store.demos()[1], read(out / "episode_1")
    info, steps = episode.info, align(episode, study.design.rate_hz)
    for topic, rows in ((bag_topics.STATES, steps.states), (bag_topics.COMMANDS, steps.actions)):
        np.testing.assert_array_equal([each.position for each in found[topic]], rows.astype(np.float32))
        assert tuple(found[topic][0].name) == info.columns
    assert json.loads(found[bag_topics.TAGS][0].data) == info.tags
    assert found[bag_topics.INSTRUCTION][0].data == info.instruction
    image, optics = found[bag_topics.colour(info.camera)][-1], found[bag_topics.camera_info(info.camera)][-1]
    assert bytes(image.data) == episode.jpeg(info.camera, steps.frame_rows["main"][-1])
    assert str(optics.header) == str(image.header)
    np.testing.assert_array_equal(optics.k, info.calibration[info.camera].matrix.ravel())
    tree = [*found["/tf"][-1].transforms, *found["/tf_static"][0].transforms]
    np.testing.assert_allclose(
        pose(tree, image.header.frame_id), info.calibration[info.camera].frame, atol=1e-9
    )
    np.testing.assert_allclose(pose(tree, "link6"), info.kinematics.flange_pose(steps.states[-1]), atol=1e-6)
    assert all(f'<link name="{each.child_frame_id}"' in found[bag_topics.URDF][0].data for each in tree)


def test_no_arm_can_listen_to_a_bag(tmp_path, out):
    export(copy_of("piper-v1", tmp_path), out, "mcap")
    others = {topic for topic in read(out / "episode_0") if not topic.startswith(f"{bag_topics.NAMESPACE}/")}
    assert others == {"/tf", "/tf_static"}
    rig = {
        "namespace": bag_topics.NAMESPACE[1:],
        "arm": {"driver": "sim"},
        "cameras": {"wrist": {"driver": "sim", "mount": "wrist"}},
    }
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(rig))
    with pytest.raises(InputError, match="cannot name a ROS topic"):
        load_rig(str(tmp_path / "rig.yaml"))


@pytest.mark.parametrize("name", ["study-v1", "archived-v2", "augmented-v1"])
def test_importing_the_bags_returns_the_demos(cli, tmp_path, out, name):
    study = copy_of(name, tmp_path)
    listed = export(study, out, "mcap").sidecar.episodes
    (out / "export.json").unlink()
    assert cli("import", out, tmp_path / "new").status == 0
    demos = {each.info.id: each for each in study.store.demos()}
    for entry, new in zip(listed, episodes(tmp_path / "new"), strict=True):
        old = demos[entry.source]
        for key in ("tags", "instruction", "image_slots", "robot", "columns", "label"):
            assert getattr(new.info, key) == getattr(old.info, key)
        before, after = align(old, study.design.rate_hz).select(slice(*entry.trim)), steps_of(new)
        np.testing.assert_array_equal(after.actions, before.actions.astype(np.float32))
        camera = old.info.camera
        assert list(new.jpegs(camera)) == [old.jpeg(camera, row) for row in before.frame_rows["main"]]
    assert json.loads(cli("import", out, study.root, "--json").out)["skipped"] == len(listed)


def test_depth_and_a_name_that_ros_refuses_come_back(cli, tmp_path, out):
    depths = np.arange(6 * 32 * 48, dtype="u2").reshape(6, 32, 48)
    bag = Recording().arm().raw("/top-cam/color/image_raw", foreign.images(), "rgb8")
    bag.raw(DEPTH.replace("camera/top", "top-cam"), depths, "16UC1").write(tmp_path / "bag")
    cli("import", tmp_path / "bag", tmp_path / "first", *SAY, "--robot", "piper_x")
    export(Study.open(tmp_path / "first"), out, "mcap", keep_idle=True)
    assert bag_topics.depth("main") in read(out / "episode_0")
    assert (
        cli(
            "import", shutil.copy(out / "episode_0/episode_0_0.mcap", out / "7.mcap"), tmp_path / "new"
        ).status
        == 0
    )
    (episode,) = episodes(tmp_path / "new")
    np.testing.assert_array_equal(list(episode.depths_mm("top-cam")), depths)
    assert episode.info.arm_model == "piper_x"


def test_two_arms_have_no_tf(cli, tmp_path, out):
    source = foreign.aloha(tmp_path / "episode_0.hdf5", moving=("left", "right"))
    cli("import", source, tmp_path / "first", *SAY, "--robot", "piper")
    export(Study.open(tmp_path / "first"), out, "mcap")
    assert "/tf" not in read(out / "episode_0")
    assert cli("import", out, tmp_path / "new").status == 0
    (old,), (new,) = episodes(tmp_path / "first"), episodes(tmp_path / "new")
    np.testing.assert_array_equal(steps_of(new).actions, steps_of(old).actions)
    assert new.info.image_slots == old.info.image_slots


def test_a_damaged_bag_is_refused(cli, tmp_path, out):
    export(copy_of("piper-v1", tmp_path), out, "mcap")
    path = out / "episode_0/episode_0_0.mcap"
    path.write_bytes(path.read_bytes().replace(b"JFIF", b"JFIX", 1))
    assert "episode_0_0.mcap is damaged" in cli("import", out, tmp_path / "new").err
