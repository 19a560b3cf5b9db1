"""The processes of a run. `ros2 launch` and the `robot-stack` command both start these."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field

from robot_stack.core import extras
from robot_stack.core.records import Record
from robot_stack.drivers.mujoco import gl
from robot_stack.runtime.launch.run import Run

ONE_CORE = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
"""A node gets no more. These libraries' idle threads would spin."""

_WIDER_DISCOVERY = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY")


class Process(Record):
    name: str
    command: tuple[str, ...]
    ends_run: bool = False
    """The run is over when this one finishes. Any other is expected to outlive it."""
    is_optional: bool = False
    """The run goes on without this one."""
    is_secret: bool = False
    """In a blind comparison, its output could tell the operator which policy was running."""


class Graph(Record):
    processes: tuple[Process, ...]
    environment: dict[str, str]
    notice: str = ""
    files: dict[str, str] = Field(default_factory=dict)
    """What a launch file writes into its log folder, before the processes start."""


def graph_of(run: Run) -> Graph:
    is_blind = len(run.policies) > 1
    servers = [
        server_process(
            each.checkpoint, "127.0.0.1", urlsplit(each.url).port or 0, f"server_{number}"
        ).model_copy(update={"is_secret": is_blind})
        for number, each in enumerate(run.policies, 1)
        if each.checkpoint
    ]
    extras.require("ros", *run.rig.extras)
    if servers:
        extras.require("policy")
    nodes = [
        Process(
            name=name,
            command=(sys.executable, "-m", "robot_stack_ros", name, run.model_dump_json()),
            ends_run=name == run.session_node,
            is_secret=is_blind and name == run.session_node,
        )
        for name in run.nodes
    ]
    environment = ros_environment(run.domain_id, run.peers) | ONE_CORE
    if run.rig.emulation or any(camera.calibration for camera in run.rig.cameras.values()):
        environment["MUJOCO_GL"] = gl.find_backend()
    notice = f"Topics are under {run.namespace} on ROS_DOMAIN_ID={run.domain_id}{_reach(run)}"
    return Graph(processes=(*servers, *nodes, *_consoles(run)), environment=environment, notice=notice)


def _consoles(run: Run) -> list[Process]:
    if run.console is None or (job := run.collection or run.evaluation or run.corrections) is None:
        return []
    settings = {"study": str(job.study), "run_id": run.id, **dict(run.console)}
    command = (sys.executable, "-m", "robot_stack.runtime.console", json.dumps(settings))
    return [Process(name="console", command=command, is_optional=True)]


def server_process(checkpoint: Path, host: str, port: int, name: str = "server") -> Process:
    arguments = ("serve", str(checkpoint.absolute()), "--host", host, "--port", str(port))
    return Process(name=name, command=(sys.executable, "-m", "robot_stack", *arguments))


def ros_environment(domain_id: int, peers: Sequence[str] = ()) -> dict[str, str]:
    """This process's environment, with DDS discovery kept to one domain, this machine and the `peers`."""
    environment = {key: value for key, value in os.environ.items() if key not in _WIDER_DISCOVERY}
    environment |= {"ROS_DOMAIN_ID": str(domain_id), "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    if _is_humble():  # Later releases warn about this older variable.
        environment["ROS_LOCALHOST_ONLY"] = "0" if peers else "1"
    elif peers:
        environment["ROS_STATIC_PEERS"] = ";".join(peers)
    return environment


def _reach(run: Run) -> str:
    if run.peers:
        who = "Every PC on this network" if _is_humble() else f"Any program on {' or '.join(run.peers)}"
        return f"\n{who} can see the cameras and command the arm, because the rig has ros_peers."
    return "\nA simulation stays on this PC, so it ignores ros_peers." * bool(run.rig.ros_peers)


def _is_humble() -> bool:
    """Humble has no list of peers. It talks to this machine only, or to the whole subnet."""
    return os.environ.get("ROS_DISTRO") == "humble"
