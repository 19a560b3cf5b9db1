"""Watches the cameras: that they deliver, and that each still has the view that its tag stands for."""

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.images import decode_jpeg
from robot_stack.core.types import Image
from robot_stack.datasets.reference_images import ReferenceImages
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import Frame, Readings
from robot_stack.vision.viewpoint_check import check_views, is_recognisable


class CameraMonitor:
    def __init__(self, rig: RigSpec, views: ReferenceImages | None) -> None:
        self._views = views
        watched = {} if rig.arm.is_simulated else rig.device_cameras  # A simulated arm can come to no harm.
        self._patience_ns = {
            name: to_ns(rig.arm.camera_timeout_s + 1 / camera.rate_hz) for name, camera in watched.items()
        }
        self._fixed = [name for name, camera in watched.items() if camera.has_view_check]
        self._latest: dict[str, tuple[int, Frame]] = {}
        self._now_ns = 0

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

    def check_views(self) -> list[str]:
        """Sentences for the operator. If there are none, a camera without a reference image gets one."""
        if self._views is None:
            return []
        images = self._images()
        references = self._views.references(images)
        found, numbers = check_views(references, images), self._views.numbers(references)
        problems = [
            f"{text} Its reference is {self._views.path(name, numbers[name])}" for name, text in found.items()
        ]
        new = [name for name in images if name not in references]
        problems += [_too_bare(name) for name in new if not is_recognisable(images[name])]
        for name in () if problems else new:
            self._views.add(name, self._latest[name][1].jpeg)
        return problems

    def accept_views(self) -> str:
        """Makes what a moved camera sees now its reference. A swap would invert the tags, and is refused."""
        if self._views is None or self.stall():
            return "There is no image to accept."
        images = self._images()
        references = self._views.references(images)
        moved = list(check_views(references, images))
        for name in moved:
            if not is_recognisable(images[name]):
                return _too_bare(name)
            for other in references.keys() - {name}:
                if not check_views({other: references[other]}, {other: images[name]}):
                    return (
                        f"{name} has the view of {other}; swap them back, or their serials in the rig file."
                    )
        for name in moved:
            self._views.add(name, self._latest[name][1].jpeg)
        if not moved:
            return "No camera's view is in doubt."
        return f"Took a new reference for {' and '.join(moved)}. A hand-eye calibration from before is void."

    def _images(self) -> dict[str, Image]:
        return {name: decode_jpeg(self._latest[name][1].jpeg) for name in self._fixed}


def _too_bare(name: str) -> str:
    return (
        f"The camera {name} shows too little to tell whether it moves; check its lens cap and exposure_ms, "
        "or let it see something fixed, such as the table's edges."
    )
