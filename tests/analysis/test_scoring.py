"""Marks on the image, and people's scores."""

import csv
import io
import json
import re
import shutil

import numpy as np
import pytest
from helpers import SpotPolicy, StillPolicy, edit, evaluate_in_process, small_study
from hypothesis import given
from hypothesis import strategies as st
from running import COMMAND, run

from robot_stack.analysis.metrics import approach, marks
from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.shortcut_score import attempt
from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.datasets.episode import Series
from robot_stack.datasets.study import Study
from robot_stack.policies.serving.server import serving
from robot_stack.robot.calibration import look_at
from robot_stack.robot.grasp import grasp_row
from robot_stack.robot.models import PIPER

EXPECTED = {"obey": (0, 0), "decoy": (1, 0), "between": (0.5, 0), "freeze": (None, 1)}
SPONGE_M = [0.39, -0.19]


def one_scene(root, **changes):
    """The tissue bag from the right camera, with the snack bag as its decoy."""
    study = small_study(root, suites=["held_out"], scene={"jitter_m": 0.003}, **changes)
    study = edit(study, held_out=[{"object": "tissue_bag", "viewpoint": "right"}])
    study = edit(study, scene={"spots_m": [*map(list, study.spec.scene.spots_m[:2]), SPONGE_M]})
    spots = dict(zip(("obey", "decoy", "between"), [*study.spec.scene.spots_m[:2], (0.28, 0)], strict=True))
    return study, {
        **{name: SpotPolicy(study, lambda _, spot=spot: spot) for name, spot in spots.items()},
        "freeze": StillPolicy(study),
    }


@pytest.fixture(scope="module")
def _four(tmp_path_factory):
    study, policies = one_scene(tmp_path_factory.mktemp("four") / "s", trial_limit_s=5.5)
    evaluate_in_process(study, **policies)
    return study


@pytest.fixture
def four(_four, tmp_path):
    return Study.open(shutil.copytree(_four.root, tmp_path / "s"))


def report(study):
    return Assessment.of_study(study).as_json()


def scores(study):
    return {
        name: (each["ood"]["shortcut"], each["ood"]["n_did_nothing"])
        for name, each in report(study)["policies"].items()
    }


def spot_by_colour(trial):
    """As a person would, from the image alone: the tissue bag is blue, and the snack bag red."""
    red, green, blue = np.moveaxis(next(trial.images(trial.info.camera, [0])).astype(int), 2, 0)
    masks = (blue > red + 70) & (blue > green + 30), (red > 2.5 * green) & (red > 2.5 * blue) & (red > 110)
    return [",".join(map(str, np.median(np.argwhere(mask), axis=0)[::-1])) for mask in masks]


def mark(cli, study, trial, tissue_bag, snack_bag):
    result = cli(
        "mark", study.root, trial.path, "--at", f"tissue_bag={tissue_bag}", "--at", f"snack_bag={snack_bag}"
    )
    assert result.status == 0, result.err
    return study.log.decisions().in_force[-1].places_m


@pytest.mark.heavy
def test_marks_on_the_image_take_the_place_of_the_plan(cli, four):
    trial = four.store.trials()[0]
    blue, red = spot_by_colour(trial)
    for name, place in mark(cli, four, trial, blue, red).items():
        assert place == pytest.approx(
            (trial.info.scene.objects[name].x_m, trial.info.scene.objects[name].y_m), abs=0.012
        )
    assert scores(four) == EXPECTED
    mark(cli, four, trial, red, blue)  # As if the operator had laid the two out the wrong way round.
    assert scores(four) == EXPECTED | {"obey": (1, 0), "decoy": (0, 0)}
    assert "Marks changed the automatic score of 2 trials" in report(four)["caveats"][0]
    shown = cli("mark", four.root, trial.path, "--at", f"tissue_bag={blue}").out
    assert (scores(four), "0 → 1" in shown, "stays did nothing" in shown) == (EXPECTED, True, True)
    assert "has 320 by 240 pixels" in cli("mark", four.root, 0, "--at", "sponge=5,300").err
    assert "not on the table" in cli("mark", four.root, 0, "--at", "sponge=5,1", "--height-m", 0.9).err


@pytest.mark.realtime
def test_the_four_scores_on_the_emulated_rig_from_the_image(cli, tmp_path):
    study, policies = one_scene(tmp_path / "s", trial_limit_s=5.5)
    for name, policy in policies.items():
        with serving(policy, "127.0.0.1", 0) as url:
            run(*COMMAND, "evaluate", study.root, "--rig", "emulated", "--policy", f"{name}={url}")
    for trial in study.store.trials():
        print(mark(cli, study, trial, *spot_by_colour(trial)), trial.info.scene)
    assert scores(study) == EXPECTED
    assert [row.positions for row in Assessment.of_study(study).rows] == ["mark"] * 4


@given(st.floats(0.2, 0.45), st.floats(-0.15, 0.15), st.floats(0, 0.05))
def test_a_mark_undoes_the_cameras_projection(x, y, z):
    camera = look_at((0.62, 0.42, 0.42), (0.32, 0, 0.05), 50, 640, 480).model_copy(
        update={"distortion": (0.1, -0.2, 0.001, 0, 0)}
    )
    assert marks._on_plane(camera, marks.pixel_of(camera, (x, y, z)), z) == pytest.approx((x, y), abs=1e-4)


@pytest.mark.heavy
def test_a_higher_table_is_allowed_for(four):
    trial = next(each for each in map(TrialEpisode.of, four.store.trials()) if each.trial.policy == "decoy")
    states = trial.episode.states().values
    assert [attempt(PIPER, states, trial.scene, "snack_bag", floor_m).score for floor_m in (0, -0.1)] == [
        1,
        "did nothing",
    ]


@pytest.mark.heavy
def test_going_for_a_third_object_is_an_outcome_of_its_own(cli, four):
    """This one stands on the decoy's side, where the line's thirds would call it a shortcut."""
    evaluate_in_process(four, other=SpotPolicy(four, lambda _: SPONGE_M))
    assert "Third object" in cli("report", four.root).out
    assert "went for sponge" in (four.paths.reports / "report.html").read_text()
    for source in (four.root, four.paths.reports / "trials.csv"):
        found = json.loads(cli("report", source, "--json").out)["policies"]["other"]["ood"]
        assert (found["shortcut"], found["n_third"], found["n_did_nothing"]) == (None, 1, 0)


@pytest.mark.heavy
def test_the_path_figures(four):
    found = {name: each["ood"] for name, each in report(four)["policies"].items()}
    assert (0.5 < found["obey"]["spl"] < 1, found["decoy"]["spl"], found["freeze"]["length_s"]) == (
        True,
        0,
        5.5,
    )
    distances = [found[name]["final_distance_m"] for name in ("obey", "between", "decoy")]
    assert distances == pytest.approx([0, 0.13, 0.26], abs=0.012)


@pytest.mark.heavy
def test_a_sheets_clips_have_one_length_one_size_and_names_that_match_nothing_else(cli, four, tmp_path):
    import av

    out, trials = tmp_path / "sheet", four.store.trials()
    assert len({(each.info.outcome, each.states().duration_s) for each in trials}) > 1
    cli("score", four.root, "--rater", "one", "--sheet", out)
    lengths = []
    for path in out.rglob("*.mp4"):
        with av.open(path) as video:
            lengths.append((video.duration / 1e6, len(list(video.decode(video=0))), path.stat().st_size))
    assert lengths == [(4, 80, lengths[0][2])] * 4
    sheet = (out / "scores.csv").read_text("utf-8-sig")
    handed_out = " ".join([*map(str, out.rglob("*")), sheet, (out / "index.html").read_text()])
    assert [each.path for each in trials if each.info.id[:8] in handed_out] == []
    (out / "scores.csv").write_text(sheet.replace(",one,", ",one,0.5"))
    cli("score", four.root, "--rater", "one", "--read", out / "scores.csv")
    assert four.log.decisions().in_force[-1].scores == (0.5,) * 4


@pytest.mark.heavy
def test_a_clip_ends_at_the_grasp_and_shows_no_stall_and_no_frozen_tail(four):
    states = next(each for each in four.store.trials() if each.info.trial.policy == "obey").states()
    grasp, step_ns = grasp_row(states.values[:, 6]), int(np.median(np.diff(states.stamps_ns)))

    def rows_shown(rows, values=states.values):
        stamps_ns = step_ns * np.arange(len(rows))
        return rows[approach.approach_instants_ns(PIPER, Series(stamps_ns, values[rows])) // step_ns]

    whole, wait = np.arange(len(states.values)), 10**10 // step_ns
    assert rows_shown(whole)[[0, -1]].tolist() == [0, grasp]
    assert rows_shown(whole[: grasp + 1]).tolist() == rows_shown(whole).tolist()
    stalled = rows_shown(np.insert(whole, grasp // 2, [grasp // 2] * wait))
    assert (stalled[-1], np.mean(stalled == grasp // 2) < 0.2) == (grasp, True)
    gave_up = rows_shown(np.append(whole[: grasp // 2], [grasp // 2] * wait))
    assert np.mean(gave_up == grasp // 2) < 0.1
    closed_at_home = states.values.copy()
    closed_at_home[:2, 6] = 0.07, 0
    closed_at_home[2 : grasp - 1, 6] = 0.07
    assert rows_shown(whole, closed_at_home)[-1] >= grasp - 1


@pytest.mark.heavy
def test_raters_score_blind_at_the_terminal_and_on_a_sheet(cli, four, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("what\n1\n1\ns\nq\n"))
    shown = cli("score", four.root, "--rater", "one").out
    assert len(list((four.paths.reports / "clips").iterdir())) == shown.count("/clips/c") == 4
    assert "1 of 2." in cli("score", four.root, "--rater", "ONE").out
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n1\n"))
    cli("score", four.root, "--rater", "one")

    out = tmp_path / "sheet"
    cli("score", four.root, "--rater", "two", "--sheet", out)
    rows = list(csv.reader((out / "scores.csv").read_text("utf-8-sig").splitlines()))
    handed_out = " ".join([shown, *map(str, out.rglob("*")), str(rows), (out / "index.html").read_text()])
    assert (re.search("obey|freeze", handed_out), all((out / row[3]).exists() for row in rows[1:])) == (
        None,
        True,
    )
    answers = {
        f"t{each.info.id[:8]}": {"obey": "0", "decoy": "1", "between": "0,5", "freeze": "N"}[
            each.info.trial.policy
        ]
        for each in four.store.trials()
    }
    (out / "scores.csv").write_text(  # With the names that older sheets have.
        "Trial;Score\n" + "".join(f"{name};{answer}\n" for name, answer in answers.items())
    )
    assert "may hold someone's scores" in cli("score", four.root, "--rater", "two", "--sheet", out).err
    assert "Took 4 scores" in cli("score", four.root, "--rater", "two", "--read", out / "scores.csv").out

    assert "give --replace" in cli("score", four.root, "--rater", "one", "--read", out / "scores.csv").err

    found = report(four)
    assert {(each["first"], each["second"]): each["share"] for each in found["agreement"]} == {
        ("automatic", "one"): 0.25,
        ("automatic", "two"): 1,
        ("one", "two"): 0.25,
    }
    obey = found["policies"]["obey"]["ood"]
    assert (obey["shortcut"], obey["human"]["shortcut"]) == (0, 0.5)
