"""The keypose policy: its labels, its motion, its refusals, and what it learns."""

import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import collect_in_process, edit, evaluate_in_process, small_study
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_stack.core.errors import InputError
from robot_stack.core.progress import ignore
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.info import Correction
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.keypose import demos, motion
from robot_stack.policies.keypose.config import KeyposeConfig
from robot_stack.policies.loading import load_policy
from robot_stack.robot.models import PIPER

pytestmark = pytest.mark.heavy

SMALL = {name: each.model_copy(update={"width": 128, "height": 96}) for name, each in SIM_RIG.cameras.items()}
RIG = SIM_RIG.model_copy(update={"cameras": SMALL})


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("keypose") / "study", "viewpoint-spread", 6, rate_hz=5)
    collect_in_process(study, rig=RIG)
    return edit(study, trial_limit_s=6, trials_per_cell=3, held_out=[])


@pytest.fixture(scope="module")
def trajectories(spread):
    return [demo.trajectory for demo in demos.read_demos(spread.store.demos(), "main", 5, ignore)]


def changed(episode, **changes):
    return EpisodeFile(episode.path, episode.info.model_copy(update=changes))


def test_it_grasps_what_it_sees_and_a_blind_one_misses(cli, spread):
    for name, *flags in (("sees",), ("blind", "--blind")):
        done = cli("train", spread.root, "--name", name, "--policy", "keypose", "--steps", 250, *flags)
        assert "trained on 12 demos" in done.out
    evaluate_in_process(
        spread, RIG, **{name: load_policy(spread.paths.checkpoint(name)) for name in ("sees", "blind")}
    )
    won = [each.info.trial.policy for each in spread.store.trials() if each.info.outcome == "success"]
    assert (won.count("sees") >= 5, won.count("blind") <= 3) == (True, True)


def test_it_learns_nothing_from_the_true_poses_the_tags_or_the_scene(spread):
    originals, config = spread.store.demos(), KeyposeConfig(steps=3)
    config.train(spread, "told", originals, ignore)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(EpisodeFile, "objects")
        untagged = [changed(each, scene=None, tags=originals[0].info.tags) for each in originals]
        config.train(spread, "untold", untagged, ignore)
    told, untold = (load_policy(spread.paths.checkpoint(name)).manifest for name in ("told", "untold"))
    assert told.id == untold.id


@settings(max_examples=25)
@given(
    st.tuples(st.floats(0.22, 0.36), st.floats(-0.2, 0.2), st.floats(0.37, 0.48), st.floats(-0.06, 0.06)),
    st.floats(-0.7, 0.7),
)
def test_a_plan_passes_through_both_points_at_the_demos_heights(trajectories, points, turn_rad):
    points_m, yaw_rad = np.reshape(points, (2, 2)), math.pi / 2 + turn_rad
    plan = motion.plan(PIPER, trajectories, points_m, yaw_rad)
    keyposes = plan.keyposes(PIPER)
    assert keyposes[:, :2] == pytest.approx(points_m, abs=0.003)
    assert math.remainder(keyposes[0, 3] - yaw_rad, math.pi) == pytest.approx(0, abs=0.03)
    heights_m = PIPER.tool_path(plan.actions)[:, 2]
    alike = [each for each in trajectories if len(each.actions) == len(plan.actions)]
    assert min(np.abs(PIPER.tool_path(each.actions)[:, 2] - heights_m).max() for each in alike) < 0.004
    assert plan.actions[0] == pytest.approx(trajectories[0].actions[0], abs=0.01)
    assert [plan.row_nearest(plan.states[row]) for row in (0, plan.grasp)] == [0, plan.grasp]


def test_there_is_no_plan_beyond_the_arms_reach(trajectories):
    assert motion.plan(PIPER, trajectories, np.array([[0.9, 0], [0.4, 0]]), None) is None


@pytest.mark.parametrize(
    ("widths_mm", "expected"),
    [
        ([70, 70, 0, 0, 70], (2, 4)),
        ([0, 5, 60, 64, 50, 25, 24, 26, 55, 66, 66], (5, 8)),
        ([66, 68, 20, 20, 66, 66, 0], (2, 4)),
        ([70, 70, 70], None),
        ([70, 69, 68, 70], None),
        ([70, 0, 0], None),
        ([70, 0, 70, 0, 70], None),
    ],
)
def test_the_grasp_and_the_release_are_found_in_a_persons_gripping(widths_mm, expected):
    if expected is None:
        with pytest.raises(Exception, match="do not grasp once"):
            demos._grasp_and_release(np.array(widths_mm) / 1000)
    else:
        assert demos._grasp_and_release(np.array(widths_mm) / 1000) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"calibration": {}}, "12 of 12 demos.*no calibration.*calibrate hand-eye"),
        ({"wrist_cameras": ("left", "right")}, "needs a fixed camera.*--policy small"),
    ],
)
def test_a_study_that_does_not_suit_it_is_refused(spread, changes, expected):
    with pytest.raises(InputError, match=expected):
        KeyposeConfig().train(
            spread, "no", [changed(each, **changes) for each in spread.store.demos()], ignore
        )
    assert not spread.paths.checkpoint("no").exists()


@pytest.mark.parametrize("keypose", ["grasp", "release"])
def test_a_demo_at_another_height_is_left_out(spread, keypose):
    first, *others = demos.read_demos(spread.store.demos(), "main", 5, ignore)
    high = replace(first, trajectory=replace(first.trajectory, **{keypose: 0}))
    assert demos._at_the_usual_heights([high, *others]).tolist() == [False] + [True] * 11


def test_an_arm_that_is_elsewhere_joins_slowly_and_one_that_holds_something_does_not(trajectories):
    demo = trajectories[0]
    assert demo.joined_from(demo.states[demo.grasp + 4], 5) is demo
    elsewhere = demo.states[0] + [0.8, 0, 0, 0, 0, 0, 0]
    joined = demo.joined_from(elsewhere, 5)
    lead_in = joined.actions[: len(joined.actions) - len(demo.actions) + 1]
    assert (joined.row_nearest(elsewhere), lead_in[0]) == (0, pytest.approx(elsewhere))
    assert np.abs(np.diff(lead_in, axis=0)).max() <= 0.5 / 5 + 1e-9
    assert joined.keyposes(PIPER) == pytest.approx(demo.keyposes(PIPER))
    assert demo.joined_from(np.append(elsewhere[:6], 0.036), 5) is None


def test_a_few_unsuitable_demos_are_named_and_left_out_of_the_manifest(spread):
    first, *others = spread.store.demos()
    correction, said = changed(first, correction=Correction(policy="p", checkpoint="c", rollout="r")), []
    KeyposeConfig(steps=3).train(spread, "most", [correction, *others], said.append)
    assert f"1 of 12 demos, such as {first.info.id}, are corrections" in said[0].message
    assert load_policy(spread.paths.checkpoint("most")).manifest.episodes == tuple(
        each.info.id for each in others
    )
