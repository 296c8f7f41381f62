"""The pieces of TrajectoryFit against dense algebra and brute force."""

from collections import Counter
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import block_diag

import jaxnet as jn
from jaxnet.estimators.trajectory.diagnostics import conserved_totals
from jaxnet.estimators.trajectory.grid import Grid, integrals
from jaxnet.estimators.trajectory.menu import Kind, menu
from jaxnet.estimators.trajectory.vocabulary import vocabulary
from jaxnet.solvers import chain, subset
from jaxnet.solvers.inclusion import log_absence


def test_whitening_inverts_the_dense_covariance():
    rng, steps, size = np.random.default_rng(0), 5, 3
    ahead, behind, root = np.eye(size) + 0.3 * rng.normal(size=(3, steps, 1, size, size))
    variances, own = rng.uniform(0.1, 9, (steps + 1, 1, size)), root @ root.mT
    own[2] = 0
    whitening = chain.whitening(*map(jnp.array, (ahead, behind, variances, own)))

    blank = np.zeros((steps * size, size))
    operator = np.c_[blank, block_diag(*ahead[:, 0])] - np.c_[block_diag(*behind[:, 0]), blank]
    precision = np.linalg.inv(operator * variances.ravel() @ operator.T + block_diag(*own[:, 0]))
    sizes, directions = rng.normal(size=(steps, 1, 4)), rng.normal(size=(size, 4))
    columns = sizes[:, :, None] * directions
    dense, white = columns.reshape(-1, 4), whitening(jnp.array(columns))
    np.testing.assert_allclose(whitening.transposed(white).reshape(-1, 4), precision @ dense)
    gram, pull = whitening.normal_equations(jnp.array(sizes), jnp.array(directions), white[..., 0])
    np.testing.assert_allclose(gram, dense.T @ precision @ dense)
    np.testing.assert_allclose(pull, gram[0])


def priced(seed, columns=9):
    """Columns 1 and 2 are opposed partners, which explain nothing alone; 3 and 4 are rivals."""
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(60, columns))
    design[:, 0] = 0
    design[:, 2] = 0.03 * design[:, 2] - design[:, 1]
    design[:, 4] = 0.25 * design[:, 4] + design[:, 3]
    target = design[:, 1:4] @ [30, 30, 1] + rng.normal(size=60)
    partner, start = np.r_[0, 2, 1, np.zeros(columns - 3, int)], np.r_[np.zeros(columns - 1), 0.5]
    price, discount = np.r_[1e6, np.full(columns - 1, 8.0)], 3.0 * (partner > 0)
    gram, pull = design.T @ design + 1e-9 * np.eye(columns), design.T @ (target - design @ start)

    def gain(choice):
        weights = np.linalg.lstsq(design[:, choice], target)[0]
        fall = np.sum((target - design @ start) ** 2 - (target - design[:, choice] @ weights) ** 2)
        return fall - 8 * len(choice) + 3 * ({1, 2} <= set(choice)) if all(weights > 0) else -np.inf

    gains = {c: gain(list(c)) for k in range(6) for c in combinations(range(1, columns), k)}
    return subset.Problem(*map(jnp.array, (gram, pull, start, price, partner, discount))), gains


@pytest.mark.parametrize("seed", range(8))
def test_search_and_probabilities_match_brute_force(seed):
    problem, gains = priced(seed)
    slots = jax.jit(subset.search)(problem, jnp.zeros(10, int).at[0].set(8), jnp.full((1, 9), 0.25))
    best = max(gains, key=gains.get)
    assert sorted(slots[slots > 0].tolist()) == list(best)
    assert subset.fit(problem, slots).gain == pytest.approx(gains[best])

    weights = {choice: np.exp((gain - gains[best]) / 2) for choice, gain in gains.items()}
    exact = [sum(w for choice, w in weights.items() if c in choice) for c in range(1, 9)]
    found = -np.expm1(jax.jit(log_absence)(problem, slots, jnp.eye(9)[:, 1:]))
    np.testing.assert_allclose(found, np.array(exact) / sum(weights.values()), atol=0.08)


def test_integrals_beat_the_trapezoid_on_an_uneven_grid():
    times = np.r_[0, 0, np.geomspace(0.05, 3, 24), 3][:, None]
    steps, exact = np.diff(times, axis=0), -np.diff(np.exp(-times), axis=0)
    trapezoid = steps * (np.exp(-times[1:]) + np.exp(-times[:-1])) / 2
    found = integrals(jnp.exp(-times), jnp.array(steps))
    assert np.abs(found - exact).sum() < np.abs(trapezoid - exact).sum() / 10


def test_extra_nodes_go_where_they_are_needed():
    grid = Grid.of_samples(4, 1, float).refined(jnp.array([[4.0], [2.0], [0.5]]), extra=4)
    np.testing.assert_allclose(grid.positions[:, 0], [0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3])
    assert grid.sample_nodes[:, 0].tolist() == [0, 4, 6, 7]


def test_the_menu_holds_each_egfr_reaction_once_with_its_reverse():
    model, whole = jn.egfr(), menu(23)
    changes, terms = np.array(whole.stoichiometry(jnp.int8)), vocabulary(23)
    assert len(np.unique(np.c_[whole.term, changes], axis=0)) == len(whole)
    reversible = whole.reverse > 0
    np.testing.assert_array_equal(changes[whole.reverse[reversible]], -changes[reversible])

    labels = np.array(
        [
            t.label()
            for t in terms.dictionary(model.species, jnp.ones(len(terms) - terms.products)).terms
        ]
    )
    kinds = Counter()
    for term, change in zip(model.dictionary.terms, model.stoichiometry.T, strict=True):
        same = (terms.reads == np.isin(model.species, list(term.species))).all(axis=1)
        same &= np.array([("/" in label, "^" in label) for label in labels]).dot([1, 2]) == (
            "/" in term.label()
        ) + 2 * ("^" in term.label())
        (place,) = np.flatnonzero(same[whole.term] & (changes == change).all(axis=1))
        kinds[Kind(whole.kind[place]).name] += 1
    assert kinds == {"BINDING": 18, "DISSOCIATION": 18, "CONVERSION": 8, "SATURATED_CONVERSION": 3}


def test_factors_agree_with_the_dictionary_and_its_derivatives():
    terms, rng = vocabulary(3), np.random.default_rng(0)
    x, halves = (
        jnp.array(rng.uniform(0.1, 2, 3)),
        jnp.array(rng.uniform(0.1, 2, len(terms) - terms.products)),
    )
    dictionary, factors, each = (
        terms.dictionary(("A", "B", "C"), halves),
        terms.factors(x, halves),
        jnp.arange(len(terms)),
    )
    np.testing.assert_allclose(factors.values_of(each), dictionary(x))
    jacobian = np.einsum(
        "fm,fmi->mi", factors.slopes_of(each), np.eye(4)[[terms.first, terms.second], :3]
    )
    np.testing.assert_allclose(jacobian, jax.jacfwd(dictionary)(x))


@pytest.mark.parametrize("unit", [1, 1e4])
def test_conserved_totals_of_egfr_are_its_six_proteins(unit):
    model = jn.egfr()
    units = np.where(np.array(model.species) == "GS", unit, 1)
    totals = np.array(conserved_totals(model.stoichiometry.T * units)) * units
    totals /= np.min(totals, axis=1, where=totals > 0, initial=np.inf, keepdims=True)
    np.testing.assert_allclose(totals @ model.stoichiometry, 0, atol=1e-9)
    assert sorted(np.count_nonzero(totals, axis=1)) == [5, 5, 8, 8, 12, 12]
    assert set(totals.round(6).ravel()) == {0, 1, 2}
