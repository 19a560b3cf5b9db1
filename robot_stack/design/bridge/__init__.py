"""Plans bridges: the demos that weaken a shortcut most. Start with planner.py."""
