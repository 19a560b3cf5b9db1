"""What any rig has in common: messages, protocols, kinematics and the guard."""
