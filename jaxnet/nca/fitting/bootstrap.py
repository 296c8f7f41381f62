"""Standard errors, from refitting the fit plus noise like its own."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnet.core.arrays import divide, root
from jaxnet.core.derivatives import frozen
from jaxnet.nca.algebra.wiring import Activities, Expression, Weights, Wiring
from jaxnet.nca.fitting.alternation import alternate, at_rest
from jaxnet.nca.fitting.convention import conventional
from jaxnet.nca.fitting.rounds import (
    Settings,
    State,
    WeightPrior,
    residuals_of,
    solve_activities,
    weights_used,
)

_POOLING = 5  # residuals' worth


@jax.jit
def standard_errors(
    wiring: Wiring,
    data: Expression,
    state: State,
    prior: WeightPrior,
    steady: Array,
    settings: Settings,
    keys: Array,
) -> tuple[Weights, Activities]:
    """One draw per key. `steady` marks the determined activities."""
    fitted = wiring.mix(state.weights, state.activities)
    noise, knowable = _noise_levels(wiring, data, state, prior, settings)
    estimate = conventional(wiring, state, steady, settings.fixed)
    # The pattern's values are drawn anew too. They may be off by as much as the prior says, and
    # by as much again as the data could not have noticed.
    variance = divide(state.noise, prior.pull)
    variance = jnp.where(
        prior.precision > 0, divide(jnp.ones_like(variance), prior.precision), variance
    )
    doubt = root(variance + state.noise / (data.shape[1] * state.power))

    def add(total: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], None]:
        noise_key, prior_key = jax.random.split(key)
        drawn = fitted + noise * jax.random.normal(noise_key, data.shape, data.dtype)
        drawn = jnp.where(jnp.isnan(data), jnp.nan, drawn)
        centre = state.weights + doubt * jax.random.normal(prior_key, doubt.shape, data.dtype)
        drawn_prior = prior._replace(centre=jnp.where(prior.centre != 0, centre, 0))
        found = alternate(*frozen((wiring, drawn, state, drawn_prior, steady.any(1), settings)))
        refit = at_rest(wiring, drawn, found.state, drawn_prior, settings)
        # The signs follow the estimate's, even where the convention hangs by a thread.
        again = conventional(wiring, refit, steady, settings.fixed, like=estimate[0])
        return jax.tree.map(lambda t, a, b: t + (a - b) ** 2, total, again, estimate), None

    total = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, estimate), keys)[0]
    return jax.tree.map(lambda t: jnp.where(knowable, root(t / len(keys)), jnp.nan), total)


def _noise_levels(
    wiring: Wiring, data: Expression, state: State, prior: WeightPrior, settings: Settings
) -> tuple[Expression, Array]:
    """Each value's standard deviation, by gene and by sample, and whether residuals can tell."""
    measured = ~jnp.isnan(data)
    counts = measured.sum(1, dtype=data.dtype)
    _, covariance, _ = solve_activities(
        wiring, state.weights, state.activities, state.ridge(settings)
    )
    leverages = state.weights * wiring.times(wiring.blocks(covariance), state.weights)
    # The share of a gene's noise that the fit leaves in its residuals.
    left = jnp.clip(1 - wiring.per_gene(leverages), 0, 1)
    if not settings.fixed:
        spent = weights_used(wiring, counts, state.power, prior.penalty(state.noise))
        left *= 1 - divide(spent, counts)
    squares = residuals_of(wiring, data, state, settings.robust) ** 2
    expected = measured * left[:, None]
    typical = divide(squares.sum(), expected.sum())

    def level(axis: int) -> Array:
        """Relative to all, and drawn toward that where the residuals are few."""
        own = divide(squares.sum(axis, keepdims=True), typical)
        return (own + _POOLING) / (expected.sum(axis, keepdims=True) + _POOLING)

    return root(state.noise * level(0) * level(1)), expected.sum() >= 1
