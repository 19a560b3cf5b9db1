import csv
import html
import json
import shutil
from dataclasses import replace

import pytest
from helpers import edit, evaluate_in_process, obedient_and_contrary, replace_text, small_study
from playwright.sync_api import sync_playwright

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.rows import THIRD
from robot_stack.analysis.report.examples import find_examples
from robot_stack.core import extras
from robot_stack.datasets.study import Study

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "<script>document.title='hit'</script> $\\frac$ [bold]"


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("report") / "s", trial_limit_s=5.5, scene={"jitter_m": 0.003})
    replace_text(study, "snack_bag", json.dumps(MARKUP))
    study = edit(Study.open(study.root), instruction="<b>move</b> {object}")
    obey, decoy = obedient_and_contrary(study)
    evaluate_in_process(study, decoy=decoy, obey=obey)
    return study


@pytest.mark.heavy
def test_the_json_has_the_promised_keys_and_equals_the_file(cli, evaluated):
    printed = json.loads(cli("report", evaluated.root, "--json").out)
    assert printed == json.loads((evaluated.paths.reports / "report.json").read_text())
    promised = {
        "n": 2,
        "successes": 0,
        "success": 0,
        "success_ci": [0, pytest.approx(0.6576, abs=1e-4)],
        "shortcut": 1,
        "n_scored": 2,
    }
    assert {key: printed["policies"]["decoy"]["ood"][key] for key in promised} == promised
    assert [(each["pairs"], each["only_second"], each["p_paired"]) for each in printed["comparisons"]] == [
        (2, 2, 0.5)
    ]
    assert [each["relative_drop"] for each in printed["policies"]["obey"]["grades"]] == [0, 0]
    again = json.loads(cli("report", evaluated.paths.reports / "trials.csv", "--json").out)
    assert {key: again["policies"]["decoy"]["ood"][key] for key in promised} == promised
    assert again["comparisons"] == printed["comparisons"]
    assert printed["policies"]["obey"]["in_distribution"]["success"] == 1


@pytest.mark.heavy
@pytest.mark.parametrize(("score", "shown"), [(0.0, [False]), (0.5, []), (THIRD, []), (1.0, [True])])
def test_a_trial_that_went_for_the_wrong_object_is_no_example_of_a_success(evaluated, score, shown):
    success = next(each for each in Assessment.of_study(evaluated).trials["obey"] if each.trial.ood)
    assert success.succeeded  # An operator may say so of any trial.
    examples = find_examples([replace(success, attempt=replace(success.attempt, score=score))], blind=())
    assert [each.is_shortcut for each in examples] == shown


@pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
@pytest.mark.e2e
def test_the_page_stands_alone_in_a_browser_and_markup_stays_text(cli, evaluated, tmp_path):
    assert cli("report", evaluated.root).status == 0
    alone = tmp_path / "report.html"
    shutil.copy(evaluated.paths.reports / "report.html", alone)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(
            viewport={"width": 420, "height": 800}
        )
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 12
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        assert page.locator("script").count() == 0
        assert MARKUP in page.inner_text("#coverage")
        assert page.locator("#coverage .held_out").count() == 2
        assert "0.34 to 1.00" in page.inner_text("#results")
        for text in ("A shortcut: decoy", "A success: obey", "<b>move</b>"):
            assert text in page.inner_text(".examples")
        page.goto((evaluated.paths.reports / "report.html").as_uri())
        assert page.locator("video[poster^='data:image/jpeg']").count() == 8
        links = page.eval_on_selector_all(
            "a:not([href^='#'])", "links => links.map(link => link.getAttribute('href'))"
        )
        assert sorted(links) == ["results.csv", "results.md", "results.tex", "trials.csv"]
        assert all((evaluated.paths.reports / name).exists() for name in links)
        play = "video => video.play().then(() => video.duration)"
        assert (page.locator("video").count(), page.locator("video").first.evaluate(play)) == (
            8,
            pytest.approx(5.6, abs=0.1),
        )


@pytest.mark.heavy
def test_markup_stays_text_in_the_terminal(cli, evaluated, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert MARKUP in cli("plan", evaluated.root).out.splitlines()[3]


@pytest.mark.heavy
def test_without_the_simulator_the_images_are_the_recorded_ones(cli, evaluated, monkeypatch):
    monkeypatch.setattr(extras, "installed", lambda extra: False)
    assert cli("report", evaluated.root).status == 0
    assert (evaluated.paths.reports / "report.html").read_text().count("data:image/jpeg") == 10


@pytest.mark.heavy
def test_an_unfinished_evaluation_is_marked(cli, evaluated, tmp_path):
    study = Study.open(shutil.copytree(evaluated.root, tmp_path / "s"))
    _, *others = sorted(study.store.trials(), key=lambda each: each.info.trial.policy)
    for trial in others:
        trial.path.unlink()
    ood = json.loads(cli("report", study.root, "--json").out)["policies"]["decoy"]["ood"]
    assert (ood["n"], ood["success"], ood["success_ci"], ood["shortcut"]) == (0, None, [0, 1], None)
    assert "decoy is incomplete: it has 1 of" in (study.paths.reports / "report.html").read_text()
    assert "decoy is incomplete" in cli("report", study.root).out


def test_a_study_with_no_trials_still_gets_its_coverage(cli, study):
    assert json.loads(cli("report", study.root, "--json").out)["policies"] == {}
    assert "NMI 1.000" in (study.paths.reports / "report.html").read_text()


NASTY = ("<script>alert(1)</script>", "=1+1", "50% & more_", "\\input{x} | [a](b)")


def test_instructions_stay_text_in_every_form(cli, tmp_path):
    table, out = tmp_path / "mine.csv", tmp_path / "out"
    table.write_text(
        "policy,success,shortcut,instruction\n" + "".join(f"{text},1,0,{text}\n" for text in NASTY)
    )
    assert cli("report", table, "--out", out).status == 0
    page, latex, markdown = (
        (out / name).read_text() for name in ("report.html", "results.tex", "results.md")
    )
    assert ("<script" in page + latex + markdown, html.escape(NASTY[2]) in page) == (False, True)
    for text in (r"50\% \& more\_", r"\textless{}script", r"\textbackslash{}input\{x\}"):
        assert text in latex
    assert r"\\input{x} \| \[a\](b)" in markdown
    rows = list(csv.DictReader((out / "trials.csv").read_text("utf-8-sig").splitlines()))
    assert [row["instruction"] for row in rows] == [NASTY[0], "'=1+1", *NASTY[2:]]
    assert "\n'=1+1," in (out / "results.csv").read_text()


def test_a_labs_own_table(cli, tmp_path):
    table = tmp_path / "trials.csv"
    rows = (
        "base;no;1;\n" * 15
        + "Base;yes;0,5;\n" * 4
        + "base;no;did nothing;\nbase;;;yes\n"
        + "bridge;1;0;\n" * 15
    )
    table.write_text("Our trials\n\nPolicy;Success;Shortcut;Void\n" + rows + "bridge;0;;\n" * 5)
    found = json.loads(cli("report", table, "--json").out)
    base, (comparison,) = found["policies"]["base"], found["comparisons"]
    assert [base["ood"][key] for key in ("n", "success", "shortcut", "n_scored", "n_did_nothing")] == [
        20,
        0.2,
        17 / 19,
        19,
        1,
    ]
    assert (base["n_voided"], base["in_distribution"]["n"], comparison["p_paired"]) == (1, 0, None)
    assert comparison["p_unpaired"] == pytest.approx(0.00123, abs=5e-6)
    assert "would replace yours" in cli("report", table, "--out", tmp_path).err
    table.write_text("policy,success,shortcut\na,1,2\n")
    assert "line 2: the shortcut score 2 is out of range" in cli("report", table).err


def test_sorting_a_table_does_not_make_equal_policies_differ(cli, tmp_path):
    rows = sorted(
        (name, int(scene % 2 == side), scene) for side, name in enumerate("ab") for scene in range(30)
    )
    table = tmp_path / "sorted.csv"
    table.write_text(
        "policy,success,scene,shortcut,is_ood\n" + "".join(f"{a},{b},{c},,1\n" for a, b, c in rows)
    )
    found = json.loads(cli("report", table, "--json").out)
    assert (found["comparisons"][0]["p_anytime"], "Not used: is_ood" in found["caveats"][0]) == (1, True)
