"""Real images, through the camera node and the collector."""

import os
import shutil

import cv2
import h5py
import numpy as np
import pytest
from helpers import ROOT, write_rig, write_video
from running import COMMAND, background, run

from robot_stack.core.images import decode_jpeg, encode_jpeg

FOOTAGE = ROOT.parent / "shared" / "data" / "umi_cup.mp4"


def recorded(episode):
    with h5py.File(episode.path) as file:
        numbers = file["cameras/left/number"][:].tolist()
    return numbers, np.array(list(episode.images("left", range(len(numbers)))), dtype=np.float32)


@pytest.mark.e2e
def test_a_video_faster_and_longer_than_the_episode_arrives_whole_in_every_episode(study, tmp_path):
    write_video(tmp_path / "clip.avi", frames=120, rate_hz=20)
    rig = write_rig(tmp_path / "rig.yaml", driver="video", path="clip.avi")
    run(*COMMAND, "collect", study.root, "--rig", rig, "--auto", "--count", 2)
    assert len(study.store.demos()) == 2
    for episode in study.store.demos():
        numbers, images = recorded(episode)
        assert numbers == list(range(120))
        assert images.mean(axis=(1, 2)) == pytest.approx(np.array([[200, 2 * i, 30] for i in numbers]), abs=2)
        assert set(np.diff(episode.frame_stamps_ns("left"))) == {50_000_000}


@pytest.mark.skipif(not FOOTAGE.exists(), reason="the sample footage is not beside the checkout")
@pytest.mark.e2e
def test_real_footage_comes_back_with_every_frame_in_order_and_in_colour(study, tmp_path):
    rig = write_rig(tmp_path / "rig.yaml", driver="video", path=str(FOOTAGE))
    run(*COMMAND, "collect", study.root, "--rig", rig, "--auto", "--count", 1)
    numbers, images = recorded(study.store.demos()[0])
    video = cv2.VideoCapture(str(FOOTAGE))
    source = np.array([video.read()[1][..., ::-1] for _ in range(400)], dtype=np.float32)

    assert numbers == list(range(400))
    errors = np.abs(images - source).mean(axis=(1, 2, 3))
    assert errors.max() < 3
    assert (errors < np.abs(images[..., ::-1] - source).mean(axis=(1, 2, 3))).all()
    # Neighbouring frames differ by less than JPEG's noise, so order is checked after the same coding.
    for image, frame in zip(images, source.astype(np.uint8), strict=True):
        assert np.array_equal(image, decode_jpeg(encode_jpeg(frame)))


@pytest.mark.parametrize(
    ("driver", "expected"),
    [("video", "is not a video"), ("v4l2", "does not open as a V4L2")],
)
@pytest.mark.e2e
def test_a_file_of_another_kind_is_bad_input(cli, study, tmp_path, driver, expected):
    rig = write_rig(tmp_path / "rig.yaml", driver=driver, path="rig.yaml")
    result = cli("collect", study.root, "--rig", rig, "--auto", "--no-console")
    assert (result.status, result.err.count("\n"), expected in result.err) == (2, 1, True)


@pytest.fixture
def v4l2(tmp_path):
    """The environment in which OpenCV's own V4L2 code finds an emulated camera at `video0`."""
    if not shutil.which("cc"):
        pytest.skip("the emulated V4L2 camera needs a C compiler")
    run("cc", "-shared", "-fPIC", "-o", tmp_path / "v4l2.so", ROOT / "tests/fixtures/v4l2_camera.c", "-ldl")
    (tmp_path / "video0").touch()
    return {**os.environ, "LD_PRELOAD": str(tmp_path / "v4l2.so")}


@pytest.mark.e2e
def test_a_v4l2_camera_is_recorded_on_the_host_clock_until_it_is_unplugged(study, tmp_path, v4l2):
    rig = write_rig(tmp_path / "rig.yaml", driver="v4l2", path="video0", width=64, height=48)
    with background(tmp_path, *COMMAND, "collect", study.root, "--rig", rig, "--auto", env=v4l2) as job:
        episode = job.until(study.store.demos)[0]
        (tmp_path / "video0").unlink()
        assert job.wait() == 1
    assert "camera_left stopped" in job.output
    assert "check its cable" in job.output
    numbers, images = recorded(episode)
    assert episode.info.clock == "host"
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert len(numbers) > len(episode.states().values)
    assert images.mean(axis=(0, 1, 2)) == pytest.approx([255, 0, 0], abs=3)


@pytest.mark.e2e
def test_an_image_size_that_the_device_lacks_is_refused(study, tmp_path, v4l2):
    rig = write_rig(tmp_path / "rig.yaml", driver="v4l2", path="video0")
    with background(tmp_path, *COMMAND, "collect", study.root, "--rig", rig, "--auto", env=v4l2) as job:
        assert job.wait() == 2
    assert "offers 64x48, not 640x480" in job.output
