"""What every rig has in common: device protocols, kinematics, the rig file's sections, and safety.

Start with protocols.py for what a driver must offer, and with safety/guard.py for what limits a command.
"""
