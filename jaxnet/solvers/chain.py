"""Generalised least squares on chains of linear equations, in time linear in their length.

Step k of a chain has the residual `ahead[k] @ x[k + 1] - behind[k] @ x[k]`, where each node x
has independent errors, plus an error of its own. The residuals' covariance is then block
tridiagonal. Unlike the precision of the nodes, it stays well conditioned as the steps' own
errors vanish.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxnet.core.arrays import matmul

Blocks = Float[Array, "steps chains size size"]
Columns = Float[Array, "steps chains size columns"]


class Whitening(NamedTuple):
    """The recursion `white[k] = own[k] @ residual[k] + carried[k] @ white[k - 1]`."""

    own: Blocks
    carried: Blocks

    def __call__(self, residuals: Columns) -> Columns:
        def step(before: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
            own, carried, residual = inputs
            white = matmul(own, residual) + matmul(carried, before)
            return white, white

        return jax.lax.scan(step, jnp.zeros_like(residuals[0]), (*self, residuals))[1]

    def transposed(self, white: Columns) -> Columns:
        """After the whitening itself, this completes a solve with the covariance."""

        def step(later: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
            own, carried, white = inputs
            total = white + later
            return matmul(carried.mT, total), matmul(own.mT, total)

        return jax.lax.scan(step, jnp.zeros_like(white[0]), (*self, white), reverse=True)[1]

    def normal_equations(
        self,
        sizes: Float[Array, "steps chains columns"],
        directions: Float[Array, "size columns"],
        white: Float[Array, "steps chains size"],
    ) -> tuple[Float[Array, "columns columns"], Float[Array, "columns"]]:
        """The Gram matrix of columns `sizes * directions`, and their products with `white`."""

        def step(state: tuple[Array, ...], inputs: tuple[Array, ...]) -> tuple[tuple, None]:
            before, gram, products = state
            own, carried, size, target = inputs
            columns = matmul(own, directions) * size[:, None] + matmul(carried, before)
            flat = columns.reshape(-1, count)
            return (
                columns,
                gram + matmul(flat.T, flat),
                products + matmul(target.ravel(), flat),
            ), None

        count = directions.shape[1]
        shapes = (*white.shape[1:], count), (count, count), (count,)
        start = tuple(jnp.zeros(shape, white.dtype) for shape in shapes)
        (_, gram, products), _ = jax.lax.scan(step, start, (*self, sizes, white))
        return gram, products


def whitening(
    ahead: Blocks, behind: Blocks, variances: Float[Array, "nodes chains size"], own: Blocks
) -> Whitening:
    """Factor the covariance, given the nodes' variances and each step's `own` covariance."""
    eye = jnp.broadcast_to(jnp.eye(ahead.shape[-1], dtype=ahead.dtype), ahead.shape[1:])
    # Rounding must not make a block indefinite.
    margin = 1 + 8 * jnp.finfo(ahead.dtype).eps * eye

    def step(state: tuple[Array, Array], inputs: tuple[Array, ...]) -> tuple[tuple, Whitening]:
        variance, explained = state
        ahead, behind, next_variance, own = inputs
        spread, shared = ahead * next_variance[:, None], matmul(behind, explained.mT)
        block = matmul(spread, ahead.mT) + matmul(behind * variance[:, None], behind.mT) + own
        block = block * margin - matmul(shared, shared.mT)
        factor = jax.lax.linalg.cholesky(block, symmetrize_input=False)
        inverse = solve_triangular(factor, eye, lower=True)
        return (next_variance, matmul(inverse, spread)), Whitening(inverse, matmul(inverse, shared))

    start = variances[0], jnp.zeros_like(eye)
    return jax.lax.scan(step, start, (ahead, behind, variances[1:], own))[1]
