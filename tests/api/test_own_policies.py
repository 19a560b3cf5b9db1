"""A user's own policy object, from Python, and `serve --check`."""

import json
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import StillPolicy, edit, evaluate_in_process, manifest_for, obedient_and_contrary, small_study
from openpi_client.base_policy import BasePolicy
from standard_arm import HOME

from robot_stack import api
from robot_stack.datasets.observations import Observation, blank_observation
from robot_stack.datasets.steps import align
from robot_stack.policies.serving.client import RemotePolicy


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
def test_an_object_is_evaluated_from_python_and_reset_before_each_trial(tmp_path):
    study = small_study(tmp_path / "study", trial_limit_s=8, held_out=[])
    policy = Theirs(obedient_and_contrary(study)[0].infer)
    policy.reset = Mock()
    result = api.evaluate(study.root, "mine", policy, write_manifest(study, replan_steps=1000))
    assert (result["in_distribution"]["n"], result["in_distribution"]["success"]) == (2, 1)
    assert study.store.trials()[0].info.trial.delays_s == (0.1,)
    assert policy.reset.call_count == 2


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"images": ["observation/image", "observation/wrist_image"]}, "needs the images"),
        ({"conventions": {"gripper_unit": "share"}}, "gripper_unit='share'"),
    ],
)
def test_the_handshake_refuses_other_cameras_and_other_actions(study, changes, expected):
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


def test_the_check_serves_a_checkpoint_itself_at_its_own_rate(cli, trained):
    check = ("serve", trained.paths.checkpoint("tiny"), "--check", trained.root)
    before = cli(*check).out
    edit(trained, rate_hz=20)
    assert "chunks of 4 demos" in before
    assert cli(*check).out == before


MANIFEST = {"id": "mine", "rate_hz": 10, "image_size": 32, "replan_steps": 4, "cells": []}


def hold(request):
    return np.tile(request["observation/state"], (8, 1))


@pytest.mark.parametrize(
    ("policy", "manifest", "expected"),
    [
        (hold, MANIFEST | {"rate": 10}, "did you mean 'rate_hz'"),
        (hold, {"id": "mine"}, "not valid at 'rate_hz'"),
        (hold, [MANIFEST], "give a dict, or the path"),
        ("policy.pt", MANIFEST, "give a function of one request"),
        (Theirs, MANIFEST, "give a function of one request"),
        (lambda request: request["observation/state"], MANIFEST, r"shape \(7,\); return actions of shape"),
        (lambda request: {"action": hold(request)}, MANIFEST, "a dict with them under 'actions'"),
        (lambda request: np.degrees(hold(request)), MANIFEST, "fit the arm only as degrees"),
        (lambda request: None, MANIFEST, "The policy returned None"),
        (lambda request: request["image"], MANIFEST, "KeyError: 'image'"),
        (lambda: None, MANIFEST, "takes 0 positional arguments"),
    ],
)
def test_a_mistake_in_the_policy_or_its_manifest_leaves_no_trace(study, policy, manifest, expected):
    before = sorted(study.root.rglob("*.*"))
    with pytest.raises(api.RobotStackError, match=expected):
        api.evaluate(study.root, "mine", policy, manifest)
    assert [each for each in sorted(study.root.rglob("*.*")) if ".cache" not in each.parts] == before


def test_a_class_with_a_static_infer_is_served_and_a_reset_that_is_no_method_is_ignored():
    class Static:
        reset, infer = True, staticmethod(hold)

    with api.serve(Static, MANIFEST) as url, closing(RemotePolicy(url)) as remote:
        remote.reset()
        assert remote.infer(blank_observation(remote.manifest, HOME, "hold"))[0] == pytest.approx(HOME)


@pytest.mark.heavy
def test_correcting_a_manifest_after_trials_gets_a_caution(tmp_path, capsys):
    study = small_study(tmp_path / "study", count=1, trial_limit_s=0.2)
    evaluate_in_process(study, mine=StillPolicy(study))
    api.evaluate(study.root, "mine", hold, write_manifest(study))
    assert "Caution" not in capsys.readouterr().err
    api.evaluate(study.root, "mine", hold, write_manifest(study, conventions={"joint_unit": "deg"}))
    assert "differs in conventions from" in capsys.readouterr().err


def test_the_trials_and_their_table_are_those_of_the_report(cli, trained):
    evaluate_in_process(edit(trained, trial_limit_s=3), contrary=obedient_and_contrary(trained)[1])
    opened, ood = api.open_study(trained.root), json.loads(cli("report", trained.root, "--json").out)
    ood = ood["policies"]["contrary"]["ood"]
    assert [each.id for each in opened.trials if each.ood] == ood["trials"]
    assert next(opened.trials[0].steps()).image.ndim == 3
    rows = [row for row in opened.table() if row["ood"]]
    assert np.mean([row["shortcut"] for row in rows]) == ood["shortcut"] == 1
    assert {row["tags.viewpoint"] for row in rows} == {"left", "right"}
    assert [row["id"] for row in opened.table("demos")] == [each.id for each in opened.episodes]
