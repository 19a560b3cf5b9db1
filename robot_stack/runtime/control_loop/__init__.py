"""The loop that reads the arm, guards it and commands it. Start with loop.py.

On a real or emulated arm it runs in a process of its own, which has no ROS and writes no file.
"""
