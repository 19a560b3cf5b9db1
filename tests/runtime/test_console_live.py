"""The screen of a running session in Chromium, and how its run ends. The session runs in this process."""

import re
from unittest.mock import patch

import pytest
from bench import AtOnce, emulated
from browser import chromium, click, reaches, sees, tab
from helpers import StillPolicy, collect_in_process, small_study
from live_run import live_run
from playwright.sync_api import expect
from running import wait_for
from standard_arm import tool_pose

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.core.errors import RobotStackError, StoppedError
from robot_stack.datasets import log
from robot_stack.datasets.recorder import SessionContext
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.runtime.launch.planning import plan_bringup
from robot_stack.runtime.launch.processes import graph_of
from robot_stack.runtime.launch.run import Evaluation, PolicyAddress
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.runtime.sessions.evaluation import EvaluationSession

pytestmark = pytest.mark.e2e

ATTENDED = emulated(attended=True)
LATE_ENTER = """() => {
    const event = new KeyboardEvent("keydown", {key: "Enter", bubbles: true});
    setTimeout(() => document.body.dispatchEvent(event), 600);
}"""


@pytest.fixture(scope="module")
def _window():
    with chromium({"width": 1280, "height": 800}) as each:
        yield each


@pytest.fixture
def window(_window):
    yield _window
    for page in _window.pages:
        page.close()


def collecting(study, rig=ATTENDED):
    context = SessionContext(study, rig, "host")
    return live_run(study, rig, lambda listener: CollectionSession(context, auto=False, listener=listener))


def comparing(study, rig=ATTENDED, **policies):
    policies = {"zebra": StillPolicy(study), "quokka": StillPolicy(study, id="other")} | policies

    def begin(listener):
        with patch("robot_stack.runtime.sessions.evaluation.ThreadPoolExecutor", lambda count: AtOnce()):
            return EvaluationSession.resume(SessionContext(study, rig, "host"), policies, listener)

    return live_run(study, rig, begin, auto=not rig.is_attended, source="policy")


def get_ready(run):
    """Answers the questions before an episode's, as a pedal would."""
    sequencer = run.bench.sequencer
    wait_for(lambda: sequencer.question == "start" or (sequencer.question and run.press("start")), 60)


def start(run, page, stage="running"):
    get_ready(run)
    page.wait_for_timeout(max(0, page.evaluate("(window.startedAt ?? -1e9) + 750 - performance.now()")))
    click(page, "Start")
    page.evaluate("window.startedAt = performance.now()")  # The page takes two quick starts for a bounce.
    reaches(page, stage)


def open_screen(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def test_an_attended_comparison_is_started_judged_and_voided_and_ends_complete(window, tmp_path):
    study = small_study(tmp_path / "my study", suites=["held_out"], trial_limit_s=0.3)
    with comparing(study) as run:
        page, traffic = window.new_page(), []
        page.on("websocket", lambda each: each.on("framereceived", lambda frame: traffic.append(str(frame))))
        page.goto(run.url)
        sees(page, "Run every trial", ".summary")
        for button, grade in (("Void", "↺ Void"), ("Failure", "✕ Failure"), ("Success", "✓ Success")):
            start(run, page, "deciding")
            click(page, button)
            expect(page.locator(".result .grade")).to_have_text(grade)
        traffic += [page.request.get(f"{run.url}/_api/{each}").text() for each in ("episodes", "coverage")]
        for _ in range(2):
            get_ready(run)
            run.press("start")
            wait_for(lambda: run.bench.session.status.stage == "deciding", 60)
            run.press("failure")
        sees(page, "✓ Complete4 of 4 are saved", ".banner")
        sees(page, "The suite is complete. It shows no difference", ".conclusion")
        sees(page, f"{study.paths.reports}:robot-stack report '{study.root}'", ".conclusion")
        expect(page.get_by_text("When to stop")).to_be_hidden()
        expect(page.locator("#hold")).to_be_visible()  # The arm may yet be parked.

        click(page, "Continue")
        assert run.wait() is None
        expect(page.locator("#hold")).to_be_hidden()
        page.reload()
        sees(page, "✓ Complete", ".banner")
        open_screen(page, "Review")
        sees(page, "No demos yet")
        expect(page.locator("#alarm")).to_be_empty()
    assert re.search("zebra|quokka", "".join([*traffic, *run.said])) is None
    assert [each.info.outcome for each in study.store.trials()] == ["failure", "success", *["failure"] * 2]
    assert [each.reason for each in Assessment.of_study(study).voided] == ["the operator voided it"]


def test_stop_ends_an_automatic_run_and_the_page_outlives_its_console(window, tmp_path):
    study = small_study(tmp_path / "s", trials_per_cell=5, trial_limit_s=0.5)
    with comparing(study, emulated()) as run:
        page = tab(window, run.url)
        sees(page, "Failure", ".result")
        open_screen(page, "Review")
        click(page, "■ Stop")
        error, saved = run.wait(), f"{len(study.store.trials())} of 40 are saved"
        assert (type(error), str(error)) == (
            StoppedError,
            f"Stopped; {saved}. Run the same command again to go on.",
        )
        expect(page.locator("#hold")).to_be_hidden()
        run.close_console()
        sees(page, f"■ Stopped{saved}", ".banner")
        sees(page, "which names the policies", ".conclusion")
        expect(page.locator("nav a")).to_have_text(["Evaluate"])
        expect(page.locator("#alarm")).to_be_empty()


def test_a_run_that_fails_says_why_and_names_no_policy(window, tmp_path):
    def fail(observation):
        raise RobotStackError("The policy server at ws://zebra broke.")

    study = small_study(tmp_path / "s")
    broken = StillPolicy(study)
    broken.infer = fail
    with comparing(study, zebra=broken, quokka=broken) as run:
        page = tab(window, run.url)
        get_ready(run)
        click(page, "Start")
        sees(page, "✕ Ended by an error0 of 8 are saved", ".banner")
        sees(page, "The server of policy A failed", ".conclusion")
        sees(page, "the same command resumes", ".conclusion")
        expect(page.locator(".verdict code").first).to_have_text("robot-stack doctor --policy URL")
        assert "zebra" not in page.content()


@pytest.mark.parametrize(
    ("names", "secret"), [(["zebra"], []), (["zebra", "quokka"], ["server_1", "server_2", "evaluator"])]
)
def test_only_a_comparison_hides_the_logs_that_name_a_policy(study, names, secret):
    policies = [PolicyAddress(name=name, url="ws://127.0.0.1:1", checkpoint=name) for name in names]
    job = Evaluation(study=study.root, policies=policies)
    graph = graph_of(plan_bringup(SIM_RIG).model_copy(update={"evaluation": job}))
    assert [each.name for each in graph.processes if each.is_secret] == secret


def test_collect_follows_a_reject_a_retag_and_a_bridge_and_can_be_stopped(window, tmp_path):
    study = small_study(tmp_path / "s")
    collect_in_process(study, count=2)
    first, second = study.store.kept()
    with collecting(study) as run:
        page = tab(window, run.url)
        get_ready(run)

        def shows_the_plan():
            plan = study.plan()
            cell = plan.next_slot().cell
            sees(page, f"ReadyDemo {plan.done + 1} of {plan.total}", ".banner")
            sees(page, study.spec.instruction_for(plan.next_slot()), ".task")
            sees(page, cell["viewpoint"], ".camera.policy-view")
            return cell

        for rejected in (first, second):
            study.log.append(log.Rejected(episodes=(rejected.id,), reason="a slip"))
            assert dict(shows_the_plan()) == rejected.tags
            study.log.append(log.Restored(episodes=(rejected.id,)))
        before = shows_the_plan()
        alike = next(each for each in (first, second) if each.tags != dict(before))
        tagging = log.Tagging(
            tags=dict(before), instruction="put it on the plate", camera=before["viewpoint"]
        )
        study.log.append(log.Retagged(episodes=(alike.id,), taggings={alike.id: tagging}))
        assert shows_the_plan() != before
        sees(page, "2 / 2", ".coverage")
        open_screen(page, "Audit")
        click(page, "Accept")
        wait_for(lambda: study.log.bridges().total(), 60)
        open_screen(page, "Collect")
        shows_the_plan()

        click(page, "Stop the run")
        sees(page, f"■ Stopped2 of {study.plan().total} are saved", ".banner")
        sees(page, "p parks it", ".banner")
        click(page, "Continue")
        assert type(run.wait()) is StoppedError


def test_only_hold_stops_a_demo_from_review_and_every_tab_says_what_it_did(window, tmp_path):
    study = small_study(tmp_path / "s")
    with collecting(study) as run:
        page = tab(window, run.url)
        reaches(page, "preparing")
        other = tab(window, f"{run.url}/#review")
        start(run, page)
        sees(page, "The script is driving.", ".banner")
        sees(other, "An episode is running", "header")
        other.keyboard.press("Escape")
        run.turn_s = 0
        sees(page, "The script has ended", ".banner")
        run.turn_s = 0.02
        page.keyboard.press("r")
        sees(page, "The operator redid it. Its recording is set aside as", ".result")

        other.evaluate(
            "document.querySelector('header').appendChild(document.createElement('input')).focus()"
        )
        sees(other, "Ctrl Space", "#hold")
        for presser, key in ((other, "Control+Space"), (page, "Escape")):
            start(run, page)
            expect(other.locator("#alarm")).to_be_empty()
            presser.keyboard.press(key)
            for each in (page, other):
                sees(each, "the operator stopped it. The demo under way was not kept.", "#alarm")


def test_control_stays_with_its_tab_until_that_closes(window, tmp_path):
    with collecting(small_study(tmp_path / "s")) as run:
        page = tab(window, run.url)
        expect(page.locator(".actions .primary")).to_be_enabled()
        with page.expect_popup() as opened:
            page.evaluate("void open(location.href)")  # As a duplicate does, it inherits sessionStorage.
        clone = opened.value
        sees(clone, "Watching only", "header")
        reaches(clone, "preparing")
        clone.keyboard.press("Enter")
        sees(clone, "This tab is only watching", "#toast")
        page.reload()
        expect(page.locator(".actions .primary")).to_be_enabled()
        page.evaluate(LATE_ENTER)
        sees(page, "A key was ignored, because it came late", "#toast")
        assert run.bench.sequencer.question == "enable"

        clone.set_viewport_size({"width": 390, "height": 800})
        for each in (
            *clone.locator("nav a").all(),
            clone.locator("#hold"),
            clone.get_by_text("Take control").first,
        ):
            expect(each).to_be_in_viewport(ratio=0.99)
        assert clone.evaluate("document.documentElement.scrollWidth") == 390
        page.close()
        expect(clone.locator(".actions .primary")).to_be_enabled()


def test_the_arm_holds_when_the_window_really_loses_the_focus(window, tmp_path):
    rig = emulated(teleop={"driver": "keyboard"}, attended=True)
    with collecting(small_study(tmp_path / "s"), rig) as run:

        def ahead_m():
            return tool_pose(run.bench.readings.commands[-1].position)[0, 3]

        page = tab(window, run.url)
        start(run, page)
        start_m = ahead_m()
        page.keyboard.down("w")
        wait_for(lambda: ahead_m() > start_m + 0.01, 30)
        page.evaluate("document.body.appendChild(document.createElement('iframe')).contentWindow.focus()")
        sees(page, "The arm holds", ".messages")
        page.evaluate("focus()")  # The key was never seen to come up.
        page.wait_for_timeout(400)
        held_m = ahead_m()
        page.wait_for_timeout(400)
        assert ahead_m() == pytest.approx(held_m, abs=0.001)
        reaches(page, "running")
