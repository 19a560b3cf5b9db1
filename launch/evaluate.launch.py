"""Starts the rig and the evaluator, and ends when every policy has had every trial."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from robot_stack_ros.launching import console_arguments, describe, rig_arguments, study_argument


def generate_launch_description() -> LaunchDescription:
    return describe(
        "evaluate",
        study_argument(),
        *rig_arguments(),
        DeclareLaunchArgument(
            "policy",
            description="NAME=URL, or the name of one of the study's checkpoints; commas between several",
        ),
        DeclareLaunchArgument(
            "manifest",
            default_value="",
            description="NAME=FILE for a server that sends none; commas between several",
        ),
        *console_arguments(),
    )
