"""From data to weights and activities: a start, a free fit, and one that heeds the pattern."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnet.core.arrays import divide, fall_back, norm
from jaxnet.nca import shrinkage as priors
from jaxnet.nca.alternation import Prior, Settings, Solved, State, alternate, begin
from jaxnet.nca.convention import oriented
from jaxnet.nca.wiring import Expression, Weights, Wiring, jitter

# The free fit only has to show how far the data are from the pattern.
_SURVEY_TOLERANCE, _SURVEY_STEPS = 1e-2, 50
_MOST_STARTS = 8
_RESTART_BUDGET = 400_000  # edges x samples x starts
_CLIPPINGS, _START_CLIP = 5, 3  # times a gene's mean absolute value


class Scaled(NamedTuple):
    """The data as `offsets + size * values`, with NaN for genes that have no regulator.

    Attributes:
        filled: The values for making a start, without gaps or gross outliers.
    """

    values: Expression
    filled: Expression
    measured: Array
    offsets: Float[Array, "genes 1"]
    size: Float[Array, ""]
    finite: Array
    gaps: Array


@partial(jax.jit, static_argnames=("center", "robust"))
def scale(wiring: Wiring, data: Expression, center: bool, robust: bool) -> Scaled:
    regulated = (wiring.degrees() > 0)[:, None]
    measured = jnp.isfinite(data) & regulated
    counts = measured.sum(1, keepdims=True, dtype=data.dtype)
    offsets = center * divide(jnp.where(measured, data, 0).sum(1, keepdims=True), counts)
    filled = jnp.where(measured, data - offsets, 0)
    values = jnp.where(measured, filled, jnp.nan)
    for _ in range(_CLIPPINGS * robust):
        limit = _START_CLIP * divide(jnp.abs(filled).sum(1, keepdims=True), counts)
        filled = jnp.clip(filled, -limit, limit)
    size = divide(norm(filled.ravel(), 0), jnp.sqrt(counts.sum()))
    finite, gaps = ~jnp.isinf(data).any(), jnp.any(~measured & regulated)
    return Scaled(values / size, divide(filled, size), measured, offsets, size, finite, gaps)


class Plan(NamedTuple):
    """The first two are as for `fit`.

    Attributes:
        signed: Whether the pattern has signs or weights.
        rough: Whether FastNCA's assumptions fail, so that other starts may end better.
        watched: The regulators whose activities have to converge.
    """

    shrinkage: float | None
    keep_signs: bool
    signed: Any
    rough: Any
    watched: Array


def estimate(
    wiring: Wiring, data: Scaled, start: Weights, settings: Settings, plan: Plan
) -> tuple[Solved, Prior]:
    run = partial(_best, wiring, data, plan.watched)
    state, once = begin(wiring, data.filled, start), np.int32(1)
    prior = priors.vague_prior(wiring, float(plan.shrinkage != 0))
    if settings.fixed:
        return run(state, prior, settings, once), prior

    chosen = plan.signed if plan.shrinkage is None else False
    twice = chosen | (plan.keep_signs or bool(plan.shrinkage))
    affordable = _RESTART_BUDGET // (len(wiring.rows) * data.values.shape[1])
    starts, survey = _first_stage(settings, twice, plan.rough, plan.signed, affordable)
    free = run(state, prior, survey, starts)

    def heed_pattern() -> tuple[Solved, Prior]:
        state = oriented(wiring, free.state, wiring.values)
        if plan.shrinkage:
            second = priors.given_prior(wiring, state, plan.shrinkage)
        else:
            choose = partial(priors.chosen_prior, wiring, data.values, state, settings)
            second = fall_back(chosen, choose, prior)
        if plan.keep_signs:
            second = second._replace(signs=jnp.sign(wiring.values))
            state = state._replace(weights=state.weights * (state.weights * wiring.values >= 0))
        solved = run(state, second, settings, once)
        return solved._replace(steps=solved.steps + free.steps), second

    return fall_back(twice, heed_pattern, (free, prior))


@jax.jit
def _first_stage(
    settings: Settings, twice: Any, rough: Any, signed: Any, affordable: Any
) -> tuple[Array, Settings]:
    """How many starts to try, and how far to take them."""
    starts = jnp.where(rough, jnp.clip(affordable, 1 + signed, _MOST_STARTS), 1)
    tolerance = jnp.where(twice, _SURVEY_TOLERANCE, settings.tolerance)
    max_steps = jnp.where(twice, _SURVEY_STEPS, settings.max_steps)
    return starts.astype(np.int32), replace(settings, tolerance=tolerance, max_steps=max_steps)


@eqx.filter_jit
def _best(
    wiring: Wiring,
    data: Scaled,
    watched: Array,
    first: State,
    prior: Prior,
    settings: Settings,
    starts: Any,
) -> Solved:
    """The closest fit from `first`, then the pattern's values, then arbitrary weights."""

    def other_start(number: Array) -> State:
        key = jax.random.fold_in(jax.random.key(0), number)
        weights = wiring.present * jax.random.normal(key, wiring.rows.shape, data.size.dtype)
        weights = jnp.where((number == 1) & (wiring.values != 0), wiring.values, weights)
        return begin(wiring, data.filled, weights)

    def attempt(number: Array, best: Solved) -> Solved:
        start = jax.lax.cond(number == 0, lambda _: first, other_start, number)
        found = alternate(wiring, data.values, start, prior, watched, settings)
        margin = 0.01 * best.state.noise + jitter(data.size.dtype) ** 2
        better = (number == 0) | (found.state.noise < best.state.noise - margin)
        return jax.tree.map(partial(jnp.where, better), found, best)

    return jax.lax.fori_loop(0, starts, attempt, Solved(first, jnp.asarray(0), jnp.asarray(False)))
