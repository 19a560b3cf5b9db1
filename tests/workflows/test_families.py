import importlib.util
import json
import os
from dataclasses import replace

import numpy as np
import pytest
from families_peer import shortened
from helpers import ROOT, edit, evaluate_in_process, obedient_and_contrary, small_study
from running import background, run

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.analysis.metrics.statistics import wilson_interval
from robot_stack.analysis.probe import plan_probe, probe_policy
from robot_stack.analysis.report.families import verdicts
from robot_stack.analysis.report.plot_lines import Figure, PlotLine, ProbeSummary
from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.exporters.selection import ViewFilter, select
from robot_stack.datasets.study import Study
from robot_stack.policies.loading import load_policy
from robot_stack.policies.training_set import training_rows
from robot_stack.workflows.reproductions import catalogue
from robot_stack.workflows.reproductions.families import families

pytestmark = pytest.mark.heavy

PEER = ROOT / "tests" / "support" / "families_peer.py"


def test_without_lerobot_it_stops_at_once_and_says_what_to_install(cli, tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "lerobot" else find(name))
    done = cli("reproduce", "families", "--out", tmp_path / "out")
    assert (done.status, list(tmp_path.iterdir())) == (1, [])
    assert 'pip install "lerobot[' in " ".join(done.err.split())


def test_the_wide_ranges_overlap_and_the_bridge_adds_to_the_baseline():
    demos = {each.name: each.demos for each in families().conditions}

    def views(name, item):
        return {slot.cell["viewpoint"] for slot in demos[name] if slot.cell["object"] == item}

    assert len(demos["pi0-radius0"]) == len(demos["pi0-radius50"]) == len(demos["pi0-bridge"]) / 2
    assert len(views("pi0-radius50", "tissue_bag") & views("pi0-radius50", "snack_bag")) == 5
    assert set(demos["pi0-radius0"]) < set(demos["pi0-bridge"])
    assert views("pi0-bridge", "sponge") == {"left30", "right30"}


def test_with_the_target_alone_going_to_the_decoys_empty_spot_is_the_shortcut(tmp_path):
    study = small_study(tmp_path / "s", suites=["held_out"], scene={"objects": "alone"}, trial_limit_s=3)
    study = edit(study, held_out=[{"object": "tissue_bag", "viewpoint": "right"}])
    evaluate_in_process(study, **dict(zip(("obey", "decoy"), obedient_and_contrary(study), strict=True)))
    assert {tuple(each.info.scene.objects) for each in study.store.trials()} == {("tissue_bag",)}
    results = Assessment.of_study(study).as_json()["policies"]
    assert {name: each["ood"]["shortcut"] for name, each in results.items()} == {"obey": 0, "decoy": 1}


def test_a_probed_reproduction_has_the_probes_own_figure_and_keeps_it(cli, tmp_path, monkeypatch):
    short = replace(shortened("pi0-radius0"), check_installed=lambda: None)
    monkeypatch.setitem(catalogue._REPRODUCTIONS, "families", lambda: short)
    command = ("reproduce", "families", "--out", tmp_path, "--seed", 7, "--jobs", 1, "--steps", 10, "--json")
    found = json.loads(cli(*command).out)
    (line,), study = found["panels"][0]["lines"], Study.open(tmp_path / "studies" / "three-objects-7")
    own = probe_policy(load_policy(study.paths.checkpoint("pi0-radius0")), plan_probe(study.store))
    assert list(line["probes"][0].values()) == [own.figure, *map(own.effects_mm.get, ("viewpoint", "object"))]
    assert own.effects_mm["viewpoint"] > 0
    assert f"{line['parameters'][0] / 1e6:.2g} M" in (tmp_path / "families.md").read_text()

    stored = (study.root / "probes" / "pi0-radius0.json").stat().st_mtime_ns
    assert json.loads(cli(*command).out) == found
    assert (study.root / "probes" / "pi0-radius0.json").stat().st_mtime_ns == stored

    last = study.store.demos()[-1:]
    assert [view.episode for view in select(study.store, ViewFilter(episodes=last))[0]] == last


def test_the_verdicts_follow_the_intervals():
    def line(family, remedy, shortcut, probe, instruction_mm=20):
        figures = {"shortcut": Figure(shortcut, wilson_interval(60 * shortcut, 60), 60, [shortcut])}
        figures["in_distribution"] = Figure(0.7 if remedy == "good" else 0.9, (0, 1), 60, [])
        probes = [ProbeSummary(probe, 20, instruction_mm)]
        return PlotLine(f"{family}, {remedy}", "", [], None, "", figures, {}, family, [1], probes)

    lines = [
        line("A", "none", 0.9, 0.8),
        line("A", "good", 0.1, 0.2),
        line("A", "fair", 0.4, 0.7),
        line("A", "poor", 0.85, None),
        line("B", "none", 0.55, 0.6),
        line("C", "none", 1, 1, instruction_mm=0),
        line("", "blind", 0, 0),
    ]
    assert verdicts(lines).rows == [
        [
            "A",
            "yes",
            "good: cures it, and costs 0.20 of the success in distribution; "
            "fair: weakens it; poor: no clear effect",
            "for 2 of 4 policies, and 1 without a figure",
        ],
        ["B", "not clear", "", "for 1 of 1 policies"],
        ["C", "yes", "", "it cannot tell, as the instruction has no effect"],
    ]


def test_only_the_first_steps_of_each_demo_are_repeated():
    numbers = np.array([*range(6), *range(5)])
    assert training_rows(numbers, 1).tolist() == list(range(11))
    assert np.bincount(training_rows(numbers, 3)).tolist() == [3, 3, 3, 3, 1, 1, 3, 3, 3, 3, 1]


@pytest.fixture
def peer(monkeypatch):
    if not (python := os.environ.get("LEROBOT_CURRENT_PYTHON")):
        pytest.skip("set LEROBOT_CURRENT_PYTHON to the Python of an environment that has it")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return python, PEER


@pytest.mark.slow
def test_lerobot_peer_gives_the_same_batches(peer, with_wrist, tmp_path):
    export(with_wrist, tmp_path / "export", "lerobot-v3", images=True)
    run(*peer, "compare_batches", tmp_path / "export")


@pytest.mark.slow
def test_lerobot_peer_resumes_after_a_kill_with_the_same_result(peer, tmp_path):
    def command(out):
        return *peer, "reproduce", "--out", tmp_path / out, "--seed", 7, "--jobs", 1, "--steps", 20, "--json"

    with background(tmp_path, *command("killed")) as job:
        job.until(lambda: any(tmp_path.glob("killed/studies/three-objects-7/drafts/*/checkpoint")))
        job.handle.kill()
    resumed, whole = (json.loads(run(*command(out))) for out in ("killed", "whole"))
    assert resumed == whole
    assert "accelerated" not in job.output
    assert not any(tmp_path.glob("killed/studies/*/drafts"))
    diffusion, smolvla = (line["probes"][0] for line in whole["panels"][0]["lines"])
    assert diffusion["instruction_mm"] == 0 < smolvla["instruction_mm"]
