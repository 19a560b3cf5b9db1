"""The policy server and its client, on openpi's wire protocol. Start with wire.py."""
