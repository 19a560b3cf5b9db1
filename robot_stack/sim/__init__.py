"""The MuJoCo twin and its scripted operator."""
