"""Leaves nodes out of a launch, and starts one of them with `ros2 run`, as under a debugger."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from robot_stack.core.errors import InputError, unknown
from robot_stack.core.records import parse_record
from robot_stack.runtime.launch.processes import Graph, graph_of
from robot_stack.runtime.launch.run import CAMERA_PREFIX, Run


def without_nodes(graph: Graph, run: Run, nodes: Sequence[str], log_dir: Path) -> Graph:
    """Each of them gets a file with the run's settings, and a line in the notice that says how to join."""
    notices, files = [graph.notice], dict(graph.files)
    for node in nodes:
        _check_node(run, node)
        files[_file_of(node)] = run.model_dump_json()
        role = node.replace(CAMERA_PREFIX, "camera ", 1)
        file = shlex.quote(str(log_dir / _file_of(node)))
        notices.append(f"Start {node} with: ros2 run robot_stack_ros {role} --join {file}")
    processes = tuple(each for each in graph.processes if each.name not in nodes)
    return graph.model_copy(update={"processes": processes, "notice": "\n".join(notices), "files": files})


def run_to_join(file: Path, node: str) -> Run:
    """Refuses another node's file, since the run would then have this node twice."""
    if file.name != _file_of(node) or not file.is_file():
        raise InputError(
            f"{file} is not a launch's file for {node}; give without:={node} to a launch file, "
            "and it prints the command that joins it."
        )
    return parse_record(Run, file.read_bytes(), file)


def graph_of_node(run: Run, node: str) -> Graph:
    _check_node(run, node)
    graph = graph_of(run)
    return graph.model_copy(update={"processes": tuple(p for p in graph.processes if p.name == node)})


def _check_node(run: Run, node: str) -> None:
    if node not in run.nodes:
        raise InputError(f"This run has an {unknown('node', node, run.nodes)}")


def _file_of(node: str) -> str:
    return f"{node}.json"
