import json
import os
import re
import signal
import sys
from functools import partial

import PIL.Image
import pytest
from helpers import ROOT, collect_in_process, evaluate_in_process, small_study
from running import COMMAND, background, run

from robot_stack.core.errors import RobotStackError
from robot_stack.core.workers import Workers
from robot_stack.policies.loading import load_policy

pytestmark = pytest.mark.heavy


def policies(folder):
    return json.loads((folder / "reports" / "report.json").read_text())["policies"]


def shorten_the_bridge(study):
    log = study.root / "log.jsonl"
    assert log.read_text().count('"count":20') == 2
    log.write_text(re.sub(r',"crc32":\d+', "", log.read_text().replace('"count":20', '"count":3')))


def assert_is_finished(study):
    assert {name: each["ood"]["n"] for name, each in policies(study.root).items()} == {
        "baseline": 2,
        "blind": 2,
        "bridge": 2,
    }
    baseline, bridge = (
        json.loads((study.paths.checkpoint(name) / "manifest.json").read_text())
        for name in ("baseline", "bridge")
    )
    assert (len(baseline["episodes"]), len(bridge["episodes"])) == (2, 8)
    assert (baseline["recipe"], bridge["recipe"]["steps"]) == (bridge["recipe"], 20)
    with PIL.Image.open(study.paths.reports / "demo.gif") as animation:
        assert animation.is_animated


def test_the_demo_resumes_at_the_stage_where_it_stopped(cli, tmp_path, monkeypatch):
    """The sessions and the training run in this process, which gives the same bytes as the nodes."""

    def collect(study, rig, *, auto, count, listener):
        if study.plan().total > 8:
            raise RobotStackError("Stopped before the bridge.")
        if count is None or study.plan().done < count:
            collect_in_process(study, count)

    def evaluate(study, rig, names, *, listener):
        evaluate_in_process(study, **{name: load_policy(study.paths.checkpoint(name)) for name in names})

    monkeypatch.setattr("robot_stack.workflows.demo.collect", collect)
    monkeypatch.setattr("robot_stack.workflows.demo.evaluate", evaluate)
    monkeypatch.setattr(Workers, "start", lambda self, job, item: partial(job, item))
    study = small_study(tmp_path / "demo", count=1, rate_hz=5, trial_limit_s=1)
    assert "Stopped before the bridge" in cli("demo", "--out", study.root, "--steps", 20).err
    stored = {path: path.stat().st_mtime_ns for path in study.root.rglob("*.h5")}
    shorten_the_bridge(study)
    assert "report.html" in cli("demo", "--out", study.root).out
    assert_is_finished(study)
    assert stored.items() < {path: path.stat().st_mtime_ns for path in study.root.rglob("*.h5")}.items()


@pytest.mark.e2e
def test_a_small_demo_survives_an_interruption_and_then_has_nothing_left_to_do(tmp_path):
    study = small_study(tmp_path / "demo", count=1, rate_hz=5)
    demo = (*COMMAND, "demo", "--out", study.root)
    with background(tmp_path, *demo, "--steps", 20) as job:
        job.until(lambda: len(study.store.demos()) > 2)
        os.killpg(job.handle.pid, signal.SIGINT)
        assert job.wait() == 130
    shorten_the_bridge(study)
    run(*demo)
    assert_is_finished(study)

    stored = {path: path.stat().st_mtime_ns for path in study.root.rglob("*.h5")}
    assert "report.html" in run(*demo)
    assert {path: path.stat().st_mtime_ns for path in study.root.rglob("*.h5")} == stored


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_whole_demo_outside_the_checkout(tmp_path, source):
    """The git install takes the last commit, not the working tree."""
    import torch

    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    url = next(tmp_path.glob("*.whl")).as_uri() if source == "wheel" else f"git+file://localhost{ROOT}"
    clean = {
        key: value for key, value in os.environ.items() if "ROS" not in key and not key.endswith("_PATH")
    }
    clean.pop("PYTHONPATH", None)
    options = {"cwd": tmp_path, "env": clean, "timeout_s": 1800}
    run(sys.executable, "-m", "venv", "env", **options)
    run(
        "env/bin/pip",
        "install",
        f"torch=={torch.__version__}",
        f"robot-stack[ros,sim,policy] @ {url}",
        **options,
    )
    assert len(list((tmp_path / "env/share/robot_stack_ros/launch").glob("*.launch.py"))) == 5
    run("env/bin/robot-stack", "demo", **options)

    found = policies(tmp_path / "demo-study")
    assert found["baseline"]["ood"]["shortcut"] >= 0.8
    assert found["bridge"]["ood"]["shortcut"] <= 0.1
    assert (tmp_path / "demo-study/reports/demo.gif").stat().st_size < 10**6


def test_the_demo_leaves_a_users_own_study_alone(cli, trained):
    result = cli("demo", "--out", trained.root)
    assert (result.status, "choose another --out" in result.err, trained.plan().total) == (2, True, 4)
