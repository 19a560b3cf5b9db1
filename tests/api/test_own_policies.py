"""A user's own policy object, from Python, and `serve --check`."""

import numpy as np
import pytest
from helpers import edit, manifest_for, obedient_and_contrary, small_study
from openpi_client.base_policy import BasePolicy

from robot_stack import api
from robot_stack.datasets.steps import Observation, align


class Theirs(BasePolicy):
    def __init__(self, answer):
        self._answer = answer

    def infer(self, obs):
        return {
            "actions": self._answer(
                Observation({"main": obs["observation/image"]}, obs["observation/state"], obs["prompt"])
            )
        }


def write_manifest(study, **changes):
    path = study.root / "manifest.json"
    path.write_text(manifest_for(study, **changes).model_dump_json())
    return path


@pytest.mark.e2e
def test_an_object_is_evaluated_from_python_and_its_delays_are_stored(tmp_path):
    study = small_study(tmp_path / "study", trial_limit_s=8, held_out=[])
    policy = Theirs(obedient_and_contrary(study)[0].infer)
    result = api.evaluate(study.root, "mine", policy, write_manifest(study, replan_steps=1000))
    assert (result["in_distribution"]["n"], result["in_distribution"]["success"]) == (2, 1)
    assert study.store.trials()[0].info.trial.delays_s == (0.1,)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"rate_hz": 30}, "acts at 30 Hz, and the study is at 10"),
        ({"images": ["observation/image", "observation/wrist_image"]}, "needs the images"),
        ({"conventions": {"gripper_unit": "share"}}, "gripper_unit='share'"),
    ],
)
def test_the_handshake_refuses_another_rate_other_cameras_and_other_actions(study, changes, expected):
    with pytest.raises(api.RobotStackError, match=expected):
        api.evaluate(study.root, "mine", Theirs(None), write_manifest(study, **changes))
    assert not study.paths.node_logs.exists()


@pytest.mark.parametrize(("gripper", "wrong"), [((0, 1), False), ((0.07, -1), True), ((0, 0.1 / 0.07), True)])
def test_the_check_passes_a_faithful_policy_and_catches_a_wrong_gripper(cli, trained, gripper, wrong):
    demos = [align(each, 10) for each in trained.store.demos()]
    states, actions = (
        np.concatenate([each.states for each in demos]),
        [each.actions[row:] for each in demos for row in range(len(each.states))],
    )

    def recall(observation):
        chunk = actions[np.abs(states - observation.state).sum(axis=1).argmin()][:16].copy()
        chunk[:, 6] = gripper[0] + gripper[1] * chunk[:, 6]
        return chunk

    with api.serve(Theirs(recall), write_manifest(trained)) as url:
        result = cli("serve", url, "--check", trained.root)
    assert (result.status, "In gripper the policy" in result.err) == (wrong, wrong)
    (plot,) = trained.paths.reports.glob("check-*.png")
    assert (plot.read_bytes()[1:4], str(plot) in result.out) == (b"PNG", True)


def test_the_check_serves_a_checkpoint_itself_and_minds_its_rate(cli, trained):
    assert "chunks of 4 demos" in cli("serve", trained.paths.checkpoint("tiny"), "--check", trained.root).out
    edit(trained, rate_hz=20)
    assert "acts at 10 Hz" in cli("serve", trained.paths.checkpoint("tiny"), "--check", trained.root).err
