"""Serves any checkpoint that `lerobot-train` wrote. Start with kind.py. Only policy.py needs LeRobot."""
