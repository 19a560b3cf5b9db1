import itertools
import json
import math
from collections import Counter
from dataclasses import replace

import pytest

from robot_stack.analysis.report.plot_lines import Figure
from robot_stack.core.grouping import group_by
from robot_stack.datasets.manifest import read_checkpoint_manifest
from robot_stack.datasets.study import Study
from robot_stack.design.scene import Placement, Scene
from robot_stack.design.suite import grade_of, trial_cells, trial_slots
from robot_stack.design.tasks.pick_and_place import PickAndPlace
from robot_stack.drivers.mujoco.scripted_operator import ScriptedOperator
from robot_stack.robot.messages import EpisodeRequest
from robot_stack.workflows.reproductions import catalogue, results
from robot_stack.workflows.reproductions.conditions import Panel, PanelEntry, Reproduction

pytestmark = pytest.mark.heavy


def tiny():
    """Two conditions of `bridge`, with two demos and four short trials."""
    none, _, _, true_view, *_ = (
        each.condition for each in catalogue.reproduction_named("bridge").panels[0].entries
    )
    environment = replace(
        none.environment, spec=none.environment.spec | {"trials_per_cell": 1, "trial_limit_s": 2}
    )
    entries = [
        PanelEntry(
            each.name, replace(each, environment=environment, demos=each.demos[::20]), x, {"shortcut": 0.6}
        )
        for x, each in enumerate((none, true_view))
    ]
    return Reproduction("bridge", [Panel("Rows", entries), Panel("A curve", entries, "x", "It falls.")])


def test_a_reproduction_resumes_and_reports_what_its_trials_hold(cli, tmp_path, monkeypatch):
    small = tiny()
    monkeypatch.setitem(catalogue._REPRODUCTIONS, "bridge", lambda: small)
    command = ("reproduce", "bridge", "--out", tmp_path, "--seed", 7, "--jobs", 1, "--json", "--steps")
    found = json.loads(cli(*command, 10).out)
    study = Study.open(tmp_path / "studies" / "two-views-7")
    report = json.loads(cli("report", study.root, "--json").out)
    for line in found["panels"][0]["lines"]:
        ood, figures = report["policies"][line["policy"]]["ood"], line["figures"]
        assert (figures["success"]["n"], figures["success"]["interval"]) == (2, ood["success_ci"])
        assert (figures["shortcut"]["value"], figures["shortcut"]["by_seed"]) == (
            ood["shortcut"],
            [ood["shortcut"]],
        )
    assert "second_view was trained on second views of the cells of 2 of its OOD trials." in report["caveats"]
    assert [
        len(read_checkpoint_manifest(study.paths.checkpoint(each.name)).episodes) for each in small.conditions
    ] == [2, 4]
    assert "0.60" in (tmp_path / "bridge.md").read_text()
    assert (tmp_path / "bridge.png").read_bytes()[1:4] == b"PNG"

    study.store.trials()[-1].path.unlink()
    stored = {path: path.stat().st_mtime_ns for path in study.root.rglob("*.h5")}
    assert json.loads(cli(*command, 10).out) == found == json.loads((tmp_path / "bridge.json").read_text())
    assert stored.items() < {path: path.stat().st_mtime_ns for path in study.root.rglob("*.h5")}.items()
    assert "another training config" in cli(*command, 20).err


@pytest.mark.parametrize("name", catalogue.NAMES)
def test_every_study_has_one_train_config_a_family_a_blind_policy_and_unseen_trials(name):
    reproduction = catalogue.reproduction_named(name)
    differences = {"blind", "descriptions", "alpha", "vary"}
    entries = [each for panel in reproduction.panels for each in panel.entries]
    for family in group_by(entries, lambda each: each.family).values():
        assert len({each.condition.train_config.model_dump_json(exclude=differences) for each in family}) == 1
    assert all(panel.entries[-1].condition.train_config.blind for panel in reproduction.panels)
    for condition in reproduction.conditions:
        spec = PickAndPlace.model_validate(condition.environment.spec)
        cells = {slot.cell for slot in condition.demos}
        assert len(set(condition.demos)) == len(condition.demos)
        assert (len(spec.held_out) > 0, cells.isdisjoint(spec.held_out_cells)) == (True, True)
        assert {
            cell["viewpoint"] for cell in (*cells, *trial_cells(spec))
        } <= condition.environment.cameras.keys()


@pytest.mark.parametrize("name", catalogue.NAMES)
def test_the_arm_reaches_every_corner_of_every_scene(name):
    conditions = catalogue.reproduction_named(name).conditions
    for layout in {PickAndPlace.model_validate(each.environment.spec).scene for each in conditions}:
        shifts, turn = (-layout.jitter_m, layout.jitter_m), math.radians(layout.jitter_deg)
        for spot, dx, dy, yaw in itertools.product(layout.spots_m, shifts, shifts, (-turn, turn)):
            item, plate = (Placement(x_m=x + dx, y_m=y + dy, yaw_rad=yaw) for x, y in (spot, layout.plate_m))
            request = EpisodeRequest().next(Scene(target="it", objects={"it": item}, plate=plate), "teleop")
            assert ScriptedOperator().target(0, request) is not None


def test_a_name_stands_for_one_condition_in_all_studies():
    known = {}
    for name in catalogue.NAMES:
        for entry in (each for panel in catalogue.reproduction_named(name).panels for each in panel.entries):
            assert (
                known.setdefault((entry.condition.environment.name, entry.condition.name), entry.condition)
                == entry.condition
            )


def test_the_control_is_as_large_as_the_bridge_and_language_has_150_trials_a_grade():
    for panel in catalogue.reproduction_named("bridge").panels:
        none, control, third = (len(each.condition.demos) for each in panel.entries[:3])
        assert 2 * none == control == third
    spec = PickAndPlace.model_validate(
        catalogue.reproduction_named("language").conditions[0].environment.spec
    )
    assert list(Counter(grade_of(spec, slot.cell) for slot in trial_slots(spec)).values()) == [51] * 3


def test_the_drop_is_the_papers_and_its_interval_narrows():
    def drop(n):
        return results.drop_in(Figure(0.45, (0, 1), n, [0.45, 0]), Figure(0.14, (0, 1), n, [0.14, 0]))

    few, many = drop(100), drop(10_000)
    assert (round(few.value, 2), few.by_seed[1]) == (0.69, None)
    assert few.interval[0] < many.interval[0] < many.value < many.interval[1] < few.interval[1]


def test_an_unknown_study(cli, tmp_path):
    done = cli("reproduce", "bridges", "--out", tmp_path / "out")
    assert (done.status, "did you mean 'bridge'" in done.err, list(tmp_path.iterdir())) == (2, True, [])
