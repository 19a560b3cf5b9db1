"""The drivers that a rig file can name. A new driver is one module, and one line here."""

import pkgutil
from collections.abc import Mapping

from pydantic import BeforeValidator

from robot_stack.core.config import ConfigError
from robot_stack.core.errors import unknown

ARMS = {
    "piper": "robot_stack.drivers.piper.spec:PiperArmSpec",
    "sim": "robot_stack.drivers.mujoco.spec:SimArmSpec",
}
CAMERAS = {
    "realsense": "robot_stack.drivers.realsense.spec:RealSenseSpec",
    "v4l2": "robot_stack.drivers.v4l2.camera:V4l2CameraSpec",
    "ros": "robot_stack_ros.topic_camera_spec:TopicCameraSpec",
    "video": "robot_stack.drivers.video_file:VideoCameraSpec",
    "sim": "robot_stack.drivers.mujoco.spec:SimCameraSpec",
}
TELEOP = {
    "keyboard": "robot_stack.drivers.inputs.spec:KeyboardSpec",
    "gamepad": "robot_stack.drivers.inputs.spec:GamepadSpec",
    "leader": "robot_stack.drivers.piper.spec:LeaderSpec",
    "shared_leader": "robot_stack.drivers.piper.spec:SharedLeaderSpec",
}

_OLDER_NAMES = {"twin": "sim"}


def by_driver(drivers: Mapping[str, str]) -> BeforeValidator:
    """Has a section of the rig file validated by the class that `drivers` gives for its `driver`."""

    def validate(section: object) -> object:
        if not isinstance(section, dict):
            return section
        if "driver" not in section:
            raise ConfigError(f"the key 'driver' is missing; add one of {', '.join(drivers)}.")
        name = _OLDER_NAMES.get(str(section["driver"]), str(section["driver"]))
        if name not in drivers:
            raise ConfigError(unknown("driver", section["driver"], drivers), "driver")
        return pkgutil.resolve_name(drivers[name]).model_validate({**section, "driver": name})

    return BeforeValidator(validate)
