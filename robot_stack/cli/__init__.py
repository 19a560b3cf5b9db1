"""The robot-stack command."""
