"""What the launch files share. Like graphs.py, it imports none of our dependencies."""

import os
from pathlib import Path
from typing import Any

import launch
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown

from robot_stack_ros.graphs import PARENT_VARIABLE, ask_for_graph


def study_argument() -> Any:
    return DeclareLaunchArgument("study", description="The study's folder")


def rig_arguments() -> list[Any]:
    return [
        DeclareLaunchArgument(
            "rig", default_value="sim", description="sim, emulated, or the path of a rig file"
        ),
        DeclareLaunchArgument(
            "rviz", default_value="false", choices=["true", "false"], description="Show the rig in RViz"
        ),
        DeclareLaunchArgument(
            "without",
            default_value="",
            description="Nodes that you start yourself, with `ros2 run`; commas between several",
        ),
    ]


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
        values = {each.name: context.launch_configurations[each.name] for each in arguments}
        graph = ask_for_graph(kind, values | {"log_dir": _log_dir()})
        for name, content in graph["files"].items():
            Path(_log_dir(), name).write_text(content, encoding="utf-8")
        notices = [LogInfo(msg=line) for line in graph["notice"].splitlines()]
        return [*notices, *(_action(process, graph["environment"]) for process in graph["processes"])]

    return LaunchDescription([*arguments, OpaqueFunction(function=start)])


def _action(process: dict[str, Any], environment: dict[str, str]) -> Any:
    who, where = f"The node {process['name']}", "above"
    if process["is_secret"] and not process["ends_run"]:
        who, where = "A policy's server", f"the logs in {_log_dir()}, which name the policy"
        _hide(process["name"])

    def on_exit(event: Any, context: Any) -> list[Any]:
        if context.is_shutdown:
            return []
        if process["is_optional"]:
            return [LogInfo(msg=f"The {process['name']} has stopped, and the run goes on without it.")]
        if event.returncode != 0:  # Only an exception makes `ros2 launch` itself fail.
            raise RuntimeError(f"{who} ended with status {event.returncode}; see {where}.")
        return [Shutdown(reason=f"{process['name']} has finished")]

    return ExecuteProcess(
        cmd=process["command"],
        name=process["name"],
        env={**environment, PARENT_VARIABLE: str(os.getpid())},
        output="both",
        on_exit=on_exit,
    )


def _hide(name: str) -> None:
    """Keeps a process's output and command line off the screen."""
    screen = launch.logging.launch_config.get_screen_handler()
    screen.addFilter(lambda line: not line.name.startswith(f"{name}-"))


def _log_dir() -> str:
    return str(Path(launch.logging.launch_config.log_dir).absolute())
