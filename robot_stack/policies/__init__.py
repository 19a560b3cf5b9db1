"""Trains, loads, serves and executes policies.

Start with protocol.py, which says what a policy and a kind of policy must provide. kinds.py lists the kinds,
each of which has a folder here. serving/ speaks openpi's wire protocol, and execution.py plays action chunks.
"""
