import json

import pytest
from helpers import edit
from hypothesis import given
from hypothesis import strategies as st

from robot_stack.data.study import Study
from robot_stack.design.bridge import share_budget
from robot_stack.design.cell import Cell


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
    assert pair == {"task": "object", "nuisance": "viewpoint", "nmi": pytest.approx(0.4), "components": 1}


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


@given(st.lists(st.integers(0, 30), min_size=1, max_size=6), st.integers(0, 100))
def test_a_budget_is_spent_whole_on_the_emptiest_cells(have, budget):
    planned = {Cell({"n": str(index)}): count for index, count in enumerate(have)}
    shares = share_budget(list(planned), planned, budget)
    after = {cell: count + shares[cell] for cell, count in planned.items()}
    assert shares.total() == budget
    assert all(after[cell] <= min(after.values()) + 1 for cell in shares)
