"""Rounds of alternating least squares, until they settle."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxnet.core.arrays import divide
from jaxnet.core.derivatives import zeros_held
from jaxnet.nca.algebra.wiring import Activities, Expression, Weights, Wiring
from jaxnet.nca.fitting.rounds import Settings, State, WeightPrior, one_round
from jaxnet.solvers.fixed_point import fixed_point


class Solved(NamedTuple):
    state: State
    steps: Int[Array, ""]
    converged: Bool[Array, ""]


def alternate(
    wiring: Wiring,
    data: Expression,
    start: State,
    prior: WeightPrior,
    watched: Array,
    settings: Settings,
) -> Solved:
    """Run until the noise level and the `watched` activities have settled.

    Nesterov's momentum, dropped whenever it points uphill, takes about the square root of the
    rounds that plain alternation needs.
    """
    counts = jnp.sum(~jnp.isnan(data), 1, dtype=data.dtype)

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        (state, steps, _), velocity, streak = carry
        push = (streak / (streak + 3)).astype(data.dtype)
        ahead = state._replace(
            weights=state.weights + push * velocity[0],
            activities=state.activities + push * velocity[1],
        )
        new, downhill = one_round(wiring, data, counts, ahead, prior, settings)
        velocity = _minus(new, state)
        streak = jnp.where(jnp.sum(downhill * velocity[settings.fixed]) > 0, streak + 1, 0)
        return (
            Solved(new, steps + 1, _settled(wiring, state, new, watched, settings)),
            velocity,
            streak,
        )

    def goes_on(carry: tuple[Any, ...]) -> Array:
        return ~carry[0].converged & (carry[0].steps < settings.max_steps)

    first = Solved(start, jnp.int32(0), jnp.bool(False)), _minus(start, start), 0
    return jax.lax.while_loop(goes_on, step, first)[0]


def at_rest(
    wiring: Wiring, data: Expression, state: State, prior: WeightPrior, settings: Settings
) -> State:
    """`state`, with the derivative that it has as a point which a round leaves unchanged."""
    return fixed_point(_advance, state, (wiring, data, prior, settings))


def _advance(state: State, problem: tuple[Wiring, Expression, WeightPrior, Settings]) -> State:
    """A round passes on the weights that it does not fit, so here they are pinned."""
    wiring, data, prior, settings = problem
    counts = jnp.sum(~jnp.isnan(data), 1, dtype=data.dtype)
    new = one_round(wiring, data, counts, state, prior, settings, resting=True)[0]
    weights = wiring.normalized(wiring.values) if settings.fixed else new.weights
    return new._replace(weights=zeros_held(weights))


def _settled(wiring: Wiring, old: State, new: State, watched: Array, settings: Settings) -> Array:
    """An activity's move is measured by what it does to the fitted values, against the noise."""
    rounding = max(8 * float(jnp.finfo(new.noise.dtype).eps), 1e-12) ** 2
    move, loads = new.activities - old.activities, wiring.per_regulator(new.weights**2)
    if not settings.fixed:  # a change of scale is no move
        stretch = divide(jnp.sum(move * new.activities, 1), jnp.sum(new.activities**2, 1))
        move -= stretch[:, None] * new.activities
    allowed = settings.tolerance**2 * new.noise + rounding * (1 + loads)
    moving = jnp.any(watched & (loads * jnp.mean(move**2, 1) > allowed))
    # On exact data the noise only falls, and a slow fall must not pass for the end.
    moving |= jnp.abs(new.noise - old.noise) > settings.tolerance / 10 * new.noise + rounding
    return ~moving


def _minus(one: State, other: State) -> tuple[Weights, Activities]:
    return one.weights - other.weights, one.activities - other.activities
