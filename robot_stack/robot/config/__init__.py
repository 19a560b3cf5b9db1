"""The rig file: its sections, and the calibration files beside it. Start with rig.py."""
