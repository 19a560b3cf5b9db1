"""The Review and Audit screens, in one browser, each on a copy of one study."""

import json
import shutil
from urllib.parse import urlsplit

import pytest
from browser import chromium, click, console, sees, tab
from demos import add_demo
from helpers import edit
from playwright.sync_api import expect

from robot_stack.datasets import curation
from robot_stack.datasets.study import Study

pytestmark = pytest.mark.e2e

DEMOS = 16


@pytest.fixture(scope="module")
def window():
    with chromium({"width": 1280, "height": 720}) as window:
        yield window


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    study = Study.create(tmp_path_factory.mktemp("review") / "t")
    for number in range(DEMOS):
        add_demo(study, **{"tags": {"object": "snack_bag", "viewpoint": "right"}} if number >= 8 else {})
    return study


@pytest.fixture
def study(recorded, tmp_path):
    return Study.open(shutil.copytree(recorded.root, tmp_path / "t"))


@pytest.fixture
def page(window, study):
    with console(study) as url, tab(window, url) as page:
        sees(page, f"All {DEMOS}")
        yield page


def card(page, name):
    return page.locator(".episode", has_text=name)


def slow_double_click(page, button, until):
    """The second click comes after the page has redrawn, and lands on whatever is then in that place."""
    box = button.bounding_box()
    page.mouse.move(box["x"] + box["width"] - 20, box["y"] + box["height"] / 2)
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        sees(page, until)
    page.wait_for_timeout(200)


def test_undo_takes_back_the_one_change_that_it_names(page, study, cli):
    first, second, third, *_ = study.store.kept()
    for entry in (first, second):
        curation.reject(study, [entry], "")
    undo = page.get_by_role("button", name=f"Undo the rejection of {second.name}")
    slow_double_click(page, undo, until=f"Undo the rejection of {first.name}")
    sees(page, f"Undid the rejection of {second.name}", "#toast")
    assert len(study.store.kept()) == DEMOS - 1

    thumbnails = card(page, third.name).locator("img").get_attribute("src")
    for command, latest in (
        (("prune", study.root, "--yes"), "rejection of 1 episode"),
        (("trim", study.root, third.name, "--start", 1), "trim of " + third.name),
        (("rename", study.root, "object", "snack_bag", "crisps"), "rename of snack_bag to crisps"),
    ):
        assert cli("episodes", *command).status == 0
        sees(page, f"The latest change is the {latest}, which cannot be undone here")
        expect(page.locator(".undo")).to_have_count(0)
    expect(card(page, first.name)).to_have_count(0)
    assert card(page, third.name).locator("img").get_attribute("src") != thumbnails


def test_new_episodes_appear_and_a_restored_one_is_flawed_and_stays_findable(page, study, cli):
    click(page, f"Play {study.store.kept()[0].name}")
    page.get_by_label("Reason").fill("half typed")
    aside = add_demo(study, set_aside="the operator redid it", tags={"object": "sponge", "viewpoint": "left"})
    add_demo(study, outcome="failure")
    sees(page, f"All {DEMOS + 2}")
    expect(page.get_by_label("Reason")).to_have_value("half typed")

    click(page, f"Play {aside}")
    click(page, "Restore")
    sees(page, "it may be unfinished, as it was set aside (the operator redid it)", ".panel")
    restored = study.store.kept()[-1].name
    (flawed,) = json.loads(cli("episodes", "list", study.root, "--flawed", "--json").out)["episodes"]
    assert flawed["file"] == f"episodes/{restored}.h5"
    sees(page, "Task not done 1")
    click(page, "Flawed 1")
    expect(page.locator(".episode")).to_contain_text([restored])

    click(page, f"Undo the restore of {restored}")
    click(page, "Not counted 1")
    expect(card(page, restored)).to_contain_text("its restore was undone")


def test_only_what_is_shown_is_selected_and_a_held_out_cell_gets_a_warning(page, study):
    first, second, *_ = study.store.kept()
    card(page, first.name).get_by_role("checkbox").check()
    sees(page, "1 selected")
    click(page, "Not counted 0")
    expect(page.locator(".selection")).to_have_count(0)

    click(page, f"All {DEMOS}")
    card(page, second.name).get_by_role("checkbox").check()
    page.get_by_label("viewpoint").select_option("right")
    click(page, "Retag")
    sees(page, "⚠ Retagged 1 episode. Training and audits leave out 1 episode", "#toast")
    expect(page.locator(".cell", has_text=second.name)).to_contain_text("Held out")
    assert study.store.kept()[0].tags == first.tags
    card(page, first.name).get_by_role("checkbox").check()
    assert page.inner_text("#toast") == ""  # On a phone, it would cover the selection's buttons.


def test_an_opened_episode_stays_on_the_screen_and_escape_closes_it(page, study):
    last = card(page, study.store.kept()[-1].name)
    last.get_by_role("button").click()
    expect(page.locator(".panel .transport")).to_be_in_viewport(ratio=1)
    expect(last).to_be_in_viewport(ratio=1)
    page.get_by_label("Reason").press("Escape")
    expect(page.locator(".panel")).to_be_hidden()
    expect(last).to_be_in_viewport(ratio=1)


def test_the_audit_explains_itself_and_a_bridge_can_be_withdrawn(page, study):
    page.get_by_role("link", name="Audit").click()
    sees(page, "Normalised mutual information: how well a nuisance")
    sees(page, "The fewest demos whose removal")
    slow_double_click(page, page.get_by_role("button", name="Accept"), until="1 accepted bridge")
    assert study.log.bridges().total() == 40
    click(page, "Withdraw the bridge of 40 demos")
    sees(page, "Accept: add 40 demos")
    assert not study.log.bridges()

    page.get_by_label("At most").fill("2.5")
    page.keyboard.press("Enter")
    sees(page, "The budget must be a whole number.")
    edit(study, impossible=[{"object": "sponge"}])
    page.reload()
    sees(page, "list another object value, or hold out fewer cells.")
    assert "--" not in page.locator("main").inner_text()


def test_a_tab_cannot_change_another_study_on_its_port(window, study, tmp_path):
    other = Study.open(shutil.copytree(study.root, tmp_path / "u"))
    with console(study) as url:
        page = tab(window, f"{url}#audit")
        sees(page, "Accept")
    with console(other, port=urlsplit(url).port), page:
        sees(page, "now serves another study", "#toast")  # From the WebSocket, before any click.
        with page.expect_response(lambda response: response.request.method == "POST") as answer:
            click(page, "Accept")
        assert (answer.value.status, other.log.bridges()) == (409, {})
        page.reload()
        click(page, "Accept")
        sees(page, "1 accepted bridge")
    assert (study.log.bridges().total(), other.log.bridges().total()) == (0, 40)
