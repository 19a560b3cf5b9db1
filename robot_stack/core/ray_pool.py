"""Workers on a Ray cluster that is running already. Its nodes share the study's folder."""

import ipaddress
import logging
import os
import re
import socket
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

from robot_stack import __version__
from robot_stack.core import extras
from robot_stack.core.errors import InputError, RobotStackError, one_line

_ADDRESS = re.compile(r"([\w.-]{1,253}):(\d{1,5})", re.ASCII)
_CONNECT_TIMEOUT_S = 5
_CHECK_TIMEOUT_S = 120
_RETRIES = 3


class RayPool:
    def __init__(self, address: str, folders: Sequence[Path]) -> None:
        is_loopback = _check_reachable(address)
        extras.require("ray")
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        if is_loopback:  # Ray would otherwise put the machine's outer address in its place.
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        import ray

        self._ray = ray
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints there when a worker dies.
            stack.callback(ray.shutdown)
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except Exception as error:  # Ray raises many unrelated types.
                raise RobotStackError(
                    f"Ray at {address} refused the connection ({one_line(error):.160}); run it on one of the "
                    "cluster's machines, with the same Python, Ray and RAY_AUTH_TOKEN."
                ) from None
            self.size = int(ray.cluster_resources().get("CPU", 0))
            if not self.size:
                raise InputError(f"The cluster at {address} has no CPUs; start a node with some.")
            self._check_nodes(folders)
            self._open = stack.pop_all()
        self._task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_run_job)

    def submit(self, job: Callable[[Any], Any], item: Any) -> Callable[[float], Any]:
        reference = self._task.remote(job, item, os.getcwd())  # noqa: PTH109

        def wait(timeout_s: float) -> Any:
            result, error = self._get(reference, timeout_s)
            if error is not None:
                raise error
            return result

        return wait

    def close(self) -> None:
        self._open.close()

    def _get(self, reference: Any, timeout_s: float) -> Any:
        try:
            return self._ray.get(reference, timeout=timeout_s)
        except TimeoutError:
            raise
        except self._ray.exceptions.RayError as error:
            cause = one_line(getattr(error, "cause", error))
            raise RobotStackError(
                f"Ray could not finish a job ({cause:.160}); check its nodes, and run this again to resume."
            ) from None

    def _check_nodes(self, folders: Sequence[Path]) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        def survey(paths: list[str]) -> tuple[str | None, list[bool]]:
            """It is nested so that Ray pickles its code, and can run it on a node without robot-stack."""
            import importlib.util
            import os.path

            found = importlib.util.find_spec("robot_stack") and importlib.import_module("robot_stack")
            return getattr(found, "__version__", None), list(map(os.path.exists, paths))

        task = self._ray.remote(num_cpus=0)(survey)
        with ExitStack() as stack:
            parents = [
                next(p for p in (each, *each.parents) if p.is_dir()) for each in map(Path.absolute, folders)
            ]
            markers = [
                stack.enter_context(tempfile.NamedTemporaryFile(dir=each, prefix=".ray-")).name
                for each in parents
            ]
            nodes = [each for each in self._ray.nodes() if each["Alive"] and each["Resources"].get("CPU")]
            for node in nodes:
                on_this_node = NodeAffinitySchedulingStrategy(node["NodeID"], False)
                pinned = task.options(scheduling_strategy=on_this_node)
                name = node["NodeManagerAddress"]
                try:
                    version, sees = self._get(pinned.remote(markers), _CHECK_TIMEOUT_S)
                except TimeoutError:
                    raise RobotStackError(f"The node {name} does not answer; restart or stop it.") from None
                if version != __version__:
                    raise RobotStackError(
                        f"The node {name} has robot-stack {version or 'nowhere'}; install {__version__}."
                    )
                if not all(sees):
                    raise RobotStackError(
                        f"The node {name} does not see {parents[sees.index(False)]}; "
                        "mount it at the same path on every node."
                    )


def _run_job(job: Callable[[Any], Any], item: Any, folder: str) -> tuple[Any, Exception | None]:
    """Runs a job on a node. Our errors are returned, because Ray would wrap them in a traceback."""
    try:
        if Path(folder).is_dir():  # Relative paths then mean what they do to the command.
            os.chdir(folder)
        return job(item), None
    except (RobotStackError, OSError) as error:
        return None, error


def _check_reachable(address: str) -> bool:
    """Returns whether the address is loopback. Raises if it is dead, as Ray would retry for minutes."""
    found = _ADDRESS.fullmatch(address)
    if not found:
        raise InputError(
            f"--ray {address!r:.80} is no address; give the head's HOST:PORT, as `ray start` prints."
        )
    try:
        with socket.create_connection((found[1], int(found[2])), _CONNECT_TIMEOUT_S) as connection:
            return ipaddress.ip_address(connection.getpeername()[0]).is_loopback
    except (OSError, OverflowError, UnicodeError):
        raise InputError(f"No Ray cluster answers at {address}; start one with `ray start --head`.") from None
