"""Guesses a policy's units from the range of its values, and the slots of its cameras from their names."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.types import Floats
from robot_stack.datasets.conventions import Conventions, GripperScale
from robot_stack.datasets.manifest import wire_key
from robot_stack.datasets.study import Study
from robot_stack.design.image_slots import MAIN_IMAGE, is_wrist_name
from robot_stack.policies.drafting.draft import Draft
from robot_stack.robot.joints import PIPER_JOINTS
from robot_stack.robot.models import FAMILY_LOWER, FAMILY_UPPER

_SLACK_RAD = 0.3
_ANGLE_UNITS = {"rad": "radians", "deg": "degrees"}


def guess_units(draft: Draft, values: Floats, origin: str, *, zero_is_open: bool) -> None:
    """`values` has rows of joint values that span the policy's range, and `origin` says where they are from.

    No range shows the gripper's direction, so `zero_is_open` gives the trainer's habit for a scale of 0 to 1.
    """
    if values.shape[1] != len(PIPER_JOINTS) or not np.isfinite(values).all():
        raise InputError(
            f"{origin.capitalize()} are not {len(PIPER_JOINTS)} finite values a step, as a PIPER's six "
            "joints and its gripper are; use a policy that was trained for one PIPER."
        )
    arm, widths = PIPER_JOINTS.arm, values[:, PIPER_JOINTS.grippers]
    angle, low, high = np.abs(values[:, arm]).max(), float(widths.min()), float(widths.max())
    unit, (gripper, wording) = "deg" if angle > 2 * math.pi else "rad", _gripper(low, high, zero_is_open)
    conventions = Conventions.model_validate({"joint_unit": unit} | gripper)
    why = (
        f"In {origin}, joints reach {angle:.3g}, which looks like {_ANGLE_UNITS[unit]}. "
        f"The gripper goes from {low:.3g} to {high:.3g}, which looks like {wording}."
    )
    joints = conventions.from_policy(values)
    beyond = np.abs(joints - joints.clip(FAMILY_LOWER, FAMILY_UPPER))[:, arm].max(axis=0)
    if beyond.max() > _SLACK_RAD:
        why += (
            f" But {PIPER_JOINTS.names[beyond.argmax()]} is then outside a PIPER's range, so these may be no "
            "joint angles, or another arm's."
        )
    draft.guess("conventions", conventions.model_dump(mode="json"), why)


def _gripper(low: float, high: float, zero_is_open: bool) -> tuple[dict[str, object], str]:
    def scale(closed: float, opened: float) -> tuple[dict[str, object], str]:
        ends = GripperScale(closed=closed, open=opened)
        return {"gripper_scale": ends}, f"{closed:g} for closed and {opened:g} for open by 70 mm"

    if low > -0.02 and high < 0.11:
        return {}, "metres"
    if low > -0.3 and high < 1.3:
        return scale(1, 0) if zero_is_open else scale(0, 1)
    if low > -1.3 and high < 1.3:
        return scale(-1, 1)
    if low > -5 and 20 < high < 75:
        return {"gripper_unit": "mm"}, "millimetres"
    if low > -5 and 75 <= high < 110:
        return scale(0, 100)
    return scale(low, high) if low < high else scale(0, high)


def study_slots(study: Study) -> dict[str, str]:
    """The camera of each of the study's image slots."""
    return study.design.images or study.store.first_image_slots() or {MAIN_IMAGE: MAIN_IMAGE}


def guess_slots(draft: Draft, cameras: Sequence[str], slots: Mapping[str, str]) -> dict[str, str]:
    """Gives the policy's camera for each slot: one of the same name, or else one that is mounted alike."""
    free = dict(slots)
    chosen: dict[str, str] = {}

    def has_its_name(camera: str, slot: str) -> bool:
        return _short(camera) in (slot, slots[slot])

    def is_mounted_alike(camera: str, slot: str) -> bool:
        return is_wrist_name(camera) == is_wrist_name(f"{slot} {slots[slot]}")

    for fits in (has_its_name, is_mounted_alike):
        for camera in (camera for camera in cameras if camera not in chosen.values()):
            if slot := next((slot for slot in free if fits(camera, slot)), None):
                chosen[slot] = camera
                del free[slot]
    sentences = [f"{camera} gets the image {slot}." for slot, camera in chosen.items()]
    for camera in (camera for camera in cameras if camera not in chosen.values()):
        slot = _short(camera) if _short(camera) not in (*slots, *chosen) else f"camera_{len(chosen) + 1}"
        chosen[slot] = camera
        sentences.append(f"{camera} has no match, so add {slot} to `images` in study.yaml.")
    sentences += [f"The policy does not get the image {slot}." for slot in free]
    draft.guess("images", list(map(wire_key, chosen)), " ".join(sentences))
    return chosen


def guess_rate(draft: Draft, study: Study, lacking: str) -> float:
    rate_hz = study.design.rate_hz
    draft.guess("rate_hz", rate_hz, f"{lacking}, so this is the study's {rate_hz:g} Hz.")
    return rate_hz


def _short(camera: str) -> str:
    """`wrist`, for `observation.images.wrist` or `observation/wrist_image`."""
    return re.sub(r"\W", "_", re.split(r"[./]", camera)[-1].removesuffix("_image"), flags=re.ASCII)
