"""The camera kind `ros`. It loads rclpy only when it is opened, so that reading a rig file needs no ROS."""

from robot_stack.core import extras
from robot_stack.drivers.ros_topics.keys import TopicCameraKeys
from robot_stack.robot.config.device import DeviceContext
from robot_stack.robot.protocols import Camera


class TopicCameraSpec(TopicCameraKeys):
    def open(self, name: str, context: DeviceContext) -> Camera:
        extras.require(*self.extras)
        from robot_stack_ros.topic_camera import TopicCamera

        camera = context.keep(TopicCamera(name, self, context.clock))
        camera.connect()
        return camera
