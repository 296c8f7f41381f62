from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from differences import difference, error
from joined_figures import TIGHT, problem, results
from mixtures import mixture, wiring

import jaxnet as jn
from jaxnet.nca.fitting import alternation

EXPRESSION, SIGNS, DIRECTION = problem(0, signed=True)


def slope_along(function, point, direction, outward):
    """`outward . J direction`, in reverse mode."""
    return np.sum(jax.vjp(function, point)[1](outward)[0] * direction)


@pytest.mark.parametrize(
    "special", [{}, {"noise": 1e-4}, {"gaps": 0.1}, {"confounded": True}], ids=str
)
def test_gradients_of_a_free_fit_match_finite_differences(special):
    expression, pattern, direction = problem(1, **special)
    pattern[0] = False  # a gene that no regulator drives
    expression[3] = np.nan if "gaps" in special else expression[3]
    usual = partial(results, pattern=pattern)
    truth = difference(partial(usual, **TIGHT), expression, direction)
    for function, accuracy in (partial(usual, **TIGHT), 1e-5), (usual, 3e-3):
        slope = slope_along(function, expression, direction, truth)
        assert slope == pytest.approx(float(truth @ truth), rel=accuracy)


def test_undetermined_weights_have_no_say_in_an_activitys_sign():
    expression, pattern, _ = problem(3, confounded=True)
    usual, tight = (jn.nca.fit(expression, pattern, **options) for options in ({}, TIGHT))
    assert np.isnan(usual.weights[:, 0]).any()
    assert np.nansum(usual.weights[:, 0]) > 0
    np.testing.assert_allclose(usual.activities, tight.activities, atol=0.02)


def test_the_derivative_follows_the_chosen_shrinkage_and_leaves_held_weights_at_zero():
    signs = SIGNS * np.where(np.arange(len(SIGNS)) % 9, 1, -1)[:, None]
    function = partial(results, pattern=signs, keep_signs=True, **TIGHT)
    found, change = jax.jvp(function, (EXPRESSION,), (DIRECTION,))
    np.testing.assert_allclose(change, difference(function, EXPRESSION, DIRECTION), atol=1e-6)
    held = (found[: signs.size] == 0) & (signs.ravel() != 0)
    assert held.any()
    assert not change[: signs.size][held].any()
    assert abs(change[-1]) > 1e-3


def test_exact_data_with_signs_settle():
    for seed in range(8):
        truth = mixture(wiring(seed, 40, 5, 2), 12, seed=seed)
        assert jn.nca.fit(truth.expression, np.sign(truth.weights)).steps < 100


def fixed(expression, ridge):
    fit = jn.nca.fit(expression, SIGNS, shrinkage=1, ridge=ridge, tolerance=1e-10, throw=False)
    return fit.activities


def forward(function):
    def slope(expression, ridge):
        directions = np.broadcast_to(DIRECTION, expression.shape), 1.0
        return jnp.sum(jax.jvp(function, (expression, ridge), directions)[1], (-2, -1))

    return slope


def reverse(function):
    def slope(expression, ridge):
        found, pull = jax.vjp(function, expression, ridge)
        by_expression, by_ridge = pull(jnp.ones_like(found))
        return jnp.sum(by_expression * np.broadcast_to(DIRECTION, expression.shape)) + by_ridge

    return slope


batched = partial(jax.vmap, in_axes=(0, None))
ORDERS = {
    "jit-vmap-jvp": lambda: jax.jit(batched(forward(fixed))),
    "vjp-jit-vmap": lambda: reverse(jax.jit(batched(fixed))),
}


@pytest.mark.parametrize("order", ORDERS)
def test_a_failed_item_adds_nothing_and_new_values_are_not_traced_again(order, monkeypatch):
    traces, advance = [], alternation._advance
    monkeypatch.setattr(alternation, "_advance", lambda *x: traces.append(1) or advance(*x))
    slope, counts = ORDERS[order](), []
    for factor, ridge in (1, 0.3), (-2, 0.1):
        good = factor * EXPRESSION + 1
        batch = jnp.stack([good, jnp.asarray(good).at[0, 0].set(np.inf)])
        moved = lambda t, x=good, r=ridge: fixed(x + t * DIRECTION, r + t).sum()  # noqa: E731
        assert error(slope(batch, ridge).sum(), difference(moved, 0.0, 1.0)) < 1e-6
        counts.append(len(traces))
    assert 0 < counts[0] == counts[1] <= 2


def test_activities_become_positive_trajectories_run_by_run():
    edges, times = SIGNS != 0, np.arange(4.0)
    levels = np.random.default_rng(0).uniform(1, 5, (3, 4, 5))
    weights = edges * np.array([[1, -1, 1, -2, 3]])
    fit = jn.nca.fit(weights @ levels.reshape(-1, 5).T, edges)
    found = fit.trajectories(times, list("abcde"), inputs=["a"])
    np.testing.assert_allclose(found.values, levels / np.sqrt(np.mean(levels**2, (0, 1))))
    assert (found.names, found.inputs) == (tuple("abcde"), ("a",))
    with pytest.raises(jn.InputError, match="12 samples do not make runs of 5"):
        fit.trajectories(np.arange(5.0))
    with pytest.raises(jn.InputError, match="center"):
        jn.nca.fit(EXPRESSION, edges, center=True).trajectories(times)
