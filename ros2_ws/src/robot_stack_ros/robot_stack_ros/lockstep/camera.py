"""A camera node: it publishes every frame of one camera, as JPEG."""

from robot_stack.runtime.launch.devices import open_camera
from robot_stack.runtime.launch.run import CAMERA_PREFIX
from robot_stack_ros.frames import FrameOutbox
from robot_stack_ros.lockstep.member import Member
from robot_stack_ros.node import RosNode
from robot_stack_ros.topics import Ack


def run(link: RosNode) -> None:
    name, member = link.name.removeprefix(CAMERA_PREFIX), Member(link)
    with open_camera(link.run.rig, name, link.run.make_clock(), ticking=member) as camera:
        outbox = FrameOutbox(link, camera.intrinsics)
        for tick in member.ticks():
            notes = tuple(map(outbox.publish, camera.capture(tick.stamp_ns, tick.cue)))
            member.acknowledge(Ack(stamp_ns=tick.stamp_ns, frames=notes, playing=camera.playing))
