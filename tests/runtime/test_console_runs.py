"""The console in Chromium, on runs of the real nodes."""

import json
import re
import signal
import subprocess
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from browser import chromium, click, go, reaches, sees, tab, url_of
from helpers import StillPolicy, edit, obedient_and_contrary, small_study, write_piper_rig
from playwright.sync_api import expect
from running import COMMAND, background, wait_for
from standard_arm import HOME, tool_path

from robot_stack.analysis.metrics.trials import ratings
from robot_stack.policies.serving.server import serving

pytestmark = pytest.mark.e2e

FAKE_SPEECH_AND_GAMEPAD = """
    speechSynthesis.getVoices = () => [{localService: false, lang: "en"}, {localService: true, lang: "en"}];
    window.SpeechSynthesisUtterance = class { constructor(text) { this.text = text; } };
    window.spoken = [];
    speechSynthesis.speak = (each) => spoken.push([each.text, each.voice.localService]);
    const buttons = Array.from({length: 16}, () => ({pressed: false}));
    window.pad = {mapping: "standard", axes: [0, 0, 0, 0], buttons};
    navigator.getGamepads = () => [null, pad];
"""


class SlowUntilWatched(StillPolicy):
    """Keeps an automatic run from ending before a page has seen it, without blocking its session."""

    def __init__(self, study, watched, name):
        super().__init__(study, id=name, replan_steps=1)
        self._watched = watched

    def infer(self, observation):
        self._watched.wait(0.6)
        return super().infer(observation)


def collecting(folder, study, *flags):
    return background(
        folder, *COMMAND, "collect", study.root, "--rig", "sim", "--port", 0, *flags, stdin=subprocess.PIPE
    )


def wait_for_length(page, seconds):
    def length_s():
        found = re.search(r"([\d.]+) s", page.inner_text(".title strong"))
        return float(found[1]) if found else 0

    wait_for(lambda: length_s() >= seconds, 60)


def start_trial(page, first_question):
    for question in (first_question, "moves the arm to its start"):  # Both are in the stage `preparing`.
        sees(page, question, ".banner")
        go(page)
    reaches(page, "ready")
    go(page)


def test_record_redo_retag_and_bridge(tmp_path):
    study = small_study(tmp_path / "s")
    with collecting(tmp_path, study) as job, chromium() as window:
        window.add_init_script(FAKE_SPEECH_AND_GAMEPAD)
        page = tab(window, url_of(job))
        sees(page, "Demo 1 of 4")
        sees(page, "left", ".camera.policy-view")
        expect(page.locator(".spot.target")).to_have_text(["★ tissue bag"] * 2)
        spoken = wait_for(lambda: page.evaluate("spoken"), 60)  # The set-up is shown before it is ready.
        assert spoken == [["Number 1: put the tissue bag on the plate.", True]]

        go(page)
        reaches(page, "running")
        page.keyboard.press("r")
        sees(page, "The operator redid it")
        go(page)
        wait_for_length(page, 1)
        page.reload()
        wait_for_length(page, 5.2)
        go(page)
        sees(page, "✓ Kept", ".result")
        sees(page, "1 / 2", ".coverage")
        (episode,) = study.store.demos()
        assert episode.info.outcome == "success"
        assert [set(np.diff(episode.frame_stamps_ns(name)) > 0) for name in episode.cameras()] == [{True}] * 2
        assert [each.lost for each in episode.info.measurements.cameras.values()] == [0, 0]

        other = tab(window, page.url)
        sees(other, "Watching only", "header")
        expect(other.locator(".actions .primary")).to_be_disabled()
        go(page)
        reaches(other, "running")
        click(other, "Hold")
        sees(page, "the operator stopped it", ".result")
        sees(other, "The demo under way was not kept", "#alarm")  # The simulator has cleared the fault.
        other.get_by_role("link", name="Audit").click()
        other.get_by_label("At most").focus()
        for hold in (
            lambda: other.keyboard.press("Space"),
            lambda: other.evaluate("pad.buttons[1].pressed = true"),
        ):
            go(page)
            reaches(page, "running")
            hold()
            reaches(page, "ready")
        other.close()

        page.get_by_role("link", name="Review").click()
        click(page, f"Play {episode.path.stem}")
        page.get_by_label("viewpoint").select_option("right")
        click(page, "Retag")
        sees(page, "Retagged 1 episode", "#toast")
        assert study.store.kept()[0].camera == "right"
        click(page, "Undo the retag")
        sees(page, "Undid", "#toast")

        page.get_by_role("link", name="Audit").click()
        sees(page, "NMI 1.00 →", "section.bridge")
        click(page, "Accept")
        sees(page, "nothing to add", "section.bridge")
        assert study.log.bridges().total() == 40

        job.node("robot_stack.runtime.console").kill()
        job.says("goes on without it")
        sees(page, "this page cannot stop the arm", "#alarm")
        assert job.handle.poll() is None


def test_keys_and_sticks_drive_the_simulator_and_the_arm_holds_when_the_page_loses_focus(tmp_path):
    study = small_study(tmp_path / "s")
    with collecting(tmp_path, study, "--count", 1) as job, chromium() as window:
        window.add_init_script(FAKE_SPEECH_AND_GAMEPAD)
        page = tab(window, url_of(job))
        click(page, "Drive it myself")
        sees(page, "Let the script drive")
        go(page)
        reaches(page, "running")
        page.evaluate("pad.axes[3] = 1; pad.buttons[0].pressed = true")  # These need the bumper.
        page.keyboard.down("w")
        page.wait_for_timeout(600)
        page.evaluate("dispatchEvent(new Event('blur'))")
        sees(page, "The arm holds", ".messages")
        page.wait_for_timeout(700)
        page.evaluate("dispatchEvent(new Event('focus')); pad.axes = [-1, 0, 0, 0]")
        page.wait_for_timeout(300)
        page.evaluate("pad.buttons[4].pressed = true")
        page.wait_for_timeout(600)
        url = page.url
        page.close()
        page = tab(window, url)
        reaches(page, "running")
        page.wait_for_timeout(500)
        go(page)
        reaches(page, "done")
        assert job.wait() == 0
    (episode,) = study.store.demos()
    path = tool_path(episode.commands().values) - tool_path(HOME[None])
    assert (episode.info.operator, episode.info.outcome) == ("console", "failure")
    assert (path[-1, :2] > 0.02).all()
    assert np.abs(path[:, 2]).max() < 0.003
    assert np.ptp(episode.commands().values[:, 6]) < 0.001
    ahead, left = (np.flatnonzero(np.abs(np.diff(path[:, axis])) > 0.001) for axis in (0, 1))
    assert ahead[-1] + 4 < left[0] <= left[-1] < len(path) - 8


def test_a_blind_comparison_is_watched_marked_and_scored(cli, tmp_path):
    study = small_study(tmp_path / "s", trial_limit_s=2.6, suites=["held_out"])
    with ExitStack() as stack:
        watched = threading.Event()
        policies = {name: SlowUntilWatched(study, watched, name) for name in ("zebra", "quokka")}
        urls = {name: stack.enter_context(serving(each, "127.0.0.1", 0)) for name, each in policies.items()}
        flags = [word for name, url in urls.items() for word in ("--policy", f"{name}={url}")]
        window, traffic = stack.enter_context(chromium()), []
        page = window.new_page()
        page.on(
            "websocket", lambda socket: socket.on("framereceived", lambda each: traffic.append(str(each)))
        )
        page.on(
            "requestfinished",
            lambda each: "_api/" in each.url and traffic.append(str(each.response().body())),
        )
        job = stack.enter_context(
            background(tmp_path, *COMMAND, "evaluate", study.root, "--rig", "sim", "--port", 0, *flags)
        )
        page.goto(url := url_of(job))
        sees(page, "policy ", ".task")
        sees(page, "Pausing is always safe")
        watched.set()
        assert job.wait() == 0
        sees(page, "4 of 4 are saved", ".banner")

        job = stack.enter_context(
            background(tmp_path, *COMMAND, "console", study.root, "--port", url.split(":")[2][:-1])
        )
        sees(page, "No demos yet")  # The open tab finds the next console by itself.
        page.get_by_role("link", name="Mark").click()
        for name in ("tissue bag", "snack bag", "sponge", "plate"):
            sees(page, f"Click the middle of the {name}")
            number = [each.strip("★ ") for each in page.locator(".spot").all_inner_texts()].index(name)
            box = page.locator("polygon").nth(number).bounding_box()
            page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 - 18)
        sees(page, "cm from its planned position")
        (mark,) = study.log.decisions().in_force
        scene = next(each.info.scene for each in study.store.trials() if each.info.id == mark.episodes[0])
        for name, place in scene.objects.items():
            assert mark.places_m[name] == pytest.approx((place.x_m, place.y_m), abs=0.015)

        page.get_by_role("link", name="Score").click()
        page.get_by_label("Rater").fill("a model")
        page.keyboard.press("Enter")
        sees(page, "It clearly goes for the decoy")
        for done, key in enumerate("015n"):
            sees(page, f"{done} scored")
            page.get_by_label("Time").fill("4")
            sees(page, "Click a score")
            page.keyboard.type(f"{key}\n")
        sees(page, "All scored")
        click(page, "Undo the last score")
        sees(page, "3 scored, 1 to go")
        page.goto("about:blank")
        job.handle.send_signal(signal.SIGINT)
        assert job.wait() == 0
    assert sorted(each["a model"] for each in ratings(study).values()) == [0, 0.5, 1]
    assert [name for name in (*urls, *urls.values()) if name in "".join(traffic)] == []
    assert set(json.loads(cli("report", study.root, "--json").out)["policies"]) == set(policies)


@pytest.mark.realtime
def test_an_attended_trial_is_run_by_the_pages_keys(tmp_path):
    study = edit(small_study(tmp_path / "s", suites=["held_out"]), trial_limit_s=60)
    rig = write_piper_rig(tmp_path / "rig.yaml", emulation={"attended": True})
    with ExitStack() as stack:
        urls = [stack.enter_context(serving(each, "127.0.0.1", 0)) for each in obedient_and_contrary(study)]
        flags = ("--port", 0, "--policy", f"one={urls[0]}", "--policy", f"two={urls[1]}")
        job = stack.enter_context(
            background(
                tmp_path, *COMMAND, "evaluate", study.root, "--rig", rig, *flags, stdin=subprocess.DEVNULL
            )
        )
        page = tab(stack.enter_context(chromium()), url_of(job))
        start_trial(page, "enable the arm")
        wait_for_length(page, 1.5)
        page.keyboard.press("Space")
        sees(page, "the operator stopped it", "#alarm")
        reaches(page, "deciding")
        page.keyboard.press("n")
        sees(page, "Policy A: failure", ".result")
        start_trial(page, "clear the fault")
        sees(page, "same scene again")
        wait_for_length(page, 1)
        page.keyboard.press("y")
        sees(page, "Trial 3 of 4")
        click(page, "Stop the run")
        sees(page, "p parks it", ".banner")
        go(page)
        assert job.wait() == 1  # With no terminal, the open page does not keep the command waiting.
    assert job.output.endswith("Stopped; 2 of 4 are saved. Run the same command again to go on.\n")
    assert [each.info.outcome for each in study.store.trials()] == ["failure", "success"]


def test_take_over_and_hand_back_and_at_a_terminal_the_console_stays_until_it_is_closed(tmp_path):
    study = small_study(tmp_path / "s")
    with ExitStack() as stack:
        url = stack.enter_context(serving(obedient_and_contrary(study)[1], "127.0.0.1", 0))
        flags = "--rig", "sim", "--policy", f"it={url}", "--rollouts", 1, "--port", 0
        job = stack.enter_context(
            background(tmp_path, *COMMAND, "correct", study.root, *flags, at_terminal=True)
        )
        page = tab(stack.enter_context(chromium()), url_of(job))
        sees(page, "Rollout 1 of 1")
        go(page)
        sees(page, "The policy drives", ".banner")
        page.wait_for_timeout(600)
        page.keyboard.press("t")
        sees(page, "You drive", ".banner")
        page.keyboard.down("e")
        wait_for_length(page, 1.2)
        page.keyboard.up("e")
        click(page, "Hand back")
        sees(page, "✓ Kept", ".result")
        reaches(page, "policy_driving")
        go(page)
        job.says(r"(?s)Recorded 1 correction\..*It stays until you close")
        sees(page, "1 of 1 rollouts are done", ".banner")
        page.get_by_role("link", name="Review").click()
        expect(page.get_by_role("button", name=re.compile("^Play "))).to_be_visible()
        assert job.handle.poll() is None
        page.close()
        assert job.wait() == 0
    (demo,) = study.store.demos()
    path = tool_path(demo.commands().values)
    assert (demo.info.correction.policy, demo.info.operator, study.store.trials()) == ("it", "console", [])
    assert (path[-1, 2] - path[0, 2] > 0.01, np.ptp(path[:, :2], axis=0).max() < 0.005) == (True, True)
    assert np.abs(demo.states().values[0] - HOME).max() > 0.05  # The scene was not laid out again.
