"""Starts the rig and the corrector, and ends after the last rollout."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from robot_stack_ros.launching import console_arguments, describe, rig_arguments, study_argument


def generate_launch_description() -> LaunchDescription:
    return describe(
        "correct",
        study_argument(),
        *rig_arguments(),
        DeclareLaunchArgument(
            "policy", description="NAME=URL, or the name of one of the study's checkpoints"
        ),
        DeclareLaunchArgument("manifest", default_value="", description="NAME=FILE if the server sends none"),
        DeclareLaunchArgument("rollouts", default_value="10", description="How many rollouts to run"),
        DeclareLaunchArgument(
            "only", default_value="", description="Only cells like a=x,b=y; semicolons between several"
        ),
        *console_arguments(),
    )
