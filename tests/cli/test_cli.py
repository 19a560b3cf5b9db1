import pkgutil
import re
import shlex
import sys

import pytest
import typer
from helpers import ROOT, replace_text
from running import run

from robot_stack.cli.main import app
from robot_stack.core import extras
from robot_stack.design.spec import AutoBridge, Factor, QualityLimits, StudySpec
from robot_stack.design.task import Task
from robot_stack.design.tasks.pick_and_place import PickAndPlace, SceneLayout
from robot_stack.drivers import table
from robot_stack.drivers.rig_file import RigFile
from robot_stack.robot.config.emulation import EmulatedCamera, EmulationSpec, InjectedFault
from robot_stack.robot.config.teleop import PedalSpec


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("plan nowhere", "There is no folder nowhere"),
        ("audit .", "has no study.yaml"),
        ("report study/study.yaml", "is a file of settings"),
        ("power 0.5 0.5", "not two different rates"),
        ("mark study 3", "No episode is"),
        ("score study --rater automatic", "cannot name a rater"),
        ("init study", "already holds a study"),
        ("init study/study.yaml/new", "a file is in the way"),
        ("init new --template viewpont", "did you mean 'viewpoint'?"),
        ("collect study --rig simm --auto", "There is no rig 'simm'"),
        ("bridge study --hold-out viewpoint=lft", "did you mean 'left'?"),
        ("bridge study --hold-out viewpoint", "as in object=cup"),
        ("bridge study --new-value objekt=cup", "did you mean 'object'?"),
        ("bridge study --new-value object=snack_bag", "in a base cell already"),
        ("bridge study --new-value object=spunge", "very like 'sponge'"),
        ("bridge study --target-nmi nan", "from 0 to 1"),
        ("bridge study --task object", "are for a table"),
        ("audit study --by sittng", "did you mean 'sitting'?"),
        ("audit study/study.yaml", "give the study's folder"),
        pytest.param("train study --name empty", "no demos to train on", marks=pytest.mark.heavy),
        pytest.param("train study --name ../out", "cannot name a policy", marks=pytest.mark.heavy),
        ("serve nowhere", "is not a checkpoint"),
        ("evaluate study --rig sim --policy absent", "has no checkpoint 'absent'"),
        ("evaluate study --rig sim --policy ws://127.0.0.1:1", "has no name"),
        ("evaluate study --rig sim --policy a=localhost", "not a server's address"),
        ("evaluate study --rig sim --policy a --policy a", "twice"),
        ("evaluate study --rig sim --policy a --manifest b=m.json", "unknown policy 'b'"),
        ("replay nowhere.h5 --rig sim", "There is no file nowhere.h5"),
        ("replay study/study.yaml --rig sim --speed nan", "from 0.1 to 1"),
        ("calibrate hand-eye lfet --rig emulated", "did you mean 'left'?"),
        ("calibrate latency left --rig sim", "needs a PIPER"),
        ("calibrate intrinsics left --rig sim --out a.yaml", "is no device"),
        ("doctor --policy localhost", "not a server's address"),
        ("init caf\udce9", "not valid text"),
        ("demo --out study --seed 4", "choose another --out"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, study, monkeypatch, line, expected):
    monkeypatch.chdir(study.root.parent)
    result = cli(*shlex.split(line))
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert expected in result.err


def test_a_viewpoint_with_no_camera_is_refused_before_any_node_starts(cli, study):
    replace_text(study, "left", "above")
    result = cli("collect", study.root, "--rig", "sim", "--auto")
    assert (result.status, "camera named 'above'" in result.err, study.paths.node_logs.exists()) == (
        2,
        True,
        False,
    )


def test_a_missing_extra_is_answered_with_the_install_command(cli, study, monkeypatch):
    monkeypatch.setattr(extras, "installed", lambda extra: extra != "policy")
    result = cli("train", study.root, "--name", "a")
    assert (result.status, 'pip install ".[policy]"' in result.err) == (1, True)


def test_help_loads_no_heavy_library():
    loaded = run(sys.executable, "-c", "import sys, robot_stack.cli.main; print(*sys.modules)").split()
    assert not {"numpy", "pydantic", "rich", "yaml"} & set(loaded)


def test_planning_and_reports_load_no_extra(trained):
    program = """
import contextlib, sys
from robot_stack.cli.main import app
for command in ("plan", "audit", "bridge", "report"):
    app([command, sys.argv[1]], standalone_mode=False)
print(*sys.modules)
"""
    assert not {"torch", "mujoco", "rclpy"} & set(run(sys.executable, "-c", program, trained.root).split())


def test_the_api_page_lists_exactly_the_commands_and_flags():
    rows = re.findall(
        r"^\| `([a-z-]+(?: [a-z][a-z-]+)?)([^`]*)` \|", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE
    )
    commands = dict(typer.main.get_command(app).commands)
    for group in ("augment", "calibrate", "episodes"):
        commands |= {f"{group} {name}": each for name, each in commands.pop(group).commands.items()}
    board = "--board --dictionary --square-mm --marker-mm"
    scope = "--only --include-held-out --preview --jobs --ray --json"
    documented = {
        name: set(re.findall(r"--[a-z-]+", usage.replace("BOARD", board).replace("SCOPE", scope)))
        for name, usage in rows
        if name in commands
    }
    assert documented == {
        name: {flag for each in command.params for flag in each.opts if flag.startswith("--")} - {"--picture"}
        for name, command in commands.items()
        if not command.hidden
    }


DRIVERS = [
    pkgutil.resolve_name(each)
    for kinds in (table.ARMS, table.CAMERAS, table.TELEOP)
    for each in kinds.values()
]


@pytest.mark.parametrize(
    ("page", "models"),
    [
        (
            "reference/study.md",
            [StudySpec, PickAndPlace, Task, Factor, SceneLayout, QualityLimits, AutoBridge],
        ),
        ("reference/rig.md", [RigFile, *DRIVERS, PedalSpec, EmulationSpec, EmulatedCamera, InjectedFault]),
    ],
)
def test_every_key_is_documented_with_its_default(page, models):
    rows = re.findall(
        r"^\| `(?:[\w.]+\.)?(\w+)` \| *(.*?) *\|", (ROOT / "docs" / page).read_text(), re.MULTILINE
    )
    for model in models:
        for key, field in model.model_fields.items():
            default = field.get_default(call_default_factory=True, validated_data={})
            default = list(default) if isinstance(default, tuple) else default
            default = (
                str(default).lower() if isinstance(default, bool) else getattr(default, "driver", default)
            )
            is_empty = default in (None, [], {}, "")
            shown = "required" if field.is_required() else "none" if is_empty else f"`{default}`"
            assert (key, "see below" if key == "quality" else shown) in rows
