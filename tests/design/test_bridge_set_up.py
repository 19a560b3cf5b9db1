"""What the planner knows beyond the NMI: set-up times, tasks, and the values that it was offered."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import edit

from robot_stack.analysis.audit.bridge_proposal import BridgeProblem, propose
from robot_stack.datasets.study import Study
from robot_stack.design.bridge.set_up import NMI_SLACK, SIZE_SLACK, SetUp
from robot_stack.design.bridge.space import plan_cost
from robot_stack.design.cell import Cell
from robot_stack.design.columns import TagColumns
from robot_stack.design.forecast import look_ahead

CELLS = ("aa1", "aa2", "aa3", "bb1", "bb2", "bb3")


@pytest.fixture
def custom(tmp_path):
    return Study.create(tmp_path / "study", "custom")


def bridge(cli, source, *options):
    return json.loads(cli("bridge", source, "--json", *options).out)


@pytest.mark.parametrize("room", ["lab", "hall"])
def test_of_two_equal_bridges_the_one_that_is_set_up_already_is_chosen(room):
    cells = [Cell({"object": "cup", "room": "lab"}), Cell({"object": "pen", "room": "hall"})]
    current = next(cell for cell in cells if cell["room"] == room)
    demos = TagColumns.counted(dict.fromkeys(cells, 20), ["object"], ["room"])
    proposal = propose(BridgeProblem(demos, set_up=SetUp({"room": 300}, current)))
    assert ([cell["room"] for cell in proposal.add], proposal.set_up_s) == ([room], 0)


@pytest.mark.parametrize("size", [{}, {"budget": 60}, {"target": 0.3}])
def test_a_quicker_bridge_is_nearly_as_good(size):
    """Any of three tripod positions would serve, and each move costs two minutes."""
    rng, names = np.random.default_rng(0), ("object", "light", "tripod")
    for _ in range(2):
        counts = {Cell(dict(zip(names, each, strict=True))): int(rng.integers(10, 30)) for each in CELLS}
        free = BridgeProblem(TagColumns.counted(counts, names[:1], names[1:]))
        set_up = SetUp({"light": 5, "tripod": 120}, list(counts)[-1])
        best, quick = propose(free, **size), propose(replace(free, set_up=set_up), **size)
        ours, theirs = (plan_cost(each.space.tables_with(each.counts)) for each in (quick, best))
        assert ours[:2] <= theirs[:2]
        assert ours.nmi <= size.get("target", theirs.nmi + NMI_SLACK)
        assert quick.size <= best.size * (1 + SIZE_SLACK)
        assert quick.saved_s == set_up.seconds(best.space, best.counts) - quick.set_up_s > 0


def test_the_minutes_are_those_that_the_collector_needs(cli, custom):
    shown = bridge(cli, custom.root, "--budget", 30)
    assert f"They need {shown['set_up_s'] / 60:.1f} min" in cli("bridge", custom.root, "--budget", 30).out
    add = [{"factors": each["factors"], "count": each["count"]} for each in shown["add"]]
    assert shown["set_up_s"] == look_ahead(edit(custom, cells=add).plan()).set_up_s > 0


def test_a_cell_without_a_task_is_never_proposed(cli, custom):
    factors = custom.design.model_dump(mode="json")["factors"]
    factors["skill"]["values"].append("cup")
    base = list(custom.design.base_cells)
    others = [
        dict(zip(factors, each, strict=True))
        for each in itertools.product(("drawer", "towel"), ("dim", "bright"), ("near", "far"))
    ]
    edit(custom, factors=factors, held_out=[each for each in others if each not in base])
    assert "No cell that is allowed" in cli("bridge", custom.root).err
    refused = cli("bridge", custom.root, "--new-value", "skill=cup")
    assert (refused.status, "add one to `tasks` in study.yaml, with `when: {skill: cup}`" in refused.err) == (
        2,
        True,
    )
    assert bridge(cli, custom.root, "--target-nmi", 0.5)["add"] == []
    tasks = [
        *custom.design.model_dump(mode="json")["tasks"],
        {"when": {"skill": "cup"}, "instructions": ["lift"]},
    ]
    edit(custom, tasks=tasks)
    assert {each["factors"]["skill"] for each in bridge(cli, custom.root)["add"]} == {"cup"}


@pytest.mark.parametrize(
    ("value", "is_typo"),
    [
        ("lift the cpu", True),
        ("lyft the cup", True),
        ("lift the spong", True),
        ("lift the mug", False),
        ("lift the cup 2", False),
    ],
)
def test_a_new_value_that_is_unused_or_like_a_typo_gets_a_sentence(cli, tmp_path, value, is_typo):
    (table := tmp_path / "demos.csv").write_text(
        "task,room\n" + "lift the cup,lab\nlift the sponge,hall\n" * 9
    )
    options = table, "--task", "task", "--nuisance", "room", "--new-value", f"task={value}"
    told = " ".join(bridge(cli, *options)["cautions"])
    assert f"task={value} is not used, as the plan does at least as well without it" in told
    assert ("looks like a typo" in told) == is_typo
    assert "all its cells are held out" in " ".join(
        bridge(cli, *options, "--hold-out", f"task={value}")["cautions"]
    )
    held = ("--hold-out", "task=lift the cup", "--hold-out", "task=lift the sponge")
    assert "not used" not in " ".join(bridge(cli, *options, *held)["cautions"])
