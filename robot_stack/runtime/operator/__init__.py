"""What stands between a session and a real rig: the operator's keys, and getting ready for an episode."""
