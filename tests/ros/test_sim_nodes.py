"""The nodes, as real processes over real DDS."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext

import pytest
from helpers import ROOT, edit, evaluate_in_process, small_study, streams_of
from running import COMMAND, background, busy_cores, is_alive, run, wait_for

from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.small.checkpoint import load_checkpoint
from robot_stack.runtime.launch.planning import plan_bringup
from robot_stack.runtime.launch.processes import graph_of, ros_environment

pytestmark = pytest.mark.e2e


def collecting(study, tmp_path):
    return background(tmp_path, *COMMAND, "collect", study.root, "--rig", "sim", "--auto")


@pytest.mark.parametrize("load", [nullcontext, busy_cores])
def test_one_seed_gives_the_same_bytes_directly_and_over_ros(trained, tmp_path, load):
    evaluate_in_process(trained, tiny=load_checkpoint(trained.paths.checkpoint("tiny")))
    study = small_study(tmp_path / "over_ros")
    shutil.copytree(trained.paths.checkpoint("tiny"), study.paths.checkpoint("tiny"))
    with load():
        run(*COMMAND, "collect", study.root, "--rig", "sim", "--auto")
        run(*COMMAND, "evaluate", study.root, "--rig", "sim", "--policy", "tiny")
    assert streams_of(study.paths.episodes) == streams_of(trained.paths.episodes)
    assert streams_of(study.paths.trials) == streams_of(trained.paths.trials)


def test_ctrl_c_stops_every_node_cleanly_and_a_second_collector_is_refused(cli, study, tmp_path):
    with collecting(study, tmp_path) as job:
        job.until(study.store.demos)
        nodes = job.children()
        second = cli("collect", study.root, "--rig", "sim", "--auto")
        os.killpg(job.handle.pid, signal.SIGINT)
        assert job.wait() == 130
        assert (len(nodes), any(map(is_alive, nodes))) == (6, False)
    assert (second.status, "Another `collect`" in second.err) == (1, True)
    logs = [path.read_text() for path in (study.paths.node_logs / "collect").glob("*.log")]
    assert not any("Traceback" in text or "Error" in text for text in [job.output, *logs])
    assert list(study.paths.drafts.iterdir()) == []
    assert all(each.info.outcome == "success" for each in study.store.demos())


def test_a_frozen_node_is_named_when_the_tick_times_out(study, tmp_path):
    with collecting(study, tmp_path) as job:
        job.until(study.store.demos)
        job.node("camera_left").suspend()
        assert job.wait() == 1
        assert not any(map(is_alive, job.seen))
    assert "in vain for the node camera_left" in job.output


def test_the_nodes_do_not_outlive_a_killed_command(trained, tmp_path):
    study = edit(trained, trials_per_cell=500)
    with background(tmp_path, *COMMAND, "evaluate", study.root, "--rig", "sim", "--policy", "tiny") as job:
        job.until(study.store.trials)
        nodes = job.children()
        job.handle.kill()
        assert len(nodes) == 7
        wait_for(lambda: not any(map(is_alive, nodes)), timeout_s=60)


def test_a_users_node_sees_the_public_topics_and_drives_the_collector(study, tmp_path):
    command = (*COMMAND, "collect", study.root, "--rig", "sim")
    with background(tmp_path, *command, stdin=subprocess.PIPE) as job, job.handle.stdin:
        namespace, domain = job.says(r"under (\S+) on ROS_DOMAIN_ID=(\d+)").groups()
        peer = run(
            sys.executable, ROOT / "tests/support/ros_peer.py", namespace, env=ros_environment(int(domain))
        )
        job.says("Kept object=tissue_bag")
    found = json.loads(peer)
    assert found["replies"] == [False, True, True]
    assert (found["joints"][-1], found["jpeg"], found["width"], found["guard"]) == (
        "gripper",
        "ffd8",
        320,
        "ok",
    )
    assert found["travel_before_start"] < 1e-3
    assert "/joint_states" not in found["topics"]
    ours = {name.removeprefix(f"{namespace}/") for name in found["topics"] if name.startswith(namespace)}
    public = {
        name.replace("left", "NAME").replace("right", "NAME") for name in ours if "_internal/" not in name
    }
    assert [name for name in public if f"`{name}`" not in (ROOT / "docs/reference/ros.md").read_text()] == []
    assert [each.info.outcome for each in Study.open(study.root).store.demos()] == ["failure"]


def test_a_simulation_stays_on_this_machine_and_off_the_labs_domain(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "220")
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
    monkeypatch.setenv("ROS_STATIC_PEERS", "robot.invalid")
    runs = [plan_bringup(SIM_RIG) for _ in range(200)]
    assert not {0, 220} & {each.domain_id for each in runs}
    assert len({each.namespace for each in runs}) == 200
    environment = graph_of(runs[0]).environment
    assert (environment["ROS_AUTOMATIC_DISCOVERY_RANGE"], environment.get("ROS_STATIC_PEERS")) == (
        "LOCALHOST",
        None,
    )
