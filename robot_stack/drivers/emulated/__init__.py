"""Devices for the vendors' SDKs to talk to, backed by the simulator."""
