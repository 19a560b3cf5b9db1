import json
from collections import Counter

import numpy as np
import pytest
import torch
from tiny_clip import write_tiny_clip

from robot_stack.analysis.report.plot_lines import Figure
from robot_stack.design.suite import Grade
from robot_stack.vision.encoders import Encoder
from robot_stack.workflows.reproductions.objectnav import features, study
from robot_stack.workflows.reproductions.objectnav.conditions import CONDITIONS, LayerData
from robot_stack.workflows.reproductions.objectnav.features import FeatureStore, Views
from robot_stack.workflows.reproductions.objectnav.houses import DONE, TRAINING_PAINT, house_of, room_of
from robot_stack.workflows.reproductions.objectnav.report import drop_of, drops_by_house, row_of
from robot_stack.workflows.reproductions.objectnav.training import NavTrainConfig
from robot_stack.workflows.reproductions.objectnav.trials import NavOutcome, NavTrial, trials_in
from robot_stack.workflows.reproductions.objectnav.world import TrainingEpisodes, World

pytestmark = pytest.mark.heavy


class BlankFeatures:
    def read(self, views):
        return torch.zeros(len(views.paints), len(house_of(views.layout).poses), 4)


def test_the_test_sets_are_the_papers_and_share_no_house_with_training():
    design = study.DESIGN
    houses = [house_of(each) for each in (*design.training_layouts, *design.test_layouts)]
    assert len({house.furniture for house in houses}) == 25
    assert all(
        house.rooms[cell] == room_of(target)
        for house in houses
        for target, (cell, _) in enumerate(house.furniture)
    )
    trials = trials_in(design.test_layouts, 3)
    assert Counter(each.grade.changes for each in trials) == dict.fromkeys(range(4), 1080)
    assert {each.grade for each in trials if each.grade.deceptive} == {Grade(2, True), Grade(3, True)}
    changed = [each for each in trials if each.grade.changes]
    assert all(each.paint[room_of(each.target)] != TRAINING_PAINT[room_of(each.target)] for each in changed)
    assert set(Counter((each.layout, each.target, each.start) for each in trials).values()) == {4}


def test_a_shortest_path_earns_its_metres_and_the_reward_for_success():
    torch.manual_seed(0)
    world = World.of(BlankFeatures(), [Views(layout, (TRAINING_PAINT,)) for layout in range(2)])
    episodes, earned, running = TrainingEpisodes(world, 200), torch.zeros(200), torch.ones(200)
    metres, moves = (table[episodes.rows, episodes.targets] for table in (world.metres, world.actions))
    while running.any():
        actions = world.best_actions(episodes.rows, episodes.targets).multinomial(1)[:, 0]
        earned += running * episodes.step(actions)
        running = running * (actions != DONE)
    assert torch.allclose(earned, metres + 10 - 0.01 * (moves + 1), atol=1e-4)


def test_spl_counts_metres_and_no_turns():
    house, target = house_of(0), 3
    poses = [int(house.metres_to_goal[target].argmax())]
    while house.actions_to_goal[target, poses[-1]]:
        after = house.moves[poses[-1]]
        poses.append(int(after[house.actions_to_goal[target, after].argmin()]))
    trial = NavTrial(0, TRAINING_PAINT, target, poses[0])
    spinning = [poses[0], house.moves[poses[0], 1], *poses]
    assert row_of(trial, NavOutcome(spinning, True)).spl == 1
    lost = row_of(trial, NavOutcome(poses[:1] * 2, False))
    assert (lost.spl, lost.final_distance_m, lost.length_s) == (0, house.metres_to_goal[target].max(), 1)


def test_a_few_lucky_episodes_give_no_drop():
    lucky, never, half = (Figure(count / 3240, (0, 1), 3240, [count / 3240]) for count in (2, 0, 1620))
    assert (str(drop_of(lucky, never)), drop_of(lucky, never).by_seed) == ("n/a", [None])
    assert drop_of(half, never).value == 1


def test_each_house_has_its_own_drop():
    trials = trials_in([20, 21], 1)
    rows = [
        row_of(each, NavOutcome([each.start], success=each.layout == 20 or not each.grade.changes))
        for each in trials
    ]
    assert drops_by_house(trials, [rows]) == [0, 1]


def test_new_features_outdate_the_agents_that_saw_the_old_ones(tmp_path, monkeypatch):
    run = study._Run(FeatureStore(tmp_path, Encoder("clip", tmp_path, "abc")), study.DESIGN, "none", 0)
    before = run.path
    monkeypatch.setattr(features, "_VERSION", features._VERSION + 1)
    assert run.path != before


def test_the_released_layer_only_standardises_and_erasure_needs_a_bridge():
    torch.manual_seed(0)
    colours, paints, rooms = torch.arange(300) % 3, torch.randn(3, 16), torch.randn(3, 16)
    features = paints[colours] + rooms[colours] + 0.1 * torch.randn(300, 16)
    data = LayerData(
        features,
        colours,
        torch.randn(3, 16),
        paints[:, None] + rooms[colours] + 0.1 * torch.randn(3, 300, 16),
    )
    released, standard = (CONDITIONS[name].layer(data)(features) for name in ("as-released", "standardised"))
    assert torch.allclose(released, standard, atol=1e-2)
    used = CONDITIONS["as-released"].layer(data)
    used(features)
    assert torch.allclose(used.eval()(features[:1]), standard[:1])

    def rooms_apart(name):
        erased = CONDITIONS[name].layer(data)(features)
        return (erased[colours == 0].mean(dim=0) - erased[colours == 1].mean(dim=0)).norm()

    assert (
        rooms_apart("leace-confounded")
        < 0.01
        < 1
        < min(rooms_apart("leace-bridge"), rooms_apart("mean-differences"))
    )


def test_a_tiny_study_runs_and_resumes_to_the_same_figures(cli, tmp_path, monkeypatch):
    config = NavTrainConfig(width=8, episodes=8, rollout_steps=4)
    design = study.Design(range(1), range(1), [20], 1, str(write_tiny_clip(tmp_path / "clip")), config)
    monkeypatch.setattr(study, "DESIGN", design)
    command = ("reproduce", "objectnav", "--out", tmp_path, "--seed", 0, "--steps", 10, "--jobs", 1, "--json")
    found = json.loads(cli(*command).out)
    assert list(found["conditions"]) == list(CONDITIONS)
    assert [each["success"]["n"] for each in found["conditions"]["none"]["test_sets"]] == [216, 216]
    assert all((tmp_path / f"objectnav{ending}").exists() for ending in (".md", ".png", "-paths.png"))

    (lost_run,), (lost_views,) = tmp_path.rglob("alpha-1-0.json"), tmp_path.rglob("house-20-*")
    with np.load(lost_views) as stored:
        assert len(stored["vectors"]) < stored["index"].size
    episodes = lost_run.read_bytes()
    lost_run.unlink()
    kept = {path: path.stat().st_mtime_ns for path in (tmp_path / "objectnav").rglob("*.*")}
    assert (json.loads(cli(*command).out), lost_run.read_bytes()) == (found, episodes)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
