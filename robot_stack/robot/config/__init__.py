"""The sections of the rig file, and the calibration files beside it. Start with rig.py."""
