"""Draws what the agent sees in a house."""

import itertools
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, tostring

import numpy as np

from robot_stack.core.types import Image
from robot_stack.drivers.mujoco import gl
from robot_stack.drivers.mujoco.bindings import mujoco
from robot_stack.drivers.mujoco.mjcf import add, visual
from robot_stack.workflows.reproductions.objectnav.furniture import BUILDERS
from robot_stack.workflows.reproductions.objectnav.houses import WALL_RGB, House, Paint, step

_EYE_M, _FOV_DEG, _PITCH_DEG = 0.9, 90, -10
_BEHIND_CENTRE_M = 0.3
"""The camera is this far behind the middle of its cell, so that a target ahead fits in the view."""
_WALL_M, _DOOR_M = 2.4, 2.0


def views(house: House, paints: Sequence[Paint], size: int) -> Iterator[Image]:
    """The view from each pose in the first paint, then in the second, and so on."""
    context = gl.open_context()
    context.make_current()
    for paint in paints:
        model = mujoco.MjModel.from_xml_string(_mjcf(house, paint, size))
        data, scene = mujoco.MjData(model), mujoco.MjvScene(model, model.ngeom)
        buffers, camera = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50), mujoco.MjvCamera()
        mujoco.mj_forward(model, data)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, buffers)
        camera.distance, camera.elevation, viewport = (
            _BEHIND_CENTRE_M,
            _PITCH_DEG,
            mujoco.MjrRect(0, 0, size, size),
        )
        for cell, heading in house.poses:
            camera.lookat, camera.azimuth = (*cell, _EYE_M), 90 * heading
            mujoco.mjv_updateScene(
                model, data, mujoco.MjvOption(), None, camera, mujoco.mjtCatBit.mjCAT_ALL, scene
            )
            mujoco.mjr_render(viewport, scene, buffers)
            pixels = np.empty((size, size, 3), np.uint8)
            mujoco.mjr_readPixels(pixels, None, viewport, buffers)
            yield pixels[::-1]
        buffers.free()
    context.free()


def _mjcf(house: House, paint: Paint, size: int) -> str:
    model = Element("mujoco")
    look = add(model, "visual")
    add(look, "global", fovy=_FOV_DEG, offwidth=size, offheight=size)
    add(look, "quality", numslices=12, numstacks=6, numquads=1, offsamples=0, shadowsize=0)
    add(look, "headlight", ambient=(0.55,) * 3, diffuse=(0.3,) * 3, specular=(0,) * 3)
    add(look, "map", znear=0.005)
    world = add(model, "worldbody")
    add(world, "light", directional="true", dir=(0.25, 0.15, -1), diffuse=(0.35,) * 3, specular=(0,) * 3)
    visual(world, "box", (0.6, 0.55, 0.48), size=(8, 8, 0.05), pos=(0, 0, -0.05))
    visual(world, "box", (1, 1, 1), size=(8, 8, 0.05), pos=(0, 0, _WALL_M + 0.05))
    for cell, heading in itertools.product(house.rooms, range(4)):
        if house.rooms.get(step(cell, heading)) != house.rooms[cell]:
            side = add(world, "body", pos=(*cell, 0), euler=(0, 0, 90 * heading))
            _add_wall(side, WALL_RGB[paint[house.rooms[cell]]], house.is_open(cell, step(cell, heading)))
    for build, (cell, heading) in zip(BUILDERS, house.furniture, strict=True):
        build(add(world, "body", pos=(*cell, 0), euler=(0, 0, 90 * heading)))
    return tostring(model, "unicode")


def _add_wall(side: Element, colour: tuple[float, float, float], has_door: bool) -> None:
    """One cell's own half of the wall that lies along x from it."""
    low = _DOOR_M if has_door else 0
    visual(side, "box", colour, size=(0.015, 0.5, (_WALL_M - low) / 2), pos=(0.485, 0, (_WALL_M + low) / 2))
    if has_door:
        visual(side, "box", (0.95,) * 3, size=(0.02, 0.5, 0.04), pos=(0.48, 0, _DOOR_M))
        for y in (-0.46, 0.46):
            visual(side, "box", (0.95,) * 3, size=(0.02, 0.04, _DOOR_M / 2), pos=(0.48, y, _DOOR_M / 2))
