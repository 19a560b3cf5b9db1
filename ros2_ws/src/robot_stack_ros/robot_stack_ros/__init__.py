"""The ROS 2 nodes of robot-stack, one for each role. They only translate messages, and all are private.

Every rig runs the same nodes. Start with pacing.py, which decides when each of them takes its turn.
"""
