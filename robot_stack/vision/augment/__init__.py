"""Makes new episodes from recorded ones, with other pictures and the same actions."""
