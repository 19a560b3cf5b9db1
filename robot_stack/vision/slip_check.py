"""Checks the joints' angles against a camera, as a joint that was forced may report a false one.

The arm returns to the pose of a reference image. A slip in any joint moves the gripper. A fixed camera then
sees the gripper's landmarks shift, and a camera on the wrist sees those of the table shift. A landmark that
is still in its place rules out each slip that would have moved it, which the camera's calibration tells.

Lengths in pixels are at the landmarks' scale, about 320x240.
"""

import math

import numpy as np

from robot_stack.core.types import Floats, Image, Integers, Joints, Mask
from robot_stack.robot.calibration import AnyCalibration, WristCalibration, holder_frames
from robot_stack.robot.kinematics import TOOL_OFFSET_M, Chain
from robot_stack.robot.projection import rays, to_pixels
from robot_stack.vision.landmarks import EdgeField, Landmarks, edge_field

SLIP_RAD = math.radians(5)
"""A joint counts as checked once a slip of this size is ruled out."""
ELSEWHERE_M = 0.08
"""How far the tool must be from the reference's pose in the image `elsewhere`."""

_STATIONARY_PX = 0.9
_TELLING_PX = 1.5
"""A landmark says something of a joint only if its slip would move the landmark this far."""
_MIN_LANDMARKS, _MIN_SHARE = 3, 0.7
_MIN_WRIST_LANDMARKS = 8
"""Objects get moved, so one of their edges may come to lie where another was."""
_NEAR_GRIPPER_M = 0.025
_FINGER_M, _FINGER_LENGTH_M, _RAIL_M = 0.008, 0.065, 0.06
_FARTHEST_M = 1.0


class SlipCheck:
    """One camera's reference image of the arm at `joints`, from when the angles were trusted.

    `elsewhere` is an image from just before the arm moved there. A landmark that is in both does not depend
    on the joints: it is the room behind the gripper, or a finger in front of a camera on the wrist.
    """

    def __init__(
        self,
        model: Chain,
        camera: AnyCalibration,
        table_m: float,
        joints: Joints,
        reference: Image,
        elsewhere: Image,
    ) -> None:
        self._model, self._camera, self._joints = model, camera, joints
        self._on_wrist = isinstance(camera, WristCalibration)
        self._landmarks = landmarks = Landmarks(edge_field(reference))
        self._scale = landmarks.field.shape[1] / camera.width

        chosen = np.arange(len(landmarks.places_px))
        sight = rays(camera, landmarks.places_px / self._scale) if chosen.size else np.zeros((0, 3))
        depths_m = self._gripper_depths_m(sight)
        if self._on_wrist:
            depths_m = np.where(depths_m > 0, 0, self._table_depths_m(sight, table_m))
        chosen = np.setdiff1d(chosen[depths_m > 0], self._stationary(edge_field(elsewhere), chosen))
        self._chosen = chosen = np.array(
            [each for each in chosen.tolist() if landmarks.is_unique(each)], np.int64
        )
        self._points_m = sight[chosen] * depths_m[chosen, None]

        slipped = joints + SLIP_RAD * np.eye(6, len(joints))
        shifts_px = [landmarks.projections[chosen] @ self._shifts_px(each)[..., None] for each in slipped]
        self._telling: Mask = np.linalg.norm(shifts_px, axis=(2, 3)) > _TELLING_PX
        """(6, n): whether a slip of this joint would visibly move this landmark."""

    @property
    def checkable(self) -> Mask:
        """For each joint, whether the reference shows enough to rule out its slip."""
        return self._is_enough(self._telling)

    def in_place(self, image: Image, joints: Joints) -> Mask:
        """For each joint, whether `image` rules out its slip. `joints` are near the reference's."""
        stationary = self._stationary(edge_field(image), self._chosen, self._shifts_px(joints))
        return self._is_enough(self._telling & np.isin(self._chosen, stationary))

    def _is_enough(self, telling: Mask) -> Mask:
        least = np.maximum(_MIN_LANDMARKS, _MIN_SHARE * self._telling.sum(axis=1))
        return np.asarray(telling.sum(axis=1) >= (_MIN_WRIST_LANDMARKS if self._on_wrist else least))

    def _stationary(self, field: EdgeField, chosen: Integers, expected_px: Floats | None = None) -> Integers:
        """Those of the chosen landmarks that are where the reference has them, or as far off as expected."""
        guesses_px = np.zeros_like(self._landmarks.places_px)
        guesses_px[chosen] = 0 if expected_px is None else expected_px
        found, shifts_px = self._landmarks.track(field, chosen, guesses_px[chosen])
        return np.asarray(found[np.linalg.norm(shifts_px - guesses_px[found], axis=1) < _STATIONARY_PX])

    def _shifts_px(self, joints: Joints) -> Floats:
        """(n, 2): how the chosen landmarks move when the arm goes from the reference's pose to `joints`."""
        motion = self._to_camera(joints) @ np.linalg.inv(self._to_camera(self._joints))
        moved_m = self._points_m @ motion[:3, :3].T + motion[:3, 3]
        shifts_px = to_pixels(self._camera, moved_m) - to_pixels(self._camera, self._points_m)
        return np.asarray(self._scale * shifts_px)

    def _to_camera(self, joints: Joints) -> Floats:
        """From the frame of what the landmarks are on, the flange or the base, to the camera's."""
        holder = holder_frames(self._model.flange_pose(joints), on_wrist=self._on_wrist)
        return np.asarray(np.linalg.inv(self._camera.frame) @ holder)

    def _table_depths_m(self, sight: Floats, table_m: float) -> Floats:
        """How far along each ray the table is."""
        upwards = np.linalg.inv(self._to_camera(self._joints))[2]
        descent = np.maximum(-sight @ upwards[:3], 1e-9)
        return np.asarray(np.minimum((upwards[3] - table_m) / descent, _FARTHEST_M))

    def _gripper_depths_m(self, sight: Floats) -> Floats:
        """How far along each ray the gripper is, or 0 for a ray that misses it."""
        flange = np.eye(4) if self._on_wrist else self._model.flange_pose(self._joints)
        frame = np.linalg.inv(self._camera.frame) @ flange @ self._model.gripper_to_flange
        skeleton_m = _gripper_skeleton_m(self._joints[6]) @ frame[:3, :3].T + frame[:3, 3]
        misses_m = np.linalg.norm(sight[:, None] * skeleton_m[:, 2:] - skeleton_m, axis=2)
        return np.where(misses_m.min(axis=1) < _NEAR_GRIPPER_M, skeleton_m[misses_m.argmin(axis=1), 2], 0)


def _gripper_skeleton_m(opening_m: float) -> Floats:
    """(n, 3), in the gripper's frame: points along its housing, its rail and its two fingers."""
    rail_z, tip_z, finger_y = TOOL_OFFSET_M - _FINGER_LENGTH_M, TOOL_OFFSET_M, opening_m / 2 + _FINGER_M
    lines = [((0, 0, 0), (0, 0, rail_z)), ((0, -_RAIL_M, rail_z), (0, _RAIL_M, rail_z))]
    lines += [((0, y, rail_z), (0, y, tip_z)) for y in (-finger_y, finger_y)]
    return np.vstack([np.linspace(start, end, 16) for start, end in lines])
