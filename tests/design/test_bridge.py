import itertools
import json
import random
from collections import Counter

import pytest
from helpers import edit
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import normalized_mutual_info_score

from robot_stack.analysis.audit.bridge_problem import bridge_automatically
from robot_stack.datasets.study import Study
from robot_stack.design.association import ContingencyTable
from robot_stack.design.bridge import planner
from robot_stack.design.bridge.space import SearchSpace
from robot_stack.design.cell import Cell
from robot_stack.design.columns import TagColumns


def bridge(cli, study, *flags):
    result = cli("bridge", study.root, "--json", *flags)
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_the_papers_bridge(cli, study):
    found = bridge(cli, study)
    assert found["add"] == [
        {"factors": {"object": "sponge", "viewpoint": "left"}, "count": 20},
        {"factors": {"object": "sponge", "viewpoint": "right"}, "count": 20},
    ]
    assert (found["nmi_before"], found["nmi_after"]) == pytest.approx((1.0, 0.4))
    assert bridge(cli, study, "--budget", 10)["nmi_after"] == pytest.approx(0.634, abs=5e-4)
    assert study.plan().total == 40


def test_applying_twice_adds_once_and_leaves_study_yaml_alone(cli, study):
    before = (study.root / "study.yaml").read_bytes()
    assert bridge(cli, study, "--apply")["applied"]
    assert bridge(cli, study, "--apply")["add"] == []
    assert study.plan().total == 80
    assert (study.root / "study.yaml").read_bytes() == before
    (pair,) = json.loads(cli("audit", study.root, "--json").out)["pairs"]
    assert (pair["nmi"], pair["components"], pair["weakest_link"]) == (pytest.approx(0.4), 1, 20)


def test_one_bridge_joins_both_nuisances(cli, tmp_path):
    found = bridge(cli, Study.create(tmp_path / "s", "object-background"))
    assert len(found["add"]) == 2
    assert (found["nmi_after"], found["components_after"]) == (pytest.approx(0.4), 1)


def test_a_budget_too_small_to_connect_says_so(cli, study):
    assert bridge(cli, study, "--budget", 0)["add"] == []
    assert "still fall into 2 separate groups" in cli("bridge", study.root, "--budget", 1).out


def test_held_out_cells_are_never_bridged(cli, study):
    assert cli("bridge", study.root, "--hold-out", "object=sponge,viewpoint=left").status == 2
    found = bridge(
        cli, study, "--hold-out", "object=sponge", "--new-value", "object=sponge", "--new-value", "object=cup"
    )
    assert {each["factors"]["object"] for each in found["add"]} == {"cup"}


def test_a_bridge_cell_that_is_held_out_later_leaves_the_plan(cli, study):
    bridge(cli, study, "--apply")
    cell = {"object": "sponge", "viewpoint": "left"}
    assert Cell(cell) not in edit(study, held_out=[cell]).plan().wanted


def test_a_new_object_needs_a_spot(cli, study):
    study = edit(study, scene={"spots_m": [list(spot) for spot in study.spec.scene.spots_m[:3]]})
    result = cli("bridge", study.root, "--new-value", "object=cup", "--apply")
    assert (result.status, "spots_m" in result.err, study.plan().total) == (2, True, 40)


def test_an_independent_study_needs_no_bridge(cli, study):
    cells = [
        {"factors": dict(cell), "count": 5} for cell in (*study.spec.base_cells, *study.spec.held_out_cells)
    ]
    assert bridge(cli, edit(study, cells=cells, held_out=[]))["add"] == []


def test_what_each_demo_buys(cli, study):
    curve = bridge(cli, study, "--budget", 40)["curve"]
    assert [each["demos"] for each in curve] == list(range(61))
    assert [each["components"] for each in curve[:3]] == [2, 2, 1]
    assert (curve[10]["weakest_link"], curve[10]["nmi"]) == (5, pytest.approx(0.634, abs=5e-4))
    assert curve[40]["nmi"] == pytest.approx(0.4)


@pytest.mark.parametrize(("target", "demos"), [(0.3, 78), (0.1, 514)])
def test_a_target_takes_the_worked_number_of_demos(cli, study, target, demos):
    """Demos are counted in pairs, and the last may need only one of its two."""
    found = bridge(cli, study, "--target-nmi", target)
    assert (sum(each["count"] for each in found["add"]) in (demos - 1, demos), found["reached"]) == (
        True,
        True,
    )
    cells = {tuple(each["factors"].values()): each["count"] for each in found["add"]}
    pairs = Counter({("A", "left"): 20, ("B", "right"): 20, **cells}).elements()
    assert normalized_mutual_info_score(*zip(*pairs, strict=True)) <= target + 1e-12


def test_a_target_out_of_reach_is_said_and_not_applied(cli, study):
    result = cli("bridge", study.root, "--target-nmi", 0.1, "--budget", 100, "--apply")
    assert (result.status, "out of reach with 100 demos" in result.err, study.plan().total) == (1, True, 40)


def test_a_control_is_as_large_and_only_repeats(cli, study):
    found = bridge(cli, study, "--budget", 10, "--control", "--apply")
    assert (found["nmi_after"], study.plan().wanted) == (1, dict.fromkeys(study.spec.base_cells, 25))


def test_crossing_keeps_out_of_impossible_cells(cli, study):
    study = edit(
        study, held_out=[], impossible=[{"object": "sponge"}, {"object": "snack_bag", "viewpoint": "left"}]
    )
    assert bridge(cli, study)["add"] == [
        {"factors": {"object": "tissue_bag", "viewpoint": "right"}, "count": 20}
    ]


def test_a_table_is_bridged_whatever_its_spelling(cli, tmp_path):
    table = tmp_path / "demos.csv"
    table.write_text("Our demos\nObject;View\n" + "A;left\nB;Right\n" * 20)
    flags = "--task object --nuisance view --budget 40"
    flags += " --hold-out object=a,view=right --hold-out object=B,view=left"
    assert "--new-value object=NAME" in cli("bridge", table, *flags.split()).err
    found = json.loads(cli("bridge", table, *flags.split(), "--new-value", "object=C", "--json").out)
    assert found["add"] == [
        {"factors": {"object": "C", "view": view}, "count": 20} for view in ("left", "Right")
    ]


def judge(counts, nuisances):
    """The planner's aims, worked out by the audit's own measures."""
    demos = TagColumns.counted(counts, ["task"], nuisances)
    joints = [
        ContingencyTable.of(demos.columns["task"].codes, demos.columns[name].codes) for name in nuisances
    ]
    link = min([5, *(each for joint in joints if (each := joint.weakest_link()) is not None)])
    return sum(joint.components() for joint in joints), -link, round(max(joint.nmi() for joint in joints), 9)


def random_case(seed, sizes):
    draw = random.Random(seed)
    values = {name: list("abcde"[:size]) for name, size in zip(("task", "one", "two"), sizes, strict=False)}
    cells = [Cell(dict(zip(values, each, strict=True))) for each in itertools.product(*values.values())]
    draw.shuffle(cells)
    counts, closed = (
        Counter({cell: draw.randint(1, 12) for cell in cells[:3]}),
        cells[3 : 3 + draw.randint(0, 2)],
    )
    space = SearchSpace.of(TagColumns.counted(counts, ["task"], list(values)[1:]), values, closed)
    return counts, [cell for cell in cells if cell not in closed], space, list(values)[1:]


def as_cells(space, plan):
    return Counter({space.cell(number): int(count) for number, count in enumerate(plan) if count})


@pytest.mark.parametrize("seed", range(9))
def test_a_small_plan_is_the_brute_force_optimum(seed):
    counts, allowed, space, nuisances = random_case(seed, [(3, 2), (3, 3), (2, 2, 2)][seed % 3])
    budget = 4 if len(allowed) < 7 else 3
    every = (
        each for size in range(budget + 1) for each in itertools.combinations_with_replacement(allowed, size)
    )
    best = min(judge(counts + Counter(each), nuisances) for each in every)
    assert judge(counts + as_cells(space, planner.best_within_budget(space, budget)), nuisances) == best


@given(st.integers(0, 10**6), st.integers(0, 60))
@settings(max_examples=25)
def test_a_searched_plan_keeps_to_its_budget_and_its_cells_and_does_no_harm(seed, budget):
    counts, allowed, space, nuisances = random_case(seed, (4, 3, 3))
    add = as_cells(space, planner.greedy_plan(space, budget))
    assert (add.total() <= budget, add.keys() <= set(allowed)) == (True, True)
    after = judge(counts + add, nuisances)
    assert after <= judge(counts, nuisances)
    assert budget < 20 or after[:2] == (2, -5)


@pytest.mark.parametrize("flags", [("--budget", 2000), ("--budget", 10**6), ("--target-nmi", 0)])
def test_a_large_budget_is_not_spent_for_nothing(cli, study, flags):
    found = bridge(cli, edit(study, held_out=[], impossible=[{"object": "sponge"}]), *flags)
    assert ([each["count"] for each in found["add"]], found["nmi_after"]) == ([20, 20], 0)


def test_demos_beyond_the_plan_do_not_pass_for_new_ones(cli, trained):
    study = edit(trained, cells=[{"factors": dict(cell), "count": 1} for cell in trained.spec.base_cells])
    bridge(cli, study, "--budget", 2, "--control", "--apply")
    assert (study.plan().done, study.plan().total) == (4, 6)


def test_an_automatic_bridge_that_would_join_nothing_is_not_planned(study):
    closed = [{"object": "sponge", "viewpoint": "right"}]
    study = edit(study, impossible=closed, auto_bridge={"target_nmi": 0.4})
    assert ("planned nothing" in bridge_automatically(study, ["left", "right"]), study.plan().total) == (
        True,
        40,
    )


def test_a_plan_that_uses_a_held_out_cells_pair_says_so(cli, tmp_path):
    study = Study.create(tmp_path / "s", "object-background")
    assert bridge(cli, study)["cautions"] == []
    assert "--hold-out object=banana,viewpoint=right" in bridge(cli, study, "--budget", 40)["cautions"][0]
