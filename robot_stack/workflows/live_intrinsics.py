"""Fits a camera's intrinsics while the operator shows it the board by hand."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from robot_stack.core import extras
from robot_stack.core.clock import HostClock, beats, to_ns, unix_offset_ns
from robot_stack.core.errors import InputError, unknown
from robot_stack.core.images import decode_jpeg
from robot_stack.core.progress import Listener, Progress
from robot_stack.drivers.rig_file import SIM_RIG, Rig
from robot_stack.robot.board import Board
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import BoardRequest, EpisodeRequest
from robot_stack.runtime.launch.devices import local_simulator
from robot_stack.vision.calibration.intrinsics import GOOD_VIEWS, IntrinsicsFit
from robot_stack.vision.calibration.views import BoardViews

_TIMEOUT_S = 180
_RATE_HZ = 50
_DETECT_PERIOD_NS = to_ns(0.25)


def rig_around(source: str) -> RigSpec | None:
    """Returns a rig with one camera, `camera`, for a V4L2 path or RealSense serial.

    Returns None for a file.
    """
    if Path(source).is_char_device():
        camera = {"driver": "v4l2", "path": source}
    elif source.isdecimal() and len(source) <= 40 and not Path(source).exists():
        camera = {"driver": "realsense", "serial": source}
    else:
        return None
    return Rig(arm=SIM_RIG.arm, cameras={"camera": camera})


def fit_camera(rig: RigSpec, name: str, board: Board, listener: Listener) -> IntrinsicsFit:
    """Collects views of the board until there are enough or three minutes pass, and fits them."""
    if name not in rig.cameras:
        raise InputError(f"The rig has an {unknown('camera', name, rig.cameras)}")
    if name not in rig.device_cameras:
        raise InputError(
            f"The camera {name!r} is no device; give a realsense, v4l2 or ros camera, photos or a video."
        )
    if rig.emulation and not board.has_markers:
        raise InputError("The emulated rig has no plain chessboard to show; leave out --dictionary.")
    extras.require(*rig.cameras[name].extras)
    clock, collector = HostClock(unix_offset_ns()), BoardViews(board)
    request = EpisodeRequest.for_board(BoardRequest(board=board, camera=name, waving=False))
    if sim := local_simulator(rig, clock):
        sim.request(request)
    with ExitStack() as stack:
        camera = rig.cameras[name].open(name, DeviceContext(rig, clock, stack, sim))
        listener(
            Progress(0, 0, "Show the board near and far, tilted, and in every corner.", needs_operator=True)
        )
        next_detect_ns, deadline_ns = 0, clock.now_ns() + to_ns(_TIMEOUT_S)
        for now_ns in beats(clock, _RATE_HZ):
            frames = camera.capture(now_ns)
            if frames and now_ns >= next_detect_ns:
                next_detect_ns = now_ns + _DETECT_PERIOD_NS
                if collector.add(decode_jpeg(frames[-1].jpeg)):
                    message = f"View {len(collector.detections)}: {collector.shortfall or 'that is enough'}."
                    listener(Progress(0, GOOD_VIEWS, message, needs_operator=True))
            if sim:  # The simulator's arm stands in for the operator's hand.
                sim.drive(np.array(sim.state().hand))
            if collector.enough or now_ns > deadline_ns or (sim and sim.state().played == request.serial):
                break
    return collector.fit()
