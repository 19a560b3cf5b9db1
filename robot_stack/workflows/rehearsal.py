"""Prepares `collect --rehearse`: a scratch copy of a study, and a simulated rig that has its cameras."""

import math
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from pydantic import ValidationError

from robot_stack.core.errors import InputError
from robot_stack.datasets.study import Study
from robot_stack.design.image_slots import is_wrist_name
from robot_stack.drivers.rig_file import Rig, load_rig
from robot_stack.robot.models import ModelName
from robot_stack.runtime.launch.planning import cells_to_collect, plan_collection

_CENTRE_X_M, _RADIUS_M, _HEIGHT_M = 0.32, 0.52, 0.42
_ARC_RAD = math.radians(150)
"""Fixed cameras stand on this arc, in front of the table."""


def prepare(study: Study, rig_name: str, *, auto: bool) -> tuple[Study, Rig]:
    """A study in a new temporary folder, whose plan goes on from where this one's stands, and its rig."""
    rig = _simulated_rig(study, load_rig(rig_name, study.spec.camera_names, check_devices=False))
    folder = Path(tempfile.mkdtemp(prefix="robot-stack-rehearsal-"))
    with ExitStack() as on_error:
        on_error.callback(shutil.rmtree, folder)
        scratch = study.copy_for_rehearsal(folder)
        plan_collection(scratch, rig, auto=auto, count=None)
        on_error.pop_all()
    return scratch, rig


def _simulated_rig(study: Study, rig: Rig) -> Rig:
    """`rig` itself, if it is simulated or emulated and has the study's cameras. Otherwise a stand-in."""
    on_wrist = {name: camera.is_on_wrist for name, camera in rig.cameras.items()}
    needed = dict.fromkeys(study.design.camera_positions, False)
    for cell in cells_to_collect(study):
        for slot, camera in study.spec.cameras_for(cell).items():
            needed.setdefault(camera, is_wrist_name(slot) or is_wrist_name(camera))
    has_devices = not rig.needs_simulator or (rig.device_cameras and not rig.emulation)
    if has_devices:
        return _with_cameras(needed | on_wrist, rig.arm.model)
    return rig if needed.keys() <= on_wrist.keys() else _with_cameras(needed, rig.arm.model)


def _with_cameras(on_wrist: Mapping[str, bool], model: ModelName) -> Rig:
    cameras: dict[str, dict[str, object]] = {name: {"driver": "sim", "mount": "wrist"} for name in on_wrist}
    fixed = [name for name in on_wrist if not on_wrist[name]]
    for number, name in enumerate(fixed):
        bearing = _ARC_RAD * (0.5 - (number + 0.5) / len(fixed))
        place = _CENTRE_X_M + _RADIUS_M * math.cos(bearing), _RADIUS_M * math.sin(bearing), _HEIGHT_M
        cameras[name] = {"driver": "sim", "position_m": place}
    try:
        return Rig(arm={"driver": "sim", "model": model}, cameras=cameras)
    except ValidationError:
        raise InputError(
            f"A rig cannot have the cameras {', '.join(cameras):.200}; under `images` in study.yaml, "
            "name up to eight, with short names such as left or wrist_2."
        ) from None
