"""The nodes of a rig whose arm is the simulator. They all follow its ticks."""
