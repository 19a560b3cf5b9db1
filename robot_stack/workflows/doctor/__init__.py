"""Checks a rig before it is used. Nothing here moves the arm."""
