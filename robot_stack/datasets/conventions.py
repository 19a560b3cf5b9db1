"""A policy's own units and image layout, and the conversion from and to ours: radians, metres and RGB."""

import math
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from robot_stack.core.config import Settings
from robot_stack.core.errors import InputError
from robot_stack.core.types import Floats, Joints
from robot_stack.robot.joints import PIPER_JOINTS, JointLayout

_PER_RADIAN = {"rad": 1.0, "deg": 180 / math.pi}
_PER_METRE = {"m": 1.0, "mm": 1000.0}
_SUPPORTED: dict[str, tuple[object, ...]] = {
    "columns": (PIPER_JOINTS.names,),
    "actions": ("absolute",),
    "joint_unit": tuple(_PER_RADIAN),
    "gripper_unit": tuple(_PER_METRE),
    "colour": ("rgb", "bgr"),
}


class ManifestSection(Settings):
    written_if_used: ClassVar[tuple[str, ...]] = ()
    """Keys that older releases refuse. They are left out while they have their default."""

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        defaults = {
            name: fields[name].get_default(call_default_factory=True) for name in self.written_if_used
        }
        unused = [name for name, default in defaults.items() if getattr(self, name) == default]
        return {name: value for name, value in serialize(self).items() if name not in unused}


class GripperScale(Settings):
    """The policy's values for a closed gripper, and for one that is open by `stroke_m`."""

    closed: float
    open: float
    stroke_m: float = Field(default=0.07, gt=0, le=0.2)

    @model_validator(mode="after")
    def _has_a_range(self) -> "GripperScale":
        if self.closed == self.open:
            raise ValueError("gripper_scale has one value for closed and open; give the two ends.")
        return self


class Conventions(ManifestSection):
    written_if_used = ("gripper_scale", "image_layout")

    columns: tuple[str, ...] = PIPER_JOINTS.names
    actions: str = "absolute"
    joint_unit: str = "rad"
    gripper_unit: str = "m"
    gripper_scale: GripperScale | None = None
    colour: str = "rgb"
    image_layout: Literal["hwc", "chw"] = "hwc"

    @model_validator(mode="after")
    def _scales_the_gripper_once(self) -> "Conventions":
        if self.gripper_scale and self.gripper_unit != "m":
            raise ValueError("conventions has both gripper_unit and gripper_scale; keep only one.")
        return self

    def check(self, policy: str) -> None:
        """Refuses conventions that cannot be converted to a PIPER's. `policy` begins the sentence."""
        for key, supported in _SUPPORTED.items():
            if (found := getattr(self, key)) not in supported:
                scale = ", or give gripper_scale" * (key == "gripper_unit")
                choices = " or ".join(map(repr, supported))
                raise InputError(f"{policy} has {key}={found!r}; convert it to {choices}{scale}.")

    def to_policy(self, joints: Joints) -> Floats:
        """A state or actions, from radians and metres to the policy's units."""
        scale, offset = self._scale_and_offset()
        return joints * scale + offset

    def from_policy(self, values: Floats) -> Joints:
        scale, offset = self._scale_and_offset()
        return (values - offset) / scale

    def _scale_and_offset(self) -> tuple[Floats, Floats]:
        grippers, count = JointLayout(self.columns).grippers, len(self.columns)
        scale, offset = np.full(count, _PER_RADIAN[self.joint_unit]), np.zeros(count)
        if ends := self.gripper_scale:
            scale[grippers], offset[grippers] = (ends.open - ends.closed) / ends.stroke_m, ends.closed
        else:
            scale[grippers] = _PER_METRE[self.gripper_unit]
        return scale, offset
