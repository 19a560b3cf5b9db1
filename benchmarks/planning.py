"""The audit, the bridge planner and the schedule, each against a reference."""

import itertools
import random
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import COMMAND, parser_for

from robot_stack.analysis.audit.bridge_proposal import BridgeProblem, propose
from robot_stack.analysis.audit.source import Source
from robot_stack.analysis.audit.summary import Audit
from robot_stack.design.bridge import exhaustive, planner
from robot_stack.design.bridge.set_up import SetUp
from robot_stack.design.bridge.space import SearchSpace, plan_cost, worst_nmi
from robot_stack.design.cell import Cell
from robot_stack.design.columns import Column, TagColumns
from robot_stack.design.schedule import Schedule

TARGET = 0.1


def fragmented(draw, components, most_values=3):
    """Each component has a few objects and views of its own, fully crossed, with 5 to 30 demos a cell."""
    counts = Counter()
    for part in range(components):
        for task, view in itertools.product(*(range(draw.randint(1, most_values)) for _ in range(2))):
            counts[Cell({"object": f"{part}.{task}", "view": f"{part}.{view}"})] = draw.randint(5, 30)
    return SearchSpace.of(TagColumns.counted(counts, ["object"], ["view"]), {}, [])


def random_filling(space, draw):
    tables, demos = space.tables.copy(), 0
    while worst_nmi(tables) > TARGET:
        space.add(tables, draw.randrange(len(space)), 1)
        demos += 1
    return demos


def against_random_filling(designs):
    ratios = []
    for seed in range(designs):
        draw = random.Random(seed)
        space = fragmented(draw, draw.randint(2, 5))
        counts = planner.plan_for_target(space, TARGET, 100_000)
        assert worst_nmi(space.tables_with(counts)) <= TARGET
        ratios.append(counts.sum() / statistics.median(random_filling(space, draw) for _ in range(5)))
    print(
        f"Demos to NMI {TARGET}, over those of random filling: median {statistics.median(ratios):.2f}, "
        f"{min(ratios):.2f} to {max(ratios):.2f}"
    )


def search_against_the_optimum(designs):
    """The search is only used on cases that are too large for the optimum."""
    same = same_structure = 0
    gaps = []
    for seed in range(designs):
        draw = random.Random(seed)
        space = fragmented(draw, draw.randint(2, 3), 2)
        budget = draw.randint(1, max(size for size in range(40) if exhaustive.is_small(space, size)))
        best, found = (
            plan_cost(space.tables_with(plan(space, budget)))
            for plan in (planner.best_within_budget, planner.greedy_plan)
        )
        same, same_structure = same + (best == found), same_structure + (best[:2] == found[:2])
        gaps += [found.nmi - best.nmi] * (best[:2] == found[:2])
    print(
        f"The search alone finds the optimum in {same} of {designs} small cases, and its components and link "
        f"in {same_structure}, where its NMI is at most {max(gaps):.4f} higher"
    )


def command_s(*arguments):
    start_s = time.monotonic()
    subprocess.run([*COMMAND, *arguments], check=True, capture_output=True, timeout=300)
    return time.monotonic() - start_s


def write_table(path, columns):
    rows = (
        ",".join(f"value {code}" for code in row) for row in np.transpose(list(columns.values())).tolist()
    )
    path.write_text("\n".join([",".join(columns), *rows]))
    return path


def speeds(folder, budget, rows):
    names, random = ["t0", "t1", "t2", "n0", "n1", "n2"], np.random.default_rng(0)
    roles = [word for name in names for word in ("--task" if name[0] == "t" else "--nuisance", name)]
    diagonal = np.repeat(np.arange(5), 20)
    small = write_table(folder / "small.csv", dict.fromkeys(names, diagonal))
    floor_s = command_s("bridge", small, *roles, "--budget", "0")
    demos = TagColumns(dict.fromkeys(names, Column(list("abcde"), diagonal)), names[:3], names[3:])
    start_s = time.monotonic()
    planner.best_within_budget(SearchSpace.of(demos, {}, []), budget)
    plan_s, whole_s = time.monotonic() - start_s, command_s("bridge", small, *roles, "--budget", str(budget))
    print(
        f"Six factors of five values, {budget} demos: {plan_s:.2f} s to plan; the command, with its curve, "
        f"{whole_s:.2f} s, {whole_s / floor_s:.1f} times that for no demo"
    )
    hidden = random.integers(20, size=rows)
    columns = {
        name: np.where(random.random(rows) < 0.5, hidden, random.integers(20, size=rows)) for name in names
    }
    large_s = command_s("audit", write_table(folder / "large.csv", columns), *roles)
    ratio = large_s / command_s("audit", small, *roles)
    print(f"{rows:,} rows of six factors: {large_s:.1f} s, {ratio:.1f} times 100 rows")


def false_alarms(seeds):
    alarms = 0
    for seed in range(seeds):
        random = np.random.default_rng(10**6 + seed)
        rows = random.choice([10, 40, 200])
        columns = {
            name: Column.of(random.integers(random.integers(2, 6), size=rows).astype(str)) for name in "abxy"
        }
        found = Audit.of(Source(TagColumns(columns, ["a", "b"], ["x", "y"]), "table"))
        alarms += any(each.alarm for each in found.associations)
    print(f"Independent tags raised an alarm in {alarms} of {seeds} seeds ({alarms / seeds:.1%})")


def set_up_time():
    change_s = {"object": 5, "background": 30, "tripod": 120}
    cells = [Cell(dict(zip(change_s, values, strict=True))) for values in itertools.product("ab", repeat=3)]
    schedule = Schedule(dict.fromkeys(cells, 25), change_s)
    order = list(schedule.order({}, None))
    ours_s, shuffled_s = schedule.set_up_s(order), schedule.shuffled_s(order)
    print(f"200 demos: {ours_s:.0f} s of set-up against {shuffled_s:.0f}, ratio {ours_s / shuffled_s:.2f}")


def quicker_bridges(designs):
    """Two objects in a light of their own, each from two or three of the tripod's positions."""
    names, change_s = ("object", "light", "tripod"), {"light": 5, "tripod": 120}
    for size in ({}, {"budget": 60}, {"target": 0.3}):
        ratios, losses = [], []
        for seed in range(designs):
            draw = random.Random(seed)
            counts = {
                Cell(dict(zip(names, (each, each, place), strict=True))): draw.randint(5, 30)
                for each in "ab"
                for place in draw.sample("1234", draw.randint(2, 3))
            }
            free = BridgeProblem(TagColumns.counted(counts, names[:1], names[1:]))
            set_up = SetUp(change_s, draw.choice(list(counts)))
            blind, quick = propose(free, **size), propose(replace(free, set_up=set_up), **size)
            ratios.append((quick.set_up_s, set_up.seconds(blind.space, blind.counts)))
            losses.append(quick.after.nmi - blind.after.nmi)
        quick_s, blind_s = np.sum(ratios, axis=0)
        print(
            f"Bridges with {size or 'no size'}: {quick_s / max(blind_s, 1):.2f} of the set-up time of those "
            f"planned without it, for an NMI at most {max(losses):.3f} higher"
        )


if __name__ == "__main__":
    tiny = parser_for(__doc__).parse_args().tiny
    with tempfile.TemporaryDirectory() as name:
        speeds(Path(name), budget=5 if tiny else 500, rows=200 if tiny else 10**6)
    against_random_filling(designs=1 if tiny else 100)
    search_against_the_optimum(designs=2 if tiny else 200)
    false_alarms(seeds=3 if tiny else 2000)
    set_up_time()
    quicker_bridges(designs=1 if tiny else 40)
