"""Reads the rig that `--rig` names, with the files that it points to, and defines the built-in rigs."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from pydantic import Field, SerializeAsAny

from robot_stack.core.config import load_settings
from robot_stack.core.errors import InputError
from robot_stack.core.records import R
from robot_stack.drivers import table
from robot_stack.drivers.inputs.spec import KeyboardSpec
from robot_stack.robot.calibration import WristCalibration
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.config.camera import CameraSpec, DeviceCameraSpec
from robot_stack.robot.config.camera_info import read_camera_info
from robot_stack.robot.config.measured import HandEye, Latency, M, Measured, read_measurement, view_name
from robot_stack.robot.config.rig import RigKeys, RigSpec
from robot_stack.robot.config.teleop import TeleopSpec
from robot_stack.robot.models import ModelName
from robot_stack.robot.safety.workspace import Workspace


class RigFile(RigKeys):
    """A rig file, in which each device has the keys of its `driver`."""

    arm: Annotated[SerializeAsAny[ArmSpec], table.by_driver(table.ARMS)]
    cameras: dict[str, Annotated[SerializeAsAny[CameraSpec], table.by_driver(table.CAMERAS)]] = Field(
        min_length=1, max_length=8
    )
    teleop: Annotated[SerializeAsAny[TeleopSpec], table.by_driver(table.TELEOP)] = KeyboardSpec(
        driver="keyboard"
    )


class Rig(RigFile, RigSpec):
    """A loaded rig that can be sent to another process as JSON."""


_PLACES: dict[str, dict[str, object]] = {
    "left": {"position_m": (0.62, 0.42, 0.42)},
    "right": {"position_m": (0.62, -0.42, 0.42)},
    "scene": {
        "positions": {"near": {"position_m": (0.7, 0.36, 0.4)}, "far": {"position_m": (0.92, -0.36, 0.54)}}
    },
    "wrist": {},
}
"""The cameras that the built-in rigs can have."""
_USUAL_CAMERAS = ("left", "right")


def _mount_of(camera: str) -> str:
    return "wrist" if camera == "wrist" else "fixed"


def _sim_rig(cameras: Collection[str]) -> Rig:
    return Rig(
        arm={"driver": "sim"},
        cameras={name: {"driver": "sim", "mount": _mount_of(name), **_PLACES[name]} for name in cameras},
    )


def _emulated_rig(cameras: Collection[str]) -> Rig:
    device = {"driver": "realsense", "rate_hz": 15, "mains_hz": 50}
    return Rig(
        arm={"driver": "piper"},
        cameras={name: device | {"serial": f"emulated-{name}", "mount": _mount_of(name)} for name in cameras},
        teleop={"driver": "leader"},
        emulation={"cameras": {name: _PLACES[name] for name in cameras}},
    )


SIM_RIG, EMULATED_RIG = _sim_rig(_USUAL_CAMERAS), _emulated_rig(_USUAL_CAMERAS)
_BUILT_IN = {"sim": _sim_rig, "emulated": _emulated_rig}
_PARTS = ("teleop", "pedal", "emulation")


def load_rig(name: str, needed: Collection[str] = (), *, check_devices: bool = True) -> Rig:
    """`sim`, `emulated`, or a rig file, whose paths become absolute.

    A built-in rig has the cameras `left` and `right`. If `scene` or `wrist` is among the `needed` cameras, it
    has the needed ones instead, because each camera costs time and disk space.
    """
    if name in _BUILT_IN:
        chosen = [camera for camera in _PLACES if camera in needed]
        rig = _BUILT_IN[name](_USUAL_CAMERAS if set(chosen) <= set(_USUAL_CAMERAS) else chosen)
        return rig.model_copy(update={"folder": Path.cwd()})
    path = Path(name)
    if not path.is_file():
        raise InputError(f"There is no rig {name!r}; give sim, emulated, or the path of a rig file.")
    file, folder = load_settings(RigFile, path), path.absolute().parent
    cameras = {key: _with_absolute_paths(camera, folder) for key, camera in file.cameras.items()}
    parts = {key: _with_absolute_paths(part, folder) for key in _PARTS if (part := getattr(file, key))}
    measured = {}
    for key, camera in cameras.items():
        if check_devices and (device := getattr(camera, "path", None)) and not device.exists():
            raise InputError(f"{path}: camera {key!r} reads {device}, which is missing; fix its path.")
        if isinstance(camera, DeviceCameraSpec):
            measured[key] = _measured(
                key, camera, folder, file.arm.model, emulated=file.emulation is not None
            )
    for key in ("home_rad",) if file.arm.is_simulated else ("home_rad", "park_rad"):
        if breach := Workspace.of(file.arm).breach(getattr(file.arm, key)):
            raise InputError(f"{path}: {key} puts the arm {breach}; move that pose, or the boundary.")
    return Rig(**{**dict(file), **parts, "cameras": cameras, "folder": folder, "measured": measured})


def _with_absolute_paths(section: R, folder: Path) -> R:
    return section.model_copy(
        update={
            key: folder / os.path.expanduser(value)  # noqa: PTH111 (Path's raises)
            for key, value in section
            if isinstance(value, Path)
        }
    )


def _measured(
    name: str, camera: DeviceCameraSpec, folder: Path, model: ModelName, *, emulated: bool
) -> Measured:
    size = (camera.width, camera.height)

    def current(kind: type[M], position: str | None = None) -> M | None:
        found = read_measurement(kind, folder, view_name(name, position))
        is_ours = found and (found.device, found.emulated) == (camera.device, emulated)
        return found if found and is_ours and (found.width, found.height) == size else None

    intrinsics = read_camera_info(camera.camera_info) if camera.camera_info else None
    if intrinsics and (intrinsics.width, intrinsics.height) != size:
        raise InputError(
            f"{camera.camera_info} is for {intrinsics.width}x{intrinsics.height}, and the camera {name!r} is "
            f"set to {camera.width}x{camera.height}; remove its camera_info, and calibrate it at that size."
        )

    def hand_eye(position: str | None) -> HandEye | None:
        """One from before the camera was moved onto the wrist or off it, or of another model, is void."""
        found = current(HandEye, position)
        if found and isinstance(found.calibration, WristCalibration) == camera.is_on_wrist:
            return found if found.arm_model == model else None
        return None

    positions = {each: fit for each in HandEye.measured_positions(folder, name) if (fit := hand_eye(each))}
    return Measured(
        intrinsics=intrinsics, hand_eye=hand_eye(None), positions=positions, latency=current(Latency)
    )
