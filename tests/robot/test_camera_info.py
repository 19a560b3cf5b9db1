from contextlib import suppress

import cv2
import numpy as np
import pytest
import yaml
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from robot_stack.core.errors import InputError
from robot_stack.robot.calibration import Intrinsics
from robot_stack.robot.config.camera_info import format_camera_info, read_camera_info

SHARED = ROOT.parent / "shared" / "data"
OPTICS = Intrinsics(
    width=640, height=480, fx=600.5, fy=601.5, cx=319.5, cy=239.5, distortion=(0.1, -0.2, 1e-05, 0.0, 0.0)
)
TEXT = format_camera_info(OPTICS, "left").decode()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("camera_info") / "camera.yaml"


def changed(**changes):
    content = yaml.safe_load(TEXT) | changes
    return yaml.safe_dump({key: value for key, value in content.items() if value is not None})


@pytest.mark.parametrize(
    ("name", "fx", "cy", "k1"),
    [
        ("camera_info/image_common.yaml", 1168.68, 252.247, -1.04482),
        ("camera_info/usb_cam.yaml", 438.783367, 243.738352, -0.361976),
        ("charuco_photos/tutorial_camera_charuco.yml", 452.510722, 277.751559, 0.12136926),
    ],
)
def test_public_files_are_read(name, fx, cy, k1):
    if not (SHARED / name).exists():
        pytest.skip("the public samples in ../shared are absent")
    optics = read_camera_info(SHARED / name)
    assert (optics.width, optics.fx, optics.cy, optics.distortion[0]) == pytest.approx((640, fx, cy, k1))


@pytest.mark.parametrize("header", [None, "%YAML:1.0\n", "%YAML:1.0\n---\n", "# Ours\n%YAML:1.0\n---\n"])
def test_what_opencv_writes_is_read(path, header):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", OPTICS.matrix)
    storage.write("distortion_coefficients", np.array([OPTICS.distortion]).T)
    storage.release()
    if header:
        path.write_text(header + path.read_text().partition("---\n")[2])
    assert read_camera_info(path) == OPTICS


@given(
    focal=st.floats(1e-3, 1e20),
    distortion=st.sampled_from([5, 8]).flatmap(lambda n: st.tuples(*[st.floats(-1e3, 1e3)] * n)),
    name=st.sampled_from(["left", "0123", "no", "1e5", "a: b"]),
)
def test_what_is_written_reads_back_here_and_in_pyyaml(path, focal, distortion, name):
    optics = OPTICS.model_copy(update={"fx": focal, "distortion": distortion})
    path.write_bytes(format_camera_info(optics, name))
    assert read_camera_info(path) == optics
    content = yaml.safe_load(path.read_text())
    assert (content["camera_name"], content["distortion_model"]) == (name, optics.distortion_model)
    assert content["distortion_coefficients"] == {"rows": 1, "cols": len(distortion), "data": [*distortion]}
    assert content["projection_matrix"]["data"] == [focal, 0, 319.5, 0, 0, 601.5, 239.5, 0, 0, 0, 1, 0]


@given(st.integers(0, len(TEXT)), st.integers(0, 30), st.text("[]{}:,-.#&*!%\n 019eanif", max_size=6))
def test_a_damaged_file_is_read_or_refused(path, start, length, insert):
    path.write_text(TEXT[:start] + insert + TEXT[start + length :])
    with suppress(InputError):
        assert read_camera_info(path).fx > 0


@pytest.mark.parametrize(("given_count", "count"), [(0, 5), (4, 5), (8, 8), (14, 8)])
def test_distortion_is_padded_or_trimmed_to_a_ros_model(path, given_count, count):
    path.write_text(changed(distortion_coefficients=[0] * given_count))
    assert read_camera_info(path).distortion == (0,) * count


REFUSALS = {
    "line .*fisheye": changed(distortion_model="equidistant"),
    "this is a fisheye": changed(distortion_model=None, fisheye_model=1),
    "could be a fisheye": changed(distortion_model=None, distortion_coefficients=[0.1, 0, 0, 0]),
    "did you mean 'plumb_bob'": changed(distortion_model="plum_bob"),
    "never calibrated": changed(camera_matrix=[0] * 9, image_width=0),
    r"is not \[fx": changed(camera_matrix=OPTICS.matrix.T.tolist()),
    "no list of numbers": changed(camera_matrix="none"),
    "has no image_height": changed(image_height=None),
    "whole pixels": changed(image_width=640.5),
    "outside the 160x480": changed(image_width=160),
    "has 3 numbers": changed(distortion_coefficients=[0, 0, 0]),
    "thin-prism": changed(distortion_coefficients=[0.1] * 12),
    "rows and cols make 9": TEXT.replace("600.5", "600,5"),
    "holds 'nan'": TEXT.replace("600.5", "nan"),
    "levels deep": "a: " + "[" * 99 + "]" * 99,
    "256 kB": TEXT + "#" * 300_000,
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_refusals(path, reason):
    path.write_text(REFUSALS[reason])
    with pytest.raises(InputError, match=reason):
        read_camera_info(path)
