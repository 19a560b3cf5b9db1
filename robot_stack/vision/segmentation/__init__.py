"""Finds an object's mask in an image and follows it through a video. Start with tracking.py."""
