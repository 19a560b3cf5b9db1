"""The simulator's objects, plate and background. An unknown name gets a colour derived from the name."""

import colorsys
import itertools
import math
import zlib
from collections.abc import Callable
from xml.etree.ElementTree import Element

from robot_stack.design.scene import PLATE_RADIUS_M
from robot_stack.drivers.mujoco.mjcf import Colour, add, collider, visual

HALF_SIZE_M = (0.028, 0.018, 0.018)
"""Every object has this box as its collision shape, so that all are equally easy to grasp."""
PLATE_TOP_M = 0.006

_WHITE = (0.97, 0.97, 0.96)
_COLOURS: dict[str, Colour] = {
    "black": (0.12, 0.12, 0.13),
    "blue": (0.22, 0.40, 0.75),
    "green": (0.25, 0.56, 0.33),
    "grey": (0.55, 0.56, 0.58),
    "orange": (0.93, 0.53, 0.15),
    "red": (0.78, 0.20, 0.18),
    "white": _WHITE,
    "yellow": (0.93, 0.86, 0.47),
}


def add_object(world: Element, body_name: str, name: str) -> None:
    body = add(world, "body", name=body_name)
    add(body, "freejoint", name=body_name)
    collider(body, "box", size=HALF_SIZE_M, mass=0.04)
    if add_visuals := _VISUALS.get("_".join(_words(name))):
        add_visuals(body)
    else:
        visual(body, "box", _colour_of(name), size=HALF_SIZE_M)


def add_plate(world: Element) -> None:
    plate = add(world, "body", name="plate", mocap="true", pos=(0.42, 0, 0))
    disc = {"size": (PLATE_RADIUS_M, PLATE_TOP_M / 2), "pos": (0, 0, PLATE_TOP_M / 2)}
    collider(plate, "cylinder", **disc)
    visual(plate, "cylinder", (0.25, 0.36, 0.58), **disc)
    visual(plate, "cylinder", _WHITE, size=(PLATE_RADIUS_M - 0.005, 0.0005), pos=(0, 0, PLATE_TOP_M))


def add_background(world: Element, name: str | None) -> None:
    if name is not None and not {"bare", "none"} & set(_words(name)):
        visual(world, "box", _colour_of(name), size=(0.23, 0.31, 0.0005), pos=(0.33, 0, 0.0005))


def _words(name: str) -> list[str]:
    return name.lower().replace("_", " ").replace("-", " ").split()


def _colour_of(name: str) -> Colour:
    named = (_COLOURS[word] for word in _words(name) if word in _COLOURS)
    return next(named, colorsys.hsv_to_rgb(zlib.crc32(name.encode()) / 2**32, 0.65, 0.8))


def _tissue_bag(body: Element) -> None:
    visual(body, "box", (0.20, 0.52, 0.88), size=HALF_SIZE_M)
    visual(body, "box", _WHITE, size=(0.0283, 0.0183, 0.002), pos=(0, 0, -0.008))
    visual(body, "box", _WHITE, size=(0.012, 0.001, 0.008), pos=(0, 0, 0.019), euler=(0.3, 0.35, 0))


def _snack_bag(body: Element) -> None:
    red = (0.88, 0.17, 0.12)
    visual(body, "box", red, size=(0.024, 0.018, 0.018))
    visual(body, "box", red, size=(0.031, 0.019, 0.0015))
    visual(body, "cylinder", (1.0, 0.82, 0.2), size=(0.011, 0.0184))
    visual(body, "cylinder", (1.0, 0.82, 0.2), size=(0.011, 0.0184), zaxis=(0, 1, 0))


def _sponge(body: Element) -> None:
    visual(body, "box", (0.96, 0.84, 0.30), size=(0.028, 0.018, 0.012), pos=(0, 0, -0.006))
    visual(body, "box", (0.13, 0.55, 0.28), size=(0.028, 0.018, 0.006), pos=(0, 0, 0.012))


def _banana(body: Element) -> None:
    spine = [(0.045 * math.sin(turn), 0, 0.042 - 0.045 * math.cos(turn)) for turn in (-0.7, -0.25, 0.25, 0.7)]
    for start, end in itertools.pairwise(spine):
        visual(body, "capsule", (0.98, 0.76, 0.10), size=0.015, fromto=(*start, *end))
    visual(body, "capsule", (0.35, 0.25, 0.1), size=0.004, fromto=(*spine[-1], 0.044, 0, 0.02))


def _watermelon(body: Element) -> None:
    visual(body, "ellipsoid", (0.33, 0.66, 0.28), size=(0.029, 0.019, 0.019))
    for turn in (0.0, math.pi / 3, -math.pi / 3):
        visual(body, "ellipsoid", (0.07, 0.33, 0.13), size=(0.0295, 0.009, 0.0202), euler=(turn, 0, 0))


_VISUALS: dict[str, Callable[[Element], None]] = {
    "tissue_bag": _tissue_bag,
    "snack_bag": _snack_bag,
    "sponge": _sponge,
    "banana": _banana,
    "watermelon": _watermelon,
}
