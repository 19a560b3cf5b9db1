import shutil

import pytest
from helpers import StillPolicy, edit, evaluate_in_process, replace_text, small_study

from robot_stack.analysis.metrics.comparability import caveats
from robot_stack.analysis.metrics.trials import by_policy
from robot_stack.core.errors import InputError
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import SIM_RIG


@pytest.fixture
def tried(trained):
    study = edit(trained, trial_limit_s=0.1)
    evaluate_in_process(study, first=StillPolicy(study))
    return study


def caveats_of(study):
    return " ".join(caveats(study, by_policy(study.store.trials())))


@pytest.mark.parametrize(
    ("changes", "rig_changes", "part"),
    [
        ({"seed": 9}, {}, "scene"),
        ({"trial_limit_s": 8}, {}, "trial_limit_s"),
        ({"instruction": "fetch the {object}"}, {}, "instruction"),
        ({}, {"inference_delay_s": 0.3}, "inference_delay_s"),
        ({}, {"cameras": dict.fromkeys(("left", "right"), SIM_RIG.cameras["left"])}, "calibration"),
    ],
)
def test_a_second_policy_is_not_tried_under_other_settings(tried, changes, rig_changes, part):
    rig = SIM_RIG.model_copy(update=rig_changes)
    with pytest.raises(InputError, match=f"another {part} than"):
        evaluate_in_process(edit(tried, **changes), rig, second=StillPolicy(tried))


def test_the_suite_may_grow_and_a_changed_one_is_flagged(tried):
    assert caveats_of(tried) == ""
    larger = edit(tried, trials_per_cell=2)
    assert "4 of the suite's 8" in caveats_of(larger)
    evaluate_in_process(larger, first=StillPolicy(tried))
    assert caveats_of(larger) == ""
    assert "4 of the trials counted for first are not" in caveats_of(edit(tried, trials_per_cell=1))


def test_trials_copied_in_from_another_seed_are_flagged(tried, tmp_path):
    other = small_study(tmp_path / "other", seed=5, trial_limit_s=0.1)
    evaluate_in_process(other, second=StillPolicy(other))
    shutil.copytree(other.paths.trials, tried.paths.trials, dirs_exist_ok=True)
    assert "not tried alike" in caveats_of(tried)


def test_objects_that_changed_places_since_the_demos_are_flagged(tried):
    replace_text(tried, "- tissue_bag\n    - snack_bag", "- snack_bag\n    - tissue_bag")
    assert "In 4 demos the target is not where" in caveats_of(Study.open(tried.root))
