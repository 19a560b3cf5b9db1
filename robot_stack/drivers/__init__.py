"""Drivers for arms, cameras and input devices, whether real, emulated or simulated.

Start with table.py, which maps each `driver:` name in a rig file to its class. rig_file.py loads a rig.
"""
