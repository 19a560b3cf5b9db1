"""A scene: which objects stand where on the table in one episode, and where the plate is."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from robot_stack.core.records import Record

PLATE_RADIUS_M = 0.07
_RESTING_BELOW_M = 0.045
_RELEASED_ABOVE_M = 0.05


class Placement(Record):
    x_m: float
    y_m: float
    yaw_rad: float = 0.0


class Scene(Record):
    target: str
    objects: dict[str, Placement]
    plate: Placement
    background: str | None = Field(default=None, alias="cloth")
    empty_spots: dict[str, Placement] = Field(default_factory=dict)
    """Where a decoy that is not on the table would stand. Going there counts as taking the shortcut."""

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if key != "empty_spots" or value}

    def describe(self) -> str:
        """For the operator who is to lay it out."""
        places = [*self.objects.items(), ("plate", self.plate)]
        listed = ", ".join(f"{name} at ({round(100 * at.x_m)}, {round(100 * at.y_m)})" for name, at in places)
        background = f", on the {self.background}" if self.background else ""
        return f"{listed}, in cm ahead and to the left{background}"

    def is_solved(self, poses: Mapping[str, Sequence[float]], gripper_m: float) -> bool:
        """Whether the target lies on the plate and the gripper has let it go. A pose starts with x, y, z."""
        x, y, z, *_ = poses[self.target]
        on_plate = math.hypot(x - self.plate.x_m, y - self.plate.y_m) < PLATE_RADIUS_M
        return on_plate and z < _RESTING_BELOW_M and gripper_m > _RELEASED_ABOVE_M
