"""The sampler against every choice of columns, enumerated."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from jaxnet.solvers import gibbs

ROWS, GROUPS = 25, [0, 0, 1, 2, 3, 3]


@pytest.mark.parametrize("worth", [1.0, 0.6])
def test_the_chances_match_enumeration(worth, key):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(6, ROWS)) + rng.normal(size=ROWS)
    fixed = np.stack([np.ones(ROWS), rng.normal(size=ROWS)])
    values = 0.5 * columns[0] - 0.4 * columns[3] + 2 * fixed[1] + rng.normal(size=ROWS)
    weights = rng.uniform(0.3, 2, ROWS) * (np.arange(ROWS) > 1)
    ridge, log_odds = rng.uniform(0.5, 3, 6), rng.normal(-0.5, 0.5, 6)

    roots = np.sqrt(weights)
    outside = np.eye(ROWS) - (fixed * roots).T @ np.linalg.pinv((fixed * roots).T)
    x, y = (columns * roots) @ outside, outside @ (values * roots)
    choices = [
        np.array(choice)
        for choice in product([False, True], repeat=6)
        if np.bincount(GROUPS, choice).max() <= 1
    ]

    def log_posterior(chosen):
        covariance = np.eye(ROWS) + x[chosen].T / ridge[chosen] @ x[chosen]
        squares = y @ np.linalg.solve(covariance, y)
        evidence = np.linalg.slogdet(covariance)[1] + worth * (ROWS - 4) * np.log(squares)
        return log_odds[chosen].sum() - evidence / 2

    expected = softmax(list(map(log_posterior, choices))) @ choices

    table = gibbs.Table(
        jnp.pad(columns, ((0, 1), (0, 0))), jnp.append(ridge, 1), jnp.array([*GROUPS, 4])
    )
    target = gibbs.Target.of(jnp.array(values), jnp.array(weights), jnp.array(fixed), 0.0, worth)
    start = gibbs.begin(table, target, jnp.full(5, table.empty, jnp.int32))
    end, tally = jax.lax.scan(
        lambda state, key: gibbs.sweep(table, target, jnp.append(log_odds, 0), state, key),
        start,
        jax.random.split(key, 6000),
    )
    assert ((expected > 0.1) & (expected < 0.9)).sum() >= 2
    np.testing.assert_allclose(tally.chosen.mean(axis=0)[:-1], expected, atol=0.02)
    spare = np.setdiff1d(range(6), end.slots)
    np.testing.assert_allclose(end.bend[spare], gibbs.begin(table, target, end.slots).bend[spare])
