import itertools

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from nca_reference import PAPER, by_jacobian, pattern, patterns, structural_ranks

import jaxnet as jn
from jaxnet.core import arrays

FIELDS = "ranks", "activities", "weights", "core", "confounded", "targets"


def members(mask):
    return np.flatnonzero(mask).tolist()


def test_verified_cases(nca_cases):
    for case in nca_cases:
        verdict = jn.nca.identify(pattern(case["pattern"]))
        assert verdict.ranks.tolist() == case["structural_ranks"], case["name"]
        assert verdict.identifiable == case["identifiable"], case["name"]
        assert members(verdict.activities) == case["identifiable_regulators"], case["name"]
        assert members(verdict.weights) == case["identifiable_weights"], case["name"]
        assert members(verdict.core) == case["closed_core"], case["name"]


@pytest.mark.parametrize(
    ("file", "where", "expected"),
    [
        ("kao2004_ecoli/connectivity.csv", None, (100, 16, 16, 16, 16, 16)),
        ("yeast_tf_perturbation/ko_network_pc.csv", None, (573, 50, 50, 43, 38, 42)),
        ("regulondb_ecoli/TRN.csv", None, (2797, 237, 237, 101, 168, 88)),
        ("dorothea_human/dorothea_hs.csv.gz", ["A", "B", "C"], (5321, 271, 271, 269, 270, 269)),
        ("collectri_human/collectri.csv", None, (6692, 1186, 1145, 846, 326, 816)),
        ("dorothea_human/dorothea_hs.csv.gz", None, (20295, 1333, 1333, 1320, 1312, 1317)),
    ],
)
def test_real_networks(public_data, file, where, expected):
    network = jn.io.read_network(public_data / file, where and {"confidence": where})
    verdict = jn.nca.identify(network)
    counts = (mask.sum() for mask in (verdict.activities, verdict.weights, verdict.core))
    assert (*network.shape, verdict.ranks[0], *counts) == expected


@given(st.sampled_from([(3, 5), (7, 5), (10, 4)]).flatmap(lambda shape: patterns(*shape)))
def test_verdict_is_that_of_the_jacobian(edges):
    verdict = jn.nca.identify(edges)
    activities, weights, _ = by_jacobian(edges, np.ones((len(edges), 7), bool))
    assert verdict.ranks.tolist() == structural_ranks(edges)
    assert members(verdict.activities) == members(activities.all(1))
    assert members(verdict.weights) == members(weights)


@given(patterns(12, 6), st.integers(2, 4))
def test_few_samples_give_the_verdict_of_the_jacobian(edges, samples):
    verdict = jn.nca.identify(edges, samples)
    activities, weights, _ = by_jacobian(edges, np.ones((12, samples), bool))
    assert members(verdict.activities) == members(activities.all(1))
    assert not np.any(verdict.weights & ~weights)
    assert not np.any(verdict.core & ~verdict.activities)


def test_few_samples_cost_activities_that_dropping_crowded_genes_would_keep():
    # A ring with two genes a link: no gene has as many regulators as there are samples.
    ring = np.repeat(np.eye(6) + np.roll(np.eye(6), 1, axis=1), [1, 1, 2, 2, 1, 2], axis=0)
    assert jn.nca.identify(ring).identifiable
    verdict = jn.nca.identify(ring, samples=3)
    assert members(verdict.activities) == members(
        by_jacobian(ring, np.ones((9, 3), bool))[0].all(1)
    )
    assert not verdict.identifiable
    assert "more independent samples" in verdict.report()


@given(patterns(7, 5))
def test_confounding_is_the_support_of_the_null_space_of_each_reduced_matrix(edges):
    weights = edges * np.random.default_rng(0).normal(size=edges.shape)
    confounded = jn.nca.identify(edges).confounded
    for j in range(5):
        reduced = weights * ~edges[:, [j]]
        free = 1 - np.diag(np.linalg.pinv(reduced) @ reduced) > 1e-9
        assert members(confounded[:, j]) == [k for k in members(free) if k != j]


@given(patterns(8, 5))
def test_core_is_the_largest_set_that_is_identifiable_on_its_own_genes(edges):
    def identifiable(chosen):
        own = edges[:, chosen] * ~np.delete(edges, chosen, axis=1).any(1, keepdims=True)
        return structural_ranks(own) == [len(chosen)] + [len(chosen) - 1] * len(chosen)

    subsets = (list(s) for size in range(5, 0, -1) for s in itertools.combinations(range(5), size))
    assert members(jn.nca.identify(edges).core) == next(filter(identifiable, subsets), [])


@pytest.mark.parametrize("seed", range(4))
def test_ranks_where_repairs_take_long_paths(seed):
    edges = np.random.default_rng(seed).random((110, 90)) < 0.03 + 0.005 * seed
    assert jn.nca.ranks(scipy.sparse.coo_array(edges)).tolist() == structural_ranks(edges)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("on_cpu", [True, False])
def test_a_batch_gives_what_each_pattern_gives(monkeypatch, on_cpu):
    monkeypatch.setattr(arrays, "on_cpu", lambda: on_cpu)
    jax.clear_caches()
    batch = np.random.default_rng(0).random((60, 9, 6)) < np.linspace(0, 0.8, 60)[:, None, None]
    together = jax.jit(jax.vmap(lambda edges: jn.nca.identify(edges)))(batch)
    for item, edges in enumerate(batch):
        alone = jn.nca.identify(edges)
        assert together.identifiable[item] == alone.identifiable
        for field in FIELDS:
            np.testing.assert_array_equal(getattr(together, field)[item], getattr(alone, field))
    assert str(jax.tree.map(lambda x: x[20], together)).startswith("The network is not")
    with pytest.raises(jn.InputError, match="batch"):
        together.report()


def test_fixed_weights_determine_what_their_own_rank_does():
    assert jn.nca.identify([[1, 1], [1, -1]], fixed=True).identifiable
    verdict = jn.nca.identify([[1, 1, 0], [-1, -1, 0], [1, 1, 2]], fixed=True)
    assert members(verdict.activities) == [2]
    assert "mixture of other regulators', such as 1" in verdict.report()


@given(patterns(7, 5))
def test_the_gene_that_the_report_asks_for_cures(edges):
    verdict = jn.nca.identify(edges)
    for k, cure in verdict.table()["cure"][~verdict.activities].items():
        # The most crowded gene that the cure allows.
        allowed = verdict.activities & ~verdict.confounded[k] & ("alone" not in cure)
        assert jn.nca.identify(np.r_[edges, [allowed | (np.arange(5) == k)]]).activities[k]


def test_report_names_cause_and_cure():
    network = pd.DataFrame(pattern("100,110,110"), list("abc"), ["Crp", "Fnr", "Fur"])
    verdict = jn.nca.identify(network)
    assert "Fnr (2 targets): confounded with Crp.\n    Cure: a target free of Crp" in str(verdict)
    assert verdict.table().loc["Fur", "cause"] == "has no target"
    assert verdict.table().loc["Crp", "cure"] == ""


@given(patterns(9, 6))
def test_parts_are_identifiable_closed_and_account_for_every_regulator(edges):
    found = jn.nca.decompose(edges)
    assert np.all((found.groups >= 0) * 1 + found.joint_only + found.undetermined == 1)
    assert members(found.groups >= 0) == members(found.verdict.core)
    for number, part in enumerate(found.parts):
        assert jn.nca.identify(part.pattern).identifiable
        assert not np.delete(edges[part.genes], part.regulators, axis=1).any()
        assert members(found.gene_groups == number) == part.genes.tolist()
        np.testing.assert_array_equal(part.pattern.matrix(), edges[part.genes][:, part.regulators])


def test_parts_come_largest_first_and_the_papers_example_stays_whole():
    assert len(jn.nca.decompose(pattern(PAPER)).parts) == 1
    found = jn.nca.decompose(pattern("1000,0100,0010,0110,0111"))
    assert found.groups.tolist() == [1, 0, 0, -1]
    assert found.gene_groups.tolist() == [1, 0, 0, 0, -1]
    assert members(jn.nca.decompose(pattern("100,101,011,011")).joint_only) == [2]


@pytest.mark.parametrize(
    ("given_pattern", "message"),
    [
        ([1, 0], r"shape \(genes, regulators\)"),
        (np.zeros((0, 3)), "needs a gene and a regulator"),
        ([[1, 0], [1]], "rectangular"),
        ([[1, np.nan]], "nan for gene 0 and regulator 1"),
        ([["a"]], "real numbers"),
        ("network.csv", "read_network"),
        (scipy.sparse.csr_array((2, 30_000)), "limit is 20,000"),
    ],
)
def test_bad_patterns(given_pattern, message):
    with pytest.raises(jn.InputError, match=message):
        jn.nca.identify(given_pattern)
