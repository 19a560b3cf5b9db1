"""Makes new episodes from recorded ones, with edited images and the same actions.

Start with run.py, which defines `Method` and runs one. viewpoint.py, objects.py and background.py are the
three methods.
"""
