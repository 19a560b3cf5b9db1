"""The driver for RealSense cameras, through pyrealsense2.

Start with camera.py, which reads frames and reconnects. stream.py is one connection, stamps.py converts
timestamps, and spec.py defines the rig file's keys.
"""
