"""The scale and sign that each regulator's weights and activity may trade between them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnet.core.arrays import divide, root
from jaxnet.nca.algebra.wiring import Activities, Weights, Wiring
from jaxnet.nca.fitting.rounds import State


@jax.jit
def oriented(wiring: Wiring, state: State, like: Weights) -> State:
    """With weights of strength 1 that agree with `like` on balance, or else sum above 0."""
    agreement = wiring.per_regulator(state.weights * like)
    agreement = jnp.where(agreement == 0, wiring.per_regulator(state.weights), agreement)
    scales = jnp.where(agreement < 0, -1, 1) * wiring.strength(state.weights, wiring.present)
    weights = divide(state.weights, scales[wiring.columns])
    return state._replace(weights=weights, activities=scales[:, None] * state.activities)


def conventional(
    wiring: Wiring, state: State, steady: Array, fixed: bool, like: Weights | None = None
) -> tuple[Weights, Activities]:
    """See `Factorization`. `steady` marks the determined activities."""
    if fixed:
        scales = wiring.strength(wiring.values, wiring.values != 0)
        return wiring.values, divide(state.activities, scales[:, None])
    state = oriented(wiring, state, wiring.values if like is None else like)
    squares = jnp.sum(state.activities**2, 1, where=steady)
    scales = jnp.where(steady.any(1), root(divide(squares, steady.sum(1, dtype=squares.dtype))), 1)
    return state.weights * scales[wiring.columns], divide(state.activities, scales[:, None])
