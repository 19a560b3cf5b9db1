"""Emulators of a PIPER and a RealSense, which let the real drivers and SDKs run on the simulator.

Start with piper.py, which is reached through the python-can back end in bus.py.
"""
