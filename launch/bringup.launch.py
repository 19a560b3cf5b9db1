"""Starts the rig's arm and cameras in real time. Nothing moves, and nothing is recorded."""

from launch import LaunchDescription

from robot_stack_ros.launching import describe, rig_arguments


def generate_launch_description() -> LaunchDescription:
    return describe("bringup", *rig_arguments())
