import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph
from scipy.stats import entropy

from robot_stack.design.association import associations, components, nmi
from robot_stack.design.cell import Cell

tables = st.dictionaries(
    st.tuples(st.sampled_from("abcd"), st.sampled_from("abcde")), st.integers(1, 1000), min_size=1
)
CONFOUNDED = {("A", "left"): 20, ("B", "right"): 20}


def matrix(joint):
    rows, columns = (sorted({key[axis] for key in joint}) for axis in (0, 1))
    return np.array([[joint.get((row, column), 0) for column in columns] for row in rows])


@pytest.mark.parametrize(
    ("joint", "expected", "groups"),
    [
        (CONFOUNDED, 1.0, 2),
        (CONFOUNDED | {("C", "left"): 20, ("C", "right"): 20}, 0.4, 1),
        (CONFOUNDED | {("A", "right"): 10, ("B", "left"): 10}, 0.0817, 1),
        ({("A", "left"): 7}, 0.0, 1),
        ({}, 0.0, 0),
    ],
)
def test_worked_values(joint, expected, groups):
    assert nmi(joint) == pytest.approx(expected, abs=5e-5)
    assert components(joint) == groups


@given(tables)
def test_nmi_agrees_with_the_three_entropies(joint):
    table = matrix(joint)
    margins = entropy(table.sum(0)) + entropy(table.sum(1))
    expected = 2 * (margins - entropy(table.ravel())) / margins if margins else 0
    assert nmi(joint) == pytest.approx(expected, abs=1e-9)


@given(
    st.lists(st.integers(1, 50), min_size=1, max_size=5), st.lists(st.integers(1, 50), min_size=1, max_size=5)
)
def test_independent_factors_have_exactly_zero_nmi(rows, columns):
    assert nmi({(str(i), str(j)): a * b for i, a in enumerate(rows) for j, b in enumerate(columns)}) == 0


@given(tables)
def test_components_agree_with_a_graph_search_even_when_factors_share_value_names(joint):
    table = matrix(joint)
    graph = np.zeros((sum(table.shape),) * 2)
    graph[: len(table), len(table) :] = table
    assert components(joint) == csgraph.connected_components(graph, directed=False)[0]


def test_every_pair_is_measured_worst_first():
    counts = {Cell({"object": o, "light": light, "view": o}): 5 for o in "ab" for light in "xy"}
    pairs = associations(counts, ["object"], ["light", "view"])
    assert [(pair.nuisance, pair.nmi, pair.components) for pair in pairs] == [("view", 1, 2), ("light", 0, 1)]
