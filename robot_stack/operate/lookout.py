"""Watches the cameras: that they deliver, and that each still has the view that its tag stands for."""

from robot_stack.core.clock import NS_PER_S, to_ns
from robot_stack.core.images import decode_jpeg
from robot_stack.data.views import Views
from robot_stack.robot.messages import Frame, Readings
from robot_stack.robot.rig import RigSpec
from robot_stack.vision.views import check_views, is_recognisable


class Lookout:
    def __init__(self, rig: RigSpec, views: Views | None) -> None:
        self._views = views
        self._patience_ns = {
            name: to_ns(rig.piper.camera_timeout_s + 1 / getattr(camera, "rate_hz", 30))
            for name, camera in rig.cameras.items()
        }
        self._fixed = [name for name, camera in rig.cameras.items() if getattr(camera, "fixed", True)]
        self._latest: dict[str, tuple[int, Frame]] = {}
        self._now_ns = 0
        self._doubted: list[str] = []

    def update(self, readings: Readings) -> None:
        self._now_ns = readings.now_ns
        self._latest |= {
            name: (readings.now_ns, frames[-1]) for name, frames in readings.frames.items() if frames
        }

    def stall(self) -> str | None:
        for name, patience_ns in self._patience_ns.items():
            if name not in self._latest:
                return f"the camera {name} has sent no picture; run `robot-stack doctor`"
            if (age_ns := self._now_ns - self._latest[name][0]) > patience_ns:
                return f"the camera {name} sent no picture for {age_ns / NS_PER_S:.2f} s; check its cable"
        return None

    def doubts(self) -> list[str]:
        """Sentences for the operator. If there are none, a camera without a reference picture gets one."""
        if self._views is None:
            return []
        pictures = {name: decode_jpeg(self._latest[name][1].jpeg) for name in self._fixed}
        references = self._views.references(pictures)
        found = check_views(references, pictures)
        numbers = self._views.numbers(found)
        doubts = {
            name: f"{text} Its reference is {self._views.path(name, numbers[name])}"
            for name, text in found.items()
        }
        new = [name for name in pictures if name not in references]
        for name in new:
            if not is_recognisable(pictures[name]):
                doubts[name] = (
                    f"The camera {name} shows too little to tell whether it moves; check its lens cap and "
                    "exposure_ms, or let it see something fixed, such as the table's edges."
                )
        self._doubted = list(doubts)
        for name in () if doubts else new:
            self._views.add(name, self._latest[name][1].jpeg)
        return list(doubts.values())

    def accept(self) -> str:
        """Makes what the doubted cameras see now their reference."""
        if self._views is None or not self._doubted:
            return "No camera's view is in doubt."
        for name in self._doubted:
            self._views.add(name, self._latest[name][1].jpeg)
        names, self._doubted = " and ".join(self._doubted), []
        return f"Took a new reference for {names}. A hand-eye calibration from before is now out of date."
