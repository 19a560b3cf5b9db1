"""Plans the demos that weaken a shortcut most. docs/bridges.md describes the method."""
