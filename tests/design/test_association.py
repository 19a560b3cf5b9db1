import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph
from sklearn.metrics import normalized_mutual_info_score

from robot_stack.design.association import ContingencyTable
from robot_stack.design.propositions import estimates

tables = st.dictionaries(
    st.tuples(st.sampled_from("abcd"), st.sampled_from("abcde")), st.integers(1, 1000), min_size=1
)
CONFOUNDED = {("A", "left"): 20, ("B", "right"): 20}


def matrix(joint):
    rows, columns = (sorted({key[axis] for key in joint}) for axis in (0, 1))
    return np.array([[joint.get((row, column), 0) for column in columns] for row in rows])


def contingency(table):
    rows, columns = table.nonzero()
    return ContingencyTable(rows, columns, table[rows, columns])


def nmi(joint):
    return contingency(matrix(joint)).nmi()


def components(joint):
    return contingency(matrix(joint)).components()


@pytest.mark.parametrize(
    ("joint", "expected", "groups"),
    [
        (CONFOUNDED, 1.0, 2),
        (CONFOUNDED | {("C", "left"): 20, ("C", "right"): 20}, 0.4, 1),
        (CONFOUNDED | {("A", "right"): 10, ("B", "left"): 10}, 0.0817, 1),
        ({("A", "left"): 7}, 0.0, 1),
    ],
)
def test_worked_values(joint, expected, groups):
    assert nmi(joint) == pytest.approx(expected, abs=5e-5)
    assert components(joint) == groups


@given(tables.filter(lambda joint: len(joint) > 1))  # For one cell scikit-learn says 1, and the paper 0.
def test_nmi_agrees_with_scikit_learn(joint):
    tasks, nuisances = np.repeat(list(joint), list(joint.values()), axis=0).T
    assert nmi(joint) == pytest.approx(normalized_mutual_info_score(tasks, nuisances), abs=1e-9)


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


def cheapest_split(table):
    """By trying every way to put the values on two sides, each of which keeps a demo."""
    costs = []
    for sides in itertools.product([True, False], repeat=sum(table.shape)):
        rows, columns = np.array(sides[: len(table)]), np.array(sides[len(table) :])
        inside, outside = table[rows][:, columns].sum(), table[~rows][:, ~columns].sum()
        costs += [table.sum() - inside - outside] if inside and outside else []
    return min(costs, default=None)


@given(
    st.dictionaries(st.tuples(st.sampled_from("abc"), st.sampled_from("abcd")), st.integers(1, 9), min_size=1)
)
def test_the_weakest_link_is_the_cheapest_split(joint):
    assert contingency(matrix(joint)).weakest_link() == cheapest_split(matrix(joint))


def test_a_weak_link_is_found_among_many_values():
    random = np.random.default_rng(0)
    table = np.kron(np.eye(2, dtype=int), random.integers(1, 9, (20, 15)))
    table[3, 20] = table[30, 2] = 1
    assert contingency(random.permutation(random.permutation(table), axis=1)).weakest_link() == 2


margins = st.lists(st.integers(1, 20), min_size=1, max_size=4)


@given(margins, margins, margins, margins)
def test_proposition_3_1_is_exact(u1, v1, u2, v2):
    first, second = np.outer(u1, v1), np.pad(np.outer(u2, v2), (4, 0))
    found = estimates(contingency(first), contingency(second))
    assert found.proposition_3_1 == pytest.approx(found.nmi)
    assert found.proposition_3_2 == pytest.approx(found.nmi)


def test_proposition_3_2_bounds_the_papers_bridge_and_has_a_counterexample():
    def of(*two):
        return estimates(*(contingency(np.array(table)) for table in two))

    bridged = of([[20, 0], [0, 0], [20, 0]], [[0, 0], [0, 20], [0, 20]])
    assert (bridged.nmi, bridged.proposition_3_2, bridged.proposition_3_1) == (pytest.approx(0.4), 0.6, None)
    skewed = of([[81, 9], [9, 1]], [[1, 9], [9, 81]])
    assert (skewed.proposition_3_2, skewed.nmi) == (0, pytest.approx(0.3199, abs=5e-5))
