"""A camera node: it publishes every frame of one camera as it comes."""

from robot_stack.robot.messages import CameraDetails, EpisodeRequest
from robot_stack.runtime.launch.devices import open_camera
from robot_stack.runtime.launch.run import CAMERA_PREFIX
from robot_stack_ros import topics
from robot_stack_ros.frames import FrameOutbox
from robot_stack_ros.live.pace import turns
from robot_stack_ros.live.world import reach_world
from robot_stack_ros.node import RosNode

_RATE_HZ = 100


def run(link: RosNode) -> None:
    name, rig, cue = link.name.removeprefix(CAMERA_PREFIX), link.run.rig, EpisodeRequest()
    with open_camera(rig, name, link.run.make_clock(), world=reach_world(link)) as camera:
        outbox = FrameOutbox(link, camera.intrinsics)
        publish_note = link.outbox(topics.frame_notes(name), readers=outbox.readers)
        device = getattr(rig.cameras[name], "device", "")
        details = CameraDetails(device=device, intrinsics=outbox.intrinsics, latency_s=outbox.latency_s)
        link.outbox(topics.camera_details(name), readers=0)(details)
        link.connect()
        for now_ns in turns(link, _RATE_HZ):
            for frame in camera.capture(now_ns, cue):
                publish_note(outbox.publish(frame))
