"""A camera node: it publishes every frame of one camera, with the measured latency taken off its stamp."""

from contextlib import ExitStack

from robot_stack.core.clock import to_ns
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.messages import CameraDetails
from robot_stack.runtime.launch.run import CAMERA_PREFIX
from robot_stack_ros import topics
from robot_stack_ros.node import RosNode
from robot_stack_ros.pacing import turns
from robot_stack_ros.remote_sim import connect_sim
from robot_stack_ros.topics import EncodedImage, FrameInfo

_RATE_HZ = 100


def run(node: RosNode) -> None:
    name, rig, readers = node.name.removeprefix(CAMERA_PREFIX), node.run.rig, node.run.sessions
    spec, measured = rig.cameras[name], rig.measured_of(name)
    with ExitStack() as stack:
        camera = spec.open(name, DeviceContext(rig, node.run.make_clock(), stack, connect_sim(node)))
        publish_image = node.publisher(topics.images(name), readers=readers)
        publish_depth = node.publisher(topics.depths(name), readers=readers) if spec.has_depth else None
        publish_info = node.publisher(topics.frame_info(name), readers=readers)
        publish_camera_info = topics.camera_info_publisher(node.ros, name)
        if device := rig.device_cameras.get(name):
            intrinsics = measured.intrinsics or camera.intrinsics
            details = CameraDetails(device=device.device, intrinsics=intrinsics, latency_s=measured.latency_s)
            node.publisher(topics.camera_details(name), readers=0)(details)
        node.connect()
        for now_ns in turns(node, _RATE_HZ):
            # After a stall, DDS would drop the older frames, and a session in lock-step would wait for them.
            for frame in camera.capture(now_ns)[-topics.STREAM_DEPTH :]:
                stamp_ns = frame.stamp_ns - to_ns(measured.latency_s)
                publish_image(EncodedImage(stamp_ns, frame.jpeg))
                if publish_depth is not None and frame.depth_png is not None:
                    publish_depth(EncodedImage(stamp_ns, frame.depth_png))
                publish_info(FrameInfo.of(frame, stamp_ns))
                if intrinsics := measured.intrinsics or camera.intrinsics:
                    publish_camera_info(stamp_ns, intrinsics)
