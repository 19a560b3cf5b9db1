"""Serves a checkpoint over openpi's protocol."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from robot_stack_ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe(
        "serve",
        DeclareLaunchArgument("checkpoint", description="A folder that `robot-stack train` made"),
        DeclareLaunchArgument("host", default_value="127.0.0.1", description="The address to listen on"),
        DeclareLaunchArgument(
            "port", default_value="8000", description="The port to listen on; 0 picks a free one"
        ),
    )
