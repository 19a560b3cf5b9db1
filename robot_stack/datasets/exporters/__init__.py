"""Exports a study for another trainer. Start with pipeline.py; ../formats.py lists the formats."""
