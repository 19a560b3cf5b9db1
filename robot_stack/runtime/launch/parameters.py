"""The settings that each node shows as read-only ROS parameters."""

from collections.abc import Mapping

from robot_stack.runtime.launch.run import CAMERA_PREFIX, Run

ParameterValue = bool | int | float | str | list[float]


def parameters_of(run: Run, node: str) -> dict[str, ParameterValue]:
    """A device's node shows the keys of its section of the rig file. No node names a policy."""
    rig = run.rig
    devices = {"arm": rig.arm, "teleop": rig.teleop}
    devices |= {CAMERA_PREFIX + name: camera for name, camera in rig.cameras.items()}
    settings = devices[node].model_dump(mode="json") if node in devices else {"rate_hz": run.rate_hz}
    if node == run.session_node:
        job = run.collection or run.evaluation or run.corrections
        settings |= {"auto": run.is_automatic, "study": str(job.study) if job else None}
    return _as_parameters(settings) | {"lock_step": run.pacing.tick_hz is not None}


def _as_parameters(settings: Mapping[str, object]) -> dict[str, ParameterValue]:
    """ROS has no type for a key that is not set, nor for a section within a section."""
    parameters: dict[str, ParameterValue] = {}
    for key, value in settings.items():
        if isinstance(value, bool | int | float | str):
            parameters[key] = value
        elif isinstance(value, list) and value and all(isinstance(each, int | float) for each in value):
            parameters[key] = [float(each) for each in value]
    return parameters
