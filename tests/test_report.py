import json
import shutil

import pytest
from helpers import edit, evaluate_directly, obedient_and_contrary, replace_text, small_study
from playwright.sync_api import sync_playwright

from robot_stack.core import extras
from robot_stack.data.study import Study

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "<script>document.title='hit'</script> $\\frac$ [bold]"


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("report") / "s", trial_limit_s=5.5, scene={"jitter_m": 0.003})
    replace_text(study, "snack_bag", json.dumps(MARKUP))
    study = edit(Study.open(study.root), instruction="<b>move</b> {object}")
    obey, decoy = obedient_and_contrary(study)
    evaluate_directly(study, decoy=decoy, obey=obey)
    return study


def test_the_json_has_the_promised_keys_and_equals_the_file(cli, evaluated):
    printed = json.loads(cli("report", evaluated.root, "--json").out)
    assert printed == json.loads((evaluated.reports_dir / "report.json").read_text())
    assert printed["policies"]["decoy"]["ood"] == {
        "n": 2,
        "successes": 0,
        "success": 0,
        "success_ci": [0, pytest.approx(0.6576, abs=1e-4)],
        "shortcut": 1,
        "n_scored": 2,
    }
    assert printed["policies"]["obey"]["in_distribution"]["success"] == 1


@pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
def test_the_page_stands_alone_in_a_browser_and_markup_stays_text(cli, evaluated, tmp_path):
    assert cli("report", evaluated.root).status == 0
    alone = tmp_path / "report.html"
    shutil.copy(evaluated.reports_dir / "report.html", alone)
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


def test_markup_stays_text_in_the_terminal(cli, evaluated, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert MARKUP in cli("plan", evaluated.root).out.splitlines()[3]


def test_without_the_twin_the_pictures_are_the_recorded_ones(cli, evaluated, monkeypatch):
    monkeypatch.setattr(extras, "installed", lambda extra: False)
    assert cli("report", evaluated.root).status == 0
    assert (evaluated.reports_dir / "report.html").read_text().count("data:image/jpeg") == 10


def test_an_unfinished_evaluation_is_marked(cli, evaluated, tmp_path):
    study = Study.open(shutil.copytree(evaluated.root, tmp_path / "s"))
    for trial in study.trials()[1:]:
        trial.path.unlink()
    ood = json.loads(cli("report", study.root, "--json").out)["policies"]["decoy"]["ood"]
    assert (ood["n"], ood["success"], ood["success_ci"], ood["shortcut"]) == (0, None, [0, 1], None)
    assert "decoy is incomplete: it has 1 of" in (study.reports_dir / "report.html").read_text()
    assert "decoy is incomplete" in cli("report", study.root).out


def test_a_study_with_no_trials_still_gets_its_coverage(cli, study):
    assert json.loads(cli("report", study.root, "--json").out)["policies"] == {}
    assert "NMI 1.000" in (study.reports_dir / "report.html").read_text()
