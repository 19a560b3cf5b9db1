"""Comparisons in which the operator cannot tell the policies apart, and nothing is erased."""

import itertools
import json
import re
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from helpers import HOME, StillPolicy, edit, evaluate_in_process, obedient_and_contrary, small_study
from running import COMMAND, background, run
from test_sequencer import evaluating, start_trial

from robot_stack import api
from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.core.errors import RobotStackError
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.suite import grade_of, trial_cells, trial_slots
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.policies.serving.server import serving
from robot_stack.policies.serving.warm_up import warm_up
from robot_stack.runtime.launch.in_process import run_in_process
from robot_stack.runtime.sessions.evaluation import EvaluationSession
from robot_stack.runtime.sessions.trial_schedule import remaining_trials

pytestmark = pytest.mark.heavy

SECRET = r"zebra|quokka|ws://"


def test_swapped_and_graded_suites(tmp_path):
    study = Study.create(tmp_path / "s", "object-background")
    assert trial_cells(edit(study, suites=["swapped"], held_out=[]).spec) == study.spec.held_out_cells
    factors = study.spec.model_dump(mode="json")["factors"]
    factors["background"]["values"].append("green_cloth")
    spec = edit(study, suites=["graded"], factors=factors).spec
    grades = {
        tuple(cell.values())[1:]: str(grade_of(spec, cell))
        for cell in trial_cells(spec)
        if cell["object"] == "banana"
    }
    assert grades == {
        ("left", "yellow_cloth"): "0 changes",
        ("left", "bare_table"): "1 change, deceptive",
        ("left", "green_cloth"): "1 change, neutral",
        ("right", "yellow_cloth"): "1 change, deceptive",
        ("right", "bare_table"): "2 changes, deceptive",
        ("right", "green_cloth"): "2 changes, deceptive",
    }
    assert grade_of(spec, Cell({"object": "sponge", "viewpoint": "left", "background": "bare_table"})) is None


def test_a_trial_in_a_training_cell_is_neither_ood_nor_graded(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=0.1)
    cells = [
        {"factors": dict(cell), "label": "seen"}
        for cell in (*study.spec.base_cells, study.spec.held_out_cells[0])
    ]
    evaluate_in_process(study, leaky=StillPolicy(cells=cells))
    found = Assessment.of_study(study)
    result = found.policies["leaky"]
    assert (result.ood.n, result.n_leaked, [each.summary.n for each in result.grades]) == (1, 1, [2, 1])
    assert "meant to be OOD" in found.caveats[0]


def test_each_scene_is_run_by_all_in_an_order_of_its_own(study):
    turns = remaining_trials(study, ["a", "b", "c"], "a secret")
    scenes = [turns[start : start + 3] for start in range(0, len(turns), 3)]
    assert [{slot for _, slot in scene} for scene in scenes] == [{slot} for slot in trial_slots(study.spec)]
    assert len({tuple(name for name, _ in scene) for scene in scenes}) == 6
    assert turns != remaining_trials(study, ["a", "b", "c"], "another")


def test_the_operator_hears_only_code_names_and_a_voided_trial_is_kept(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=0.3)
    policies = {"zebra": StillPolicy(study), "quokka": StillPolicy(study, id="other")}
    with evaluating(study, policies) as bench:
        bench.press("go", asked="enable")
        for key in ("redo", "success", "failure"):
            start_trial(bench)
            bench.press(key, stage="deciding")
        bench.expect("policy B: failure")
    text = "\n".join(bench.ever_said)
    assert (re.search(SECRET, text), "for policy A" in text, "The same scene again" in text) == (
        None,
        True,
        True,
    )
    found = Assessment.of_study(study)
    assert (sorted(found.policies), [each.reason for each in found.voided]) == (
        ["quokka", "zebra"],
        ["the operator voided it"],
    )


def test_a_failing_server_is_not_named_in_a_comparison(tmp_path):
    def fail(observation):
        raise RobotStackError("The policy server at ws://zebra broke.")

    study = small_study(tmp_path / "s", trial_limit_s=0.1)
    broken = StillPolicy(study)
    broken.infer = fail
    with pytest.raises(RobotStackError, match=r"The server of policy [AB] failed") as raised:
        evaluate_in_process(study, zebra=broken, quokka=StillPolicy(study))
    (void,) = Assessment.of_study(study).voided
    assert (re.search(SECRET, str(raised.value)), void.policy, "ws://zebra" in void.reason) == (
        None,
        "zebra",
        True,
    )


def test_a_finished_trial_can_be_voided_and_is_run_again_once(cli, tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=0.1)
    evaluate_in_process(study, still=StillPolicy(study))
    trial = study.store.trials()[2]
    cli("episodes", "reject", study.root, trial.path, "--reason", "the cup had fallen")
    evaluate_in_process(study, still=StillPolicy(study))
    assert (len(study.store.trials()), study.store.trials()[-1].info.slot, trial.path.exists()) == (
        4,
        trial.info.slot,
        True,
    )
    assert [each.reason for each in Assessment.of_study(study).voided] == ["the cup had fallen"]
    assert "has been run again" in cli("episodes", "restore", study.root, trial.path).err
    assert "has been run again" in cli("episodes", "undo", study.root).err
    assert "had ended in failure were voided afterwards" in Assessment.of_study(study).caveats[-1]


def test_a_trial_that_ends_before_its_streams_begin_is_void(tmp_path):
    study = small_study(tmp_path / "s")
    with evaluating(study, StillPolicy(study)) as bench:
        bench.press("go", asked="enable")
        bench.press("go", asked="move_to_start")
        bench.press("go", asked="start")
        bench.play_until(lambda: bench.status.phase in ("engaging", "following"))
        bench.inject("camera_stalled", camera="right")
        bench.press("failure", stage="running")
        bench.expect("Not counted")
    assert (study.store.trials(), len(Assessment.of_study(study).voided)) == ([], 1)


@pytest.mark.e2e
def test_an_evaluation_that_is_killed_and_resumed_has_each_trial_once(tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=1, rate_hz=10)
    with (
        serving(StillPolicy(study), "127.0.0.1", 0) as one,
        serving(StillPolicy(study), "127.0.0.1", 0) as other,
    ):
        command = (
            *COMMAND,
            "evaluate",
            study.root,
            "--rig",
            "sim",
            f"--policy=zebra={one}",
            f"--policy=quokka={other}",
        )
        with background(tmp_path, *command) as job:
            job.until(
                lambda: (
                    len(list(study.paths.trials.glob("*.h5"))) >= 3 and list(study.paths.drafts.glob("*.h5"))
                )
            )
            job.node("evaluator").kill()
            assert job.wait() == 1
        assert len(study.store.trials()) < 8
        run(*command)
    turns = Counter((each.info.trial.policy, each.info.slot) for each in study.store.trials())
    assert turns == {(name, slot): 1 for name in ("zebra", "quokka") for slot in trial_slots(study.spec)}
    assert re.search(SECRET, " ".join([job.output, *map(str, study.root.rglob("*"))])) is None
    assert list(study.paths.drafts.iterdir()) == []


@pytest.mark.e2e
def test_the_operator_is_told_when_they_may_stop(cli, tmp_path):
    study = small_study(
        tmp_path / "s", trial_limit_s=5.5, trials_per_cell=5, suites=["held_out"], scene={"jitter_m": 0.003}
    )
    obey, decoy = obedient_and_contrary(study)
    with serving(obey, "127.0.0.1", 0) as one, serving(decoy, "127.0.0.1", 0) as other:
        said = cli(
            "evaluate", study.root, "--rig", "sim", f"--policy=zebra={one}", f"--policy=quokka={other}"
        ).err
    assert ("The suite has 10 OOD trials" in said, said.count("You may stop"), re.search(SECRET, said)) == (
        True,
        1,
        None,
    )
    assert json.loads(cli("report", study.root, "--json").out)["comparisons"][0]["may_stop"]


@pytest.mark.parametrize("bad", [np.full((16, 7), np.nan), np.zeros((16, 3))], ids=["nan", "shape"])
def test_invalid_actions_from_a_server_fail_that_trial_and_the_suite_goes_on(tmp_path, bad):
    study, said = small_study(tmp_path / "s", trial_limit_s=1), []
    calls = itertools.count()

    def late_in_a_trial(request):
        return bad if next(calls) % 2 else np.tile(HOME, (16, 1))

    manifest = StillPolicy(study).manifest.model_dump(mode="json")
    with api.serve(late_in_a_trial, manifest) as url, closing(RemotePolicy(url)) as remote:
        policies = {"zebra": remote, "quokka": StillPolicy(study, id="other")}
        context = SessionContext(study, SIM_RIG, "simulated")
        session = EvaluationSession.resume(context, policies, lambda each: said.append(each.message))
        run_in_process(session, SIM_RIG, study.spec.rate_hz)
    found = Assessment.of_study(study)
    assert [(each.ood.n, each.ood.successes) for each in found.policies.values()] == [(2, 0)] * 2
    assert (found.voided, found.comparisons[0].test) == ([], "paired")
    assert any("4 trials of zebra failed" in each for each in found.caveats)
    assert re.search(SECRET, " ".join(said)) is None
    assert "No result can end this suite early" in said[0]
    assert "Pausing is always safe" in said[0]
    assert (session.status.stopping.state, said[-1][:22]) == ("complete", "The suite is complete.")


def test_a_server_that_always_sends_nan_gets_a_caution_and_blocks_nobody(study):
    policy, said = StillPolicy(study), []
    policy.infer = lambda observation: np.full((16, 7), np.nan)
    with serving(policy) as url, closing(RemotePolicy(url)) as remote:
        warm_up(remote, "zebra", "lift it", None, said.append)
    assert "is a failure" in said[-1].message
