"""Calibrates a camera with a printed ChArUco board.

Start with boards.py, which detects the board. intrinsics.py, hand_eye.py and latency.py are the three fits.
"""
