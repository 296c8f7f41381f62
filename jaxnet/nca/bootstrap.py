"""Standard errors, from refitting the fit plus noise like its own."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnet.core.arrays import divide
from jaxnet.nca import alternation
from jaxnet.nca.alternation import Prior, Settings, State
from jaxnet.nca.convention import conventional
from jaxnet.nca.wiring import Activities, Expression, Weights, Wiring

_POOLING = 5  # residuals' worth


@eqx.filter_jit
def standard_errors(
    wiring: Wiring,
    data: Expression,
    state: State,
    prior: Prior,
    steady: Array,
    settings: Settings,
    keys: Array,
) -> tuple[Weights, Activities]:
    """One draw per key. `steady` marks the determined activities."""
    draw, knowable = _sampler(wiring, data, state, prior, settings)
    estimate = conventional(wiring, state, steady, settings.fixed)
    # The pattern's values are drawn anew too. They may be off by as much as the prior says, and
    # by as much again as the data could not have noticed.
    known = prior.centre != 0
    variance = jnp.where(prior.precision > 0, 1 / prior.precision, divide(state.noise, prior.pull))
    doubt = jnp.sqrt(variance + state.noise / (data.shape[1] * state.power))

    def add(total: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], None]:
        noise_key, prior_key = jax.random.split(key)
        centre = state.weights + doubt * jax.random.normal(prior_key, doubt.shape, doubt.dtype)
        drawn = draw(noise_key), state, prior._replace(centre=jnp.where(known, centre, 0))
        found = alternation.alternate(wiring, *drawn, steady.any(1), settings)
        # The signs are those of the start, even where the convention hangs by a thread.
        again = conventional(wiring, found.state, steady, settings.fixed, like=estimate[0])
        return jax.tree.map(lambda t, a, b: t + (a - b) ** 2, total, again, estimate), None

    total = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, estimate), keys)[0]
    return jax.tree.map(lambda t: jnp.where(knowable, jnp.sqrt(t / len(keys)), jnp.nan), total)


def _sampler(
    wiring: Wiring, data: Expression, state: State, prior: Prior, settings: Settings
) -> tuple[Callable[[Array], Expression], Array]:
    """Normal noise at each gene's and sample's own level, and whether the residuals tell it."""
    fitted = wiring.mix(state.weights, state.activities)
    ridge = alternation.ridge_of(state, settings)
    covariance = alternation.activity_step(wiring, fitted, state.weights, state.activities, ridge)[
        1
    ]
    leverage = wiring.per_gene(
        state.weights * wiring.times(wiring.blocks(covariance), state.weights)
    )
    counts = jnp.sum(~jnp.isnan(data), 1, dtype=data.dtype)
    left = jnp.clip(1 - leverage, 0, 1)
    if not settings.fixed:
        spent = alternation.weights_used(
            wiring, counts, state, alternation.penalty_of(state, prior)
        )
        left *= 1 - divide(spent, counts)
    measured = ~jnp.isnan(data)
    squares = alternation.residuals_of(wiring, data, state, settings.robust) ** 2
    expected = measured * left[:, None]
    typical = divide(squares.sum(), expected.sum())

    def level(axis: int) -> Array:
        """Relative to all, and drawn toward that where the residuals are few."""
        own = divide(squares.sum(axis, keepdims=True), typical)
        return (own + _POOLING) / (expected.sum(axis, keepdims=True) + _POOLING)

    spread = jnp.where(measured, jnp.sqrt(state.noise * level(0) * level(1)), jnp.nan)

    def draw(key: Array) -> Expression:
        return fitted + spread * jax.random.normal(key, data.shape, data.dtype)

    return draw, expected.sum() >= 1
