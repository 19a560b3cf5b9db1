"""The papers' experiments, reproduced in closed loop on the simulator.

Start with conditions.py, which defines what a reproduction is. catalogue.py lists them, runner.py runs one,
and results.py computes its results.
"""
