"""The tiers of docs/how-to/test.md, and the fixtures that several folders use."""

import json
import os
import re
import shutil
import signal
import sys
from dataclasses import dataclass

import pytest
from common import write_tiny_encoders
from helpers import LAB, ROOT, collect_in_process, small_study
from hypothesis import settings

from robot_stack.cli.main import main
from robot_stack.datasets.study import Study
from robot_stack.drivers.mujoco import gl
from robot_stack.drivers.rig_file import load_rig

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

NOT_QUICK = ("heavy", "e2e", "slow")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the tests that load no torch, GL or ROS")


def pytest_configure(config):
    if config.option.quick:
        config.option.markexpr = " and ".join(f"not {marker}" for marker in NOT_QUICK)
        refusals = str(ROOT / "tests" / "support" / "too_heavy")
        sys.path.insert(0, refusals)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [refusals, os.environ.get("PYTHONPATH")]))


def pytest_collection(session):
    if not session.config.option.quick:
        import rclpy
        import torch  # noqa: F401 (before the simulator, for the reason in robot_stack.drivers.mujoco.bindings)

        # This loads Fast DDS before pyrealsense2, for the reason in robot_stack.workflows.doctor.cameras.
        rclpy.get_rmw_implementation_identifier()


def pytest_ignore_collect(collection_path, config):
    """A file that is marked as a whole may import anything, so the quick tier does not load it."""
    if config.option.quick and collection_path.match("test_*.py"):
        marked = rf"^pytestmark = .*mark\.({'|'.join(NOT_QUICK)})\b"
        return bool(re.search(marked, collection_path.read_text(), re.MULTILINE)) or None
    return None


def pytest_itemcollected(item):
    """A test that uses a trained checkpoint or an encoder is heavy, and one in real time is end-to-end."""
    if {"_trained", "_with_wrist", "models"} & set(item.fixturenames):
        item.add_marker("heavy")
    if item.get_closest_marker("realtime") and not item.get_closest_marker("slow"):
        item.add_marker("e2e")


@pytest.fixture(scope="session", autouse=True)
def _one_probe(request):
    """Each command would spend a second on finding the back end again."""
    if not request.config.option.quick:
        os.environ["MUJOCO_GL"] = gl.find_backend()


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["robot-stack", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Result(ended.value.code, *capsys.readouterr())

    before = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, before)


@pytest.fixture
def study(tmp_path):
    """The `viewpoint` template, untouched."""
    return Study.create(tmp_path / "study")


@pytest.fixture(scope="session")
def _trained(tmp_path_factory):
    from robot_stack.policies.small.train_config import TrainConfig
    from robot_stack.policies.small.training import train

    study = small_study(tmp_path_factory.mktemp("trained") / "study")
    collect_in_process(study)
    train(study, "tiny", TrainConfig(steps=60), study.store.demos())
    return study


@pytest.fixture
def trained(_trained, tmp_path):
    """A study with two demos a cell and a briefly trained checkpoint, `tiny`."""
    return Study.open(shutil.copytree(_trained.root, tmp_path / "trained"))


@pytest.fixture(scope="session")
def _with_wrist(tmp_path_factory):
    images = {"main": "{viewpoint}", "wrist": "hand"}
    study = small_study(tmp_path_factory.mktemp("wrist") / "study", count=1, images=images)
    places = {"left": [0.62, 0.42, 0.42], "right": [0.62, -0.42, 0.42]}
    cameras = {name: {"position_m": place} for name, place in places.items()} | {"hand": {"mount": "wrist"}}
    cameras = {name: each | {"driver": "sim", "width": 96, "height": 72} for name, each in cameras.items()}
    (study.root / "rig.yaml").write_text(json.dumps({"arm": {"driver": "sim"}, "cameras": cameras}))
    collect_in_process(study, rig=load_rig(str(study.root / "rig.yaml")))
    return study


@pytest.fixture
def with_wrist(_with_wrist, tmp_path):
    """A study with one demo a cell, whose slot `wrist` shows the camera `hand`. It holds its `rig.yaml`."""
    return Study.open(shutil.copytree(_with_wrist.root, tmp_path / "with-wrist"))


@pytest.fixture
def links(tmp_path, monkeypatch):
    """Makes `ip` and `ethtool` show only made-up CAN interfaces, which it sets and reads."""
    store = tmp_path / "links.json"
    monkeypatch.setenv("FAKE_LINKS", str(store))
    monkeypatch.setenv("PATH", f"{LAB}:{os.environ['PATH']}")

    def links(*new):
        if new:
            store.write_text(
                json.dumps([{"up": True, "bitrate": 10**6, "port": "1-2:1.0"} | each for each in new])
            )
        return json.loads(store.read_text())

    store.write_text("[]")
    return links


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Folders with a tiny DINOv2 and a tiny CLIP, of random weights."""
    return write_tiny_encoders(tmp_path_factory.mktemp("encoders"))


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path_factory, monkeypatch):
    """No test reads or writes what is kept about a real arm of this machine."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
