"""The sessions in which the operator shows a camera the board.

For a fixed camera the board is in the gripper. For a camera on the wrist it lies on the table.
"""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np

from robot_stack.core.clock import to_ns
from robot_stack.core.files import write_atomically
from robot_stack.core.images import decode_jpeg
from robot_stack.core.progress import Listener, Progress
from robot_stack.robot.arm_messages import Fault
from robot_stack.robot.config.measured import HandEye, Latency, view_name
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.joints import PIPER_JOINTS
from robot_stack.robot.messages import (
    BoardRequest,
    EpisodeRequest,
    Equipment,
    Frame,
    JointSample,
    Readings,
    SessionOutput,
)
from robot_stack.robot.operator_input import Key
from robot_stack.vision.calibration.boards import BoardDetector
from robot_stack.vision.calibration.hand_eye import View, fit_hand_eye, is_new_pose, shortfall
from robot_stack.vision.calibration.latency import fit_latency

_STILL_NS = to_ns(0.6)
"""Longer than any camera is late, so the image is of the same pose as the joints."""
_STILL_RAD = 0.003
_LOOK_AGAIN_NS = to_ns(0.25)
_MOST_POSES = 60
_WAVING_S = 12


class _BoardSession(ABC):
    """Watches until it has enough, lets the arm rest, and then fits and saves."""

    status = store = None

    def __init__(
        self, rig: RigSpec, job: BoardRequest, equipment: Equipment, listener: Listener, auto: bool
    ) -> None:
        self._rig, self._name, self._listener, self._auto = rig, job.camera, listener, auto
        self._camera, self._detector = equipment.cameras[job.camera], BoardDetector(job.board)
        self._arm, self._request = rig.arm.kinematics, EpisodeRequest.for_board(job)
        self._position, self._on_wrist = job.position, rig.cameras[job.camera].is_on_wrist
        self._enough = self._over = False
        self._start_afresh()

    @property
    def title(self) -> str:
        at = "" if self._position is None else f", at its position {self._position}"
        return f"Calibration of the camera {self._name}{at}"

    @property
    def set_up(self) -> str:
        if self._on_wrist:
            return f"Tape the board flat to the table in front of the arm, where {self._name} will see it."
        return f"Fix the board to the gripper so that it cannot slip or bend, where {self._name} will see it."

    def step(self, readings: Readings) -> SessionOutput | None:
        if self._over:
            return None
        if self._request.source is None:
            self._over = True
            self._fit_and_save()
            self._listener(Progress(1, 1))
            return None
        if readings.request.serial == self._request.serial:
            self._watch(readings)
            if self._enough or (self._auto and not readings.playing):
                self._request = self._request.at_rest()
        return SessionOutput(self._request)

    def interrupt(self, fault: Fault) -> None:
        if self._request.source is not None:
            self._request = self._request.next(None, "teleop")

    def close(self) -> None:  # noqa: B027 (the same for both)
        """Nothing is saved before the fit."""

    @abstractmethod
    def _start_afresh(self) -> None: ...

    @abstractmethod
    def _watch(self, readings: Readings) -> None: ...

    @abstractmethod
    def _fit_and_save(self) -> None: ...


class HandEyeSession(_BoardSession):
    """Takes an image whenever the arm rests in a new pose. They outlast a fault."""

    @property
    def hint(self) -> str:
        action = "Look at the board from" if self._on_wrist else "Show the board in"
        return f"{action} many poses, turned about every axis, and rest a second in each."

    def _start_afresh(self) -> None:
        self._views: list[View] = []
        self._recent: deque[JointSample] = deque()
        self._look_ns = 0
        self._unseen = False
        self._first_jpeg = b""

    def handle(self, key: Key) -> str | None:
        if key == "redo":
            self._start_afresh()
            return "The poses are dropped; begin again."
        if advice := shortfall([flange for flange, _ in self._views]):
            return f"Not yet: {advice}."
        self._enough = True
        return None

    def _watch(self, readings: Readings) -> None:
        recent, frames = self._recent, readings.frames[self._name]
        recent.extend(readings.states)
        while len(recent) > 1 and recent[-1].stamp_ns - recent[1].stamp_ns >= _STILL_NS:
            recent.popleft()
        if not (frames and recent) or readings.now_ns < self._look_ns:
            return
        self._first_jpeg = self._first_jpeg or frames[-1].jpeg
        poses = np.array([each.position for each in recent])
        if (
            recent[-1].stamp_ns - recent[0].stamp_ns < _STILL_NS
            or np.ptp(poses[:, PIPER_JOINTS.arm], axis=0).max() > _STILL_RAD
        ):
            self._unseen = False
        elif is_new_pose(
            flange := self._arm.flange_pose(poses.mean(axis=0)), [each for each, _ in self._views]
        ):
            self._look_ns = readings.now_ns + _LOOK_AGAIN_NS
            if sighting := self._detector.find(decode_jpeg(frames[-1].jpeg)):
                self._views.append((flange, sighting))
                self._enough = len(self._views) == _MOST_POSES
                advice = shortfall([each for each, _ in self._views]) or "press Enter to finish, or add more"
                self._tell(f"Pose {len(self._views)}: {advice}.")
            elif not self._unseen:
                self._unseen = True
                self._tell(f"{self._name} does not see the board in this pose.")

    def _tell(self, message: str) -> None:
        self._listener(Progress(0, 0, message, needs_operator=not self._auto))

    def _fit_and_save(self) -> None:
        optics = self._camera.intrinsics
        assert optics is not None
        fit = fit_hand_eye(optics, self._views, on_wrist=self._on_wrist)
        folder, view = self._rig.folder, view_name(self._name, self._position)
        if self._position is not None:
            write_atomically(HandEye.image_path(folder, view), self._first_jpeg)
        HandEye(
            position=self._position,
            arm_model=self._arm.name,
            device=self._camera.device,
            emulated=self._rig.needs_simulator,
            width=optics.width,
            height=optics.height,
            **vars(fit),
        ).save(folder, view)


class LatencySession(_BoardSession):
    """Only records while the arm moves. The board is looked for afterwards, as that is slow."""

    @property
    def hint(self) -> str:
        action = "Swing the camera so that the board goes" if self._on_wrist else "Swing the board"
        return f"{action} across the image and back, about once in 2 s, for {_WAVING_S} s."

    def _start_afresh(self) -> None:
        self._states: list[JointSample] = []
        self._frames: list[Frame] = []

    def handle(self, key: Key) -> str | None:
        return self.hint

    def interrupt(self, fault: Fault) -> None:
        if self._request.source is not None:
            self._start_afresh()
        super().interrupt(fault)

    def _watch(self, readings: Readings) -> None:
        self._states += readings.states
        self._frames += readings.frames[self._name]
        self._enough = bool(self._states) and readings.now_ns - self._states[0].stamp_ns >= to_ns(_WAVING_S)

    def _fit_and_save(self) -> None:
        calibration = self._rig.calibration_of(self._name, self._position)
        assert calibration is not None
        found = ((frame.stamp_ns, self._detector.find(decode_jpeg(frame.jpeg))) for frame in self._frames)
        fit = fit_latency(
            calibration,
            [each.stamp_ns for each in self._states],
            self._arm.flange_pose(
                np.array([each.position for each in self._states]).reshape(-1, len(PIPER_JOINTS))
            ),
            [(stamp_ns, sighting) for stamp_ns, sighting in found if sighting],
        )
        Latency(
            device=self._camera.device,
            emulated=self._rig.needs_simulator,
            width=calibration.width,
            height=calibration.height,
            residual_px=fit.residual_px,
            latency_s=self._camera.latency_s + fit.latency_s,  # The first is already off the stamps.
            frames=fit.frames,
        ).save(self._rig.folder, self._name)
