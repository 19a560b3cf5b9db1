"""The first-day check of an arm. `motions.py` says what moves, and `session.py` runs and judges it."""
