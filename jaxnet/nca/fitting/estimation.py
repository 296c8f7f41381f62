"""From a start to weights and activities: a free fit, and then one that heeds the pattern."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnet.core.arrays import choose, fall_back, in_turn, is_traced
from jaxnet.nca.algebra.generic import generic
from jaxnet.nca.algebra.wiring import Expression, Weights, Wiring, jitter
from jaxnet.nca.fitting.alternation import Solved, alternate, at_rest
from jaxnet.nca.fitting.convention import oriented
from jaxnet.nca.fitting.rounds import Settings, State, WeightPrior, begin
from jaxnet.nca.fitting.scaling import Scaled
from jaxnet.nca.fitting.shrinkage import chosen_prior, given_prior, vague_prior

# Before a second fit, the free one only has to show how far the data are from the pattern. It
# goes further as the tolerance falls below its default, so that in the limit both fits are exact.
_SURVEY_TOLERANCE, _SURVEY_STEPS, _SURVEY_LAXITY = 2e-2, 30, 4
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

    @property
    def chosen(self) -> Any:
        """Whether the data choose the shrinkage."""
        return self.signed if self.shrinkage is None else False


class Estimate(NamedTuple):
    """`free` is where the first fit ended."""

    solved: Solved
    prior: WeightPrior
    free: State


def estimate(
    wiring: Wiring, data: Scaled, start: Weights, settings: Settings, plan: Plan
) -> Estimate:
    run, once = partial(_best, wiring, data, plan.watched), np.int32(1)
    prior = vague_prior(wiring, settings)
    if settings.fixed:
        solved = run(start, prior, settings, once)
        return Estimate(solved, prior, solved.state)

    start = _first_start(wiring, start, plan.rough & plan.signed)
    twice = plan.chosen | (plan.keep_signs or bool(plan.shrinkage))
    affordable = _BUDGET_FOR_STARTS // (len(wiring.rows) * data.values.shape[1])
    free = run(start, prior, *_first_stage(settings, twice, plan.rough, affordable))

    def heed_pattern() -> tuple[Solved, WeightPrior]:
        state = oriented(wiring, free.state, wiring.values)
        weights, second = state.weights, _second_prior(wiring, data.values, state, settings, plan)
        if plan.keep_signs:
            weights = jnp.where(weights * wiring.values < 0, 0, weights)
        solved = run(weights, second, settings, once)
        return solved._replace(steps=solved.steps + free.steps), second

    return Estimate(*fall_back(twice, heed_pattern, (free, prior)), free.state)


def retrace(
    wiring: Wiring, data: Expression, found: Estimate, settings: Settings, plan: Plan
) -> Estimate:
    """What `estimate` found, with its derivatives."""
    solved, prior, free = found
    if not settings.fixed and (plan.shrinkage or is_traced(plan.chosen) or plan.chosen):
        free = at_rest(wiring, data, free, vague_prior(wiring, settings), settings)
        prior = _second_prior(wiring, data, oriented(wiring, free, wiring.values), settings, plan)
    state = at_rest(wiring, data, solved.state, prior, settings)
    return Estimate(solved._replace(state=state), prior, free)


def _second_prior(
    wiring: Wiring, data: Expression, free: State, settings: Settings, plan: Plan
) -> WeightPrior:
    if plan.shrinkage:
        prior = given_prior(wiring, free, plan.shrinkage)
    else:
        from_data = partial(chosen_prior, wiring, data, free, settings)
        prior = fall_back(plan.chosen, from_data, vague_prior(wiring, settings))
    return prior._replace(signs=jnp.sign(wiring.values)) if plan.keep_signs else prior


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
    lax = jnp.minimum(_SURVEY_LAXITY * settings.tolerance, _SURVEY_TOLERANCE)
    brief = jnp.minimum(jnp.round(_SURVEY_STEPS * _SURVEY_TOLERANCE / lax), settings.max_steps)
    tolerance = jnp.where(twice, lax, settings.tolerance)
    max_steps = jnp.where(twice, jnp.maximum(brief, _SURVEY_STEPS), settings.max_steps)
    return replace(settings, tolerance=tolerance, max_steps=max_steps), starts.astype(np.int32)


@jax.jit
@in_turn
def _best(
    wiring: Wiring,
    data: Scaled,
    watched: Array,
    first: Weights,
    prior: WeightPrior,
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
        return choose((number == 0) | closer, found, best)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(begin, wiring, data.filled, first))
    return jax.lax.fori_loop(0, starts, attempt, Solved(blank, jnp.int32(0), jnp.bool(False)))
