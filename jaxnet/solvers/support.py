"""How a solution of basis pursuit moves with Z and y, for as long as it keeps its support S.

There Z_S x_S = y and Z_S' dual = sign(x_S). One LU of Z_S gives the derivatives of both.
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import lu_factor, lu_solve
from jaxtyping import Array, Float

from jaxnet.core.arrays import divide, fall_back, map_items, matmul, norm
from jaxnet.core.derivatives import recomputed


def on_support(
    z: Float[Array, "rows columns"],
    value: Float[Array, "columns k"],
    misfit: Float[Array, "rows k"],
    excess: Float[Array, "columns k"],
) -> tuple[Float[Array, "columns k"], Float[Array, "rows k"]]:
    """The changes dx and d(dual) with Z_S dx_S = misfit and Z_S' d(dual) = -excess_S.

    Where the support has fewer columns than Z has rows, these are the least-squares solutions.
    """
    if z.shape[0] > z.shape[1]:
        span = jnp.linalg.qr(jax.lax.stop_gradient(z))[0]
        of_value, of_dual = on_support(matmul(span.T, z), value, matmul(span.T, misfit), excess)
        return of_value, matmul(span, of_dual)
    sizes = jax.lax.stop_gradient(norm(z, axis=0))
    columns = divide(z, sizes[None]).T

    # Reverse mode factors each support when it gets there, so memory holds one at a time.
    @recomputed
    def one(value: Array, misfit: Array, excess: Array) -> tuple[Array, Array]:
        (support,) = jnp.nonzero(value, size=len(z))
        used = jnp.arange(len(z)) < jnp.count_nonzero(value)
        square = _completed(jnp.where(used[:, None], columns[support], 0), used)
        scale = jax.lax.stop_gradient(jnp.abs(square).max(axis=0))
        factors = lu_factor(square / scale[None])
        shares = divide(used.astype(z.dtype), sizes[support])
        change = shares * lu_solve(factors, misfit / scale, trans=1)
        turn = lu_solve(factors, -shares * excess[support]) / scale
        return jnp.zeros_like(value).at[support].add(change), turn

    of_value, of_dual = map_items(one, value.T, misfit.T, excess.T)
    return of_value.T, of_dual.T


def _completed(square: Float[Array, "rows rows"], used: Array) -> Array:
    """With its unused rows, which come last, orthonormal to the others."""

    def with_complement() -> Array:
        complement = jnp.linalg.qr(jax.lax.stop_gradient(square.T))[0].T
        return jnp.where(used[:, None], square, complement)

    return fall_back(~used.all(), with_complement, square)
