"""Makes new episodes from recorded ones, with other images and the same actions."""
