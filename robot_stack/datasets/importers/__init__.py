"""Imports another recorder's episodes. Start with pipeline.py; ../formats.py lists the formats."""
