"""The papers' studies, in closed loop on the simulator."""
