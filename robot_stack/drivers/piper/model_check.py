"""Tells which model an arm is, by comparing the flange position that it reports with each model's."""

from collections.abc import Sequence

import numpy as np

from robot_stack.core.types import Floats, Joints
from robot_stack.robot.firmware import OLD_ZEROS_OFFSET
from robot_stack.robot.models import MODELS, ArmModel

WINDOW = 20
"""How many consecutive samples are compared at a time, which is 0.1 s of feedback."""
_TOLERANCE_M = 0.002
"""The two closest models, the PIPER and the PiPER-H, are at least 7 mm apart in every pose."""
_SKIP = "If you are sure of the model, write `check_model: false` under `arm` in the rig file"
NO_POSE = (
    "The arm reports no pose on 2A2-2A4, so its model cannot be checked; support it, and switch it off and "
    f"on. {_SKIP}."
)


class ModelCheck:
    """Rules models out, until the rig file's is ruled out or is the only one left.

    One pose is nearly always enough. Otherwise the check goes on while the arm moves.
    """

    def __init__(self, model: str, zero_offset: Joints, *, firmware_is_assumed: bool) -> None:
        self._model, self._offset = MODELS[model], zero_offset
        self._firmware_is_assumed = firmware_is_assumed
        self.candidates = list(MODELS.values())
        self.error_m: float | None = None
        """How far the rig file's model was from the reported position, when they were last compared."""
        self.mismatch: str | None = None
        """Why the arm must not be driven, as a clause with the fix."""

    @property
    def is_settled(self) -> bool:
        return self.mismatch is not None or self.candidates == [self._model]

    def compare(self, samples: Sequence[tuple[Joints, Floats]]) -> None:
        """Takes consecutive samples, each of the firmware's own angles and of the position that it gave."""
        angles, reported = (np.array(column) for column in zip(*samples, strict=True))
        if not reported.any(axis=1).all():  # All zeros are no position.
            return
        self.error_m = _error_m(self._model, angles + self._offset, reported)[0]
        self.candidates = [each for each in self.candidates if _fits(each, angles + self._offset, reported)]
        if self._model not in self.candidates:
            self.mismatch = (
                f"its flange is {self.error_m * 1000:.0f} mm from where a {self._model.label}'s would be, "
                f"{self._explain(angles, reported)}"
            )

    def _explain(self, angles: Joints, reported: Floats) -> str:
        if self.candidates:
            labels = " or a ".join(each.label for each in self.candidates)
            lines = " or ".join(f"`model: {each.name}`" for each in self.candidates)
            return f"and it fits a {labels}; write {lines} under `arm` in the rig file"
        other_zeros = OLD_ZEROS_OFFSET - self._offset
        if self._firmware_is_assumed and _fits(self._model, angles + other_zeros, reported):
            age = "older than S-V1.6-3" if other_zeros.any() else "S-V1.6-3 or later"
            return f"and it fits firmware that is {age}; correct teleop.firmware in the rig file"
        return f"and it fits no model that we know. {_SKIP}"


def _fits(model: ArmModel, angles: Joints, reported: Floats) -> bool:
    error_m, motion_m = _error_m(model, angles, reported)
    return error_m <= _TOLERANCE_M + motion_m


def _error_m(model: ArmModel, angles: Joints, reported: Floats) -> tuple[float, float]:
    """The error in the middle sample, and how far the flange moved during all of them.

    The angles and the position come in different frames, and may be from different instants. The motion
    bounds the error that this causes.
    """
    ours = model.flange_pose(angles)[:, :3, 3]
    motion_m = max(float(np.linalg.norm(np.ptp(each, axis=0))) for each in (ours, reported))
    return float(np.linalg.norm((ours - reported)[len(ours) // 2])), motion_m
