"""A study of a drawer and a towel, from its sessions to its report, with scripted motions for an arm."""

import csv
import json
import re
import shutil

import av
import numpy as np
import pytest
from helpers import edit, manifest_for, replace_text, small_study
from motions import act_out
from standard_arm import HOME

from robot_stack.analysis.metrics import comparability
from robot_stack.analysis.metrics.trials import by_policy
from robot_stack.core.errors import InputError
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import SIM_RIG, Rig
from robot_stack.runtime.launch.planning import plan_collection
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.runtime.sessions.evaluation import EvaluationSession
from robot_stack.runtime.sessions.trial_schedule import check_admissible

CAMERA = {"driver": "realsense", "width": 320, "height": 240, "rate_hz": 10}
RIG = Rig.model_validate(
    {
        "arm": {"driver": "piper", "interface": "made_up0"},
        "cameras": {"scene": CAMERA | {"serial": "1"}, "wrist": CAMERA | {"serial": "2", "mount": "wrist"}},
    }
)
HELD_OUT = "slide the highest drawer open"
SCENE_WORDS = re.compile(r"\b(plate|spots?)\b", re.IGNORECASE)


class Unheeded:
    """A policy whose answers do not matter, as the test moves the arm."""

    def __init__(self, study):
        self.manifest = manifest_for(study)

    def reset(self):
        pass

    def infer(self, observation):
        return np.tile(HOME, (400, 1))


def evaluate(study, name, choose):
    session = EvaluationSession.resume(SessionContext(study, RIG, "host"), {name: Unheeded(study)})
    return act_out(
        session, RIG, choose, lambda each: "success" if choose(each) == each.tags["skill"] else "failure"
    )


def collect(study, choose=lambda status: status.tags["skill"]):
    return act_out(CollectionSession(SessionContext(study, RIG, "host"), auto=False), RIG, choose)


def by_tripod(status):
    return {"near": "drawer", "far": "towel"}[status.tags["tripod"]]


def custom_study(root):
    study = Study.create(root, "custom")
    replace_text(study, "# held_out_instructions", "held_out_instructions")
    cells = [{"factors": dict(cell), "count": 4} for cell in study.spec.base_cells]
    return edit(study, cells=cells, trials_per_cell=2, trials_per_held_out_instruction=1)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = custom_study(tmp_path_factory.mktemp("own") / "study")
    told = collect(study)
    evaluate(
        study, "obedient", lambda status: "still" if status.instruction == HELD_OUT else status.tags["skill"]
    )
    return study, told, evaluate(study, "biased", by_tripod)


def test_an_uncalibrated_wrist_camera_is_recorded_as_one(finished):
    info = finished[0].store.demos()[0].info
    assert (info.wrist_cameras, info.wrist_calibration) == (("wrist",), {})


def test_the_operator_is_told_the_set_up_and_what_success_means(finished):
    _, demos, trials = finished
    assert demos[0][1] == "Set the lighting to dim. Set the tripod to near. Close both drawers."
    assert "Success means: The top drawer is open by 10 cm." in demos[0][2]
    towel = next(text for status, text, _ in demos if status.tags["skill"] == "towel")
    assert towel == "Change the lighting to bright. Change the tripod to far. Spread the towel out flat."
    assert {status.success[:13] for status, _, _ in trials} == {"The top drawe", "The towel is "}
    assert HELD_OUT not in {status.instruction for status, _, _ in demos}


def test_the_report_scores_by_the_demos_and_shows_held_out_instructions_apart(cli, finished, tmp_path):
    done = cli("report", finished[0].root, "--out", tmp_path, "--json")
    obedient, biased = (json.loads(done.out)["policies"][name] for name in ("obedient", "biased"))
    assert [
        (each["ood"]["n"], each["ood"]["shortcut"], each["ood"]["success"]) for each in (obedient, biased)
    ] == [
        (4, 0, 1),
        (4, 1, 0),
    ]
    (reworded,) = obedient["held_out_instructions"]
    assert (reworded["instruction"], reworded["ood"]["n"], reworded["ood"]["n_did_nothing"]) == (
        HELD_OUT,
        1,
        1,
    )
    for name in ("report.html", "results.md", "results.tex", "trials.csv"):
        assert not SCENE_WORDS.findall(re.sub(r"base64,[^\"]*", "", (tmp_path / name).read_text())), name

    with av.open(next((tmp_path / "videos").iterdir())) as video:
        assert (video.streams.video[0].width, video.streams.video[0].height) == (2 * 32, 24)

    with (tmp_path / "trials.csv").open(encoding="utf-8-sig") as file:
        assert {row["positions"] for row in csv.DictReader(file)} == {"demos"}
    again = json.loads(cli("report", tmp_path / "trials.csv", "--json").out)["policies"]["obedient"]
    assert (again["ood"]["n"], len(again["held_out_instructions"])) == (4, 1)


def test_raters_are_told_the_decoy_and_marks_are_refused(cli, finished, tmp_path):
    root = shutil.copytree(finished[0].root, tmp_path / "study")
    assert cli("score", root, "--rater", "a model", "--sheet", tmp_path / "sheet").status == 0
    assert "fold the towel" in (tmp_path / "sheet" / "scores.csv").read_text()
    refused = cli("mark", root, "0")
    assert (refused.status, "no objects to mark" in refused.err) == (2, True)


def test_a_policys_trials_cannot_go_on_with_other_cameras(finished, tmp_path):
    study = Study.open(shutil.copytree(finished[0].root, tmp_path / "study"))
    manifest = manifest_for(study)
    assert check_admissible(edit(study, images={"main": "scene"}), RIG, {"biased": manifest}) == []
    swapped = edit(study, images={"main": "wrist"})
    with pytest.raises(InputError, match="the camera scene as the image main, which is now wrist"):
        check_admissible(swapped, RIG, {"biased": manifest})
    assert check_admissible(swapped, RIG, {"another": manifest}) == []


def test_a_phrasing_that_came_after_the_demos_is_named(finished, tmp_path):
    def unseen(study):
        caveats = comparability.caveats(study, by_policy(study.store.trials()))
        return [each.split('"')[1] for each in caveats if each.startswith("No demo has")]

    study = Study.open(shutil.copytree(finished[0].root, tmp_path / "study"))
    assert unseen(study) == []
    shutil.rmtree(study.paths.trials)
    tasks = [
        study.spec.tasks[0].model_dump(mode="json"),
        {"when": {"skill": "towel"}, "instructions": ["fold"]},
    ]
    evaluate(study := edit(study, tasks=tasks, trials_per_cell=1), "any", by_tripod)
    assert unseen(study) == ["fold"]


def test_trials_that_test_for_no_shortcut_get_a_caution(tmp_path):
    study = edit(custom_study(tmp_path / "study"), held_out=[])
    assert "will not test for a shortcut" in check_admissible(study, RIG, {})[0]
    assert check_admissible(edit(study, suites=["controls", "swapped"]), RIG, {}) == []


def test_a_slots_name_in_camera_positions_is_explained(tmp_path):
    study = edit(custom_study(tmp_path / "study"), camera_positions={"main": "tripod"})
    with pytest.raises(InputError, match=r"camera_positions .* unknown camera 'main'"):
        plan_collection(study, RIG, auto=False, count=None)


def test_tasks_that_move_alike_are_left_to_people(cli, tmp_path):
    study = custom_study(tmp_path / "study")
    collect(study, lambda _: "drawer")
    evaluate(study, "any", lambda _: "drawer")
    report = json.loads(cli("report", study.root, "--json").out)
    assert report["policies"]["any"]["ood"]["shortcut"] is None
    assert any("too alike" in each and "robot-stack score" in each for each in report["caveats"])


@pytest.mark.parametrize("rig", ["sim", "emulated"])
def test_the_script_refuses_what_it_cannot_do(cli, tmp_path, rig):
    own = custom_study(tmp_path / "own")
    disguised = small_study(tmp_path / "disguised", instruction="fold the {object}")
    for study, words in ((own, "open the top drawer"), (disguised, "fold the tissue bag")):
        done = cli("collect", study.root, "--rig", rig, "--auto")
        assert (done.status, words in done.err, study.store.demos()) == (2, True, [])


def test_a_factor_that_the_simulator_cannot_show_is_named_at_the_start(tmp_path):
    study = small_study(tmp_path / "study")
    cells = [
        {"factors": {**cell, "lighting": lighting}, "count": 1}
        for cell, lighting in zip(study.spec.base_cells, ("dim", "bright"), strict=True)
    ]
    factors = study.spec.model_dump(mode="json")["factors"] | {
        "lighting": {"kind": "nuisance", "values": ["dim", "bright"]}
    }
    study, said = edit(study, cells=cells, factors=factors, held_out=[]), []
    CollectionSession(SessionContext(study, SIM_RIG, "simulated"), auto=True, listener=said.append).close()
    assert "cannot show the factor lighting" in said[0].message
