"""Stands where robot_state_publisher would, with its arguments and QoS, and reports what RViz would get."""

import json
import time

import rclpy
from rcl_interfaces.msg import Log
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, JointState
from std_msgs.msg import String
from visualization_msgs.msg import Marker, MarkerArray

rclpy.init()
node = rclpy.create_node("robot_state_publisher")
deadline = time.monotonic() + 120
models = [node.declare_parameter("robot_description", "").value]


def until(done):
    while not (value := done()):
        assert time.monotonic() < deadline, "the peer timed out"
        executor.spin_once(timeout_sec=0.05)
        models.append(node.get_parameter("robot_description").value)
    return value


def heard(kind, topic, qos, reader=node):
    messages = []
    reader.create_subscription(kind, topic, messages.append, qos)
    return messages


def call(kind, name, **fields):
    client = node.create_client(kind, name)
    until(client.service_is_ready)
    return until(client.call_async(kind.Request(**fields)).result)


def headers(messages):
    return {
        (each.header.stamp.sec + each.header.stamp.nanosec / 1e9, each.header.frame_id) for each in messages
    }


def points(marker):
    return [(each.x, each.y, each.z) for each in marker.points]


def is_refused():
    commands.publish(JointState(name=["joint7"], position=[0.0]))
    time.sleep(0.01)
    return [each.msg for each in logs if each.level == 40]


latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
states = heard(JointState, "joint_states", qos_profile_sensor_data)
viewer = rclpy.create_node("viewer", namespace=node.get_namespace(), use_global_arguments=False)
descriptions = heard(String, "robot_description", latched, viewer)  # Without the remapping.
workspaces = heard(MarkerArray, "arm/workspace", latched)
paths = heard(Marker, "policy/planned_path", qos_profile_sensor_data)
images = heard(CompressedImage, "cameras/scene/color/image_raw/compressed", 100)
infos = heard(CameraInfo, "cameras/scene/color/camera_info", 100)
logs = heard(Log, "/rosout", 10)
commands = node.create_publisher(JointState, "arm/commands/policy", 1)
executor = SingleThreadedExecutor()  # Spinning each node in turn would serve only its busiest topic.
executor.add_node(node)
executor.add_node(viewer)

until(lambda: states and workspaces and any(each.points for each in paths))
until(lambda: len(headers(images) & headers(infos)) >= 10 and len(set(models)) == 3)
until(lambda: {each.data for each in descriptions} >= set(models) - {models[0]})
faster = Parameter("max_speed_rad_s", value=3.0).to_parameter_msg()
found = {
    "models": list(dict.fromkeys(models)),
    "workspace": {each.ns: points(each) for each in workspaces[0].markers},
    "path": next(points(each) for each in paths if each.points),
    "infos": sorted(headers(infos))[-10:],
    "clock_s": until(lambda: node.get_clock().now().nanoseconds) / 1e9,
    "is_set": call(SetParameters, "arm/set_parameters", parameters=[faster]).results[0].successful,
    "speed": call(GetParameters, "arm/get_parameters", names=[faster.name]).values[0].double_value,
    "width": call(GetParameters, "camera_scene/get_parameters", names=["width"]).values[0].integer_value,
    "refusal": until(is_refused)[0],
}
print(json.dumps(found))
