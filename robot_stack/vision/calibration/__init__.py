"""Measures where a camera is, how it sees, and how late."""
