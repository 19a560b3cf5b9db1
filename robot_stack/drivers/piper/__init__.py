"""The driver for the AgileX PIPER, over CAN through piper_sdk.

Start with arm.py. It uses can_link.py to send and receive, decoder.py to assemble joint samples, and
handshake.py to query the arm at start-up. spec.py defines the rig file's keys.
"""
