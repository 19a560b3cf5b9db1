"""The `robot-stack` command. Start with main.py, which lists the subcommands and their modules."""
