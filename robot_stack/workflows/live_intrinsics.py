"""Fits a camera's optics while the operator shows it the board by hand."""

from pathlib import Path

import numpy as np

from robot_stack.core import extras
from robot_stack.core.clock import HostClock, beats, to_ns, unix_offset_ns
from robot_stack.core.errors import InputError, unknown
from robot_stack.core.images import decode_jpeg
from robot_stack.core.progress import Listener, Progress
from robot_stack.robot.board import Board
from robot_stack.robot.config.camera import CameraSpec, DeviceCameraSpec, RealSenseSpec, V4l2CameraSpec
from robot_stack.robot.config.rig import SIM_RIG, RigSpec
from robot_stack.robot.messages import BoardRequest, EpisodeRequest
from robot_stack.runtime.launch.devices import local_world, open_camera
from robot_stack.vision.calibration.intrinsics import GOOD_VIEWS, IntrinsicsFit
from robot_stack.vision.calibration.views import BoardViews

_PATIENCE_S = 180
_RATE_HZ = 50
_LOOK_NS = to_ns(0.25)


def rig_around(source: str) -> RigSpec | None:
    """A rig whose one camera, `camera`, is this V4L2 device or RealSense serial. None for a file."""
    camera: CameraSpec
    if Path(source).is_char_device():
        camera = V4l2CameraSpec(driver="v4l2", path=Path(source))
    elif source.isdecimal() and len(source) <= 40 and not Path(source).exists():
        camera = RealSenseSpec(driver="realsense", serial=source)
    else:
        return None
    return SIM_RIG.model_copy(update={"cameras": {"camera": camera}})


def fit_camera(rig: RigSpec, name: str, board: Board, listener: Listener) -> IntrinsicsFit:
    """Ends when the views are enough. After three minutes it fits what it has, or says what is lacking."""
    if name not in rig.cameras:
        raise InputError(f"The rig has an {unknown('camera', name, rig.cameras)}")
    if not isinstance(rig.cameras[name], DeviceCameraSpec):
        raise InputError(
            f"The camera {name!r} is no device; give a realsense or v4l2 camera, photos or a video."
        )
    if rig.cameras[name].driver == "realsense":
        extras.require("hardware")
    clock, collector = HostClock(unix_offset_ns()), BoardViews(board)
    cue = EpisodeRequest(showing=BoardRequest(board=board, camera=name, waving=False)).next(None, "teleop")
    if world := local_world(rig, clock):
        world.cue(cue)
    with open_camera(rig, name, clock, world=world) as camera:
        listener(
            Progress(0, 0, "Show the board near and far, tilted, and in every corner.", needs_operator=True)
        )
        look_ns, deadline_ns = 0, clock.now_ns() + to_ns(_PATIENCE_S)
        for now_ns in beats(clock, _RATE_HZ):
            frames = camera.capture(now_ns, cue)
            if frames and now_ns >= look_ns:
                look_ns = now_ns + _LOOK_NS
                if collector.add(decode_jpeg(frames[-1].jpeg)):
                    news = f"View {len(collector.sightings)}: {collector.shortfall or 'that is enough'}."
                    listener(Progress(0, GOOD_VIEWS, news, needs_operator=True))
            if world:  # The simulator's arm stands in for the operator's hand.
                world.drive(np.array(world.state().hand))
            if collector.enough or now_ns > deadline_ns or (world and world.state().played == cue.serial):
                break
    return collector.fit()
