"""The scripted operator, who puts the scene's target on the plate, or shows a board to a camera."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from robot_stack.core.clock import NS_PER_S
from robot_stack.core.errors import InputError
from robot_stack.core.types import Floats, Joints
from robot_stack.design.scene import Placement, Scene
from robot_stack.drivers.mujoco.board import showing_poses, waving_poses
from robot_stack.robot.calibration import AnyCalibration
from robot_stack.robot.kinematics import GRIPPER_OPEN_M, UnreachableError
from robot_stack.robot.messages import BoardRequest, EpisodeRequest
from robot_stack.robot.models import PIPER, ArmModel

_TILT_RAD = math.radians(15)
"""The gripper leans outwards, because pointing straight down reaches the wrist's limit near the table."""
_GRASP_M = 0.018
_RELEASE_M = 0.028
_CARRY_M = 0.095
_REACH_SPEED_RAD_S = 0.9
_REST_S = 1.2
_SWINGS = 4

Segment = tuple[float, Joints]
"""A motion's duration in seconds, and the joint positions at its end."""


class ScriptedOperator:
    """Moves through waypoints that it works out from the scene when an episode begins."""

    def __init__(
        self, model: ArmModel = PIPER, true_camera: Callable[[str, str | None], AnyCalibration] | None = None
    ) -> None:
        """`true_camera` gives a camera's calibration from its name and position, to show it a board."""
        self._model, self._true_camera = model, true_camera
        self.playing = False
        self._planned_for: tuple[int, int | None] | None = None

    def target(
        self, now_ns: int, request: EpisodeRequest, hand: Joints | None = None, arm: Joints | None = None
    ) -> Joints | None:
        """To take over, it first moves its `hand` to the pose of the `arm`, rests, and leads the arm home."""
        if request.source != "teleop":
            self.playing = False
            return None
        if (turn := (request.serial, request.handovers)) != self._planned_for:
            self._planned_for, self._start_ns = turn, now_ns
            self._start, self._segments = self._model.home, self._plan(request)
            if request.handovers:
                assert hand is not None
                assert arm is not None
                self._start = hand
                self._segments[:0] = [_reach(hand, arm), (_REST_S, arm), _reach(arm, self._model.home)]
        remaining_ns, start = now_ns - self._start_ns, self._start
        for duration_s, goal in self._segments:
            duration_ns = round(duration_s * NS_PER_S)
            if remaining_ns < duration_ns:
                self.playing = True
                return _interpolate(start, goal, remaining_ns / duration_ns)
            remaining_ns -= duration_ns
            start = goal
        self.playing = False
        return start

    def _plan(self, request: EpisodeRequest) -> list[Segment]:
        if job := request.calibration:
            assert self._true_camera is not None
            return _plan_board(self._model, job, self._true_camera(job.camera, job.position))
        return _plan_pick_and_place(self._model, request.scene) if request.scene else []


def _plan_board(arm: ArmModel, job: BoardRequest, camera: AnyCalibration) -> list[Segment]:
    """Shows the calibration board to a camera, by pausing in many poses or swinging between two."""
    poses = (waving_poses if job.waving else showing_poses)(arm, job.board, camera)
    poses *= _SWINGS if job.waving else 1
    segments = []
    for before, pose in itertools.pairwise([arm.home, *poses]):
        segments.append(_reach(before, pose))
        segments += [] if job.waving else [(_REST_S, pose)]
    return segments


def _reach(start: Joints, goal: Joints) -> Segment:
    return 0.4 + float(np.abs(goal - start).max()) / _REACH_SPEED_RAD_S, goal


def _interpolate(start: Joints, goal: Joints, fraction: float) -> Joints:
    """The joints ease from one waypoint to the next, and the gripper switches at once."""
    eased = (fraction + fraction * fraction * (3 - 2 * fraction)) / 2
    return np.append(start[:6] + eased * (goal[:6] - start[:6]), goal[6])


def _plan_pick_and_place(arm: ArmModel, scene: Scene) -> list[Segment]:
    item, plate = scene.objects[scene.target], scene.plate
    plate = plate.model_copy(update={"yaw_rad": math.atan2(plate.y_m, plate.x_m)})
    waypoints = (
        (1.0, item, _CARRY_M, GRIPPER_OPEN_M),
        (0.8, item, _GRASP_M, GRIPPER_OPEN_M),
        (0.4, item, _GRASP_M, 0.0),
        (0.6, item, _CARRY_M, 0.0),
        (0.9, plate, _CARRY_M, 0.0),
        (0.5, plate, _RELEASE_M, 0.0),
        (0.3, plate, _RELEASE_M, GRIPPER_OPEN_M),
        (0.4, plate, _CARRY_M, GRIPPER_OPEN_M),
    )
    segments, joints = [], arm.home
    for duration_s, place, height_m, width_m in waypoints:
        try:
            joints = np.append(arm.solve_ik(_tool_pose_above(place, height_m), joints)[:6], width_m)
        except UnreachableError as error:
            key = "plate_m" if place is plate else "spots_m"
            raise InputError(f"In this scene {error}; move scene.{key} in study.yaml within reach.") from None
        segments.append((duration_s, joints))
    return segments


def _tool_pose_above(place: Placement, height_m: float) -> Floats:
    """The tool's pose over a place, leaning outwards, with the fingers across the object's short side."""
    bearing = math.atan2(place.y_m, place.x_m)
    yaw = bearing + math.remainder(place.yaw_rad - bearing, math.pi)  # A box turned half round is the same.
    across = np.array([-math.sin(yaw), math.cos(yaw), 0.0])
    lean = math.sin(_TILT_RAD)
    approach = np.array([lean * math.cos(yaw), lean * math.sin(yaw), -math.cos(_TILT_RAD)])
    pose = np.eye(4)
    pose[:3] = np.column_stack(
        [np.cross(across, approach), across, approach, (place.x_m, place.y_m, height_m)]
    )
    return pose
