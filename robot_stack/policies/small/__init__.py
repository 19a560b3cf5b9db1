"""A small behaviour-cloning policy that trains on a CPU in a minute. Start with network.py."""
