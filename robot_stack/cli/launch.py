"""The hidden command that tells a launch file which processes to start.

It is a command because `ros2 launch` may run on an interpreter that lacks our dependencies.
"""

import json
import os
from pathlib import Path

from robot_stack.cli.options import open_study
from robot_stack.core.errors import InputError


def graph(kind: str, arguments: str) -> None:
    """Print the processes of a launch file, given its arguments as a JSON object of text."""
    from robot_stack.design.cell import Cell
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.runtime.launch import planning, processes

    given: dict[str, str] = json.loads(arguments)
    if kind == "serve":
        server = processes.server_process(
            Path(given["checkpoint"]), given["host"], _number(given, "port") or 0
        )
        print(processes.Graph(processes=(server,), environment=dict(os.environ)).model_dump_json())
        return
    study = None if kind == "bringup" else open_study(Path(given["study"]))
    rig = load_rig(given["rig"], study.design.camera_names if study else ())
    if study is None:
        run = planning.plan_bringup(rig)
    elif kind == "collect":
        auto, count = given["auto"] == "true", _number(given, "count")
        run = planning.plan_collection(study, rig, auto=auto, count=count)
    elif kind == "correct":
        only = [Cell.parse(text) for text in given["only"].split(";") if text]
        manifests, rollouts = _items(given["manifest"]), _number(given, "rollouts") or 0
        run = planning.plan_corrections(study, rig, given["policy"], manifests, rollouts=rollouts, only=only)
    else:
        run = planning.plan_evaluation(study, rig, _items(given["policy"]), _items(given["manifest"]))
    if kind != "bringup":
        console = planning.plan_console(
            given.get("host") or None, _number(given, "port"), wanted=given.get("console") != "false"
        )
        run = run.model_copy(update={"console": console})
    print(processes.graph_of(run).model_dump_json())


def _number(given: dict[str, str], name: str) -> int | None:
    text = given[name]
    if text and not text.isdecimal():
        raise InputError(f"{name}:={text} is not a count; give a whole number.")
    return int(text) if text else None


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
