"""What the audit says of a policy's images and of its instructions' wording."""

import json

import pytest
from helpers import add_still_demo, edit

from robot_stack.analysis.audit.source import of_study
from robot_stack.datasets.study import Study
from robot_stack.design.plan import Slot


@pytest.fixture
def custom(tmp_path):
    return Study.create(tmp_path / "custom", "custom")


def test_the_templates_raise_no_caution(study, custom):
    assert [(list(of_study(each).cautions), of_study(each).notes) for each in (study, custom)] == [
        ([], [])
    ] * 2


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"images": {"main": "{viewpoint}", "side": "left"}}, "side always shows the camera left"),
        ({"images": {"main": "{viewpoint}", "side": "{object}"}}, "chooses the camera of the image side"),
        ({"camera_positions": {"left": "object"}}, "object says where the camera left stands"),
        ({"instruction": "take the {object}, seen from the {viewpoint}"}, "names the nuisance viewpoint"),
    ],
)
def test_a_plan_that_gives_a_factor_away_is_pointed_out(study, changes, words):
    (caution,) = of_study(edit(study, **changes)).cautions
    assert words in caution


def test_a_missing_image_and_an_unused_camera_are_named_everywhere(cli, custom):
    drawer, towel = custom.spec.base_cells
    for _ in range(2):
        add_still_demo(custom, drawer, "open the top drawer", {"scene": 0, "wrist": 0, "top": 0})
        add_still_demo(custom, towel, "fold the towel", {"scene": 0})
    found, told = json.loads(cli("audit", custom.root, "--json").out), cli("audit", custom.root)
    assert "wrist is missing in 2 of the 4 demos. That goes with the skill (NMI 1.00)" in found["cautions"][0]
    assert "camera top is recorded in 2 of the 4 demos" in found["notes"][0]
    for text in (told.out + told.err, (custom.paths.reports / "audit.html").read_text()):
        assert ("wrist is missing" in text, "camera top" in text) == (True, True)
        assert ("plate" in text.replace("template", ""), "spot" in text) == (False, False)


def test_a_slot_whose_camera_varies_without_a_factor_is_named(custom):
    study = edit(custom, images={}, camera_positions={})
    for cell, camera in zip(study.spec.base_cells, ("old", "new"), strict=True):
        add_still_demo(study, cell, "go", {camera: 0})
    (caution,) = of_study(study).cautions
    assert "different cameras (old, new), and no factor chooses them. That goes with the skill" in caution


@pytest.mark.parametrize("is_tied", [True, False])
def test_wording_is_a_caution_only_if_it_follows_a_nuisance_within_a_task(custom, is_tied):
    drawer, towel = custom.spec.base_cells
    for number, cell in enumerate((drawer, drawer.replacing("lighting", "bright"), towel)):
        for index in range(6):
            instruction = custom.spec.instruction_for(Slot(cell, number if is_tied else index))
            add_still_demo(custom, cell, instruction, {"scene": 0, "wrist": 0})
    cautions = of_study(custom).cautions
    assert len(cautions) == is_tied
    assert all("“open the top drawer” has lighting=dim in 6 of its 6 demos" in each for each in cautions)
