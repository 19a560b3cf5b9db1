"""Serves any checkpoint that `lerobot-train` wrote. Start with kind.py.

training.py trains the tiny policies of `reproduce families`. Only it and policy.py import LeRobot.
"""
