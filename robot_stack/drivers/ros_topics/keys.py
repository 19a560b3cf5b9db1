"""The rig file's keys for a camera that another ROS driver publishes."""

import os
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from robot_stack.robot.config.camera import DeviceCameraSpec

_LAST_DOMAIN = 232
_FULL_TOPIC = re.compile(r"(/[A-Za-z_][A-Za-z0-9_]*)+")


def _full_topic(name: str) -> str:
    if not _FULL_TOPIC.fullmatch(name) or len(name) > 200:
        raise ValueError(f"{name!r:.80} is no full topic name; copy it from `ros2 topic list`.")
    return name


def _or_labs_domain(given: object) -> object:
    """It is settled when the rig file is read, as the nodes of a simulation get another ROS_DOMAIN_ID."""
    if given is not None:
        return given
    labs_domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    if not labs_domain.isdecimal() or int(labs_domain) > _LAST_DOMAIN:
        raise ValueError(f"ROS_DOMAIN_ID={labs_domain:.20} is no domain; set it to 0 to {_LAST_DOMAIN}.")
    return int(labs_domain)


TopicName = Annotated[str, AfterValidator(_full_topic)]
Domain = Annotated[int, Field(ge=0, le=_LAST_DOMAIN), BeforeValidator(_or_labs_domain)]


class TopicCameraKeys(DeviceCameraSpec):
    extras = ("ros",)
    rate_fix = "take its compressed topic, raise the rate in its driver, or set rate_hz to the driver's"
    topic: TopicName
    depth_topic: TopicName | None = None
    info_topic: TopicName | None = None
    domain_id: Domain = Field(default=None, validate_default=True)
    stamps: Literal["header", "published"] = "header"
    timeout_s: float = Field(default=10, gt=0, le=600)

    @property
    def device(self) -> str:
        """The raw and the compressed topic are one camera, with one calibration."""
        return self.topic.removesuffix("/compressed")

    @property
    def is_rectified(self) -> bool:
        """By image_proc's names. realsense-ros's `image_rect_raw` has the distortion that D says."""
        return self.device.endswith(("/image_rect", "/image_rect_color"))

    @property
    def joined_domain(self) -> int:
        return self.domain_id

    @property
    def has_depth(self) -> bool:
        return self.depth_topic is not None

    @property
    def knows_intrinsics(self) -> bool:
        return self.info_topic is not None
