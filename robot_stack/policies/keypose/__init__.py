"""The keypose policy: it finds where to grasp and where to release, and adapts a demo's motion to both.

Start with policy.py. demos.py labels the demos, top_down.py projects images onto the table, networks.py finds
the two points in them, and motion.py plans the motion.
"""
