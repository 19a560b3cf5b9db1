"""ROS's image encodings, with messages laid out by hand from their definitions."""

import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from robot_stack.core.errors import InputError
from robot_stack.core.images import decode_jpeg, encode_depth, encode_jpeg
from robot_stack.core.ros_images import DamagedImageError, jpeg_size, to_depth_mm, to_jpeg, to_rgb

ORANGE = R, G, B = 200, 100, 30
Y, U, V = 121, 82, 177  # The same colour by BT.601.
IMAGE = np.full((4, 6, 3), ORANGE, np.uint8)


def raw(encoding, rows, *, width=6, padding=0, big=False):
    content = b"".join(bytes(row) + b"\xff" * padding for row in rows)
    layout = {"height": len(rows), "step": len(content) // len(rows), "is_bigendian": big}
    return SimpleNamespace(encoding=encoding, width=width, data=content, **layout)


def compressed(coding, content):
    return SimpleNamespace(format=coding, data=np.frombuffer(content, np.uint8))


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("encoding", "rows", "colour"),
    [
        ("rgb8", [[R, G, B] * 6] * 4, ORANGE),
        ("bgr8", [[B, G, R] * 6] * 4, ORANGE),
        ("rgba8", [[R, G, B, 9] * 6] * 4, ORANGE),
        ("bgra8", [[B, G, R, 9] * 6] * 4, ORANGE),
        ("yuv422_yuy2", [[Y, U, Y, V] * 3] * 4, ORANGE),
        ("yuyv", [[Y, U, Y, V] * 3] * 4, ORANGE),
        ("yuv422", [[U, Y, V, Y] * 3] * 4, ORANGE),
        ("uyvy", [[U, Y, V, Y] * 3] * 4, ORANGE),
        ("mono8", [[70] * 6] * 4, (70, 70, 70)),
        ("mono16", [[5, 70] * 6] * 4, (70, 70, 70)),
        ("bayer_rggb8", [[R, G] * 3, [G, B] * 3] * 2, ORANGE),
        ("bayer_bggr8", [[B, G] * 3, [G, R] * 3] * 2, ORANGE),
        ("bayer_gbrg8", [[G, B] * 3, [R, G] * 3] * 2, ORANGE),
        ("bayer_grbg8", [[G, R] * 3, [B, G] * 3] * 2, ORANGE),
    ],
)
def test_each_raw_encoding_gives_its_colour(encoding, rows, colour, padding):
    assert to_rgb(raw(encoding, rows, padding=padding)) == pytest.approx(np.full((4, 6, 3), colour), abs=2)


def test_a_colour_jpeg_keeps_its_bytes_and_other_compressed_images_are_converted():
    jpeg = encode_jpeg(IMAGE)
    assert to_jpeg(compressed("rgb8; jpeg compressed bgr8", jpeg)) == jpeg
    assert to_jpeg(compressed("jpeg", jpeg + bytes(50))) == jpeg
    assert jpeg_size(jpeg) == (6, 4)
    png = compressed("rgb8; png compressed bgr8", cv2.imencode(".png", IMAGE[..., ::-1])[1].tobytes())
    swapped = compressed("rgb8; jpeg compressed rgb8", cv2.imencode(".jpg", IMAGE)[1].tobytes())
    for message in (png, swapped):
        assert decode_jpeg(to_jpeg(message)).astype(int) == pytest.approx(IMAGE.astype(int), abs=3)


def test_depth_comes_in_millimetres_with_zero_for_no_reading():
    metres, expected = [0.25, 1.5, np.nan, np.inf, -np.inf, 70], [[250, 1500, 0, 0, 0, 0]]
    scale, offset = 100 * 101, 1 - 100 * 101 / 10  # image_transport's defaults.
    inverse = np.array([[scale / 0.25 + offset, scale / 1.5 + offset, 0, 0, 0, 0]]).astype(np.uint16)
    for message in (
        raw("16UC1", [struct.pack("<6H", *expected[0])], padding=3),
        raw("16UC1", [struct.pack(">6H", *expected[0])], big=True),
        raw("32FC1", [struct.pack("<6f", *metres)], padding=4),
        compressed("16UC1; compressedDepth png", bytes(12) + encode_depth(np.array(expected, np.uint16))),
        compressed("32FC1; compressedDepth", struct.pack("<iff", 0, scale, offset) + encode_depth(inverse)),
    ):
        assert to_depth_mm(message).tolist() == expected


@pytest.mark.parametrize(
    ("decode", "message", "error", "expected"),
    [
        (to_jpeg, raw("nv21", [[0] * 6]), InputError, "publish one of rgb8"),
        (to_jpeg, raw("16UC1", [[0] * 12]), InputError, "depth, and not colour"),
        (to_jpeg, raw("rgb8", [[0] * 17]), DamagedImageError, "17 bytes"),
        (to_jpeg, raw("yuyv", [[0] * 10], width=5), DamagedImageError, "odd width"),
        (to_jpeg, compressed("jpeg", encode_jpeg(IMAGE)[:-9]), DamagedImageError, "cut off"),
        (to_jpeg, compressed("jpeg", b""), DamagedImageError, "no valid JPEG"),
        (to_depth_mm, raw("rgb8", [[0] * 18]), InputError, "is no depth"),
        (to_depth_mm, compressed("16UC1; jpeg compressed", encode_jpeg(IMAGE)), InputError, "holds no depth"),
        (to_depth_mm, compressed("16UC1; compressedDepth rvl", bytes(30)), InputError, "format to png"),
    ],
)
def test_a_message_that_cannot_be_decoded_says_why(decode, message, error, expected):
    with pytest.raises(error, match=expected):
        decode(message)
