"""A drawer and a towel, from `init` to the report, in Chromium on the attended emulated rig."""

import json
import re
import subprocess
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import yaml
from browser import chromium, go, reaches, sees, tab, url_of
from helpers import ROOT, edit, manifest_for
from playwright.sync_api import expect
from running import COMMAND, background

from robot_stack.datasets.steps import align
from robot_stack.datasets.study import Study
from robot_stack.policies.serving.server import serving

pytestmark = [pytest.mark.e2e, pytest.mark.realtime]

KEYS = {"drawer": "w", "towel": "a"}
SCENE_WORDS = re.compile(r"\b(?:plate|spots?)\b", re.IGNORECASE)


class Replaying:
    """Repeats a demo of the skill that `choose(instruction)` names."""

    def __init__(self, study, choose):
        images = ["observation/image", "observation/wrist_image"]
        self.manifest = manifest_for(study, replan_steps=1000, images=images)
        self._actions = {each.info.tags["skill"]: align(each, 10).actions for each in study.store.demos()}
        self._choose = choose

    def reset(self):
        pass

    def infer(self, observation):
        assert observation.images.keys() == {"main", "wrist"}
        return np.pad(self._actions[self._choose(observation.instruction)], ((0, 200), (0, 0)), "edge")


def write_rig(path):
    """The example rig, driven by keys, with timeouts that a busy machine can keep."""
    rig = yaml.safe_load((ROOT / "calibration" / "tripod-and-wrist-rehearsal.yaml").read_text())
    rig["teleop"] = {"driver": "keyboard"}
    rig["arm"] |= {"command_timeout_s": 1, "feedback_timeout_s": 1, "camera_timeout_s": 2}
    for camera in rig["cameras"].values():
        camera |= {"width": 320, "height": 240, "rate_hz": 10}
    path.write_text(yaml.safe_dump(rig, sort_keys=False))
    return path


def set_up(page, seen):
    """Answers the questions before an episode, and gives the skill that is asked for."""
    banner = page.locator(".banner")
    expect(banner).to_have_attribute("data-stage", re.compile("preparing|ready"))
    while True:
        expect(page.locator(".actions .primary")).to_be_enabled()
        if banner.get_attribute("data-stage") == "ready":
            seen.append(page.inner_text("body"))
            return "drawer" if "drawer" in page.inner_text(".task h1") else "towel"
        question = page.inner_text(".question")
        go(page)
        expect(page.locator(".question")).not_to_have_text(question)


def keep(page):
    """Keeps the demo, even if a busy machine has made it flawed."""
    go(page)
    expect(page.locator(".banner")).not_to_have_attribute("data-stage", re.compile("running|saving"))
    if page.locator(".banner").get_attribute("data-stage") == "deciding":
        go(page)


def test_a_drawer_and_a_towel_go_from_init_to_the_report(cli, tmp_path):
    assert cli("init", tmp_path / "study", "--template", "custom").status == 0
    study, rig, seen = Study.open(tmp_path / "study"), write_rig(tmp_path / "rig.yaml"), []
    study = edit(
        study,
        cells=[{"factors": dict(cell), "count": 3} for cell in study.spec.base_cells],
        suites=["held_out"],
        trials_per_cell=1,
    )

    @contextmanager
    def session(window, *words):
        command = (*COMMAND, *words, study.root, "--rig", rig, "--port", 0)
        with background(tmp_path, *command, stdin=subprocess.DEVNULL) as job:
            page = tab(window, url_of(job))
            yield page
            reaches(page, "done")
            page.close()
            seen.append(job.output)

    with chromium() as window, ExitStack() as servers:
        with session(window, "collect") as page:
            for done in range(6):
                sees(page, f"Demo {done + 1} of 6")
                skill = set_up(page, seen)
                if done == 1:
                    sees(page, "Move this camera to far", ".camera.aligning")
                    sees(page, "Spread the towel out flat.", ".set-up")
                go(page)
                reaches(page, "running")
                page.keyboard.down(KEYS[skill])
                page.wait_for_timeout(1500)
                page.keyboard.up(KEYS[skill])
                keep(page)

        choices = {
            "obedient": lambda text: "drawer" if "drawer" in text else "towel",
            "contrary": lambda text: "towel" if "drawer" in text else "drawer",
        }
        urls = {
            name: servers.enter_context(serving(Replaying(study, each))) for name, each in choices.items()
        }
        with session(window, "evaluate", *(f"--policy={name}={url}" for name, url in urls.items())) as page:
            for done in range(4):
                sees(page, f"Trial {done + 1} of 4")
                set_up(page, seen)
                if done % 2:
                    expect(page.locator(".camera.aligning .reference").first).to_be_visible()
                    sees(page, "Restore the scene")
                go(page)
                reaches(page, "running")
                page.wait_for_timeout(2500)
                go(page)
                reaches(page, "deciding")
                sees(page, re.compile("open by 10 cm|corners together"), ".success")
                page.keyboard.press("n")

    demos = study.store.demos()
    assert {tuple(each.info.image_slots.items()) for each in demos} == {
        (("main", "scene"), ("wrist", "wrist"))
    }
    seen += [cli(command, study.root).out for command in ("audit", "bridge", "report")]
    report = json.loads((study.paths.reports / "report.json").read_text())
    assert {name: each["ood"]["shortcut"] for name, each in report["policies"].items()} == {
        "obedient": 0,
        "contrary": 1,
    }
    assert report["caveats"] == []
    seen.append(re.sub(r'base64,[^"]*', "", (study.paths.reports / "report.html").read_text()))
    assert SCENE_WORDS.findall("\n".join(seen)) == []
