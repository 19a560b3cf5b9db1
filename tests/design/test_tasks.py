"""A lab's own tasks in study.yaml: their phrasings, their images, and the mistakes that people make."""

from collections import Counter

import pytest
from helpers import edit, replace_text
from hypothesis import given
from hypothesis import strategies as st

from robot_stack.core.errors import InputError
from robot_stack.datasets.study import Study
from robot_stack.design.plan import Slot
from robot_stack.design.suite import trial_slots
from robot_stack.design.task import pick_evenly


@pytest.fixture
def custom(tmp_path):
    return Study.create(tmp_path / "study", "custom")


@given(st.integers(1, 9), st.integers(0, 60), st.integers(0, 2**32 - 1))
def test_any_first_demos_of_a_cell_share_the_phrasings_evenly(phrasings, demos, seed):
    texts = [f"phrasing {number}" for number in range(phrasings)]
    counts = Counter(pick_evenly(texts, index, seed) for index in range(demos))
    assert max(counts[text] for text in texts) - min(counts[text] for text in texts) <= 1


def test_the_phrasing_says_nothing_of_a_nuisance(custom):
    spec = custom.spec
    planned, held_out = next(iter(spec.base_cells)), spec.held_out_cells[0]
    said = [[spec.instruction_for(Slot(cell, index)) for index in range(20)] for cell in (planned, held_out)]
    assert said[0] == said[1]
    assert Counter(said[0]) == {"open the top drawer": 10, "pull the upper drawer out": 10}


def test_held_out_instructions_add_trials_and_leave_the_others_as_they_were(custom):
    before = {slot: custom.spec.instruction_for(slot) for slot in trial_slots(custom.spec)}
    replace_text(custom, "# held_out_instructions", "held_out_instructions")
    spec = Study.open(custom.root).spec
    after = {slot: spec.instruction_for(slot) for slot in trial_slots(spec)}
    assert before.items() <= after.items()
    assert Counter(after[slot] for slot in after.keys() - before) == {"slide the highest drawer open": 4}


def test_the_decoy_is_the_task_that_the_nuisances_go_with(custom):
    assert [custom.spec.decoy_for(cell) for cell in custom.spec.held_out_cells] == ["towel", "drawer"]


def test_a_placeholder_is_filled_in_and_other_braces_are_text(custom):
    replace_text(custom, "Close both drawers.", "Make it {lighting}, and type {{7*7}}.")
    spec = Study.open(custom.root).spec
    assert spec.set_up_text(spec.held_out_cells[0], None) == "Make it bright, and type {{7*7}}."


def test_a_scene_takes_phrasings_and_images_too(study):
    replace_text(study, "instruction: put the {object} on the plate", "")
    replace_text(study, "camera_factor: viewpoint", "")
    phrasings = ["put the {object} on the plate", "the {object} goes on the plate"]
    images = {"wrist": "hand", "main": "{viewpoint}"}
    spec = edit(study, tasks=[{"instructions": phrasings}], images=images).spec
    cell = spec.held_out_cells[0]
    assert spec.instruction_for(Slot(cell, 1)) == "the tissue bag goes on the plate"
    assert list(spec.cameras_for(cell).items()) == [("main", "right"), ("wrist", "hand")]
    assert spec.camera_factor == "viewpoint"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("when: {skill: towel}", "when: {skill: towl}", "line 21: unknown skill value 'towl'; did you mean"),
        ("when: {skill: towel}", "when: {skill: drawer}", "this task and task 1 hold for the same cells"),
        ("when: {skill: towel}", "when: {skill: towel, lighting: dim}", "'lighting' is a nuisance"),
        ("[fold the towel,", "[open the top drawer,", "task 1 has the instruction 'open the top drawer' too"),
        ("fold the towel in half", "Fold the towel", "is listed twice"),
        ("fold the towel in half", "'fold the {skil}'", "unknown factor 'skil'; did you mean 'skill'"),
        ("[fold the towel, fold the towel in half]", "fold the towel", "should be a list"),
        ("main: scene", "main: {tripod}", 'write "{tripod}"'),
        ("main: scene", "main: '{tripd}'", "unknown factor 'tripd'"),
        ("main: scene", "main: wrist", "the images main and wrist both show wrist"),
        ("main: scene", "../up: scene", "cannot name an image"),
        ("{scene: tripod}", "{scene: stand}", "unknown factor 'stand'"),
        ("\nimages:", "\ncamera_factor: tripod\nimages:", "no image depends on the camera_factor"),
    ],
)
def test_a_mistake_is_named(custom, old, new, message):
    replace_text(custom, old, new)
    with pytest.raises(InputError) as refusal:
        Study.open(custom.root)
    assert message in str(refusal.value)


def test_a_cell_with_no_task_gets_the_entry_to_add(custom):
    replace_text(custom, "[drawer, towel]", "[drawer, towel, cup]")
    replace_text(custom, "- {skill: towel, lighting: dim", "- {skill: cup, lighting: dim")
    with pytest.raises(InputError, match=r"add one to `tasks`, with `when: \{skill: cup\}`"):
        Study.open(custom.root)


@pytest.mark.parametrize(
    ("instructions", "expected"),
    [(["do it"], "drawer and towel get the same"), (["do the {skill}", "then stop"], "half a sentence")],
)
def test_instructions_that_cannot_be_meant_are_refused(custom, instructions, expected):
    with pytest.raises(InputError, match=expected):
        edit(custom, tasks=[{"instructions": instructions}])
