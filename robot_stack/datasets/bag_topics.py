"""The topics of an exported bag, which the exporter writes and the importer recognises."""

import re
from collections.abc import Mapping

NAMESPACE = "/robot_stack/bag"
"""A rig's namespace is one word, so no arm can listen here, and playing a bag cannot move one."""

STATES = f"{NAMESPACE}/arm/joint_states"
COMMANDS = f"{NAMESPACE}/arm/sent_commands"
URDF = f"{NAMESPACE}/robot_description"
INSTRUCTION = f"{NAMESPACE}/episode/instruction"
TAGS = f"{NAMESPACE}/episode/tags"
SIDECAR = f"{NAMESPACE}/episode/export"
TF, TF_STATIC = "/tf", "/tf_static"

DEPTH_HEADER = bytes(12)
"""What image_transport puts before a depth PNG. It holds nothing for whole millimetres."""


def colour(camera: str) -> str:
    return f"{NAMESPACE}/cameras/{camera}/color/image_raw/compressed"


def depth(camera: str) -> str:
    return f"{NAMESPACE}/cameras/{camera}/aligned_depth_to_color/image_raw/compressedDepth"


def camera_info(camera: str) -> str:
    return f"{NAMESPACE}/cameras/{camera}/color/camera_info"


def camera_names(image_slots: Mapping[str, str]) -> dict[str, str]:
    """Each slot's name in topics and frames: its camera's, or its own if ROS would refuse a camera's."""
    are_valid = all(re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", camera) for camera in image_slots.values())
    return {slot: camera if are_valid else slot for slot, camera in image_slots.items()}
