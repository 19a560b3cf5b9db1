"""A camera with `driver: ros`, on the topics of a separate rclpy process, over real DDS."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import h5py
import numpy as np
import pytest
from camera_peer import BAR_ROWS, read_video, serial_of
from helpers import ROOT, write_rig, write_video
from running import COMMAND, background, wait_for

from robot_stack.core.clock import HostClock, unix_offset_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.core.images import decode_depth, decode_jpeg
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.quality_check import flaws
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.config.device import DeviceContext
from robot_stack.runtime.launch.processes import ros_environment
from robot_stack.workflows.doctor import cameras
from robot_stack_ros.topic_camera_spec import TopicCameraSpec

pytestmark = [pytest.mark.e2e, pytest.mark.realtime]

DOMAIN = 40 + 3 * (os.getpid() % 20)
"""The next one is left empty, and the one after that is for the footage."""
FOOTAGE = ROOT.parent / "shared" / "data" / "umi_cup.mp4"
REALSENSE = "/camera/camera"
KEYS = {"driver": "ros", "topic": f"{REALSENSE}/color/image_raw", "width": 64, "height": 48}
DEPTH, INFO = f"{REALSENSE}/aligned_depth_to_color/image_raw", f"{REALSENSE}/color/camera_info"


@contextmanager
def driver(folder, video, width, height, *options, domain=DOMAIN):
    """Runs the driver. It gives a function for the stamp of each colour image so far, by its serial."""
    log = folder / "published.txt"
    command = sys.executable, ROOT / "tests/support/camera_peer.py", video, width, height, log, *options
    with background(folder, *command, env=ros_environment(domain)) as job:
        job.until(log.exists)
        yield lambda: dict(map(int, line.split()) for line in log.read_text().split("\n")[:-1])


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    with driver(folder, write_video(folder / "clip.avi", frames=100, rate_hz=30), 64, 48) as published:
        yield published


def first_recording(job, study):
    """It is set aside if the run was stopped, or if a stall made the scripted operator fail."""
    paths = job.until(lambda: [*study.paths.set_aside.glob("*.h5"), *study.paths.episodes.glob("*.h5")])
    episode = EpisodeFile.open(paths[0])
    with h5py.File(episode.path) as file:
        return episode, [decode_jpeg(row.tobytes()) for row in file["cameras/left/jpeg"]]


def newest_stamp_ns(draft):
    """That of the last frame that the collector has flushed. A read in the middle of a flush gives 0."""
    with suppress(OSError, KeyError, IndexError, RuntimeError), h5py.File(draft, locking=False) as file:
        return file["cameras/left/stamp_ns"][-1]
    return 0


def missing(published, serials):
    return {serial for serial in published() if serials[0] < serial < serials[-1]} - set(serials)


@pytest.fixture
def open_camera(published):
    with ExitStack() as stack:
        context = DeviceContext(SIM_RIG, HostClock(unix_offset_ns()), stack)
        yield lambda **keys: TopicCameraSpec(**KEYS | {"domain_id": DOMAIN} | keys).open("left", context)


def test_an_episode_has_the_right_colours_and_counts_every_frame_that_dds_dropped(study, tmp_path, published):
    rig = write_rig(tmp_path / "rig.yaml", **KEYS, depth_topic=DEPTH, info_topic=INFO)
    command = *COMMAND, "collect", study.root, "--rig", rig, "--no-console"
    options = {"env": ros_environment(DOMAIN), "stdin": subprocess.PIPE, "bufsize": 0}
    with background(tmp_path, *command, **options) as job, job.handle.stdin as keys:
        keys.write(b"\n")
        (draft,) = job.until(lambda: list(study.paths.drafts.glob("*.h5")))
        job.until(lambda: newest_stamp_ns(draft))
        collector, before = job.node("collector"), len(published())
        collector.suspend()  # In lock-step the camera's node waits too, and its queue in DDS overflows.
        wait_for(lambda: len(published()) > before + 72)
        collector.resume()
        resumed_ns = time.time_ns()
        job.until(lambda: newest_stamp_ns(draft) > resumed_ns)  # Only a later frame shows the gap.
        assert job.node("arm").environ()["ROS_DOMAIN_ID"] != str(DOMAIN)
        job.handle.terminate()
        job.wait()
        episode, images = first_recording(job, study)

    with h5py.File(episode.path) as file:
        depths = [decode_depth(row.tobytes())[0, 0] for row in file["cameras/left/depth_png"]]
    serials, stamps_ns = list(map(serial_of, images)), published()
    dropped = missing(published, serials)
    assert episode.info.measurements.cameras["left"].lost == len(dropped) > 10
    assert f"camera left lost {len(dropped)} of " in "".join(flaws(episode.info, study.design.quality))
    colours = [image[2 * BAR_ROWS + 2 :].mean(axis=(0, 1)) for image in images]
    assert colours == pytest.approx(np.array([[200, 2 * (each % 100), 30] for each in serials]), abs=3)
    assert depths == [500 + serial for serial in serials]
    assert np.median(np.abs(episode.frame_stamps_ns("left") - [stamps_ns[each] for each in serials])) < 1e6
    assert episode.info.devices["left"].intrinsics.fy == 601


@pytest.mark.slow
@pytest.mark.skipif(not FOOTAGE.exists(), reason="the sample footage is not beside the checkout")
@pytest.mark.parametrize("qos", ["system_default", "sensor_data", "default"])
def test_raw_footage_at_full_size_has_its_colours_and_its_losses_counted(study, tmp_path, qos):
    rig = write_rig(tmp_path / "rig.yaml", **KEYS | {"width": 640, "height": 480, "domain_id": DOMAIN + 2})
    with (
        driver(tmp_path, FOOTAGE, 640, 480, qos, domain=DOMAIN + 2) as published,
        background(tmp_path, *COMMAND, "collect", study.root, "--rig", rig, "--auto", "--count", 1) as job,
    ):
        episode, images = first_recording(job, study)
    serials, source = list(map(serial_of, images)), read_video(FOOTAGE, (640, 480))
    pairs = [(image, source[serial % len(source)]) for image, serial in zip(images, serials, strict=True)]
    error, swapped = (
        np.mean([np.abs(ours[16:, :, ::order] - theirs[16:].astype(int)).mean() for ours, theirs in pairs])
        for order in (1, -1)
    )
    lost, dropped = episode.info.measurements.cameras["left"].lost, len(missing(published, serials))
    print(f"{len(images)} kept, {dropped} dropped, {lost} counted; error {error:.2f}, swapped {swapped:.1f}")
    assert (lost, error < 3 < swapped) == (dropped, True)


def test_a_webcams_jpegs_are_kept_and_the_environment_is_left_as_it_was(open_camera):
    before = dict(os.environ)
    camera = open_camera(topic="/image_raw/compressed")
    frame = wait_for(lambda: camera.capture(0))[0]
    assert decode_jpeg(frame.jpeg).mean(axis=(0, 1)) == pytest.approx([200, 0, 30], abs=3)
    assert (frame.clock, camera.intrinsics, dict(os.environ)) == ("system_time", None, before)


def test_doctor_reads_a_best_effort_topic_and_finds_its_foreign_clock(cli, tmp_path, monkeypatch, published):
    monkeypatch.setattr(cameras, "_MEASURE_S", 0.2)
    monkeypatch.setattr(cameras, "_MIN_RATE_FRACTION", 50)
    rig = write_rig(tmp_path / "rig.yaml", **KEYS | {"topic": "/gazebo/image_raw", "domain_id": DOMAIN})
    checks = {each["check"]: each for each in json.loads(cli("doctor", "--rig", rig, "--json").out)["checks"]}
    assert checks["camera left: image"]["status"] == "ok"
    assert "raise the rate in its driver" in checks["camera left: rate"]["message"]
    assert "stamps: published" in checks["camera left: clock"]["message"]


def test_doctor_does_not_crash_with_the_fast_dds_of_both_realsense_and_ros(tmp_path, published):
    both = {"left": {"driver": "realsense", "serial": "made-up"}, "right": KEYS | {"domain_id": DOMAIN}}
    (rig := tmp_path / "rig.yaml").write_text(json.dumps({"arm": {"driver": "sim"}, "cameras": both}))
    with background(tmp_path, *COMMAND, "doctor", "--rig", rig) as job:
        assert job.wait() == 1
    assert "camera right: image" in job.output


def test_a_wrong_key_is_found_when_the_camera_opens(open_camera):
    mistakes = {
        "/silent/image_raw is silent": {"topic": "/silent/image_raw"},
        f"would do: .*{KEYS['topic']}": {"topic": "/camera/color/image_raw"},
        "set domain_id to the driver's ROS_DOMAIN_ID": {"domain_id": DOMAIN + 1},
        "has the type sensor_msgs/msg/CameraInfo": {"topic": INFO},
        "holds depth, and not colour": {"topic": DEPTH},
        "has 2 publishers": {"topic": "/twice/image_raw"},
        "has 64x48 images, not 640x48": {"width": 640},
        "not aligned .*camera_depth_optical_frame": {"depth_topic": f"{REALSENSE}/depth/image_rect_raw"},
    }
    with ThreadPoolExecutor(len(mistakes)) as pool:  # Several of them wait for their timeout.
        opened = {error: pool.submit(open_camera, timeout_s=4, **keys) for error, keys in mistakes.items()}
    for expected, camera in opened.items():
        with pytest.raises(RobotStackError, match=expected):
            camera.result()
