"""Keeps track of whether the arm's angles can be trusted.

A PIPER's joint that is forced can report a false angle, with no fault, until the arm is switched off and on.
So a collision or a blocked joint puts the angles in doubt, and so does a camera that sees the gripper out of
its place at home. A power cycle ends the doubt. So do cameras that rule out a slip: in every joint if one
was forced, and otherwise in those that they can see.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_stack.core.images import decode_jpeg
from robot_stack.core.types import Joints, Mask
from robot_stack.datasets.arm_history import ArmHistory, HomeReference
from robot_stack.datasets.episode_store import EpisodeStore
from robot_stack.robot.arm_messages import ArmStatus
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import Readings
from robot_stack.runtime.camera_monitor import CalibratedView, CameraMonitor
from robot_stack.vision.slip_check import ELSEWHERE_M, SlipCheck
from robot_stack.vision.viewpoint_check import matching_view

_SAME_ANGLE_RAD, _SAME_WIDTH_M = 0.02, 0.002


@dataclass(frozen=True)
class _Finding:
    """For each joint, whether one camera's reference can rule out a slip, and whether its image does."""

    view: CalibratedView
    checkable: Mask
    in_place: Mask

    @property
    def serves(self) -> bool:
        """Whether the reference is worth keeping. Always renewing it would let small slips add up unseen."""
        return bool(self.in_place.any() and (self.in_place == self.checkable).all())


class SlipMonitor:
    """Judges the angles, and marks the episodes of `store` that were recorded while they were in doubt."""

    def __init__(
        self, rig: RigSpec, cameras: CameraMonitor, history: ArmHistory, store: EpisodeStore | None
    ) -> None:
        self._rig, self._cameras, self._history, self._store = rig, cameras, history, store
        self._model = rig.arm.kinematics
        self._joints = rig.arm.home
        self._status = ArmStatus()
        self._power_cycles = 0
        """Those that came before the doubt."""
        self._elsewhere: dict[str, bytes] = {}
        self._on_since_doubt = False
        """Whether the arm has been on ever since the doubt arose. Only then does a check tell of the past."""
        if store is not None:
            for past in history.angles.past:
                store.set_doubt(past.cause, rig.robot, past.since_unix_ns, past.until_unix_ns)

    @property
    def doubt(self) -> str | None:
        return self._history.angles.doubt

    @property
    def last_resort(self) -> str:
        """How to go on if the driver cannot see a power cycle."""
        if self._history.folder is None:
            return "An emulated arm is switched off and on by starting the command again."
        return f"If you are sure that it was, quit and delete {self._history.folder / 'angles.json'}."

    def update(self, readings: Readings, status: ArmStatus, episode_unix_ns: int | None) -> None:
        """Takes each turn's news. `episode_unix_ns` is when the episode began, if one is under way."""
        known, self._status = self._status.fault, status
        self._joints = readings.states[-1].position if readings.states else self._joints
        if status.fault and status.fault.forced and status.fault != known and not self._rig.arm.is_simulated:
            self._power_cycles = status.power_cycles
            self._on_since_doubt |= not self.doubt
            self._history.note_forced(episode_unix_ns or time.time_ns())
        self._on_since_doubt &= status.phase != "off"

    def review(self) -> None:
        """Between episodes: marks those in doubt, and then trusts an arm that was switched off and on."""
        angles = self._history.angles
        if angles.doubt:
            self._mark(angles.doubt)
        if self._status.power_cycles > self._power_cycles:
            self._power_cycles = self._status.power_cycles
            if angles.contradicted:  # It may be the references that are wrong, as after a change of fingers.
                self._history.forget_references()
            self._history.trust(all_along=False)

    def lacks_references(self) -> bool:
        return any(self._reference(view) is None for view in self._cameras.calibrated())

    def why_no_camera_can_tell(self) -> str | None:
        if not (views := self._cameras.calibrated()):
            return "none has a hand-eye calibration"
        if not (references := [each for view in views if (each := self._reference(view))]):
            return "none has seen the arm go home before"
        checkable = np.any([self._check_of(each).checkable for each in references], axis=0)
        if not (checkable.all() if self._history.angles.forced else checkable.any()):
            return "they see too little of the gripper at home"
        return None

    def watch_homing(self) -> None:
        """Keeps each camera's last image from well before home, which a new reference needs."""
        here_m, home_m = self._model.tool_path(np.array([self._joints, self._rig.arm.home]))
        is_open = abs(self._joints - self._rig.arm.home)[6] < _SAME_WIDTH_M
        for name, camera in (
            self._rig.cameras.items() if np.linalg.norm(here_m - home_m) > ELSEWHERE_M else ()
        ):
            if (jpeg := self._cameras.jpeg(name)) and (is_open or not camera.is_on_wrist):
                self._elsewhere[name] = jpeg

    def check_at_home(self) -> str | None:
        """Compares the cameras' images with their references. If the angles are then in doubt, says why."""
        views, elsewhere, self._elsewhere = self._cameras.calibrated(), self._elsewhere, {}
        if not self._is_home(self._joints):
            return self.doubt and "The arm did not come to rest at home."
        findings = [found for view in views if (found := self._look(view))]
        in_place = np.any([np.zeros(6, bool), *(each.in_place for each in findings)], axis=0)
        failures = [each for each in findings if (each.checkable & ~in_place).any()]
        all_agree = in_place.any() and len(findings) == len(views) and not failures
        if in_place.all() or (all_agree and not self._history.angles.forced):
            if self.doubt and self._on_since_doubt:
                self._mark(None)
            self._history.trust(all_along=self._on_since_doubt)
        elif problem := self._judge(failures):
            return problem
        serving = [each.view for each in findings if each.serves]
        self._take_references([each for each in views if each not in serving], elsewhere)
        return None

    def _look(self, view: CalibratedView) -> _Finding | None:
        reference = self._reference(view)
        if reference is None or abs(self._joints[6] - reference.joints[6]) > _SAME_WIDTH_M:
            return None
        check = self._check_of(reference)
        return _Finding(view, check.checkable, check.in_place(self._cameras.image(view.camera), self._joints))

    def _judge(self, failures: list[_Finding]) -> str | None:
        """Takes the cameras that should have confirmed a joint that none has confirmed.

        One on the wrist proves no slip, as it may just be the objects on the table that have moved.
        """
        fixed = [each.view for each in failures if not self._rig.cameras[each.view.camera].is_on_wrist]
        for view in fixed:
            reference = decode_jpeg(self._history.references[view.name].jpeg)
            if matching_view({view.name: reference}, self._cameras.image(view.camera)):
                return self._contradict(view.camera)
        if not self.doubt:
            return None
        if fixed:
            return f"The camera {fixed[0].camera} has moved, so it cannot tell whether a joint has slipped."
        return "The cameras recognise too little to tell whether a joint has slipped."

    def _contradict(self, camera: str) -> str:
        doubt = f"the camera {camera} saw the gripper out of its place"
        self._power_cycles = self._status.power_cycles
        self._on_since_doubt |= not self.doubt
        self._history.set_angles(
            self._history.angles.model_copy(update={"doubt": doubt, "contradicted": True})
        )
        self._mark(doubt)
        return (
            f"The camera {camera} has not moved, and the gripper is not where it saw it at home before. "
            "Unless something hides the gripper, a joint has slipped."
        )

    def _take_references(self, views: list[CalibratedView], elsewhere: dict[str, bytes]) -> None:
        views = [each for each in views if each.camera in elsewhere]
        moved = self._cameras.moved() if views else ()
        for view in (each for each in views if each.camera not in moved):
            reference = HomeReference(
                calibration=view.calibration,
                joints=self._joints.tolist(),
                jpeg=self._cameras.jpeg(view.camera),
                elsewhere_jpeg=elsewhere[view.camera],
            )
            self._history.set_reference(view.name, reference)
            self._history.set_angles(self._history.angles)  # Stores when the trust began, if it is new.

    def _reference(self, view: CalibratedView) -> HomeReference | None:
        """The view's reference, unless the camera has been calibrated again or home has changed."""
        found = self._history.references.get(view.name)
        return (
            found if found and found.calibration == view.calibration and self._is_home(found.joints) else None
        )

    def _is_home(self, joints: Joints | Sequence[float]) -> bool:
        return bool(np.abs(self._rig.arm.home - joints)[:6].max() < _SAME_ANGLE_RAD)

    def _check_of(self, reference: HomeReference) -> SlipCheck:
        images = decode_jpeg(reference.jpeg), decode_jpeg(reference.elsewhere_jpeg)
        table_m = self._rig.arm.table_height_m
        return SlipCheck(self._model, reference.calibration, table_m, np.array(reference.joints), *images)

    def _mark(self, doubt: str | None) -> None:
        if self._store is not None:
            self._store.set_doubt(doubt, self._rig.robot, self._history.angles.since_unix_ns)
