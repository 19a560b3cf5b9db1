"""Opens the drivers that a rig names. Each back end is imported only if the rig uses it."""

from robot_stack.core.clock import Clock
from robot_stack.robot.protocols import Camera, World
from robot_stack.robot.rig import CameraSpec


def open_camera(spec: CameraSpec, world: World, clock: Clock) -> Camera:
    if spec.driver == "twin":
        from robot_stack.sim.camera import TwinCamera

        return TwinCamera(spec.calibration, world)

    from robot_stack.hardware.opencv_camera import LiveCamera, VideoCamera, open_v4l2

    if spec.driver == "video":
        return VideoCamera(spec.path)
    return LiveCamera(open_v4l2(spec), str(spec.path), clock)
