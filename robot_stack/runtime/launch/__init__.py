"""Which processes a run needs, and how they are started and stopped. Start with run.py."""
