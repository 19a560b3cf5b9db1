"""What the launch files share.

`ros2 launch` may run on the system's Python, without our dependencies. So this module imports none of
them: it asks the `robot-stack` command for the processes, and that names its own interpreter in them.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown

_PLANNING_TIMEOUT_S = 1800
"""The checkout's script installs everything on its first use."""


def study_argument() -> Any:
    return DeclareLaunchArgument("study", description="The study's folder")


def rig_argument() -> Any:
    return DeclareLaunchArgument(
        "rig", default_value="sim", description="sim, emulated, or the path of a rig file"
    )


def console_arguments() -> list[Any]:
    return [
        DeclareLaunchArgument(
            "console",
            default_value="true",
            choices=["true", "false"],
            description="Serve the operator's page",
        ),
        DeclareLaunchArgument(
            "host", default_value="", description="The console's; any but 127.0.0.1 takes a token"
        ),
        DeclareLaunchArgument("port", default_value="", description="The console's; 8765, or any free one"),
    ]


def describe(kind: str, *arguments: Any) -> Any:
    """The launch description of the graph `kind`, which takes the declared arguments."""

    def start(context: Any) -> list[Any]:
        graph = _ask_for_graph(
            kind, {each.name: context.launch_configurations[each.name] for each in arguments}
        )
        notices = [LogInfo(msg=graph["notice"])] if graph["notice"] else []
        return [*notices, *(_action(process, graph["environment"]) for process in graph["processes"])]

    return LaunchDescription([*arguments, OpaqueFunction(function=start)])


def _action(process: dict[str, Any], environment: dict[str, str]) -> Any:
    who, where = f"The node {process['name']}", "above"
    if process["is_secret"] and not process["ends_run"]:
        who, where = "A policy's server", f"the logs in {_hide(process['name'])}, which name the policy"

    def on_exit(event: Any, context: Any) -> list[Any]:
        if context.is_shutdown:
            return []
        if process["is_optional"]:
            return [LogInfo(msg=f"The {process['name']} has stopped, and the run goes on without it.")]
        if event.returncode != 0:  # Only an exception makes `ros2 launch` itself fail.
            raise RuntimeError(f"{who} ended with status {event.returncode}; see {where}.")
        return [Shutdown(reason=f"{process['name']} has finished")]

    environment = {**environment, "_ROBOT_STACK_PARENT": str(os.getpid())}
    return ExecuteProcess(
        cmd=process["command"], name=process["name"], env=environment, output="both", on_exit=on_exit
    )


def _hide(name: str) -> str:
    """Keeps a process's output and command line off the screen. Gives the folder that has them."""
    from launch.logging import launch_config

    launch_config.get_screen_handler().addFilter(lambda line: not line.name.startswith(f"{name}-"))
    return str(launch_config.log_dir)


def _ask_for_graph(kind: str, values: dict[str, str]) -> dict[str, Any]:
    environment = dict(os.environ)
    if environment.pop(
        "_ROS_WHEELS_BOOTSTRAP_COMPLETE", None
    ):  # Another environment finds its own libraries.
        environment.pop("LD_LIBRARY_PATH", None)
    command = [*_find_command(), "_graph", kind, json.dumps(values)]
    answer = subprocess.run(command, env=environment, stdout=subprocess.PIPE, timeout=_PLANNING_TIMEOUT_S)
    if answer.returncode != 0:
        raise RuntimeError("robot-stack refused this launch; see above.")
    graph: dict[str, Any] = json.loads(answer.stdout)
    return graph


def _find_command() -> list[str]:
    if importlib.util.find_spec("robot_stack") and importlib.util.find_spec("typer"):
        return [sys.executable, "-m", "robot_stack"]
    if installed := shutil.which("robot-stack"):
        return [installed]
    for folder in Path(__file__).resolve().parents:  # colcon installs inside the checkout by default.
        if (script := folder / "scripts" / "robot-stack").is_file():
            return [str(script)]
    raise RuntimeError("Cannot find the robot-stack command; put it, or the checkout's scripts/, on PATH.")
