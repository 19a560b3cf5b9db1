"""Adds ROS's own robot_state_publisher and RViz to the processes of a launch file."""

import os
import shutil
from pathlib import Path

import yaml

from robot_stack.robot.frames import BASE_FRAME
from robot_stack.robot.urdf import calibrated_cameras, urdf_of
from robot_stack.runtime.launch.processes import Graph, Process
from robot_stack.runtime.launch.run import STATE_PUBLISHER, Run

_RVIZ = "rviz2"
_LOST_WITHOUT = {STATE_PUBLISHER: "TF", _RVIZ: "RViz window"}
_PARAMETERS_FILE, _VIEW_FILE = f"{STATE_PUBLISHER}.yaml", "view.rviz"
_TF_RATE_HZ = 50.0


def with_tf_and_rviz(graph: Graph, run: Run, log_dir: Path, *, rviz: bool) -> Graph:
    """The run goes on without either. If one is not installed, the graph's notice says so."""
    ros_args = ("--ros-args", "-p", f"use_sim_time:={str(run.clock_domain == 'simulated').lower()}")
    remaps = (
        f"__ns:={run.namespace}",
        "joint_states:=arm/joint_states",
        "robot_description:=_internal/robot_description",  # The run publishes the public one itself.
    )
    remap_args = [word for remap in remaps for word in ("-r", remap)]
    wanted = {STATE_PUBLISHER: (*ros_args, *remap_args, "--params-file", str(log_dir / _PARAMETERS_FILE))}
    if rviz:
        wanted[_RVIZ] = ("-d", str(log_dir / _VIEW_FILE), *ros_args)
    processes, notices = list(graph.processes), [graph.notice]
    for name, arguments in wanted.items():
        if program := _find_program(name):
            processes.append(Process(name=name, command=(program, *arguments), is_optional=True))
        else:
            package = f"ros-{os.environ.get('ROS_DISTRO', 'DISTRO')}-{name.replace('_', '-')}"
            notices.append(
                f"{name} is not installed, so this run has no {_LOST_WITHOUT[name]}; "
                f"to get it, run `sudo apt install {package}`."
            )
    files = {_PARAMETERS_FILE: _state_publisher_parameters(run), _VIEW_FILE: _view(run)}
    return graph.model_copy(
        update={"processes": tuple(processes), "notice": "\n".join(notices), "files": graph.files | files}
    )


def _find_program(package: str) -> str | None:
    """The package's program of the same name, where `ros2 run` would find it."""
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    return shutil.which(package, path=os.pathsep.join(str(Path(each, "lib", package)) for each in prefixes))


def _state_publisher_parameters(run: Run) -> str:
    urdf = urdf_of(run.rig.arm, calibrated_cameras(run.rig, {}))
    parameters = {"robot_description": urdf, "publish_frequency": _TF_RATE_HZ}
    return yaml.safe_dump({"/**": {"ros__parameters": parameters}})


def _view(run: Run) -> str:
    """An RViz config. It reads streams as best effort, so that a slow window cannot hold up their writers."""

    def topic(name: str, *, latched: bool = False) -> dict[str, object]:
        return {
            "Value": f"{run.namespace}/{name}",
            "Depth": 1,
            "Reliability Policy": "Reliable" if latched else "Best Effort",
            "Durability Policy": "Transient Local" if latched else "Volatile",
        }

    model = topic("robot_description", latched=True)
    displays = [
        _display("Grid", "Grid", {"Cell Size": 0.1, "Plane Cell Count": 20}),
        _display(
            "RobotModel", "Arm and cameras", {"Description Source": "Topic", "Description Topic": model}
        ),
        _display("TF", "Frames", {"Marker Scale": 0.2, "Show Arrows": False}),
        _display("MarkerArray", "Workspace", {"Topic": topic("arm/workspace", latched=True)}),
        _display("Marker", "Planned path", {"Topic": topic("policy/planned_path")}),
        *(
            _display("Image", name, {"Topic": topic(f"cameras/{name}/color/image_raw/compressed")})
            for name in run.rig.cameras
        ),
    ]
    orbit = {"Distance": 2.0, "Focal Point": {"X": 0.3, "Y": 0.0, "Z": 0.2}, "Pitch": 0.5, "Yaw": 0.8}
    manager = {
        "Enabled": True,
        "Displays": displays,
        "Global Options": {"Fixed Frame": BASE_FRAME},
        "Tools": [_plugin(name) for name in ("MoveCamera", "FocusCamera", "Measure")],
        "Views": {"Current": _plugin("Orbit") | orbit},
    }
    panels = [{"Class": "rviz_common/Displays", "Name": "Displays"}]
    window = {"Width": 1400, "Height": 900}
    return yaml.safe_dump({"Panels": panels, "Visualization Manager": manager, "Window Geometry": window})


def _display(kind: str, name: str, settings: dict[str, object]) -> dict[str, object]:
    return _plugin(kind) | {"Name": name, "Enabled": True, "Value": True} | settings


def _plugin(kind: str) -> dict[str, object]:
    return {"Class": f"rviz_default_plugins/{kind}"}
