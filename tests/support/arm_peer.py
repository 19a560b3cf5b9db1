"""A user's own ROS program: it works the arm through its services, and reads its diagnostics."""

import json
import sys
import time

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

rclpy.init(args=["peer", "--ros-args", "--disable-external-lib-logs"])
node = rclpy.create_node("peer", namespace=sys.argv[1])
deadline = time.monotonic() + 90
states, parts = [], {}
node.create_subscription(JointState, "arm/joint_states", states.append, 1)
node.create_subscription(
    DiagnosticArray, "diagnostics", lambda sent: parts.update({s.name: s for s in sent.status}), 10
)


def until(done):
    while not done():
        assert time.monotonic() < deadline, "the peer timed out"
        rclpy.spin_once(node, timeout_sec=0.05)


def call(name):
    client = node.create_client(Trigger, f"arm/{name}")
    until(client.service_is_ready)
    reply = client.call_async(Trigger.Request())
    until(reply.done)
    return reply.result().message or reply.result().success


def phase():
    return parts["arm: guard"].values[0].value if parts else None


until(lambda: states and parts)
found = {"early": call("home"), "enable": call("enable")}
until(lambda: phase() == "holding")
found["home"] = call("home")
until(lambda: states[-1].position[1] > 0.2)
found["hold"] = call("hold")
until(lambda: parts["arm: guard"].message != "ok")
found |= {
    "guard": parts["arm: guard"].message,
    "latched": call("park"),
    "clear": call("clear"),
    "park": call("park"),
}
until(lambda: states[-1].position[1] < 0.01)
found["driver"] = {each.key: each.value for each in parts["arm: driver"].values}
found["names"] = [
    name for name, _ in (*node.get_topic_names_and_types(), *node.get_service_names_and_types())
]
print(json.dumps(found))
node.destroy_node()
rclpy.shutdown()
