"""Follows docs/how-to/extend.md in a copy of the package: one new module, and one line in a table."""

import os
import re
import shutil
import sys

import numpy as np
import pytest
import yaml
from helpers import ROOT, write_rig
from running import COMMAND, run

from robot_stack.core.images import encode_jpeg
from robot_stack.datasets.study import Study

PAGE = (ROOT / "docs/how-to/extend.md").read_text()


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    shutil.copytree(
        ROOT / "robot_stack", folder / "robot_stack", ignore=shutil.ignore_patterns("__pycache__")
    )
    return folder


def extend(checkout, path, source, table_path, table, line):
    """Gives the environment in which the changed copy runs."""
    (checkout / path).write_text(source)
    assert len(line.splitlines()) == 1
    text, count = re.subn(
        rf"^({table}\b.* = {{\n)", rf"\1{line}", (checkout / table_path).read_text(), flags=re.M
    )
    assert count == 1
    (checkout / table_path).write_text(text)
    paths = os.pathsep.join(filter(None, [str(checkout), os.environ.get("PYTHONPATH")]))
    return {"cwd": checkout, "env": {**os.environ, "PYTHONPATH": paths}}


def follow(checkout, heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    source, line = re.findall(r"```python\n(.*?)```", section, re.S)
    path = re.search(r"Save it as\s+`(.*?)`", section)[1]
    table, table_path = re.search(r"Add this line to `(\w+)` in `(.*?)`", section).groups()
    return extend(checkout, path, source, table_path, table, line)


@pytest.mark.e2e
def test_the_camera_driver_is_recorded_by_the_nodes(checkout, study, tmp_path):
    options = follow(checkout, "A camera driver")
    jpeg = encode_jpeg(np.full((48, 64, 3), (200, 40, 90), np.uint8))
    (tmp_path / "newest.jpg").write_bytes(jpeg)
    rig = write_rig(tmp_path / "rig.yaml", **yaml.safe_load(re.search(r"`left: (.*?)`", PAGE)[1]))
    run(*COMMAND, "collect", study.root, "--rig", rig, "--auto", "--count", 1, **options)
    (demo,) = study.store.demos()
    assert len(demo.frame_stamps_ns("left")) > 10
    assert next(demo.images("left", [5])).mean(axis=(0, 1)) == pytest.approx([200, 40, 90], abs=3)


def test_the_importer_reads_a_folder_of_episodes(checkout, tmp_path):
    options = follow(checkout, "An importer")
    (tmp_path / "source").mkdir()
    actions = np.random.default_rng(0).normal(size=(2, 12, 5))
    for number, words in enumerate(["open the drawer", "fold the towel"]):
        images = np.full((12, 24, 32, 3), (200, 40, 90), np.uint8)
        arrays = {"state": actions[number] / 2, "action": actions[number], "image": images}
        np.savez(tmp_path / "source" / f"episode_{number}.npz", instruction=words, **arrays)
    run(*COMMAND, "import", tmp_path / "source", tmp_path / "study", **options)
    demos = Study.open(tmp_path / "study").store.demos()
    assert [each.info.instruction for each in demos] == ["open the drawer", "fold the towel"]
    assert np.array([each.commands().values for each in demos]) == pytest.approx(actions)
    assert next(demos[0].images("main", [0])).mean(axis=(0, 1)) == pytest.approx([200, 40, 90], abs=3)


WAVING = """
from robot_stack.design.spec import StudySpec
from robot_stack.design.task import Task


class Wave(StudySpec):
    greeting: str

    def find_task(self, cell):
        return Task(instructions=[f"wave {{side}} and say {self.greeting}"], set_up="Clear the table.")
"""
RECORD_ONE = """
import sys
from pathlib import Path
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.operator_input import OperatorInput
from robot_stack.runtime.launch.in_process import run_in_process
from robot_stack.runtime.sessions.collection import CollectionSession

session = CollectionSession(SessionContext(Study.open(Path(sys.argv[1])), SIM_RIG, "simulated"), auto=False)
print(session.set_up)
keys = ([] if step % 20 else ["go"] for step in range(200))
run_in_process(session, SIM_RIG, 10, operator=lambda sequencer: OperatorInput(next(keys)))
"""


@pytest.mark.heavy
def test_a_task_with_no_scene_is_planned_collected_and_audited(checkout, tmp_path):
    line = '    "wave": "robot_stack.design.tasks.wave:Wave",\n'
    tasks = "robot_stack/design/tasks"
    options = extend(checkout, f"{tasks}/wave.py", WAVING, f"{tasks}/__init__.py", "TASKS", line)
    factors = {"side": {"kind": "task", "values": ["up"]}, "view": {"kind": "nuisance", "values": ["left"]}}
    cells = [{"factors": {"side": "up", "view": "left"}, "count": 1}]
    (folder := tmp_path / "study").mkdir()
    content = {"factors": factors, "camera_factor": "view", "cells": cells, "greeting": "hello"}
    (folder / "study.yaml").write_text(yaml.safe_dump(content))
    assert "wave up and say hello" in run(*COMMAND, "plan", folder, **options)
    assert run(sys.executable, "-c", RECORD_ONE, folder, **options) == "Clear the table.\n"
    assert '"outcome": "success"' in run(*COMMAND, "episodes", "list", folder, "--json", **options)
    assert '"demos": 1' in run(*COMMAND, "audit", folder, "--json", **options)
