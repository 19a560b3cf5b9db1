"""colcon builds the package, and upstream's `ros2 launch` runs it wherever that is installed."""

import importlib.util
import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest
from helpers import ROOT, StillPolicy, small_study
from running import background, is_alive, run

from robot_stack.policies.serving.server import serving

pytestmark = pytest.mark.e2e

KINDS = ("bringup", "collect", "correct", "evaluate", "serve")

# The repository's own launch/ folder would pass for the `launch` package.
needs_launch = pytest.mark.skipif(
    not importlib.util.find_spec("launch_ros"), reason="launch_ros is not installed"
)


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    run(
        Path(sys.executable).with_name("colcon"),
        "build",
        "--base-paths",
        ROOT / "ros2_ws" / "src",
        cwd=folder,
    )
    return folder / "install"


@pytest.fixture
def ros2(install, tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path / "ros-log"))
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    ros2 = shutil.which("ros2")
    assert ros2, "launch_ros is installed, but the ros2 command is not on PATH"
    return "bash", "-c", 'source "$0" && exec "$@"', install / "local_setup.bash", ros2


@pytest.fixture
def ros2_launch(ros2):
    return lambda kind, *arguments: (*ros2, "launch", "robot_stack_ros", f"{kind}.launch.py", *arguments)


def test_colcon_installs_the_package_and_its_launch_files(install):
    share = install / "robot_stack_ros" / "share"
    assert (share / "ament_index" / "resource_index" / "packages" / "robot_stack_ros").exists()
    assert sorted(path.name for path in (share / "robot_stack_ros" / "launch").iterdir()) == [
        f"{kind}.launch.py" for kind in KINDS
    ]
    assert list(install.rglob("robot_stack_ros/collector.py"))
    programs = {path.name for path in (install / "robot_stack_ros/lib/robot_stack_ros").iterdir()}
    assert programs == {"arm", "camera", "collector", "corrector", "evaluator", "sim", "teleop"}


@needs_launch
@pytest.mark.parametrize("kind", KINDS)
def test_every_argument_is_described(ros2_launch, kind):
    shown = run(*ros2_launch(kind, "--show-args"))
    assert ("'checkpoint'" if kind == "serve" else "'rig'") in shown
    assert "no description given" not in shown


@needs_launch
def test_bringup_runs_until_ctrl_c(ros2_launch, tmp_path):
    with background(tmp_path, *ros2_launch("bringup", "rig:=sim")) as job:
        job.says("Every node is connected")
        nodes = job.children()
        os.killpg(job.handle.pid, signal.SIGINT)
        assert job.wait() == 0
        assert not any(map(is_alive, nodes))
    has_tf = "robot_state_publisher is not installed" not in job.output
    assert job.output.count("process has finished cleanly") == len(nodes) == 4 + has_tf, job.output


@needs_launch
def test_ros2_run_starts_a_node_that_the_launch_left_out(ros2, ros2_launch, tmp_path):
    study = small_study(tmp_path / "study")
    arguments = (f"study:={study.root}", "auto:=true", "count:=1", "console:=false", "without:=camera_left")
    with background(tmp_path, *ros2_launch("collect", *arguments)) as job:
        words = shlex.split(job.says(r"with: ros2 (run .*)\n")[1])
        with background(tmp_path, *ros2, *words) as camera:
            assert job.wait() == 0, job.output + camera.output
    assert study.plan().done == 1


@needs_launch
def test_collect_ends_with_the_plan(ros2_launch, tmp_path):
    study = small_study(tmp_path / "a study")
    run(*ros2_launch("collect", f"study:={study.root}", "rig:=sim", "auto:=true", "count:=3"))
    assert study.plan().done == 3


@needs_launch
@pytest.mark.realtime
def test_collect_on_the_emulated_rig(ros2_launch, tmp_path):
    study = small_study(tmp_path / "study")
    run(*ros2_launch("collect", f"study:={study.root}", "rig:=emulated", "auto:=true", "count:=1"))
    assert [each.info.robot for each in study.store.demos()] == ["piper-emulated"]


@needs_launch
def test_evaluate_against_serve_keeps_the_policies_names_off_the_screen(ros2_launch, trained, tmp_path):
    with background(
        tmp_path, *ros2_launch("serve", f"checkpoint:={trained.paths.checkpoint('tiny')}", "port:=0")
    ) as job:
        url = job.says(r"ws://127\.0\.0\.1:\d+")[0]
        shown = run(*ros2_launch("evaluate", f"study:={trained.root}", "rig:=sim", f"policy:=far={url},tiny"))
        os.killpg(job.handle.pid, signal.SIGINT)
        assert job.wait() == 0
    assert "process has finished cleanly" in job.output
    assert sorted(each.info.trial.policy for each in trained.store.trials()) == ["far"] * 4 + ["tiny"] * 4
    logged = "".join(path.read_text() for path in (tmp_path / "ros-log").glob("*/*.log"))
    assert ("[server_2-" in logged, "[server_2-" in shown, "tiny" in shown) == (True, False, False)


@needs_launch
def test_correct_waits_for_the_operator_and_ends_at_ctrl_c(ros2_launch, tmp_path):
    study = small_study(tmp_path / "a study")
    with serving(StillPolicy(study)) as url:
        command = ros2_launch("correct", f"study:={study.root}", f"policy:=it={url}", "port:=0")
        with background(tmp_path, *command) as job:
            job.says("Rollout 1 of 10, for it")
            nodes = job.children()
            os.killpg(job.handle.pid, signal.SIGINT)
            assert job.wait() == 0
            assert not any(map(is_alive, nodes))
    assert job.output.count("process has finished cleanly") == len(nodes), job.output


@needs_launch
def test_a_dead_node_fails_the_launch(ros2_launch, tmp_path):
    with background(tmp_path, *ros2_launch("bringup")) as job:
        job.says("Every node is connected")
        job.node("arm").kill()
        assert job.wait() == 1
        assert not any(map(is_alive, job.seen))
    assert "The node arm ended" in job.output
