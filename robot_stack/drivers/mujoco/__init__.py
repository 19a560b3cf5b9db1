"""The MuJoCo simulator, its arm, its cameras and its scripted operator. Start with simulator.py."""
