"""What a camera with `driver: ros` makes of its messages, in cases that real DDS cannot be told to cause."""

from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from helpers import write_piper_rig, write_rig

from robot_stack.core.clock import SimulatedClock
from robot_stack.core.errors import InputError
from robot_stack.core.images import decode_depth
from robot_stack.drivers.rig_file import Rig, load_rig
from robot_stack.drivers.ros_topics.frames import FrameBuilder, Received
from robot_stack.drivers.ros_topics.intrinsics import intrinsics_of
from robot_stack.runtime.launch.planning import plan_bringup
from robot_stack_ros.topic_camera_spec import TopicCameraSpec

START_NS, PERIOD_NS, DELAY_NS = 10**12, 40_000_000, 10_000_000


def builder(**keys):
    clock = SimulatedClock()
    clock.sleep_until(2 * START_NS)
    spec = TopicCameraSpec(driver="ros", topic="/colour", width=16, height=16, rate_hz=25, **keys)
    return FrameBuilder(spec, clock)


def received(beat, encoding="rgb8", *, offset_ns=0, width=16, cut=0, **info):
    """The image that was taken at this beat of the camera. A depth image has the beat as its value."""
    taken_ns = START_NS + round(beat * PERIOD_NS)
    pixels = np.full((16, width), beat, np.uint16) if encoding == "16UC1" else np.ones((16, width, 3), "u1")
    sec, nanosec = divmod(taken_ns + offset_ns, 10**9)
    header = SimpleNamespace(stamp=SimpleNamespace(sec=sec, nanosec=nanosec), frame_id="optical")
    layout = {"width": width, "height": 16, "step": pixels[0].nbytes, "is_bigendian": False}
    message = SimpleNamespace(header=header, encoding=encoding, data=pixels.tobytes()[cut:], **layout)
    return Received(message, taken_ns + DELAY_NS, **info)


def numbers(frames):
    return [frame.number for frame in frames]


def test_the_publishers_count_says_what_was_lost_and_the_stamps_do_without_one():
    counted = [received(beat, sequence=count) for beat, count in [(0, 7), (1, 8), (5, 9), (6, 12)]]
    assert numbers(builder().add(counted)) == [0, 1, 2, 5]
    assert numbers(builder().add(map(received, [0, 1.2, 1.4, 4.3]))) == [0, 1, 2, 5]


def test_a_restarted_driver_leaves_a_gap_and_a_second_one_is_refused():
    frames = builder()
    first, again = received(0, sequence=1, publisher="a"), received(50, sequence=3, publisher="b")
    assert numbers(frames.add([first, again])) == [0, 50]
    with pytest.raises(InputError, match="two publishers"):
        frames.add([received(51, sequence=2, publisher="a")])


@pytest.mark.parametrize(
    ("stamps", "offset_ns", "clock", "late_ns"),
    [
        ("header", 0, "system_time", 0),
        ("header", -START_NS, "foreign_clock", DELAY_NS),
        ("header", -(10**9), "foreign_clock", DELAY_NS),
        ("header", 50_000_000, "foreign_clock", DELAY_NS),
        ("published", -(10**9), "arrival", DELAY_NS),
    ],
)
def test_a_stamp_is_believed_only_on_this_machines_clock(stamps, offset_ns, clock, late_ns):
    (frame,) = builder(stamps=stamps).add([received(0, offset_ns=offset_ns)])
    assert (frame.clock, frame.stamp_ns) == (clock, START_NS + late_ns)


@pytest.mark.parametrize("batch", [1, 3, 50])
@pytest.mark.parametrize("lag", [-2, 0, 2])
def test_each_image_gets_its_own_depth_or_counts_as_lost(batch, lag):
    frames, built = builder(depth_topic="/depth"), []
    for start in range(-3, 53, batch):
        colours = [beat for beat in range(start, start + batch) if 0 <= beat < 50 and beat != 4]
        depths = [beat for beat in range(start - lag, start - lag + batch) if 0 <= beat < 50 and beat != 9]
        built += frames.add(map(received, colours), [received(beat, "16UC1") for beat in depths])
    assert numbers(built) == [beat for beat in range(50) if beat not in (4, 9)]
    assert [decode_depth(frame.depth_png)[0, 0] for frame in built] == numbers(built)


def test_it_says_why_no_frames_come():
    frames = builder(depth_topic="/depth")
    assert "/colour is silent" in frames.why_no_frames
    assert (frames.add([received(0)]), "/depth is silent" in frames.why_no_frames) == ([], True)
    assert frames.add(map(received, [1, 2]), [received(beat, "16UC1") for beat in (0.5, 1.5)]) == []
    assert "enable_sync" in frames.why_no_frames
    with pytest.raises(InputError, match=r"not aligned .* 20x16, not 16x16"):
        frames.add([received(3)], [received(3, "16UC1", width=20)])


def test_a_damaged_image_is_lost_and_the_next_is_kept():
    frames = builder()
    assert numbers(frames.add([received(0), received(1, cut=5)])) == [0]
    assert "/colour cannot be read, as 763 bytes" in frames.why_no_frames
    assert numbers(frames.add([received(2)])) == [2]


def test_camera_info_gives_the_optics_of_raw_or_rectified_images():
    def optics(rectified=False, **changes):
        k, p = [60, 0, 32, 0, 61, 24, 0, 0, 1], [50, 0, 30, 0, 0, 51, 20, 0, 0, 0, 1, 0]
        fields = {"width": 64, "height": 48, "k": k, "p": p, "d": [0.1], "distortion_model": "plumb_bob"}
        found = intrinsics_of(SimpleNamespace(**fields | changes), "/info", (64, 48), rectified=rectified)
        return found.fx, found.fy, found.cx, found.cy, found.distortion

    assert optics() == (60, 61, 32, 24, (0.1, 0, 0, 0, 0))
    assert optics(rectified=True) == (50, 51, 30, 20, (0,) * 5)
    for changes, expected in [
        ({"k": [0] * 9}, "never calibrated"),
        ({"width": 128}, "is for 128x48"),
        ({"distortion_model": "equidistant"}, "lens model"),
    ]:
        with pytest.raises(InputError, match=expected):
            optics(**changes)


def test_the_labs_domain_goes_with_the_rig_to_nodes_on_another(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "17")
    sent = load_rig(str(write_rig(tmp_path / "rig.yaml", driver="ros", topic="/image"))).model_dump_json()
    monkeypatch.setenv("ROS_DOMAIN_ID", "220")
    assert Rig.model_validate_json(sent).cameras["left"].domain_id == 17


def test_a_simulation_keeps_out_of_its_cameras_domain(tmp_path):
    rig = load_rig(str(write_rig(tmp_path / "rig.yaml", driver="ros", topic="/image", domain_id=220)))
    assert 220 not in {plan_bringup(rig).domain_id for _ in range(200)}


def test_a_relative_topic_and_an_emulated_arm_are_refused(tmp_path):
    with pytest.raises(InputError, match="no full topic name"):
        load_rig(str(write_rig(tmp_path / "rig.yaml", driver="ros", topic="image_raw")))
    path = write_piper_rig(tmp_path / "rig.yaml")
    content = yaml.safe_load(path.read_text())
    content["cameras"]["left"] = {"driver": "ros", "topic": "/image"}
    path.write_text(yaml.safe_dump(content))
    with pytest.raises(InputError, match="a ros camera cannot see this arm"):
        load_rig(str(path))
