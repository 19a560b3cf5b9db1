"""`ros2 run robot_stack_ros ROLE` starts one node. Like graphs.py, it imports none of our dependencies."""

import argparse
import os
import sys
from pathlib import Path

from robot_stack_ros.graphs import PARENT_VARIABLE, ask_for_graph


def main() -> None:
    """Becomes the node whose role is this program's name. `--ros-args` and what follows go to the node."""
    role, words = Path(sys.argv[0]).name, sys.argv[1:]
    split = words.index("--ros-args") if "--ros-args" in words else len(words)
    parser = argparse.ArgumentParser(f"ros2 run robot_stack_ros {role}")
    if role == "camera":
        parser.add_argument("name", help="its name in the rig file")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--rig", default="", metavar="FILE", help="run one device of a physical rig alone")
    source.add_argument("--join", default="", metavar="FILE", help="join a launch that was given without:=")
    given = parser.parse_args(words[:split])
    node = f"camera_{given.name}" if role == "camera" else role
    try:
        graph = ask_for_graph("node", {"node": node, "rig": given.rig, "join": given.join})
    except RuntimeError as error:
        sys.exit(str(error))
    print(graph["notice"], flush=True)
    command = [*graph["processes"][0]["command"], *words[split:]]
    os.execve(command[0], command, {**graph["environment"], PARENT_VARIABLE: str(os.getppid())})
