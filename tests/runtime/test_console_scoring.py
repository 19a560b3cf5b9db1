"""The Mark and Score screens, in one browser on one study."""

import re

import pytest
from browser import chromium, click, console, sees
from helpers import evaluate_in_process, obedient_and_contrary, small_study
from playwright.sync_api import expect

from robot_stack.analysis.metrics import marks, rating
from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.trials import TrialEpisode, ratings

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("scoring") / "s", trial_limit_s=2.6, suites=["held_out"])
    obedient, contrary = obedient_and_contrary(study)
    evaluate_in_process(study, obedient=obedient, contrary=contrary)
    return study


@pytest.fixture(scope="module")
def _served(study):
    with console(study) as url, chromium() as window:
        yield window.new_page(), url


@pytest.fixture
def open_screen(study, _served):
    """Opens a screen of the study, with nothing marked or scored."""
    page, url = _served
    study.log.path.unlink(missing_ok=True)

    def opened(name):
        page.goto("about:blank")
        page.goto(f"{url}/#{name}")
        return page

    return opened


def put(page, study, name, at):
    """Answers the page's request for `name` with a click on the planned spot of `at`."""
    sees(page, f"Click the middle of the {name.replace('_', ' ')}")
    info = study.store.trials()[0].info
    place, camera = (info.scene.objects | {"plate": info.scene.plate})[at], info.calibration[info.camera]
    u, v = marks.pixel_of(camera, (place.x_m, place.y_m, 0.02))
    scale = page.locator(".marker .image").bounding_box()["width"] / camera.width
    page.locator(".marker .image").click(position={"x": u * scale, "y": v * scale})


def put_swapped(page, study):
    for pair in (("tissue_bag", "snack_bag"), ("snack_bag", "tissue_bag"), ("sponge",) * 2, ("plate",) * 2):
        put(page, study, *pair)
    sees(page, "✓ Marked")


def automatic_scores(study):
    return [row.shortcut for row in Assessment.of_study(study).rows]


def set_height(page, text):
    page.get_by_label("Marks are").fill(text)
    page.keyboard.press("Enter")


def test_discarded_marks_do_not_count_and_each_scores_change_is_shown(study, open_screen):
    page, planned = open_screen("mark"), automatic_scores(study)
    put_swapped(page, study)
    expect(page.locator(".scores li")).to_have_text(["One trial: 0 → 1", "One trial: 1 → 0"])
    assert automatic_scores(study) != planned

    click(page, "Start again")
    sees(page, "The saved marks still count")
    put(page, study, "tissue_bag", "tissue_bag")
    click(page, "Save these")
    sees(page, "snack bag is taken to be at its planned position")
    assert automatic_scores(study) == planned


def test_marks_reopen_as_they_were_saved_and_a_changed_height_is_saved(study, open_screen):
    page = open_screen("mark")
    put_swapped(page, study)
    set_height(page, "6")
    sees(page, "stays", ".scores")
    assert study.log.decisions().in_force[-1].height_m == pytest.approx(0.06)
    shown = page.locator(".tools").inner_text()
    assert "tissue bag is nearest to the spot of snack bag" in shown

    page.reload()
    page.get_by_label("Scene").select_option(index=0)
    sees(page, "✓ Marked")
    assert page.locator(".tools").inner_text() == shown
    expect(page.locator(".cross .spot")).to_have_text(["tissue bag", "snack bag", "sponge", "plate"])
    expect(page.get_by_label("Marks are")).to_have_value("6")

    set_height(page, "90")
    sees(page, "is not on the table", "#toast")
    assert "--" not in page.locator("#toast").inner_text()
    expect(page.get_by_label("Marks are")).to_have_value("6")
    set_height(page, "")
    sees(page, "height in cm", "#toast")
    click(page, "Undo these marks")
    expect(page.get_by_label("Marks are")).to_have_value("2")


def test_a_refused_mark_leaves_the_other_clicks(study, open_screen):
    page = open_screen("mark")
    for pair in (("tissue_bag",) * 2, ("snack_bag",) * 2, ("sponge", "snack_bag"), ("plate",) * 2):
        put(page, study, *pair)
    sees(page, "Not saved")
    sees(page, "are in one place", "#toast")
    expect(page.locator(".cross")).to_have_count(4)
    click(page, "Move the sponge")
    put(page, study, "sponge", "sponge")
    sees(page, "✓ Marked")
    assert [len(each.pixels) for each in study.log.decisions().in_force] == [4]


def start_scoring(page):
    page.get_by_label("Rater").fill("one")
    page.keyboard.press("Enter")
    sees(page, "0 scored")


def watch(page):
    page.get_by_label("Time").fill("4")
    expect(page.locator(".hint")).not_to_contain_text("Watch the clip")


def test_a_typed_score_is_saved_whole_and_only_for_a_watched_clip(study, open_screen):
    page, traffic = open_screen("score"), []
    page.on("request", lambda each: traffic.append(each.url))
    start_scoring(page)
    watch(page)
    sees(page, "4.0 / 4.0 s")
    page.keyboard.type("0.7\n")
    sees(page, "0.7 is not a score")
    page.keyboard.press("Backspace")
    page.keyboard.type("0.5\n", delay=250)
    sees(page, "1 scored")
    page.keyboard.type("1\n")
    sees(page, "Watch the clip to its end")
    watch(page)
    sees(page, "Press Enter to save 1")
    assert list(ratings(study).values()) == [{"one": 0.5}]
    assert not re.search("|".join(each.info.id[:8] for each in study.store.trials()), " ".join(traffic))


def test_a_rater_undoes_a_slip_after_a_reload_and_after_another_has_scored(study, open_screen):
    page = open_screen("score")
    start_scoring(page)
    watch(page)
    click(page, "It clearly goes for the decoy")
    sees(page, "1 scored")
    rating.record(study, "two", [(TrialEpisode.of(study.store.trials()[0]), 0.0)])
    page.reload()
    click(page, "Undo the last score, 1")
    sees(page, "0 scored, 4 to go")
    assert list(ratings(study).values()) == [{"two": 0}]
