"""QR factors of tall tables, from two passes of Cholesky's method.

This takes only products and small factorisations, which batch well. A column within about a hundred
roundings of the others' span counts as lying in it.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnet.core.arrays import divide, matmul, transposed_matmul

Table = Float[Array, "*batch rows columns"]


def triangle(table: Table) -> Float[Array, "*batch columns columns"]:
    return _factors(table)[1]


def eliminate(table: Table, count: int) -> tuple[Table, Table, Table]:
    """A basis of the first columns, their rows of R, and what they leave of the other columns."""
    basis, first = _factors(table[..., :count])
    along = _products(basis, table[..., count:])
    rest = table[..., count:] - matmul(basis, along)
    return basis, jnp.concatenate([first, along], axis=-1), rest


def _factors(table: Table) -> tuple[Table, Table]:
    gram = _products(table, table)
    sizes = jnp.sqrt(jnp.diagonal(gram, axis1=-2, axis2=-1))[..., None, :]
    first, inverse = _cholesky(divide(gram, sizes * sizes.mT))
    rough = matmul(table, divide(inverse, sizes.mT))
    second, inverse = _cholesky(_products(rough, rough))
    return matmul(rough, inverse), matmul(second, first) * sizes


def _cholesky(gram: Array) -> tuple[Array, Array]:
    """The upper factor and its inverse, for a diagonal of at most 1.

    By elimination on [gram, I]. LAPACK's threads make small factorisations and solves hundreds of
    times slower on a busy machine, and its Cholesky gives NaN where rounding spoils a pivot.
    """
    size = gram.shape[-1]
    eye = jnp.broadcast_to(jnp.eye(size, dtype=gram.dtype), gram.shape)
    shift = 100 * jnp.finfo(gram.dtype).eps

    def pivot(table: Array, place: Array) -> tuple[Array, Array]:
        row = table[..., place, :]
        row /= jnp.sqrt(jnp.maximum(row[..., place, None], shift))
        return table - row[..., :size, None] * row[..., None, :], row

    table = jnp.concatenate([gram + shift * eye, eye], axis=-1)
    rows = jnp.moveaxis(jax.lax.scan(pivot, table, jnp.arange(size))[1], 0, -2)
    return jnp.triu(rows[..., :size]), rows[..., size:].mT


def _products(left: Table, right: Table) -> Array:
    return transposed_matmul(left, right) if left.ndim == 2 else jax.vmap(_products)(left, right)
