"""Basis pursuit with its corners rounded: min sum(sqrt(1 + x^2)) subject to Z x = y.

The exact solution is a vertex, which jumps to another as Z changes, and no derivative shows a jump.
This one is smooth in Z and y, and near the exact one where y has a norm of a few hundred.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float

from jaxnet.core.arrays import map_items, matmul
from jaxnet.core.derivatives import recomputed

# A slight ridge on x and a slight give in the constraint keep the systems fit for float32.
_RIDGE, _GIVE = 1e-3, 1e-4
_MAX_STEPS = 100


class _Point(NamedTuple):
    value: Float[Array, "columns"]
    slope: Float[Array, "columns"]  # of the rounded corner, as the dual predicts it
    dual: Float[Array, "rows"]
    move: Float[Array, ""]
    steps: Array


@jax.custom_jvp
def smooth_pursuit(
    z: Float[Array, "rows columns"], y: Float[Array, "rows k"]
) -> tuple[Float[Array, "k columns"], Float[Array, "k rows"]]:
    """The minimiser and its dual, for columns of norm about 1. NaN where it did not converge."""
    return map_items(lambda target: _minimise(z, target), y.T)


@smooth_pursuit.defjvp
def _derivative(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    (z, y), (dz, dy) = primals, tangents
    solution = smooth_pursuit(z, y)
    value, dual = jax.tree.map(jnp.nan_to_num, solution)

    @recomputed
    def one(value: Array, misfit: Array, excess: Array) -> tuple[Array, Array]:
        return _newton_step(z, (1 + value**2) ** -1.5, misfit, excess)

    return solution, map_items(one, value, dy.T - matmul(dz, value.T).T, matmul(dual, dz))


def _newton_step(z: Array, bend: Array, misfit: Array, excess: Array) -> tuple[Array, Array]:
    """The changes in x and the dual that make up a `misfit` in y, and an `excess` of Z' dual."""
    ease = 1 / (bend + _RIDGE)
    gram = matmul(z * ease[None], z.T) + _GIVE * jnp.eye(len(z), dtype=z.dtype)
    turn = cho_solve(cho_factor(gram, lower=True), misfit - matmul(z, ease * excess))
    return ease * (matmul(turn, z) + excess), turn


def _minimise(z: Array, y: Array) -> tuple[Array, Array]:
    """Newton's method with the slope as an unknown of its own, so that it needs no line search.

    Chan, Golub and Mulet (1999) introduced this for total variation.
    """
    tolerance = jnp.finfo(z.dtype).eps ** 0.4 * (1 + jnp.linalg.norm(y))

    def advance(now: _Point) -> _Point:
        x, size = now.value, jnp.sqrt(1 + now.value**2)
        bend = (1 - now.slope * x / size) / size
        misfit = y - matmul(z, x) - _GIVE * now.dual
        change, turn = _newton_step(z, bend, misfit, matmul(now.dual, z) - x / size - _RIDGE * x)
        slope = jnp.clip(x / size + bend * change, -1, 1)
        return _Point(x + change, slope, now.dual + turn, jnp.abs(change).max(), now.steps + 1)

    zeros = jnp.zeros_like(z[0])
    start = _Point(zeros, zeros, jnp.zeros_like(y), jnp.array(jnp.inf, z.dtype), jnp.int32(0))
    end = jax.lax.while_loop(
        lambda now: (now.move > tolerance) & (now.steps < _MAX_STEPS), advance, start
    )
    return jax.tree.map(
        lambda a: jnp.where(end.move <= tolerance, a, jnp.nan), (end.value, end.dual)
    )
