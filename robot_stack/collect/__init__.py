"""The collection session."""
