"""A rough weighted basis pursuit for all right-hand sides at once: two matrix products a step."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

# Steps are in units of a typical non-zero entry of the solution. A long step finds the large
# entries and a short one sorts the small, so a shrinking step ranks the columns about twice as
# fast as the best constant one. More iterations can afford a shorter last step.
_FIRST_STEP = 2.0
_LAST_STEP_TIMES_ITERATIONS = 16.0
_RELAXATION = 1.95


def admm(
    columns: Float[Array, "columns rank"],
    costs: Float[Array, "columns"],
    targets: Float[Array, "k rank"],
    iterations: Int[Array, ""],
) -> Float[Array, "k columns"]:
    """The pull on each column, for orthonormal rows and targets of norm 1.

    At convergence the pull is the column's dual value over its cost, within [-1, 1], for an
    unused column, and lies beyond that in proportion to the entry of a used one. It only guides
    the exact finish, so float32 at the device's default precision is enough.
    """
    count, rank = columns.shape
    unit = costs / jnp.exp(jnp.log(costs).mean()) * (count**0.5 / rank)
    columns, unit, targets = (array.astype(jnp.float32) for array in (columns, unit, targets))
    rows = columns.T
    share = 1 / jnp.maximum(iterations, 1).astype(jnp.float32)
    shrink = (share * _LAST_STEP_TIMES_ITERATIONS / _FIRST_STEP) ** share

    def advance(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        # Douglas-Rachford form: `state` is the primal plus the step times the dual.
        state, step = carry
        dual = jnp.clip(state, -step, step)
        primal, dual = state - dual, shrink * dual
        correction = (targets - (primal - dual) @ columns) @ rows
        return primal + dual + _RELAXATION * (correction - dual), shrink * step

    start = targets @ rows, _FIRST_STEP * unit[None]
    state, step = jax.lax.fori_loop(0, iterations, advance, start)
    return state / step
