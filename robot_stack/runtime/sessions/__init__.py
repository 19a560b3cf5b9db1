"""The four sessions: collection, evaluation, replay and calibration. Start with protocol.py."""
