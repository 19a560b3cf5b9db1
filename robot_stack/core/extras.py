"""Optional dependencies, checked before a command needs them."""

import importlib.util
from typing import Literal

from robot_stack.core.errors import RobotStackError

Extra = Literal[
    "ros", "hardware", "sim", "policy", "pi0", "features", "lerobot", "bags", "console", "objectnav", "ray"
]

_MODULES: dict[Extra, tuple[str, ...]] = {
    "ros": ("rclpy", "sensor_msgs", "std_srvs", "diagnostic_msgs", "visualization_msgs"),
    "hardware": ("piper_sdk", "can", "pyrealsense2", "evdev"),
    "sim": ("mujoco",),
    "policy": ("torch", "safetensors"),
    "pi0": ("torch", "safetensors", "transformers", "peft", "sentencepiece"),
    "features": ("torch", "safetensors", "transformers", "sentencepiece", "sklearn"),
    "lerobot": ("av", "pyarrow"),
    "bags": ("mcap", "rosbags", "zstandard"),
    "console": ("fastapi", "uvicorn"),
    "objectnav": ("concept_erasure",),
    "ray": ("ray",),
}


def installed(extra: Extra) -> bool:
    return all(importlib.util.find_spec(module) for module in _MODULES[extra])


def require(*extras: Extra) -> None:
    """Raises, with the install command, unless all of the extras are there."""
    missing = [extra for extra in extras if not installed(extra)]
    if missing:
        sourced = " (leave out ros and source your ROS 2, if you have one)" if "ros" in missing else ""
        raise RobotStackError(
            "This command needs packages that are not installed: in the robot-stack checkout, run "
            f'pip install ".[{",".join(missing)}]"{sourced}.'
        )
