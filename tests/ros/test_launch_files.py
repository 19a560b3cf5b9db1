"""Each launch file's arguments, and the processes that it would start. This needs no ROS 2 installation.

`launch`'s actions are replaced by records of their arguments. test_launch.py uses the real ones.
"""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml
from helpers import ROOT, StillPolicy, write_piper_rig
from ros_programs import install_programs

from robot_stack.core.errors import InputError
from robot_stack.drivers.rig_file import load_rig
from robot_stack.policies.serving.server import serving
from robot_stack.runtime.launch.parameters import parameters_of
from robot_stack.runtime.launch.planning import plan_bringup
from robot_stack.runtime.launch.processes import graph_of
from robot_stack.runtime.launch.run import Run
from robot_stack_ros import graphs

pytestmark = pytest.mark.heavy

RIG_NODES = ["sim", "camera_left", "camera_right"]
REFERENCE = (ROOT / "docs/reference/ros.md").read_text()


@pytest.fixture
def ask(cli):
    def ask(kind, values):
        answer = cli("_graph", kind, json.dumps(values))
        if answer.status:
            raise RuntimeError(answer.err)
        return json.loads(answer.out)

    return ask


@pytest.fixture
def load(ask, tmp_path, monkeypatch):
    """Gives a launch file's declared arguments, and the action that starts its processes."""
    launch = mock.Mock(LaunchDescription=list)
    launch.ExecuteProcess = launch.LogInfo = launch.OpaqueFunction = launch.Shutdown = SimpleNamespace
    launch.logging.launch_config.log_dir = str(tmp_path)
    launch.DeclareLaunchArgument = lambda name, **details: SimpleNamespace(name=name, **details)
    monkeypatch.setattr(graphs, "ask_for_graph", ask)
    install_programs(tmp_path, monkeypatch)

    def load(kind):
        with mock.patch.dict(sys.modules, {"launch": launch, "launch.actions": launch}):
            sys.modules.pop("robot_stack_ros.launching", None)
            file = runpy.run_path(str(ROOT / f"launch/{kind}.launch.py"))
        *arguments, start = file["generate_launch_description"]()
        return arguments, start

    return load


@pytest.fixture
def launch(load):
    """Gives the processes that a launch file would start, by name, and what it would print."""

    def launch(kind, **given):
        arguments, start = load(kind)
        values = {each.name: str(given.pop(each.name, None) or each.default_value) for each in arguments}
        assert not given
        actions = start.function(SimpleNamespace(launch_configurations=values))
        said = "\n".join(each.msg for each in actions if hasattr(each, "msg"))
        return {each.name: each for each in actions if hasattr(each, "cmd")}, said

    return launch


def run_of(process):
    return Run.model_validate_json(process.cmd[-1])


def end(process, status):
    return process.on_exit(SimpleNamespace(returncode=status), SimpleNamespace(is_shutdown=False))


@pytest.mark.parametrize("file", sorted(path.name for path in (ROOT / "launch").glob("*.launch.py")))
def test_every_argument_is_described_and_documented(load, file):
    row = next(line for line in REFERENCE.splitlines() if line.startswith(f"| `{file}`"))
    arguments, _ = load(file.removesuffix(".launch.py"))
    assert [each.name for each in arguments if not each.description or f"`{each.name}`" not in row] == []


def test_bringup_says_once_what_is_not_installed_and_goes_on(launch):
    processes, said = launch("bringup", rviz="true")
    assert list(processes) == [*RIG_NODES, "arm"]
    assert (said.count("robot_state_publisher is not"), said.count("rviz2 is not installed")) == (1, 1)
    assert "rviz" not in launch("bringup")[1]
    with pytest.raises(RuntimeError, match="The node arm ended with status 1"):
        end(processes["arm"], 1)


def test_rviz_gets_a_view_of_this_runs_topics_and_may_be_closed(launch, tmp_path, monkeypatch):
    install_programs(tmp_path, monkeypatch, "robot_state_publisher", "rviz2")
    assert list(launch("bringup")[0])[-2:] == ["arm", "robot_state_publisher"]
    processes, said = launch("bringup", rviz="true")
    rviz, arm = processes["rviz2"], processes["arm"]
    assert ("not installed" in said, rviz.env) == (False, arm.env)
    assert "the run goes on" in end(rviz, 0)[0].msg
    view = yaml.safe_load(Path(rviz.cmd[rviz.cmd.index("-d") + 1]).read_text())
    displays = view["Visualization Manager"]["Displays"]
    topics = [value["Value"] for each in displays for key, value in each.items() if key.endswith("Topic")]
    names = [name.removeprefix(f"{run_of(arm).namespace}/") for name in topics]
    assert len(names) == 5
    assert all(f"`{name.replace('left', 'NAME').replace('right', 'NAME')}`" in REFERENCE for name in names)


def test_collect_passes_its_arguments_on_and_ends_with_the_collector(launch, study):
    processes, _ = launch("collect", study=study.root, rig="emulated", auto="true", count=3, port="0")
    assert list(processes) == [*RIG_NODES, "teleop", "collector", "arm", "console"]
    run = run_of(processes["collector"])
    assert (run.collection.auto, run.collection.count, run.console.port) == (True, 3, 0)
    assert end(processes["collector"], 0)[0].reason == "collector has finished"
    assert parameters_of(run, "collector")["study"] == str(study.root)
    assert parameters_of(run, "teleop")["driver"] == "leader"
    with pytest.raises(RuntimeError, match="count:=few is not a count"):
        launch("collect", study=study.root, count="few")


def test_correct_passes_its_arguments_on(launch, study):
    with serving(StillPolicy(study)) as url:
        given = {"policy": f"it={url}", "rollouts": 2, "only": "viewpoint=left", "console": "false"}
        processes, _ = launch("correct", study=study.root, **given)
    assert list(processes) == [*RIG_NODES, "corrector", "arm"]
    job = run_of(processes["corrector"]).corrections
    assert (job.policy.url, job.rollouts, job.only) == (url, 2, ({"viewpoint": "left"},))


def test_a_blind_evaluation_names_no_policy(launch, trained):
    with serving(StillPolicy(trained)) as url:
        processes, said = launch("evaluate", study=trained.root, policy=f"far={url},tiny", console="false")
    assert list(processes) == ["server_2", *RIG_NODES, "evaluator", "arm"]
    assert "tiny" not in said + str(parameters_of(run_of(processes["evaluator"]), "evaluator"))
    with pytest.raises(RuntimeError, match=r"^A policy's server ended"):
        end(processes["server_2"], 1)


def test_serve_starts_only_the_server(launch, tmp_path):
    (server,) = launch("serve", checkpoint=tmp_path, port=9000)[0].values()
    assert server.cmd[3:] == ["serve", str(tmp_path), "--host", "127.0.0.1", "--port", "9000"]


def test_a_node_that_is_left_out_joins_the_same_run(launch, ask, tmp_path):
    processes, said = launch("bringup", without="camera_left")
    file = str(tmp_path / "camera_left.json")
    assert ("camera_left" in processes, f"camera left --join {file}" in said) == (False, True)
    graph = ask("node", {"node": "camera_left", "join": file})
    assert [each["command"][-2:] for each in graph["processes"]] == [
        ["camera_left", processes["arm"].cmd[-1]]
    ]
    assert graph["environment"]["ROS_DOMAIN_ID"] == processes["arm"].env["ROS_DOMAIN_ID"]
    with pytest.raises(RuntimeError, match="not a launch's file for arm"):
        ask("node", {"node": "arm", "join": file})
    with pytest.raises(RuntimeError, match="unknown node 'left'"):
        launch("bringup", without="left")


def test_only_a_device_of_a_physical_rig_runs_alone(ask, tmp_path):
    rig = str(write_piper_rig(tmp_path / "rig.yaml", emulation=False))
    (camera,) = ask("node", {"node": "camera_left", "rig": rig, "join": ""})["processes"]
    assert Run.model_validate_json(camera["command"][-1]).namespace == "/robot_stack"
    for node, its_rig in (("collector", rig), ("arm", "sim")):
        with pytest.raises(RuntimeError, match=f"give without:={node}"):
            ask("node", {"node": node, "rig": its_rig, "join": ""})


@pytest.mark.parametrize(
    ("distro", "rig", "settings", "notice"),
    [
        ("jazzy", {}, (None, None), "=0"),
        ("humble", {}, (None, "1"), "=0"),
        (
            "jazzy",
            {"ros_peers": ["a.invalid", "b.invalid"]},
            ("a.invalid;b.invalid", None),
            "Any program on a",
        ),
        ("humble", {"ros_peers": ["a.invalid"]}, (None, "0"), "Every PC on this network can"),
        ("jazzy", {"ros_peers": ["a.invalid"], "emulation": None}, (None, None), "ignores ros_peers"),
        ("humble", {"ros_peers": ["a.invalid"], "emulation": None}, (None, "1"), "ignores ros_peers"),
    ],
)
def test_only_a_physical_rigs_file_lets_a_second_pc_in(
    tmp_path, links, monkeypatch, distro, rig, settings, notice
):
    """No process starts, so nothing is sent."""
    links({"name": "made_up0"})
    for name, value in {"ROS_DISTRO": distro, "ROS_DOMAIN_ID": "0", "ROS_STATIC_PEERS": "c.invalid"}.items():
        monkeypatch.setenv(name, value)
    path = write_piper_rig(tmp_path / "rig.yaml", **{"emulation": False, **rig})
    graph = graph_of(plan_bringup(load_rig(str(path))))
    assert tuple(map(graph.environment.get, ("ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY"))) == settings
    assert (graph.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"], notice in graph.notice) == ("LOCALHOST", True)


@pytest.mark.parametrize(
    "peer", ["", "192.0.2.0/24", "a.invalid;b.invalid", "192.0.2.300", "239.255.0.1", "0.0.0.0"]
)
def test_a_peer_is_one_pc(tmp_path, peer):
    with pytest.raises(InputError, match="is not one PC"):
        load_rig(str(write_piper_rig(tmp_path / "rig.yaml", ros_peers=[peer])))
