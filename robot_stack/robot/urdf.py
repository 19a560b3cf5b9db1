"""Writes a rig as a URDF, from the tables that the guard and the simulator use."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from scipy.spatial.transform import Rotation

from robot_stack.core.types import Floats
from robot_stack.robot import frames, links
from robot_stack.robot.calibration import AnyCalibration
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.kinematics import JOINT_NAMES

_CAMERA = links.Box((0.25, 0.45, 0.75), (0.0125, 0.045, 0.0125), (-0.0125, 0, 0))
_GRIPPER_SPEED_M_S = 0.1
_DECIMALS = 12


def calibrated_cameras(rig: RigSpec, positions: Mapping[str, str]) -> dict[str, AnyCalibration]:
    """`positions` has the tripod position of each camera that stands at one."""
    return {**rig.calibration_at(positions), **rig.wrist_calibration}


def urdf_of(arm: ArmSpec, cameras: Mapping[str, AnyCalibration]) -> str:
    robot = Element("robot", name=arm.model)
    shapes: dict[str, Sequence[links.Shape]] = {
        frames.BASE_FRAME: links.BASE,
        **{f"link{number}": each for number, each in enumerate(links.link_shapes(arm.kinematics), 1)},
        frames.GRIPPER_FRAME: links.GRIPPER,
        **{name: links.finger_shapes(side) for name, side in links.FINGERS.items()},
        **{frames.camera_frame(name): [_CAMERA] for name in cameras},
    }
    _add_link(robot, frames.BASE_FRAME, shapes[frames.BASE_FRAME])
    for joint in frames.joints_of(arm.kinematics, cameras):
        link = _add_link(robot, joint.child, shapes.get(joint.child, ()))
        element = _add(robot, "joint", name=joint.name, type=joint.kind)
        _add(element, "parent", link=joint.parent)
        _add(element, "child", link=joint.child)
        _add_origin(element, joint.origin[:3, 3], Rotation.from_matrix(joint.origin[:3, :3]))
        if joint.kind != "fixed":
            _add_motion(element, link, joint, arm)
    indent(robot)
    return tostring(robot, "unicode", xml_declaration=False) + "\n"


def _add_motion(element: Element, link: Element, joint: frames.Joint, arm: ArmSpec) -> None:
    """The limits are the rig's, which are the ones that the guard holds."""
    if joint.kind == "revolute":
        lower, upper = arm.lower_rad[joint.column], arm.upper_rad[joint.column]
        effort, speed = links.MAX_TORQUES_NM[joint.column], arm.max_speed_rad_s
        mass, inertia = links.MASSES_KG[joint.column], links.INERTIA_KG_M2
    else:
        lower, upper = 0, joint.multiplier * arm.max_opening_m
        effort, speed = links.MAX_GRIP_N, joint.multiplier * _GRIPPER_SPEED_M_S
        mass, inertia = links.FINGER_MASS_KG, links.FINGER_INERTIA_KG_M2
    _add(element, "axis", xyz=joint.axis)
    _add(element, "limit", lower=lower, upper=upper, effort=effort, velocity=speed)
    if joint.name not in JOINT_NAMES:
        _add(element, "mimic", joint=JOINT_NAMES[joint.column], multiplier=joint.multiplier, offset=0)
    inertial = _add(link, "inertial")
    _add(inertial, "mass", value=mass)
    _add(inertial, "inertia", ixx=inertia, iyy=inertia, izz=inertia, ixy=0, ixz=0, iyz=0)


def _add_link(robot: Element, name: str, shapes: Iterable[links.Shape]) -> Element:
    link = _add(robot, "link", name=name)
    for shape in shapes:
        for role in ("visual", "collision"):
            for centre, turn, kind, sizes in _primitives(shape):
                part = _add(link, role)
                _add_origin(part, centre, turn)
                _add(_add(part, "geometry"), kind, **sizes)
                if role == "visual":
                    colour = "colour_" + "".join(f"{round(255 * each):02x}" for each in shape.colour)
                    _add(_add(part, "material", name=colour), "color", rgba=(*shape.colour, 1))
    return link


def _primitives(shape: links.Shape) -> Iterable[tuple[Floats, Rotation, str, dict[str, float | Floats]]]:
    """URDF has no capsule, so that is a cylinder and two spheres."""
    if isinstance(shape, links.Box):
        yield np.array(shape.centre_m), Rotation.identity(), "box", {"size": 2 * np.array(shape.half_size_m)}
        return
    start, end = np.array(shape.start_m), np.array(shape.end_m)
    sizes: dict[str, float | Floats] = {
        "radius": shape.radius_m,
        "length": float(np.linalg.norm(end - start)),
    }
    yield (start + end) / 2, Rotation.align_vectors([end - start], [[0, 0, 1]])[0], "cylinder", sizes
    for centre in (start, end) if shape.kind == "capsule" else ():
        yield centre, Rotation.identity(), "sphere", {"radius": shape.radius_m}


def _add_origin(parent: Element, place_m: Floats, turn: Rotation) -> None:
    with warnings.catch_warnings():  # At a pitch of 90 degrees the angles are not unique, but they are right.
        warnings.filterwarnings("ignore", "Gimbal lock")
        _add(parent, "origin", xyz=place_m, rpy=turn.as_euler("xyz"))


def _add(parent: Element, tag: str, **attributes: str | float | Sequence[float] | Floats) -> Element:
    def text(value: str | float | Sequence[float] | Floats) -> str:
        if isinstance(value, str):
            return value
        return " ".join(f"{each + 0.0:.{_DECIMALS}g}" for each in np.round(np.atleast_1d(value), _DECIMALS))

    return SubElement(parent, tag, {name: text(value) for name, value in attributes.items()})
