"""Runs the robot: sessions, the operator's input, the console and the processes.

Start with sequencer.py, which enables and homes the arm and waits for the operator before each episode.
"""
