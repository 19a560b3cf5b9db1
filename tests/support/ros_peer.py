"""A user's own ROS program: it looks at the public topics, and records one episode through the services."""

import json
import sys
import time

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, JointState
from std_srvs.srv import Trigger

rclpy.init(args=["peer", "--ros-args", "--disable-external-lib-logs"])
node = rclpy.create_node("peer", namespace=sys.argv[1])
deadline = time.monotonic() + 90
states, images, infos, diagnostics = [], [], [], []
node.create_subscription(JointState, "arm/joint_states", states.append, 10)
node.create_subscription(CompressedImage, "cameras/left/color/image_raw/compressed", images.append, 10)
node.create_subscription(DiagnosticArray, "diagnostics", diagnostics.append, 10)
latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_subscription(CameraInfo, "cameras/left/color/camera_info", infos.append, latched)
clients = {name: node.create_client(Trigger, f"collector/{name}") for name in ("start", "keep")}


def until(done):
    while not done():
        assert time.monotonic() < deadline, "the peer timed out"
        rclpy.spin_once(node, timeout_sec=0.05)


def call(name):
    until(clients[name].service_is_ready)
    reply = clients[name].call_async(Trigger.Request())
    until(reply.done)
    return reply.result().success


until(lambda: len(states) > 5 and images and infos and diagnostics)
found = {
    "topics": [name for name, _ in node.get_topic_names_and_types()],
    "joints": states[-1].name,
    "jpeg": bytes(images[-1].data[:2]).hex(),
    "width": infos[-1].width,
    "guard": diagnostics[-1].status[0].message,
    "travel_before_start": max(
        abs(a - b) for a, b in zip(states[0].position, states[-1].position, strict=True)
    ),
    "replies": [call("keep"), call("start")],
}
until(lambda: states[-1].position[6] < 0.05)
found["replies"].append(call("keep"))
print(json.dumps(found))
node.destroy_node()
rclpy.shutdown()
