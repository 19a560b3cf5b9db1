"""The trial session, its scores and their statistics."""
