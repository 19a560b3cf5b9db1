"""The simulator's arm: one model's kinematics, with links made of primitive shapes.

Lengths between joints are exact. Shapes, masses and servo gains are estimates.
"""

from xml.etree.ElementTree import Element

from robot_stack.drivers.mujoco.mjcf import add, collider, visual
from robot_stack.robot.kinematics import GRIPPER_OPEN_M, JOINT_NAMES, TOOL_OFFSET_M, DhLink
from robot_stack.robot.models import ArmModel

FINGERS = ("finger_left", "finger_right")

_SHELL = (0.86, 0.87, 0.89)
_MOTOR = (0.15, 0.16, 0.18)
_STEEL = (0.52, 0.54, 0.58)
_ACCENT = (0.80, 0.13, 0.13)

_MASSES_KG = (0.7, 1.2, 0.5, 0.4, 0.4, 0.5)
_STIFFNESS_NM_RAD = (400, 400, 400, 100, 100, 100)
_MAX_TORQUE_NM = (40, 40, 40, 10, 10, 10)
_SERVO_LAG_S = 0.04

# The arm collides with the scene, but not with itself.
_ARM_CONTACT = {"contype": 2, "conaffinity": 1}


def add_piper(model: Element, world: Element, arm: ArmModel) -> None:
    visual(world, "box", _STEEL, size=(0.055, 0.055, 0.005), pos=(0, 0, 0.005))
    visual(world, "cylinder", _MOTOR, size=0.043, fromto=(0, 0, 0.01, 0, 0, 0.066))
    visual(world, "cylinder", _ACCENT, size=0.04, fromto=(0, 0, 0.066, 0, 0, 0.07))

    actuators = add(model, "actuator")
    bodies = [world]
    frames, (lower, upper) = [link.transform(0.0) for link in arm.links], arm.travel
    frames[-1] = frames[-1] @ arm.gripper_to_flange  # The last body has the gripper's axes.
    for index, frame in enumerate(frames):
        body = add(bodies[-1], "body", pos=frame[:3, 3], xyaxes=frame[:3, :2].T.ravel(), gravcomp=1)
        add(body, "inertial", pos=(0, 0, 0), mass=_MASSES_KG[index], diaginertia=(0.002, 0.002, 0.002))
        name, stiffness, torque = JOINT_NAMES[index], _STIFFNESS_NM_RAD[index], _MAX_TORQUE_NM[index]
        limits = (lower[index], upper[index])
        add(body, "joint", name=name, range=limits, armature=0.02, damping=stiffness * _SERVO_LAG_S)
        add(actuators, "position", joint=name, kp=stiffness, forcerange=(-torque, torque))
        bodies.append(body)
    _add_upper_arm(bodies[1], bodies[2], length=arm.links[2].a_m)
    wrist_rolls = arm.links[3].alpha_deg != 0
    (_add_rolling_wrist if wrist_rolls else _add_pitching_wrist)(arm.links, *bodies[3:6])
    _add_gripper(model, bodies[6], actuators)


def _add_upper_arm(turret: Element, upper_arm: Element, *, length: float) -> None:
    visual(turret, "cylinder", _SHELL, size=0.038, fromto=(0, 0, -0.053, 0, 0, -0.015))
    _motor(turret, (0, 1, 0), radius=0.034, half_length=0.044)

    visual(upper_arm, "capsule", _SHELL, size=0.027, fromto=(0.02, 0, 0, length - 0.02, 0, 0))
    visual(upper_arm, "box", _MOTOR, size=(0.075, 0.009, 0.0275), pos=(length / 2, 0, 0))


def _add_rolling_wrist(links: tuple[DhLink, ...], forearm: Element, wrist: Element, hand: Element) -> None:
    """Joint 4 turns about the forearm."""
    offset, reach = links[3].a_m, links[3].d_m
    _motor(forearm, (0, 0, 1), radius=0.032, half_length=0.04)
    visual(forearm, "capsule", _SHELL, size=0.025, fromto=(0, 0, 0, offset, -0.05, 0))
    visual(forearm, "cylinder", _SHELL, size=0.022, fromto=(offset, -0.05, 0, offset, 0.08 - reach, 0))
    visual(forearm, "cylinder", _MOTOR, size=0.027, fromto=(offset, 0.09 - reach, 0, offset, 0.04 - reach, 0))

    visual(wrist, "cylinder", _SHELL, size=0.025, fromto=(0, 0, -0.04, 0, 0, -0.01))
    _motor(wrist, (0, 1, 0), radius=0.026, half_length=0.032)

    visual(hand, "cylinder", _SHELL, size=0.023, fromto=(0, -0.01, 0, 0, -0.05, 0))
    visual(hand, "cylinder", _MOTOR, size=0.027, fromto=(0, -0.05, 0, 0, -links[5].d_m, 0))


def _add_pitching_wrist(links: tuple[DhLink, ...], forearm: Element, wrist: Element, hand: Element) -> None:
    """Joint 4 is parallel to the elbow, as on the PiPER-X."""
    _motor(forearm, (0, 0, 1), radius=0.032, half_length=0.04)
    visual(forearm, "capsule", _SHELL, size=0.023, fromto=(0, 0, 0, links[3].a_m - 0.02, 0, 0))

    _motor(wrist, (0, 0, 1), radius=0.026, half_length=0.032)
    visual(wrist, "cylinder", _SHELL, size=0.022, fromto=(0, 0, 0, links[4].a_m, 0, 0))

    _motor(hand, (0, 0, 1), radius=0.026, half_length=0.032)
    visual(hand, "cylinder", _MOTOR, size=0.027, fromto=(0, 0, 0, 0, -links[5].d_m, 0))


def _motor(body: Element, axis: tuple[int, int, int], radius: float, half_length: float) -> None:
    visual(body, "cylinder", _MOTOR, size=(radius, half_length), zaxis=axis)
    visual(body, "cylinder", _STEEL, size=(radius * 0.6, half_length + 0.002), zaxis=axis)


def _add_gripper(model: Element, flange: Element, actuators: Element) -> None:
    visual(flange, "cylinder", _STEEL, size=0.03, fromto=(0, 0, 0, 0, 0, 0.01))
    visual(flange, "box", _MOTOR, size=(0.024, 0.034, 0.022), pos=(0, 0, 0.032))
    visual(flange, "box", _STEEL, size=(0.014, 0.062, 0.006), pos=(0, 0, 0.06))
    collider(flange, "box", size=(0.024, 0.062, 0.033), pos=(0, 0, 0.033), **_ARM_CONTACT)
    add(flange, "site", name="tool", pos=(0, 0, TOOL_OFFSET_M), group=3)

    width = add(add(model, "tendon"), "fixed", name="width")
    for name, side in zip(FINGERS, (1, -1), strict=True):
        finger = add(flange, "body", gravcomp=1)
        add(finger, "inertial", pos=(0, 0, 0.1), mass=0.04, diaginertia=(2e-5, 2e-5, 2e-5))
        travel = (0, GRIPPER_OPEN_M / 2)
        add(
            finger,
            "joint",
            name=name,
            type="slide",
            axis=(0, side, 0),
            range=travel,
            armature=0.2,
            damping=25,
        )
        add(width, "joint", joint=name, coef=1)
        visual(finger, "box", _MOTOR, size=(0.013, 0.01, 0.016), pos=(0, side * 0.012, 0.082))
        pad = {"size": (0.01, 0.004, 0.02), "pos": (0, side * 0.004, TOOL_OFFSET_M - 0.01)}
        visual(finger, "box", _MOTOR, **pad)
        collider(finger, "box", friction=(1.5, 0.02, 0.001), condim=4, **pad, **_ARM_CONTACT)
    add(add(model, "equality"), "joint", joint1=FINGERS[0], joint2=FINGERS[1], solref=(0.01, 1))
    add(actuators, "position", tendon="width", kp=300, forcerange=(-15, 15))
