"""Policies, and openpi's wire protocol between them and the robot."""
