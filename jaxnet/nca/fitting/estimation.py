"""From a start to weights and activities: a free fit, and then one that heeds the pattern."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnet.core.arrays import fall_back, in_turn
from jaxnet.nca.algebra.generic import generic
from jaxnet.nca.algebra.wiring import Weights, Wiring, jitter
from jaxnet.nca.fitting.alternation import Solved, alternate
from jaxnet.nca.fitting.convention import oriented
from jaxnet.nca.fitting.rounds import Prior, Settings, begin
from jaxnet.nca.fitting.scaling import Scaled
from jaxnet.nca.fitting.shrinkage import chosen_prior, given_prior, vague_prior

# Before a second fit, the free one only has to show how far the data are from the pattern.
_SURVEY_TOLERANCE, _SURVEY_STEPS = 2e-2, 30
_MOST_STARTS = 8
_BUDGET_FOR_STARTS = 400_000  # edges x samples x starts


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
    run, once = partial(_best, wiring, data, plan.watched), np.int32(1)
    prior = vague_prior(wiring, settings)
    if settings.fixed:
        return run(start, prior, settings, once), prior

    start = _first_start(wiring, start, plan.rough & plan.signed)
    chosen = plan.signed if plan.shrinkage is None else False
    twice = chosen | (plan.keep_signs or bool(plan.shrinkage))
    affordable = _BUDGET_FOR_STARTS // (len(wiring.rows) * data.values.shape[1])
    free = run(start, prior, *_first_stage(settings, twice, plan.rough, affordable))

    def heed_pattern() -> tuple[Solved, Prior]:
        state = oriented(wiring, free.state, wiring.values)
        weights = state.weights
        if plan.shrinkage:
            second = given_prior(wiring, state, plan.shrinkage)
        else:
            choose = partial(chosen_prior, wiring, data.values, state, settings)
            second = fall_back(chosen, choose, prior)
        if plan.keep_signs:
            second = second._replace(signs=jnp.sign(wiring.values))
            weights = jnp.where(weights * wiring.values < 0, 0, weights)
        solved = run(weights, second, settings, once)
        return solved._replace(steps=solved.steps + free.steps), second

    return fall_back(twice, heed_pattern, (free, prior))


@jax.jit
def _first_start(wiring: Wiring, fast: Weights, from_pattern: Any) -> Weights:
    """Where FastNCA is rough, the pattern's signs are the better guess."""
    return jnp.where(from_pattern & (wiring.values != 0), wiring.given(), wiring.normalized(fast))


@jax.jit
def _first_stage(
    settings: Settings, twice: Any, rough: Any, affordable: Any
) -> tuple[Settings, Array]:
    """How far to take each start, and how many to try."""
    starts = jnp.where(rough, jnp.clip(affordable, 1, _MOST_STARTS), 1)
    tolerance = jnp.where(twice, _SURVEY_TOLERANCE, settings.tolerance)
    max_steps = jnp.where(twice, _SURVEY_STEPS, settings.max_steps)
    return replace(settings, tolerance=tolerance, max_steps=max_steps), starts.astype(np.int32)


@jax.jit
@in_turn
def _best(
    wiring: Wiring,
    data: Scaled,
    watched: Array,
    first: Weights,
    prior: Prior,
    settings: Settings,
    starts: Any,
) -> Solved:
    """The closest fit from `first`, and then from arbitrary weights."""

    def attempt(number: Array, best: Solved) -> Solved:
        arbitrary = wiring.present * generic(first.shape, first.dtype, number)
        start = begin(wiring, data.filled, jnp.where(number == 0, first, arbitrary))
        found = alternate(wiring, data.values, start, prior, watched, settings)
        margin = 0.01 * best.state.noise + jitter(first.dtype) ** 2
        closer = (found.state.noise < best.state.noise - margin) & (
            found.converged >= best.converged
        )
        return jax.tree.map(partial(jnp.where, (number == 0) | closer), found, best)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(begin, wiring, data.filled, first))
    return jax.lax.fori_loop(0, starts, attempt, Solved(blank, jnp.int32(0), jnp.bool(False)))
