import numpy as np
import pytest
from helpers import StillPolicy, evaluate_in_process, obedient_and_contrary, small_study

from robot_stack.analysis.metrics.shortcut_score import attempt
from robot_stack.analysis.metrics.trials import by_policy, voided
from robot_stack.core.errors import InputError
from robot_stack.core.images import fit_square
from robot_stack.datasets.manifest import LabelledCell
from robot_stack.robot.models import PIPER

pytestmark = pytest.mark.heavy


def test_policies_get_the_same_scenes_and_an_attempt_needs_no_grasp(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=2.5, suites=["held_out"], scene={"jitter_m": 0.003})
    evaluate_in_process(study, decoy=obedient_and_contrary(study)[1], freeze=StillPolicy(study))
    decoy, freeze = by_policy(study.store.trials()).values()
    assert [each.scene for each in decoy] == [each.scene for each in freeze]
    never_closing = decoy[0].episode.states().values.copy()
    never_closing[:, 6] = 0.07
    assert attempt(PIPER, never_closing, decoy[0].scene, decoy[0].trial.decoy).score == 1


def test_the_policy_sees_the_tagged_camera_alone(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=0.2)
    policy = StillPolicy(study)
    evaluate_in_process(study, still=policy)
    assert len(policy.shown) == 4
    for seen, trial in zip(policy.shown, study.store.trials(), strict=True):
        assert vars(seen).keys() == {"images", "state", "instruction", "tail", "delay_steps", "history"}
        assert list(seen.images) == ["main"]
        assert np.array_equal(
            seen.images["main"], fit_square(next(trial.images(trial.info.tags["viewpoint"], [0])), 32)
        )


def test_the_policy_is_reset_before_each_trial(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=0.6)
    policy, shown_at_reset = StillPolicy(study), []
    policy.reset = lambda: shown_at_reset.append(len(policy.shown))
    evaluate_in_process(study, still=policy)
    assert (shown_at_reset, len(policy.shown)) == ([0, 2, 4, 6], 8)


def test_the_manifest_decides_what_is_ood(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=0.2)
    seen, synthetic = (dict(cell) for cell in study.spec.held_out_cells)
    cells = [LabelledCell(factors=seen, label="seen"), LabelledCell(factors=synthetic, label="synthetic")]
    evaluate_in_process(study, leaky=StillPolicy(cells=cells))
    labels = [(each.info.trial.label, each.info.trial.ood) for each in study.store.trials()]
    assert labels == [("unseen", True), ("unseen", True), ("seen", False), ("synthetic", True)]


def test_a_second_run_fills_only_the_gaps_and_only_with_the_same_checkpoint(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=0.2)
    evaluate_in_process(study, still=StillPolicy(study))
    study.store.trials()[1].path.unlink()
    with pytest.raises(InputError, match="another checkpoint"):
        evaluate_in_process(study, still=StillPolicy(study, id="retrained"))
    evaluate_in_process(study, still=StillPolicy(study))
    assert len({each.info.slot for each in study.store.trials()}) == len(study.store.trials()) == 4


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {"cells": [{"factors": {"object": "tissue bag", "viewpoint": "left"}, "label": "seen"}]},
            "mean 'tissue_bag'",
        ),
        ({"conventions": {"actions": "delta"}}, "actions='delta'"),
        ({"cells": [{"factors": {"thing": "cup"}, "label": "seen"}]}, "trained on the factors thing"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(study, changes, expected):
    with pytest.raises(InputError, match=expected):
        evaluate_in_process(study, odd=StillPolicy(**changes))


def test_a_policy_that_trips_the_guard_fails_that_trial_and_the_suite_goes_on(tmp_path):
    study = small_study(tmp_path / "s")
    policy = StillPolicy(study)
    policy.infer = lambda observation: np.full((16, 7), np.nan)
    evaluate_in_process(study, broken=policy)
    trials = [each.info for each in study.store.trials()]
    assert [(each.outcome, "not seven finite" in each.trial.fault) for each in trials] == [
        ("failure", True)
    ] * 4
    assert voided(study) == []
