"""Rewrite Z x = y with orthonormal rows, which is the same constraint but well-conditioned."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxnet.core.arrays import divide, fall_back, matmul, norm, transposed_matmul


class Whitened(NamedTuple):
    """`columns.T = transform @ Z / column_norms`. Rows beyond Z's rank are zero."""

    columns: Float[Array, "columns rank"]
    transform: Float[Array, "rank rows"]
    column_norms: Float[Array, "columns"]
    unreachable: Float[Array, "k"]  # the share of each right-hand side outside Z's range


def whiten(z: Float[Array, "rows columns"], y: Float[Array, "rows k"]) -> Whitened:
    # Equilibrate first, so that the rank is not judged by the units of a row or a column.
    column_norms = _one_where_zero(norm(z, axis=0))
    z = z / column_norms[None]
    row_norms = norm(z, axis=1)
    empty = row_norms == 0
    row_norms = _one_where_zero(row_norms)
    z, y = z / row_norms[:, None], y / row_norms[:, None]

    if z.shape[0] > z.shape[1]:
        transform, outside = _by_svd(z, y)
    else:
        transform = _by_cholesky(z, empty)
        # The Gram matrix squares the condition number; this bounds the loss of orthogonality.
        accurate = jnp.finfo(z.dtype).eps * jnp.sum(transform**2) < 1e-2
        by_cholesky = transform, jnp.where(empty[:, None], y, 0)
        transform, outside = fall_back(~accurate, lambda: _by_svd(z, y), by_cholesky)
    return Whitened(
        columns=transposed_matmul(z, transform.T),
        transform=transform / row_norms[None],
        column_norms=column_norms,
        unreachable=divide(norm(outside, axis=0), norm(y, axis=0)),
    )


def _by_cholesky(z: Array, empty: Array) -> Array:
    factor = jnp.linalg.cholesky(matmul(z, z.T) + jnp.diag(empty.astype(z.dtype)))
    return solve_triangular(factor, jnp.diag((~empty).astype(z.dtype)), lower=True)


def _by_svd(z: Array, y: Array) -> tuple[Array, Array]:
    """The whitening transform, and the part of `y` that no column reaches."""
    compact = jnp.linalg.qr(z.T, mode="r").T if z.shape[0] < z.shape[1] else z
    left, singular, _ = jnp.linalg.svd(compact, full_matrices=False)
    live = singular > 8 * jnp.finfo(z.dtype).eps * singular[0]
    left = jnp.where(live[None], left, 0)
    return divide(left, singular[None]).T, y - matmul(left, transposed_matmul(left, y))


def _one_where_zero(scale: Array) -> Array:
    return jnp.where(scale == 0, 1, scale)
