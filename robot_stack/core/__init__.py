"""Errors, clocks, settings files and durable writes: what every other folder stands on."""
