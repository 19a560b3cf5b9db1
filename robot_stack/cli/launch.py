"""The hidden command that tells a launch file, or `ros2 run`, which processes to start.

It is a command because `ros2` may run on an interpreter that lacks our dependencies.
"""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from robot_stack.cli.options import open_study
from robot_stack.core.errors import InputError

if TYPE_CHECKING:
    from robot_stack.runtime.launch.run import Run


def graph(kind: str, arguments: str) -> None:
    """Print the processes of a launch file or of one node, given its arguments as a JSON object of text."""
    from robot_stack.runtime.launch import processes, single_nodes
    from robot_stack.runtime.launch.rviz import with_tf_and_rviz

    given: dict[str, str] = json.loads(arguments)
    if kind == "serve":
        port = _number(given, "port") or 0
        server = processes.server_process(Path(given["checkpoint"]), given["host"], port)
        found = processes.Graph(processes=(server,), environment=dict(os.environ))
    elif kind == "node":
        found = single_nodes.graph_of_node(_plan_node(given), given["node"])
    else:
        run, log_dir = _plan_launch(kind, given), Path(given["log_dir"])
        found = with_tf_and_rviz(processes.graph_of(run), run, log_dir, rviz=given.get("rviz") == "true")
        if left_out := _items(given.get("without", "")):
            found = single_nodes.without_nodes(found, run, left_out, log_dir)
    print(found.model_dump_json())


def _plan_node(given: dict[str, str]) -> "Run":
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.runtime.launch import planning, single_nodes

    if given["join"]:
        return single_nodes.run_to_join(Path(given["join"]), given["node"])
    return planning.plan_lone_node(load_rig(given["rig"]), given["node"])


def _plan_launch(kind: str, given: dict[str, str]) -> "Run":
    from robot_stack.design.cell import Cell
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.runtime.launch import planning

    study = None if kind == "bringup" else open_study(Path(given["study"]))
    rig = load_rig(given["rig"], study.design.camera_names if study else ())
    if study is None:
        return planning.plan_bringup(rig)
    if kind == "collect":
        auto, count = given["auto"] == "true", _number(given, "count")
        run = planning.plan_collection(study, rig, auto=auto, count=count)
    elif kind == "correct":
        only = [Cell.parse(text) for text in given["only"].split(";") if text]
        manifests, rollouts = _items(given["manifest"]), _number(given, "rollouts") or 0
        run = planning.plan_corrections(study, rig, given["policy"], manifests, rollouts=rollouts, only=only)
    else:
        run = planning.plan_evaluation(study, rig, _items(given["policy"]), _items(given["manifest"]))
    console = planning.plan_console(
        given.get("host") or None, _number(given, "port"), wanted=given.get("console") != "false"
    )
    return run.model_copy(update={"console": console})


def _number(given: dict[str, str], name: str) -> int | None:
    text = given[name]
    if text and not text.isdecimal():
        raise InputError(f"{name}:={text} is not a count; give a whole number.")
    return int(text) if text else None


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
