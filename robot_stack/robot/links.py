"""What each link of an arm looks like and weighs, for the simulator and for the URDF.

Lengths between joints are exact. Shapes, masses and torques are estimates.
"""

from dataclasses import dataclass
from typing import Literal

from robot_stack.robot.calibration import Point
from robot_stack.robot.kinematics import TOOL_OFFSET_M, Chain, DhLink

MASSES_KG = (0.7, 1.2, 0.5, 0.4, 0.4, 0.5)
INERTIA_KG_M2 = 0.002
MAX_TORQUES_NM = (40, 40, 40, 10, 10, 10)
FINGER_MASS_KG = 0.04
FINGER_INERTIA_KG_M2 = 2e-5
MAX_GRIP_N = 15
FINGERS = {"finger_left": 1, "finger_right": -1}
"""The direction along the gripper's y axis in which each one opens."""

_SHELL = (0.86, 0.87, 0.89)
_MOTOR = (0.15, 0.16, 0.18)
_STEEL = (0.52, 0.54, 0.58)
_ACCENT = (0.80, 0.13, 0.13)


@dataclass(frozen=True)
class Box:
    colour: Point
    half_size_m: Point
    centre_m: Point


@dataclass(frozen=True)
class Cylinder:
    colour: Point
    radius_m: float
    start_m: Point
    end_m: Point
    kind: Literal["cylinder", "capsule"] = "cylinder"


Shape = Box | Cylinder

BASE: tuple[Shape, ...] = (
    Box(_STEEL, (0.055, 0.055, 0.005), (0, 0, 0.005)),
    Cylinder(_MOTOR, 0.043, (0, 0, 0.01), (0, 0, 0.066)),
    Cylinder(_ACCENT, 0.04, (0, 0, 0.066), (0, 0, 0.07)),
)
GRIPPER: tuple[Shape, ...] = (
    Cylinder(_STEEL, 0.03, (0, 0, 0), (0, 0, 0.01)),
    Box(_MOTOR, (0.024, 0.034, 0.022), (0, 0, 0.032)),
    Box(_STEEL, (0.014, 0.062, 0.006), (0, 0, 0.06)),
)
"""In the gripper's frame, as are the fingers."""


def finger_shapes(side: int) -> tuple[Box, Box]:
    """The finger's carriage and its pad, when the gripper is closed."""
    return (
        Box(_MOTOR, (0.013, 0.01, 0.016), (0, side * 0.012, 0.082)),
        Box(_MOTOR, (0.01, 0.004, 0.02), (0, side * 0.004, TOOL_OFFSET_M - 0.01)),
    )


def link_shapes(arm: Chain) -> list[list[Shape]]:
    """Those of links 1 to 5, each in its own frame. Link 6 is hidden in the gripper."""
    length = arm.links[2].a_m
    turret = [Cylinder(_SHELL, 0.038, (0, 0, -0.053), (0, 0, -0.015)), *_motor((0, 1, 0), 0.034, 0.044)]
    upper_arm: list[Shape] = [
        Cylinder(_SHELL, 0.027, (0.02, 0, 0), (length - 0.02, 0, 0), "capsule"),
        Box(_MOTOR, (0.075, 0.009, 0.0275), (length / 2, 0, 0)),
    ]
    wrist_rolls = arm.links[3].alpha_deg != 0
    return [turret, upper_arm, *(_rolling_wrist if wrist_rolls else _pitching_wrist)(arm.links)]


def _rolling_wrist(links: tuple[DhLink, ...]) -> list[list[Shape]]:
    """Joint 4 turns about the forearm."""
    offset, reach = links[3].a_m, links[3].d_m
    return [
        [
            *_motor((0, 0, 1), 0.032, 0.04),
            Cylinder(_SHELL, 0.025, (0, 0, 0), (offset, -0.05, 0), "capsule"),
            Cylinder(_SHELL, 0.022, (offset, -0.05, 0), (offset, 0.08 - reach, 0)),
            Cylinder(_MOTOR, 0.027, (offset, 0.09 - reach, 0), (offset, 0.04 - reach, 0)),
        ],
        [Cylinder(_SHELL, 0.025, (0, 0, -0.04), (0, 0, -0.01)), *_motor((0, 1, 0), 0.026, 0.032)],
        [
            Cylinder(_SHELL, 0.023, (0, -0.01, 0), (0, -0.05, 0)),
            Cylinder(_MOTOR, 0.027, (0, -0.05, 0), (0, -links[5].d_m, 0)),
        ],
    ]


def _pitching_wrist(links: tuple[DhLink, ...]) -> list[list[Shape]]:
    """Joint 4 is parallel to the elbow, as on the PiPER-X."""
    forearm = Cylinder(_SHELL, 0.023, (0, 0, 0), (links[3].a_m - 0.02, 0, 0), "capsule")
    return [
        [*_motor((0, 0, 1), 0.032, 0.04), forearm],
        [*_motor((0, 0, 1), 0.026, 0.032), Cylinder(_SHELL, 0.022, (0, 0, 0), (links[4].a_m, 0, 0))],
        [*_motor((0, 0, 1), 0.026, 0.032), Cylinder(_MOTOR, 0.027, (0, 0, 0), (0, -links[5].d_m, 0))],
    ]


def _motor(axis: Point, radius_m: float, half_length_m: float) -> list[Shape]:
    def along(distance_m: float) -> Point:
        return axis[0] * distance_m, axis[1] * distance_m, axis[2] * distance_m

    hub_m = half_length_m + 0.002
    return [
        Cylinder(_MOTOR, radius_m, along(half_length_m), along(-half_length_m)),
        Cylinder(_STEEL, radius_m * 0.6, along(hub_m), along(-hub_m)),
    ]
