"""The nodes of a rig whose arm is the twin. They all follow its ticks."""
