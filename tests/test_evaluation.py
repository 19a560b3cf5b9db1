import numpy as np
import pytest
from helpers import SpotPolicy, StillPolicy, evaluate_directly, obedient_and_contrary, small_study
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import fit_square
from robot_stack.data.manifest import LabelledCell
from robot_stack.evaluate.results import by_policy, policy_result, wilson_interval
from robot_stack.evaluate.scoring import shortcut_score


@pytest.mark.parametrize(
    ("successes", "expected"), [(15, (0.5313, 0.8881)), (4, (0.0807, 0.4160)), (0, (0, 0.1611))]
)
def test_worked_wilson_intervals(successes, expected):
    assert wilson_interval(successes, 20) == pytest.approx(expected, abs=5e-5)


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilson_intervals_agree_with_scipy(n, share):
    successes = round(n * share)
    assert wilson_interval(successes, n) == pytest.approx(
        binomtest(successes, n).proportion_ci(method="wilson")
    )


def test_policies_that_obey_take_the_decoy_go_between_and_freeze(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=5.5, scene={"jitter_m": 0.003})
    obey, decoy = obedient_and_contrary(study)
    between = SpotPolicy(study, lambda instruction: study.spec.scene.spots_m[2])
    evaluate_directly(study, obey=obey, decoy=decoy, between=between, freeze=StillPolicy(study))

    trials = by_policy(study.trials())
    ood = {name: policy_result(group).ood for name, group in trials.items()}
    assert {name: (each.n, each.success, each.shortcut, each.n_scored) for name, each in ood.items()} == {
        "obey": (2, 1, 0, 2),
        "decoy": (2, 0, 1, 2),
        "between": (2, 0, 0.5, 2),
        "freeze": (2, 0, None, 0),
    }
    scenes = [[each.episode.info.scene for each in group] for group in trials.values()]
    assert scenes == scenes[:1] * 4

    episode = trials["decoy"][0].episode
    never_closing = episode.states().values.copy()
    never_closing[:, 6] = 0.07
    assert shortcut_score(never_closing, episode.info.scene, episode.info.trial.decoy) == 1


def test_the_policy_sees_the_tagged_camera_alone(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=0.2)
    policy = StillPolicy(study)
    evaluate_directly(study, still=policy)
    assert len(policy.shown) == 4
    for seen, trial in zip(policy.shown, study.trials(), strict=True):
        assert vars(seen).keys() == {"image", "state", "instruction", "tail", "delay_steps"}
        assert np.array_equal(
            seen.image, fit_square(next(trial.images(trial.info.tags["viewpoint"], [0])), 32)
        )


def test_the_manifest_decides_what_is_ood(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=0.2)
    seen, synthetic = (dict(cell) for cell in study.spec.held_out_cells)
    cells = [LabelledCell(factors=seen, label="seen"), LabelledCell(factors=synthetic, label="synthetic")]
    evaluate_directly(study, leaky=StillPolicy(cells=cells))
    labels = [(each.info.trial.label, each.info.trial.ood) for each in study.trials()]
    assert labels == [("unseen", True), ("unseen", True), ("seen", False), ("synthetic", True)]


def test_a_second_run_fills_only_the_gaps_and_only_with_the_same_checkpoint(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=0.2)
    evaluate_directly(study, still=StillPolicy(study))
    study.trials()[1].path.unlink()
    with pytest.raises(InputError, match="another checkpoint"):
        evaluate_directly(study, still=StillPolicy(study, id="retrained"))
    evaluate_directly(study, still=StillPolicy(study))
    assert len({each.info.slot for each in study.trials()}) == len(study.trials()) == 4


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
        evaluate_directly(study, odd=StillPolicy(**changes))


def test_a_guard_fault_ends_the_run_and_scores_nothing(study):
    policy = StillPolicy(study)
    policy.infer = lambda observation: np.full((16, 7), np.nan)
    with pytest.raises(RobotStackError, match="not seven finite numbers"):
        evaluate_directly(study, broken=policy)
    assert study.trials() == []
