import itertools
import math
import random
import statistics
from collections import Counter

import pytest
from helpers import edit
from hypothesis import given
from hypothesis import strategies as st

from robot_stack.core.errors import InputError
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.forecast import look_ahead
from robot_stack.design.plan import Plan, Slot
from robot_stack.design.suite import trial_slots

A, B = Cell({"n": "a"}), Cell({"n": "b"})


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5))
def test_no_cell_runs_more_than_one_demo_ahead(counts):
    plan = Plan({Cell({"n": str(index)}): count for index, count in enumerate(counts)}, [])
    while slot := plan.next_slot():
        plan.fill(slot)
        least = min(plan.count(cell) / count for cell, count in plan.wanted.items())
        assert all((plan.count(cell) - 1) / count <= least for cell, count in plan.wanted.items())
    assert plan.recorded == plan.wanted


def test_the_slot_of_a_removed_demo_is_filled_again():
    assert Plan({A: 3}, [Slot(A, 0), Slot(A, 2)]).next_slot() == Slot(A, 1)


def test_unplanned_demos_count_but_fill_no_planned_slot():
    plan = Plan({A: 2}, [Slot(B, 0)])
    assert (plan.done, plan.total, plan.next_slot()) == (1, 3, Slot(A, 0))


def test_all_three_objects_stand_near_their_spots(study):
    spec = study.spec
    for slot in trial_slots(spec):
        scene = spec.demo_scene(slot)
        assert tuple(scene.objects) == spec.targets
        for place, (x, y) in zip(scene.objects.values(), spec.scene.spots_m, strict=False):
            assert 0 < max(abs(place.x_m - x), abs(place.y_m - y)) <= 0.02
            assert abs(place.yaw_rad) <= math.radians(10)


def test_scenes_follow_the_seed_and_trials_reuse_no_demo_scene(study):
    slot = study.plan().next_slot()
    scene = study.spec.demo_scene(slot)
    assert scene == study.spec.demo_scene(slot)
    assert scene != edit(study, seed=1).spec.demo_scene(slot)
    assert scene != study.spec.trial_scene(slot)


def test_shuffled_placement_puts_the_target_on_every_spot(study):
    spec = edit(study, scene={"placement": "shuffled", "jitter_m": 0}).spec
    cell = study.plan().next_slot().cell
    assert {spec.demo_scene(Slot(cell, i)).objects["tissue_bag"].y_m for i in range(30)} == {0.13, -0.13, 0}


def test_the_decoy_is_the_object_that_the_nuisances_go_with(tmp_path):
    spec = Study.create(tmp_path / "s", "object-background").spec
    cell = Cell({"object": "sponge", "viewpoint": "right", "background": "bare_table"})
    assert spec.decoy_for(cell) == "watermelon"
    slot = Slot(spec.held_out_cells[0], 0)
    assert list(spec.demo_scene(slot).objects) == ["banana"]
    assert list(spec.trial_scene(slot).objects) == ["banana", "watermelon"]


def test_nothing_starts_on_the_plate_or_on_another_object(study):
    spec, cell = edit(study, scene={"jitter_m": 0.1}).spec, study.plan().next_slot().cell
    for index in range(300):
        scene = spec.demo_scene(Slot(cell, index))
        target, *others, plate = ((place.x_m, place.y_m) for place in (*scene.objects.values(), scene.plate))
        assert math.dist(target, plate) > 0.09
        assert min(math.dist(target, other) for other in others) > 0.066
    with pytest.raises(InputError, match="further apart"):
        edit(study, scene={"jitter_m": 0.01, "plate_m": [0.3, 0.13]}).spec.demo_scene(Slot(cell, 0))


def test_shuffled_placements_say_nothing_of_the_task(study):
    spec = edit(study, scene={"placement": "shuffled", "jitter_m": 0}).spec
    layouts = [
        [spec.demo_scene(Slot(cell, index)).objects for index in range(21)] for cell in spec.base_cells
    ]
    places = [[{name: at.y_m for name, at in each.items()} for each in cell] for cell in layouts]
    assert places[0] == places[1]
    assert Counter(each["tissue_bag"] for each in places[0]) == {0.13: 7, -0.13: 7, 0: 7}


@pytest.mark.parametrize("crossed", [True, False])
def test_costly_changes_are_grouped_cheap_ones_alternate_and_every_stretch_is_balanced(crossed):
    settings = [("a", "a"), ("b", "b"), ("a", "b"), ("b", "a")][: 4 if crossed else 2]
    cells = [
        Cell({"object": name, "background": background, "tripod": tripod})
        for background, tripod in settings
        for name in "xy"
    ]
    change_s = {"object": 0, "background": 30, "tripod": 120}
    plan, order = Plan(dict.fromkeys(cells, 200 // len(cells)), [], change_s), []
    while slot := plan.next_slot():
        plan.fill(slot)
        order.append(slot.cell)
        assert max(map(plan.count, cells)) - min(map(plan.count, cells)) <= 4

    def seconds(order):
        return sum(change_s[name] for a, b in itertools.pairwise(order) for name in a if a[name] != b[name])

    shuffled_s = statistics.mean(seconds(random.Random(seed).sample(order, 200)) for seed in range(50))
    assert plan.schedule.shuffled_s(order) == pytest.approx(shuffled_s, rel=0.03)
    assert plan.schedule.set_up_s(order) == seconds(order) <= shuffled_s / 3
    assert sum(a["object"] != b["object"] for a, b in itertools.pairwise(order)) > 150
    assert all(set(order[start : start + 10 * len(settings)]) == set(cells) for start in range(160))


def test_cells_that_are_planned_late_get_a_caution():
    assert look_ahead(Plan({A: 2, B: 4}, [Slot(A, 0)])).cautions == []
    (caution,) = look_ahead(Plan({A: 2, B: 4}, [Slot(A, 0), Slot(A, 1)])).cautions
    assert ("n=b would come from a session" in caution, "--control" in caution) == (True, True)
