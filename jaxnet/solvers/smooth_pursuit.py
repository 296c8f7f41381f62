"""Basis pursuit with its corners rounded: min sum(sqrt(1 + x^2)) subject to Z x = y.

The exact solution is a vertex, which jumps to another as Z changes, and no derivative shows a jump.
This one is smooth in Z and y, and near the exact one where y has a norm of a few hundred.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Float

from jaxnet.core.arrays import map_items, matmul
from jaxnet.core.derivatives import recomputed

# A slight ridge on x and a slight give in the constraint keep the systems fit for float32.
_RIDGE, _GIVE = 1e-3, 1e-4
_MAX_STEPS = 100
# Conjugate gradients beat a factorisation for each target if there are many rows and targets.
_MANY_ROWS, _MANY_TARGETS = 250, 8
_LOOSEST, _MAX_ITERATIONS = 0.01, 300  # looser solves take more Newton steps than they save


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
    if len(z) < _MANY_ROWS or y.shape[1] < _MANY_TARGETS:
        return map_items(partial(_minimise, z, partial(_exactly, z)), y.T)
    eye = jnp.eye(len(z), dtype=z.dtype)
    whitener = solve_triangular(_factor(z, jnp.ones_like(z[0])), eye, lower=True)
    return jax.vmap(partial(_minimise, z, partial(_roughly, z, whitener)))(y.T)


@smooth_pursuit.defjvp
def _derivative(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    (z, y), (dz, dy) = primals, tangents
    solution = smooth_pursuit(z, y)
    value, dual = jax.tree.map(jnp.nan_to_num, solution)

    @recomputed
    def one(value: Array, misfit: Array, excess: Array) -> tuple[Array, Array]:
        return _newton_step(z, partial(_exactly, z), (1 + value**2) ** -1.5, misfit, excess)

    return solution, map_items(one, value, dy.T - matmul(dz, value.T).T, matmul(dual, dz))


def _factor(z: Array, ease: Array) -> Array:
    """Cholesky's lower factor of the matrix in a Newton step."""
    gram = matmul(z * ease[None], z.T) + _GIVE * jnp.eye(len(z), dtype=z.dtype)
    return jnp.linalg.cholesky(gram, symmetrize_input=False)


def _exactly(z: Array, ease: Array, right: Array, tolerance: Any = None) -> Array:
    return cho_solve((_factor(z, ease), True), right)


def _roughly(z: Array, whitener: Array, ease: Array, right: Array, tolerance: Any) -> Array:
    """By conjugate gradients, so that all targets share each product with Z.

    `ease` lies between 1/2 and 1 / _RIDGE, which bounds the whitened matrix's condition.
    """

    def product(vector: Array) -> Array:
        turn = matmul(vector, whitener)
        return matmul(whitener, matmul(z, ease * matmul(turn, z)) + _GIVE * turn)

    found, _ = cg(product, matmul(whitener, right), tol=tolerance, maxiter=_MAX_ITERATIONS)
    return matmul(found, whitener)


def _newton_step(
    z: Array, solve: Callable[[Array, Array], Array], bend: Array, misfit: Array, excess: Array
) -> tuple[Array, Array]:
    """The changes in x and the dual that make up a `misfit` in y, and an `excess` of Z' dual."""
    ease = 1 / (bend + _RIDGE)
    turn = solve(ease, misfit - matmul(z, ease * excess))
    return ease * (matmul(turn, z) + excess), turn


def _minimise(z: Array, solve: Callable[..., Array], y: Array) -> tuple[Array, Array]:
    """Newton's method with the slope as an unknown of its own, so that it needs no line search.

    Chan, Golub and Mulet (1999) introduced this for total variation.
    """
    eps, scale = jnp.finfo(z.dtype).eps, 1 + jnp.linalg.norm(y)
    tolerance = eps**0.4 * scale

    def advance(now: _Point) -> _Point:
        x, size = now.value, jnp.sqrt(1 + now.value**2)
        bend = (1 - now.slope * x / size) / size
        misfit = y - matmul(z, x) - _GIVE * now.dual
        excess = matmul(now.dual, z) - x / size - _RIDGE * x
        # Solves that tighten as the steps shrink keep the convergence quadratic.
        suited = partial(solve, tolerance=jnp.clip(now.move / scale, eps**0.5, _LOOSEST))
        change, turn = _newton_step(z, suited, bend, misfit, excess)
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
