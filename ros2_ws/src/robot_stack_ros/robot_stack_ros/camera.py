"""A camera node: it publishes every frame of one camera, as JPEG."""

from contextlib import closing

from robot_stack.graph.devices import open_camera
from robot_stack.graph.run import CAMERA_PREFIX
from robot_stack_ros import topics
from robot_stack_ros.link import Link
from robot_stack_ros.lockstep import Member
from robot_stack_ros.topics import Ack, Picture


def run(link: Link) -> None:
    name, rig = link.name.removeprefix(CAMERA_PREFIX), link.run.rig
    member = Member(link)
    publish = link.outbox(topics.pictures(name), readers=int(link.run.session_node is not None))
    if name in rig.calibration:
        topics.publish_camera_info(link.node, name, rig.calibration[name])
    with closing(open_camera(rig.cameras[name], member, link.run.make_clock())) as camera:
        for tick in member.ticks():
            frames = camera.capture(tick.stamp_ns, tick.cue)
            for frame in frames:
                publish(Picture(frame.stamp_ns, frame.jpeg))
            listed = tuple((frame.stamp_ns, frame.number) for frame in frames)
            member.acknowledge(Ack(stamp_ns=tick.stamp_ns, frames=listed, playing=camera.playing))
