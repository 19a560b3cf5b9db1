"""The checks of `robot-stack doctor`, none of which moves the arm. Start with run_checks.py."""
