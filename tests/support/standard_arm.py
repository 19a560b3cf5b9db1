"""Short names for the standard PIPER, which most tests use."""

from robot_stack.robot.models import PIPER

HOME, PARK = PIPER.home, PIPER.park_rad
LOWER_LIMITS, UPPER_LIMITS = PIPER.lower, PIPER.upper
link_frames, solve_ik = PIPER.link_frames, PIPER.solve_ik
tool_pose, tool_path = PIPER.tool_pose, PIPER.tool_path
