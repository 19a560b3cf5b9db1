"""`python -m robot_stack` is the `robot-stack` command."""

from robot_stack.cli.main import main

main()
