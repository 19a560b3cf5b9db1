"""Local processes, and a real Ray cluster of two nodes on loopback."""

import ipaddress
import json
import math
import os
import secrets
import shutil
import socket
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from foreign_rlds import rlds, steps
from helpers import collect_in_process, small_study
from running import COMMAND, background, run, wait_for
from test_reproduce import tiny

from robot_stack.core.errors import RobotStackError
from robot_stack.core.workers import Workers
from robot_stack.datasets.study import Study
from robot_stack.workflows.reproductions import catalogue

pytestmark = pytest.mark.heavy

LOOPBACK = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
TWO_NODES = """
import time
from ray.cluster_utils import Cluster

node = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
cluster.add_node(**node)
print("Ready at", cluster.address, flush=True)
time.sleep(1800)
"""


def test_local_results_come_in_order_and_a_death_is_explained():
    with Workers(2) as workers:
        assert list(workers.map(math.isqrt, (n * n for n in range(30)))) == list(range(30))
        assert set(workers.map(os.readlink, ["/proc/self"] * 4)).isdisjoint({str(os.getpid())})
        with pytest.raises(RobotStackError, match="fewer --jobs"):
            list(workers.map(os._exit, [1, 1]))


def test_a_started_job_runs_in_another_process_and_its_death_is_explained():
    with Workers() as workers:
        first, dying = workers.start(os.readlink, "/proc/self"), workers.start(os._exit, 1)
        assert first() != str(os.getpid())
        with pytest.raises(RobotStackError, match="A worker died"):
            dying()


def test_an_address_that_nobody_listens_on_is_refused():
    with socket.socket() as unused, pytest.raises(RobotStackError, match="No Ray cluster answers"):
        unused.bind(("127.0.0.1", 0)) or Workers.of(None, f"127.0.0.1:{unused.getsockname()[1]}")


class Cluster:
    def __init__(self, address, job):
        self.address, self.processes = address, job.children

    def busy_worker(self):
        def is_busy(process):
            try:
                return process.cmdline()[0].startswith("ray::_run_job")
            except (psutil.Error, IndexError):
                return False

        return next(filter(is_busy, self.processes()), None)

    @contextmanager
    def losing_a_worker(self):
        killer = threading.Thread(
            target=lambda: killed.append(wait_for(self.busy_worker).kill()), daemon=True
        )
        killed = []
        killer.start()
        yield
        assert killed


@pytest.fixture(scope="module")
def cluster():
    with (
        tempfile.TemporaryDirectory() as folder,
        pytest.MonkeyPatch.context() as patch,
    ):  # Short, for sockets.
        for name, value in (
            LOOPBACK | {"RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_TMPDIR": folder}
        ).items():
            patch.setenv(name, value)
        with background(Path(folder), sys.executable, "-c", TWO_NODES) as job:
            yield Cluster(job.says(r"Ready at (\S+)\n")[1], job)


@pytest.fixture
def study_copies(tmp_path):
    study = small_study(tmp_path / "local", "object-background", count=9, rate_hz=5)
    collect_in_process(study)
    return study, Study.open(shutil.copytree(study.root, tmp_path / "ray"))


def files_of(folder):
    found = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}
    assert found
    return found


@pytest.mark.slow
def test_ray_augments_exports_and_encodes_as_local_processes_do(cluster, study_copies, models):
    def on_both(*command):
        for study, flags in zip(study_copies, (("--jobs", 2), ("--ray", cluster.address)), strict=True):
            run(*COMMAND, *command, *flags, cwd=study.root)

    with cluster.losing_a_worker():
        on_both("augment", "viewpoint", ".", "--method", "plane", "--include-held-out")
    on_both("augment", "objects", ".", "--only", "0-1", "--keyframes", 1, "--include-held-out")
    on_both("export", ".", "out", "--format", "lerobot", "--only", "background=bare_table")
    on_both("audit", ".", "--image-encoder", models[0], "--text-encoder", models[1])
    assert len(study_copies[1].store.kept()) == 40
    for folder in ("episodes", "out", ".cache/features"):
        assert files_of(study_copies[0].root / folder) == files_of(study_copies[1].root / folder)
    listeners = [
        each for one in cluster.processes() for each in one.net_connections() if each.status == "LISTEN"
    ]
    assert sum(each.name() == "raylet" for each in cluster.processes()) == 2
    assert listeners
    assert [
        each
        for each in listeners
        if not ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:")).is_loopback
    ] == []


@pytest.mark.slow
def test_ray_reproduces_as_one_process_does(cli, cluster, tmp_path, monkeypatch):
    small = tiny()
    monkeypatch.setitem(catalogue._REPRODUCTIONS, "bridge", lambda: small)
    command = ("reproduce", "bridge", "--seed", 0, "--seed", 1, "--steps", 100, "--json", "--out")
    local = json.loads(cli(*command, tmp_path / "local", "--jobs", 1).out)
    with cluster.losing_a_worker():
        assert json.loads(cli(*command, tmp_path / "ray", "--ray", cluster.address).out) == local
    weights = [
        [path.read_bytes() for path in sorted((tmp_path / each).rglob("*.safetensors"))]
        for each in ("local", "ray")
    ]
    assert (len(weights[0]), weights[0]) == (4, weights[1])


@pytest.mark.slow
def test_ray_audits_datasets_as_one_process_does(cluster, tmp_path, models):
    sources = [
        rlds(tmp_path / name, list(map(steps, range(first, first + 20)))) for first, name in enumerate("ab")
    ]
    encoders = ("--image-encoder", models[0], "--text-encoder", models[1])
    for out, flags in {"local": ("--jobs", 1), "ray": ("--ray", cluster.address)}.items():
        run(*COMMAND, "audit-datasets", *sources, *encoders, "--out", out, *flags, cwd=tmp_path)
    assert files_of(tmp_path / "local") == files_of(tmp_path / "ray")
