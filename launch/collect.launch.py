"""Starts the rig and the collector, and ends when the study's plan is recorded."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from robot_stack_ros.launching import console_arguments, describe, rig_arguments, study_argument


def generate_launch_description() -> LaunchDescription:
    return describe(
        "collect",
        study_argument(),
        *rig_arguments(),
        DeclareLaunchArgument(
            "auto",
            default_value="false",
            choices=["true", "false"],
            description="Start and keep each episode without waiting for the collector's services",
        ),
        DeclareLaunchArgument(
            "count", default_value="", description="Stop when the study holds this many demos"
        ),
        *console_arguments(),
    )
