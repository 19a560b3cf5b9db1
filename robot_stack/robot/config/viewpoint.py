"""Where a simulated or emulated camera is: in the room, at one of a tripod's positions, or on the wrist."""

import hashlib
import math

import numpy as np
from pydantic import Field, model_validator

from robot_stack.core.config import ConfigError, Settings
from robot_stack.robot.calibration import (
    Calibration,
    Point,
    WristCalibration,
    aimed_frame,
    look_at,
    pinhole,
)
from robot_stack.robot.kinematics import Chain

_TABLE_AIM_M = (0.32, 0.0, 0.05)
_ROOM_FOV_DEG = 36

_WRIST_POSITION_M = (-0.07, 0.0, 0.03)
_WRIST_PITCH_RAD = math.radians(25)
_WRIST_FOV_DEG = 80
_MAX_WRIST_OFFSET_M = 0.3
_WRIST_UP = (-1.0, 0.0, 0.0)
"""In the gripper's frame. It puts the fingers at the bottom of the image."""

_TRIPOD_RANGES = np.array([(-65, 65), (30, 50), (0.62, 0.92), (-0.02, 0.02), (-0.02, 0.02)])
"""Of a position that the rig file does not list: bearing and elevation in degrees, distance, aim x and y."""
_SALT = 11318
"""Chosen so that common names lie well apart, with near before far and left on the left."""


class Place(Settings):
    """One position of a tripod."""

    position_m: Point
    aim_m: Point | None = None


class Viewpoint(Settings):
    """Its points are in the arm's base frame, or in the gripper's for a camera on the wrist."""

    position_m: Point | None = None
    aim_m: Point | None = None
    fov_deg: float | None = Field(default=None, ge=5, le=150)
    positions: dict[str, Place] = Field(default_factory=dict)
    """Where it stands at each position that a study's `camera_positions` names."""

    @model_validator(mode="after")
    def _has_direction(self) -> "Viewpoint":
        for name in (None, *self.positions):
            place = self.positions[name] if name is not None else self
            if place.position_m == (place.aim_m or self.aim_m or _TABLE_AIM_M):
                location = ("position_m",) if name is None else ("positions", name)
                raise ConfigError("the camera stands on the point that it aims at; move one.", *location)
        return self

    def check_mount(self, on_wrist: bool, *location: str) -> None:
        """Refuses keys that do not suit where the camera is mounted."""
        if on_wrist and self.positions:
            raise ConfigError("a camera on the wrist has no positions; remove them.", *location, "positions")
        if not (on_wrist or self.position_m or self.positions):
            message = "the key 'position_m' is missing; add it, or give the camera `mount: wrist`."
            raise ConfigError(message, *location)
        if on_wrist and math.hypot(*self.position_m or ()) > _MAX_WRIST_OFFSET_M:
            message = "on the wrist, position_m is measured from the flange; bring it closer, or remove it."
            raise ConfigError(message, *location, "position_m")

    def calibration_at(self, width: int, height: int, position: str | None = None) -> Calibration:
        """The camera in the room. Without a `position`, it is at `position_m`, or else its first position."""
        aim_m = self.aim_m or _TABLE_AIM_M
        if position is not None:
            place = self.positions.get(position) or _default_place(position, aim_m)
        else:
            place = (
                Place(position_m=self.position_m) if self.position_m else next(iter(self.positions.values()))
            )
        return look_at(place.position_m, place.aim_m or aim_m, self.fov_deg or _ROOM_FOV_DEG, width, height)

    def on_wrist(self, arm: Chain, width: int, height: int) -> WristCalibration:
        position_m = self.position_m or _WRIST_POSITION_M
        pitched = (math.sin(_WRIST_PITCH_RAD), 0.0, math.cos(_WRIST_PITCH_RAD))
        ahead = np.subtract(self.aim_m, position_m) if self.aim_m else np.array(pitched)
        optics = pinhole(self.fov_deg or _WRIST_FOV_DEG, width, height)
        return WristCalibration.of(optics, arm.gripper_to_flange @ aimed_frame(position_m, ahead, _WRIST_UP))


def _default_place(position: str, aim_m: Point) -> Place:
    """A place in front of the table that follows from the position's name alone, so that it never changes."""
    shares = np.frombuffer(hashlib.sha256(f"tripod {_SALT} {position}".encode()).digest(), np.uint8)[:5] / 255
    low, high = _TRIPOD_RANGES.T
    bearing_deg, elevation_deg, distance_m, *offset_m = low + shares * (high - low)
    bearing, elevation = np.radians([bearing_deg, elevation_deg])
    away = np.array([np.cos(bearing), np.sin(bearing), np.tan(elevation)]) * np.cos(elevation)
    return Place(
        position_m=(aim_m + distance_m * away).tolist(), aim_m=np.add(aim_m, (*offset_m, 0)).tolist()
    )
