"""The driver for the AgileX PIPER, over CAN through piper_sdk.

Start with arm.py. It uses can_link.py to send and receive, decoder.py to assemble joint samples, and
handshake.py to query the arm at start-up. model_check.py, other_sender.py and power_cycles.py infer what
the arm does not report. spec.py defines the rig file's keys.
"""
