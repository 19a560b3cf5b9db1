"""From a colleague's dataset to a recorded bridge, with no key written by hand."""

import json
import tempfile

import pytest
from foreign import aloha
from helpers import edit
from motions import act_out, lab_rig

from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.inferred_spec import DemoLabels, infer_spec
from robot_stack.design.spec import Design
from robot_stack.drivers.piper.spec import PiperArmSpec
from robot_stack.runtime.launch.planning import plan_collection
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.workflows import rehearsal

pytestmark = pytest.mark.heavy

TAGS = """episode,object,room,instruction
0,cup,lab,Pick up the cup
1,cup,lab,grab the cup
2,red_pen,hall,Pick up the red pen
"""


@pytest.fixture
def imported(cli, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))

    def imported(*options, **more):
        for seed in range(3):
            aloha(tmp_path / f"source/episode_{seed}.hdf5", seed, **more)
        (tmp_path / "tags.csv").write_text(TAGS)
        options = "--tags", tmp_path / "tags.csv", "--rate", 10, *options
        assert cli("import", tmp_path / "source", tmp_path / "study", *options).status == 0
        return Study.open(tmp_path / "study")

    return imported


def files_of(study):
    files = (path for path in study.root.rglob("*") if path.is_file() and ".cache" not in path.parts)
    return {path: path.read_bytes() for path in files}


def test_a_bridge_is_planned_recorded_and_exported_with_the_import(cli, imported, tmp_path, monkeypatch):
    monkeypatch.setattr(PiperArmSpec, "check_free", lambda _: None)  # There is no CAN adapter.
    study = imported("--robot", "piper")
    written = study.paths.spec.read_bytes()
    assert "bridge --apply" in cli("collect", study.root, "--rig", "sim").err
    added = json.loads(cli("bridge", study.root, "--budget", 2, "--apply", "--json").out)
    assert (added["applied"], added["components_after"], study.paths.spec.read_bytes()) == (True, 1, written)
    assert "give --rehearse" in cli("collect", study.root, "--rig", "sim").err

    study, rig = edit(study, images={"main": "scene", "cam_left_wrist": "wrist"}), lab_rig("wrist", "scene")
    assert plan_collection(study, rig, auto=False, count=None).collection
    act_out(CollectionSession(SessionContext(study, rig, "host"), auto=False), rig, lambda _: "drawer")
    new = [each.info for each in study.store.demos()[3:]]
    assert {(each.tags["object"], each.tags["room"], each.instruction) for each in new} == {
        ("cup", "hall", "Pick up the cup"),
        ("red_pen", "lab", "Pick up the red pen"),
    }
    done = json.loads(
        cli("export", study.root, tmp_path / "out", "--format", "aloha", "--jobs", 1, "--json").out
    )
    assert (done["episodes"], done["images"], done["cameras_left_out"]) == (5, ["main", "cam_left_wrist"], [])
    assert len(Study.open(study.root).spec.base_cells) == 2


def test_a_new_value_gets_the_shared_phrasing_or_the_files_own(cli, imported):
    study = edit(
        imported(), held_out=[{"object": "cup", "room": "hall"}, {"object": "red_pen", "room": "lab"}]
    )
    bridge = ("bridge", study.root, "--new-value", "object=blue_sponge")
    assert 'The instruction for blue_sponge is "Pick up the blue sponge".' in cli(*bridge).out
    edit(study, tasks=[{"when": {"object": "blue_sponge"}, "instructions": ["squeeze it"]}])
    cli(*bridge, "--apply")
    assert '"squeeze it"' in cli("plan", study.root).out


@pytest.mark.parametrize(
    ("demos", "new", "expected"),
    [
        ({"a": "lift a box", "b": "push it"}, "c", None),
        ({"cup": "put the cup by the cupboard"}, "pen", "put the pen by the cupboard"),
        ({"open (it)": "open (it)", "x" * 200: "x" * 200}, "wipe it", "wipe it"),
    ],
)
def test_only_a_pattern_that_every_task_shares_is_extended(demos, new, expected):
    labels = [DemoLabels({"task": value}, 0, text, imported=True) for value, text in demos.items()]
    spec = infer_spec(Design(factors={"task": {"kind": "task"}}), labels, (), {})
    assert [spec.task_for({"task": value}).instructions for value in demos] == [(x,) for x in demos.values()]
    cell = Cell({"task": new})
    assert (spec.find_task(cell) and spec.task_for(cell).instructions[0]) == expected


def test_a_rehearsal_goes_on_from_the_plan_and_leaves_the_study_alone(cli, imported):
    study = imported("--robot", "piper")
    cli("bridge", study.root, "--budget", 2, "--apply")
    before = files_of(study)
    scratch, rig = rehearsal.prepare(study, "sim", auto=False)
    assert rig.arm.is_simulated
    assert {name: each.mount for name, each in rig.cameras.items()} == {
        "cam_high": "fixed",
        "cam_left_wrist": "wrist",
    }
    assert scratch.plan().next_slot() == study.plan().next_slot()
    act_out(CollectionSession(SessionContext(scratch, rig, "simulated"), auto=False), rig, lambda _: "drawer")
    assert {each.info.instruction for each in scratch.store.demos()} == {
        "Pick up the cup",
        "Pick up the red pen",
    }
    assert (scratch.plan().done, study.plan().done, files_of(study)) == (5, 3, before)


@pytest.mark.parametrize("arm", ["piper", "sim"])
def test_a_rehearsal_replaces_every_real_device(tmp_path, monkeypatch, arm):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cameras = (
        "{scene: {driver: realsense, serial: '1'}, side: {driver: realsense, serial: '2', mount: wrist}}"
    )
    (path := tmp_path / "rig.yaml").write_text(f"arm: {{driver: {arm}}}\ncameras: {cameras}\n")
    _, rig = rehearsal.prepare(Study.create(tmp_path / "study", "custom"), str(path), auto=False)
    assert (rig.arm.is_simulated, rig.device_cameras) == (True, {})
    assert [name for name, each in rig.cameras.items() if each.is_on_wrist] == ["wrist", "side"]


def test_what_cannot_be_collected_is_refused_and_leaves_no_folder(cli, imported, tmp_path):
    study = imported("--robot", "piper", moving=("left", "right"))
    assert cli("bridge", study.root, "--apply").status == 0
    for options in ([], ["--rehearse"]):
        result = cli("collect", study.root, "--rig", "sim", *options)
        assert (result.status, "robot-stack drives one" in result.err) == (2, True)
    custom = Study.create(tmp_path / "custom", "custom")
    assert "Leave out --auto" in cli("collect", custom.root, "--rig", "sim", "--rehearse", "--auto").err
    assert not list((tmp_path / "tmp").iterdir())
