"""The simulator's arm: one model's kinematics and links, with servos whose gains are estimates."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from robot_stack.drivers.mujoco.mjcf import add, collider, visual
from robot_stack.robot import links
from robot_stack.robot.kinematics import GRIPPER_OPEN_M, JOINT_NAMES, TOOL_OFFSET_M
from robot_stack.robot.models import ArmModel

_STIFFNESS_NM_RAD = (400, 400, 400, 100, 100, 100)
_SERVO_LAG_S = 0.04

# The arm collides with the scene, but not with itself.
_ARM_CONTACT = {"contype": 2, "conaffinity": 1}


def add_piper(model: Element, world: Element, arm: ArmModel) -> None:
    _draw(world, links.BASE)
    actuators, body = add(model, "actuator"), world
    frames, (lower, upper) = [link.transform(0.0) for link in arm.links], arm.travel
    frames[-1] = frames[-1] @ arm.gripper_to_flange  # The last body has the gripper's axes.
    for index, shapes in enumerate([*links.link_shapes(arm), links.GRIPPER]):
        frame, inertia = frames[index], (links.INERTIA_KG_M2,) * 3
        body = add(body, "body", pos=frame[:3, 3], xyaxes=frame[:3, :2].T.ravel(), gravcomp=1)
        add(body, "inertial", pos=(0, 0, 0), mass=links.MASSES_KG[index], diaginertia=inertia)
        name, stiffness, torque = JOINT_NAMES[index], _STIFFNESS_NM_RAD[index], links.MAX_TORQUES_NM[index]
        limits = (lower[index], upper[index])
        add(body, "joint", name=name, range=limits, armature=0.02, damping=stiffness * _SERVO_LAG_S)
        add(actuators, "position", joint=name, kp=stiffness, forcerange=(-torque, torque))
        _draw(body, shapes)
    _add_gripper(model, body, actuators)


def _draw(body: Element, shapes: Iterable[links.Shape]) -> None:
    for shape in shapes:
        if isinstance(shape, links.Box):
            visual(body, "box", shape.colour, size=shape.half_size_m, pos=shape.centre_m)
        else:
            visual(body, shape.kind, shape.colour, size=shape.radius_m, fromto=(*shape.start_m, *shape.end_m))


def _add_gripper(model: Element, flange: Element, actuators: Element) -> None:
    collider(flange, "box", size=(0.024, 0.062, 0.033), pos=(0, 0, 0.033), **_ARM_CONTACT)
    add(flange, "site", name="tool", pos=(0, 0, TOOL_OFFSET_M), group=3)

    width = add(add(model, "tendon"), "fixed", name="width")
    for name, side in links.FINGERS.items():
        finger, inertia = add(flange, "body", gravcomp=1), (links.FINGER_INERTIA_KG_M2,) * 3
        add(finger, "inertial", pos=(0, 0, 0.1), mass=links.FINGER_MASS_KG, diaginertia=inertia)
        slide = {"axis": (0, side, 0), "range": (0, GRIPPER_OPEN_M / 2)}
        add(finger, "joint", name=name, type="slide", armature=0.2, damping=25, **slide)
        add(width, "joint", joint=name, coef=1)
        carriage, pad = links.finger_shapes(side)
        _draw(finger, (carriage, pad))
        place = {"size": pad.half_size_m, "pos": pad.centre_m}
        collider(finger, "box", friction=(1.5, 0.02, 0.001), condim=4, **place, **_ARM_CONTACT)
    left, right = links.FINGERS
    add(add(model, "equality"), "joint", joint1=left, joint2=right, solref=(0.01, 1))
    add(actuators, "position", tendon="width", kp=300, forcerange=(-links.MAX_GRIP_N, links.MAX_GRIP_N))
