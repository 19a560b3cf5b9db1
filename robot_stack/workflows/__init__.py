"""Whole jobs, put together from the folders below."""
