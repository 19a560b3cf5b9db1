"""Watches the cameras: that they deliver, and that each still has the view that its tag stands for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.images import decode_jpeg
from robot_stack.core.types import Image
from robot_stack.datasets.reference_images import ReferenceImages, read_reference
from robot_stack.robot.calibration import AnyCalibration
from robot_stack.robot.config.measured import HandEye, view_name
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import Frame, Readings
from robot_stack.vision.viewpoint_check import check_views, is_recognisable, matching_view


@dataclass(frozen=True)
class CalibratedView:
    """A camera whose place is known, at the tripod position that the next episode wants."""

    camera: str
    name: str
    calibration: AnyCalibration


class CameraMonitor:
    def __init__(self, rig: RigSpec, views: ReferenceImages | None) -> None:
        self._rig, self._views = rig, views
        watched = {} if rig.arm.is_simulated else rig.device_cameras  # A simulated arm can come to no harm.
        self._patience_ns = {
            name: to_ns(rig.arm.camera_timeout_s + 1 / camera.rate_hz) for name, camera in watched.items()
        }
        self._fixed = [name for name, camera in watched.items() if camera.has_view_check]
        self._latest: dict[str, tuple[int, Frame]] = {}
        self._now_ns = 0
        self._positions: Mapping[str, str] = {}
        """Where the cameras on tripods should stand for the next episode."""
        self.to_align: tuple[str, ...] = ()
        """The cameras that the operator has to move, until a check finds them in place."""

    def update(self, readings: Readings) -> None:
        self._now_ns = readings.now_ns
        self._latest |= {
            name: (readings.now_ns, frames[-1]) for name, frames in readings.frames.items() if frames
        }

    @property
    def video_plays(self) -> bool:
        """Whether a video file that stands in for a camera has frames still to come."""
        return any(frame.more_to_play for _, frame in self._latest.values())

    def stall(self) -> str | None:
        for name, patience_ns in self._patience_ns.items():
            if name not in self._latest:
                return f"the camera {name} has sent no image; run `robot-stack doctor`"
            if (age_ns := self._now_ns - self._latest[name][0]) > patience_ns:
                return f"the camera {name} sent no image for {age_ns / NS_PER_S:.2f} s; check its cable"
        return None

    def jpeg(self, camera: str) -> bytes:
        """The camera's latest image, which is empty until it has sent one."""
        return self._latest[camera][1].jpeg if camera in self._latest else b""

    def image(self, camera: str) -> Image:
        return decode_jpeg(self.jpeg(camera))

    def have_images_from(self, stamp_ns: int) -> bool:
        """Whether every camera has sent an image that was taken at this time or later."""
        fresh = {name for name, (_, frame) in self._latest.items() if frame.stamp_ns >= stamp_ns}
        return fresh >= self._patience_ns.keys()

    def calibrated(self) -> list[CalibratedView]:
        rig, positions = self._rig, self._positions
        outdated = self._views.outdated(rig, positions) if self._views else ()
        return [
            CalibratedView(name, view_name(name, positions.get(name)), calibration)
            for name in self._patience_ns
            if (name in self._fixed or rig.cameras[name].is_on_wrist)
            and name not in outdated
            and (calibration := rig.calibration_of(name, positions.get(name)))
        ]

    def moved(self) -> Collection[str]:
        """The cameras that do not have the view of their reference image."""
        references = self._views.references(self._fixed, self._positions) if self._views else {}
        return check_views(references, self._images()).keys()

    def expect(self, positions: Mapping[str, str]) -> None:
        """Sets the tripod positions that the next checks require."""
        before, self._positions = self._positions, positions
        for name in filter(self._fixed.__contains__, positions.keys() - before.keys()):
            self._adopt_calibration_images(name)
        self.to_align = tuple(
            name for name in self._fixed if name in self.to_align or positions.get(name) != before.get(name)
        )

    def guidance(self) -> list[str]:
        """A sentence for each camera that the operator has to bring to a tripod position."""
        sentences = []
        for name in filter(self._positions.__contains__, self.to_align):
            path = self._views and self._views.newest(name, self._positions[name])
            how = f"Line it up with {path}." if path else "Mark the place, as it must return there exactly."
            sentences.append(f"The camera {name} must stand at its position {self._positions[name]}. {how}")
        return sentences

    def check_views(self) -> list[str]:
        """Sentences for the operator. If there are none, a camera without a reference image gets one."""
        if (views := self._views) is None:
            return []
        images = self._images()
        references = views.references(images, self._positions)
        problems = {
            name: f"{text} Its reference is {views.newest(name, self._positions.get(name))}"
            for name, text in check_views(references, images).items()
        }
        new = [name for name in images if name not in references]
        problems |= {name: _too_bare(name) for name in new if not is_recognisable(images[name])}
        problems |= self._at_other_positions(views, {name: images[name] for name in [*problems, *new]})
        self.to_align = tuple(problems)
        for name in () if problems else new:
            self._take_reference(views, name)
        return list(problems.values())

    def accept_views(self) -> str:
        """Makes what a moved camera sees now its reference.

        A swap, or a camera at another of its positions, would falsify the tags, and is refused.
        """
        if (views := self._views) is None or self.stall():
            return "There is no image to accept."
        images = self._images()
        references = views.references(images, self._positions)
        moved = list(check_views(references, images))
        in_doubt = {name: image for name, image in images.items() if name in moved or name not in references}
        if misplaced := self._at_other_positions(views, in_doubt):
            return "\n".join(misplaced.values())
        for name in moved:
            if not is_recognisable(images[name]):
                return _too_bare(name)
            for other in references.keys() - {name}:
                if not check_views({other: references[other]}, {other: images[name]}):
                    return (
                        f"{name} has the view of {other}; swap them back, or their serials in the rig file."
                    )
        for name in moved:
            self._take_reference(views, name)
        if not moved:
            return "No camera's view is in doubt."
        return f"Took a new reference for {' and '.join(moved)}. A hand-eye calibration from before is void."

    def _at_other_positions(self, views: ReferenceImages, images: Mapping[str, Image]) -> dict[str, str]:
        """A sentence for each of these cameras that stands at a known position, but not the wanted one."""
        return {
            name: f"The camera {name} stands at its position {found}; move it to {wanted}."
            for name, wanted in self._positions.items()
            if name in images
            and (found := matching_view(views.by_position(name), images[name])) not in (None, wanted)
        }

    def _take_reference(self, views: ReferenceImages, name: str) -> None:
        views.add(view_name(name, self._positions.get(name)), self.jpeg(name))

    def _adopt_calibration_images(self, name: str) -> None:
        """Makes the place where a position was calibrated the place to which the camera must return.

        The tripod has been elsewhere since, so any other reference image would not fit the calibration.
        """
        for position, hand_eye in self._rig.measured_of(name).positions.items():
            path = HandEye.image_path(self._rig.folder, view := view_name(name, position))
            if self._views is None or not path.is_file():
                continue
            newest = self._views.newest(name, position)
            if newest and newest.stat().st_mtime > hand_eye.at.timestamp():
                continue
            image, references = read_reference(path), self._views.references([name], {name: position})
            if is_recognisable(image) and not matching_view(references, image):
                self._views.add(view, path.read_bytes(), hand_eye.at)

    def _images(self) -> dict[str, Image]:
        return {name: self.image(name) for name in self._fixed}


def _too_bare(name: str) -> str:
    return (
        f"The camera {name} shows too little to tell whether it moves; check its lens cap and exposure_ms, "
        "or let it see something fixed, such as the table's edges."
    )
