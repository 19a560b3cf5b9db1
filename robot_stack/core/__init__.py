"""Errors, clocks, config files, atomic writes and worker pools, for all packages. Start with errors.py."""
