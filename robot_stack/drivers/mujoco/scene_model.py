"""The compiled MuJoCo model of the room, the arm and one set of objects."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element, tostring

import numpy as np

from robot_stack.design.scene import Scene
from robot_stack.drivers.mujoco import props
from robot_stack.drivers.mujoco.bindings import mujoco
from robot_stack.drivers.mujoco.board import add_board
from robot_stack.drivers.mujoco.mjcf import add, visual
from robot_stack.drivers.mujoco.piper import add_piper
from robot_stack.robot.board import Board
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.links import FINGERS
from robot_stack.robot.messages import Snapshot
from robot_stack.robot.models import ArmModel

TIMESTEP_NS = 4_000_000
NEAR_M, FAR_M = 0.05, 10
"""Cameras see nothing outside these distances."""


@dataclass(frozen=True)
class ModelKey:
    """What a model is compiled from. Scenes with the same key differ only in their objects' poses."""

    objects: tuple[str, ...] = ()
    background: str | None = None
    board: Board | None = None
    board_on_table: bool = False
    has_plate: bool = False
    """Without a scene the table is bare."""

    @classmethod
    def of(cls, scene: Scene | None, board: Board | None = None, board_on_table: bool = False) -> "ModelKey":
        objects, background = (tuple(scene.objects), scene.background) if scene else ((), None)
        return cls(objects, background, board, board_on_table, has_plate=scene is not None)


class SceneModel:
    """A MuJoCo model and its data, whose state can be saved to a `Snapshot` and restored from one."""

    def __init__(self, arm: ArmModel, key: ModelKey) -> None:
        self.model = mujoco.MjModel.from_xml_string(*_build_mjcf(arm, key))
        self.data = mujoco.MjData(self.model)
        self._arm = [self.model.joint(name).qposadr[0] for name in JOINT_NAMES[:6]]
        self._fingers = [self.model.joint(name).qposadr[0] for name in FINGERS]
        self._objects = {name: self.data.joint(f"object{index}") for index, name in enumerate(key.objects)}

    def restore(self, snapshot: Snapshot) -> None:
        self.data.qpos[self._arm] = snapshot.joints[:6]
        self.data.qpos[self._fingers] = snapshot.joints[6] / 2
        for name, pose in snapshot.objects.items():
            self._objects[name].qpos[:] = pose
        if snapshot.scene:
            self.data.mocap_pos[0] = (snapshot.scene.plate.x_m, snapshot.scene.plate.y_m, 0)

    def snapshot(self, scene: Scene | None) -> Snapshot:
        joints = np.append(self.data.qpos[self._arm], self.data.qpos[self._fingers].sum())
        poses = {name: joint.qpos.tolist() for name, joint in self._objects.items()}
        return Snapshot(joints=joints.tolist(), objects=poses, scene=scene)


def _build_mjcf(arm: ArmModel, key: ModelKey) -> tuple[str, dict[str, bytes]]:
    """Returns the model's XML, and the asset files that it refers to."""
    model = Element("mujoco", model="piper")
    add(model, "compiler", angle="radian")
    add(model, "option", timestep=TIMESTEP_NS / 1e9, integrator="implicitfast", cone="elliptic", impratio=10)
    add(model, "statistic", extent=1, center=(0.3, 0, 0.1))
    rendering = add(model, "visual")
    add(rendering, "headlight", ambient=(0.42,) * 3, diffuse=(0.22,) * 3, specular=(0,) * 3)
    add(rendering, "map", znear=NEAR_M, zfar=FAR_M, shadowclip=0.6)

    world = add(model, "worldbody")
    _add_room(world)
    add(world, "camera", name="eye")
    add_piper(model, world, arm)
    props.add_background(world, key.background)
    if key.has_plate:
        props.add_plate(world)
    for index, name in enumerate(key.objects):
        props.add_object(world, f"object{index}", name)
    files = add_board(model, key.board, on_table=key.board_on_table) if key.board else {}
    return tostring(model, encoding="unicode"), files


def _add_room(world: Element) -> None:
    light = {"diffuse": (0.48, 0.47, 0.45), "specular": (0.08, 0.08, 0.08)}
    add(world, "light", pos=(0.75, 0.1, 1.3), dir=(-0.35, -0.08, -1), directional="true", **light)
    add(world, "geom", type="plane", size=(1, 1, 1), group=3)
    visual(world, "box", (0.80, 0.68, 0.53), size=(0.42, 0.5, 0.015), pos=(0.27, 0, -0.015))
    visual(world, "box", (0.58, 0.61, 0.65), size=(1.0, 1.1, 0.01), pos=(0.27, 0, -0.73))
    # The two sides of a real room never look alike.
    visual(world, "box", (0.95, 0.95, 0.94), size=(0.01, 1.1, 0.9), pos=(-0.73, 0, 0.18))
    visual(world, "box", (0.94, 0.90, 0.82), size=(1.0, 0.01, 0.9), pos=(0.27, 1.1, 0.18))
    visual(world, "box", (0.78, 0.86, 0.92), size=(1.0, 0.01, 0.9), pos=(0.27, -1.1, 0.18))
