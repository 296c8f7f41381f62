"""The paper's algorithms. Its u1 and v1 are index 0 here."""

import jax
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from mixtures import mixture
from nca_reference import PAPER, pattern, patterns

import jaxnet as jn
from jaxnet.nca import ordered

EXAMPLE = pattern(PAPER)


def as_printed(edges):
    """The paper's steps one by one: each regulator's gene, or -1."""

    def firsts(rows):
        rows = list(map(tuple, rows))
        return [i for i, row in enumerate(rows) if any(row) and row not in rows[:i]]

    rows = firsts(edges)
    columns = firsts(edges[rows].T)
    genes = [-1] * edges.shape[1]
    for row in sorted(rows, key=lambda i: edges[i, columns].sum()):
        for column in sorted(columns, key=lambda j: edges[rows, j].sum()):
            if edges[row, column] and genes[column] < 0:
                genes[column] = row
                break
    return genes


def test_section_4():
    first = ordered.reduce(ordered.induced(EXAMPLE, 0))
    assert np.flatnonzero(first.any(1)).tolist() == [1, 4, 5, 9]
    assert ordered.matching(first).tolist() == [-1, 5, 1, 4, 9]
    rows, columns = ordered.order(ordered.reduce(ordered.induced(EXAMPLE, 1)))
    assert (rows[-4:].tolist(), columns[-4:].tolist()) == ([1, 8, 4, 6], [0, 3, 2, 4])

    found = ordered.decompose(EXAMPLE)
    assert found.sizes.tolist() == [5, 5, 4, 5, 3]
    assert found.groups.tolist() == [0, 0, 1, 0, 2]
    np.testing.assert_array_equal(found.sets[np.array([2, 4])], pattern("11101,10101"))
    assert not ordered.compatible(EXAMPLE)


def test_remark_1_copies_give_a_full_matching_but_a_lower_binary_rank():
    equation_6 = pattern("0110,0110,0111,1011")
    assert (jn.nca.ranks(equation_6)[0], jn.nca.binary_rank(equation_6)) == (4, 3)


def test_remark_2_a_matching_may_hold_dependent_columns():
    edges = pattern("0110,0111,1011")
    assert (jn.nca.binary_rank(edges), jn.nca.ranks(edges[:, :3])[0]) == (3, 3)
    assert jn.nca.binary_rank(edges[:, :3]) == 2


def test_remark_3_a_regulator_may_have_more_targets_than_there_are_regulators():
    edges = EXAMPLE[:, [0, 1, 3]]
    assert edges.sum(0).min() > 2
    assert ordered.compatible(edges)


def test_verified_cases(nca_cases):
    for case in nca_cases:
        edges = pattern(case["pattern"])
        found = ordered.decompose(edges)
        sizes = [np.sum(ordered.matching(edges) >= 0), *(found.sizes - 1)]
        labels = range(found.groups.max() + 1)
        assert sizes == case["ordered_sizes"], case["name"]
        assert found.compatible == case["paper_compatible"], case["name"]
        assert [np.flatnonzero(found.groups == k).tolist() for k in labels] == case["paper_groups"]
        # One shape for all of them, so that this compiles once.
        edges, count = (
            np.pad(edges, ((0, 10 - len(edges)), (0, 5 - edges.shape[1]))),
            len(sizes) - 1,
        )
        matrices = [edges, *(ordered.induced(edges, j) for j in range(count))]
        assert list(map(jn.nca.binary_rank, matrices)) == case["binary_ranks"], case["name"]


@given(patterns(9, 5))
def test_matchings_are_those_of_the_printed_steps(edges):
    assert ordered.matching(edges).tolist() == as_printed(edges)
    found = ordered.decompose(edges)
    for j in range(5):
        genes = np.array(as_printed(edges & ~edges[:, [j]]))
        np.testing.assert_array_equal(found.sets[j], (genes >= 0) | (np.arange(5) == j))
    assert jn.nca.identify(edges).identifiable or not found.compatible


@pytest.mark.usefixtures("float32")
def test_batches_of_patterns_wider_than_a_word():
    random = np.random.default_rng(0)
    batch = (random.random((4, 50, 30)) < 0.06)[:, random.integers(50, size=70)]
    batch = batch[:, :, random.integers(30, size=40)]
    work = jax.jit(
        jax.vmap(lambda b: (ordered.matching(b), ordered.decompose(b), jn.nca.binary_rank(b)))
    )
    genes, found, ranks = work(batch)
    for item, edges in enumerate(batch):
        assert genes[item].tolist() == as_printed(edges)
        assert found.sizes[item, 3] == 1 + np.sum(np.array(as_printed(edges & ~edges[:, [3]])) >= 0)
        assert ranks[item] == np.linalg.matrix_rank(edges * 1.0)


def test_binary_rank_survives_a_determinant_that_its_first_prime_divides():
    assert jn.nca.binary_rank(np.ones((46337, 1))) == 1


def test_binary_rank_where_floating_point_fails():
    # Unit triangular, so of full rank, with an inverse that grows like the Fibonacci numbers.
    edges = np.tril(scipy.linalg.toeplitz([1] + [1, 0] * 50))
    assert np.linalg.matrix_rank(edges) < 101
    assert jn.nca.binary_rank(edges) == 101


def test_liaos_conditions():
    weights, activities, _ = mixture(EXAMPLE, 8)
    assert jn.nca.liao_conditions(weights * np.logspace(-9, 9, 5), activities).hold
    binary = jax.jit(jn.nca.liao_conditions)(EXAMPLE, activities)
    assert binary.weights
    assert binary.reduced.tolist() == [True, True, False, True, False]
    assert not jn.nca.liao_conditions(weights, activities[:, :4]).activities
    with pytest.raises(jn.InputError, match="Cannot multiply"):
        jn.nca.liao_conditions(weights, activities.T)


def test_where_the_paper_and_the_right_test_differ():
    def verdicts(edges):
        return bool(ordered.compatible(edges)), bool(jn.nca.identify(edges).identifiable)

    smallest, fragile = pattern("001,011,101,110,110"), pattern("0100,0101,1010,0011,1001,1100")
    assert verdicts(EXAMPLE) == verdicts(smallest) == verdicts(fragile[::-1]) == (False, True)
    assert verdicts(fragile) == (True, True)
    assert verdicts(ordered.reduce(smallest)) == (False, False)
    for edges, size in (pattern("011,101,110"), 2), (pattern("0001,0110,0111,1010"), 4):
        assert (np.sum(ordered.matching(edges) >= 0), jn.nca.binary_rank(edges)) == (size, 3)
