"""Exactly sparse solutions, which have fewer non-zeros than the basis has columns.

The zeros in their basis come out as rounding noise, and they leave the dual free, so that the
simplex method would take thousands of idle pivots to find a feasible one.
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import divide, matmul

_DUAL_STEPS = 40
_MARGIN = 0.95  # aiming inside the feasible set reaches it in a finite number of steps


def negligible(values: Float[Array, "rank"]) -> Bool[Array, "rank"]:
    return jnp.abs(values) < _noise(values)


def sparsify(
    columns: Float[Array, "columns rank"],
    costs: Float[Array, "columns"],
    target: Float[Array, "rank"],
    basic: Int[Array, "rank"],
    values: Float[Array, "rank"],
) -> tuple[Float[Array, "rank"], Float[Array, "rank"]]:
    """The basic values refitted with exact zeros, and a dual that may prove them optimal.

    It keeps the fewest of the largest entries that still fit the target to rounding error. That
    tells noise from small entries even where an ill-conditioned basis has made the noise large.
    """
    order = jnp.argsort(-jnp.abs(values))
    q, r = jnp.linalg.qr(columns[basic[order]].T)
    components = matmul(target, q)
    needed = jax.lax.cumsum(components**2, reverse=True) > _noise(values) ** 2
    refitted = solve_triangular(r, jnp.where(needed, components, 0))

    prices = jnp.sign(refitted) * costs[basic[order]]
    shortest_dual = matmul(q, jnp.where(needed, solve_triangular(r, prices, trans=1), 0))
    bounds = (_MARGIN * costs).at[basic[order]].mul(jnp.where(needed, jnp.inf, 1))
    dual = _seek_feasible(columns, bounds, shortest_dual, jnp.where(needed[None], 0, q))
    return jnp.zeros_like(values).at[order].set(refitted), dual


def _seek_feasible(columns: Array, bounds: Array, dual: Array, free_directions: Array) -> Array:
    """Descend on the squared violations, with Polyak's step, over-relaxed."""

    def violated(carry: tuple[Array, Array, Array]) -> Array:
        steps, _, pulls = carry
        return (steps < _DUAL_STEPS) & jnp.any(_MARGIN * jnp.abs(pulls) > bounds)

    def descend(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        steps, dual, pulls = carry
        violations = pulls - jnp.clip(pulls, -bounds, bounds)
        gradient = matmul(matmul(violations, columns), free_directions)
        step = 1.9 * divide(jnp.sum(violations**2), jnp.sum(gradient**2))
        dual = dual - step * matmul(free_directions, gradient)
        return steps + 1, dual, matmul(columns, dual)

    return jax.lax.while_loop(violated, descend, (jnp.int32(0), dual, matmul(columns, dual)))[1]


def _noise(values: Array) -> float:
    """The residual that counts as zero, for a target of norm 1."""
    return max(1e-11, 32 * float(jnp.finfo(values.dtype).eps))
