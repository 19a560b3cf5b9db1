"""Limits every command to the arm. Start with guard.py; controller.py turns a fault into a hold."""
