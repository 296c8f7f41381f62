"""Choose and factor a basis among a working set of columns."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax.linalg import lu, triangular_solve
from jax.scipy.linalg import lu_solve
from jaxtyping import Array, Bool, Float, Int


class Basis(NamedTuple):
    """The LU factors of the basic columns, taken as rows and each scaled by its weight."""

    indices: Int[Array, "rank"]
    weights: Float[Array, "rank"]
    factors: Float[Array, "rank rank"]
    singular: Bool[Array, ""]

    def express(self, target: Float[Array, "rank"]) -> Float[Array, "rank"]:
        return self._solve(target, trans=1) * self.weights

    def dual(self, prices: Float[Array, "rank"]) -> Float[Array, "rank"]:
        return self._solve(prices * self.weights, trans=0)

    def _solve(self, vector: Array, trans: int) -> Array:
        unpermuted = jnp.arange(len(vector), dtype=jnp.int32)
        return lu_solve((self.factors, unpermuted), vector, trans)


def factor(
    columns: Float[Array, "columns rank"], working: Int[Array, "working"], spare_weight: Array
) -> tuple[Basis, Float[Array, "spare rank"], Int[Array, "spare"]]:
    """The basis, the other columns in terms of it, and their indices, all from one LU.

    The first `rank` of `working` form the basis, except where another column's pivot is larger
    even after scaling by `spare_weight`.
    """
    rank, dtype = columns.shape[1], columns.dtype
    weights = jnp.where(jnp.arange(len(working)) < rank, 1, spare_weight).astype(dtype)
    factors, _, order = lu(columns[working] * weights[:, None])
    working, weights = working[order], weights[order]
    pivots = jnp.abs(jnp.diagonal(factors)) / weights[:rank]
    singular = ~(pivots.min() > 64 * jnp.finfo(dtype).eps)
    table = triangular_solve(factors[:rank], factors[rank:], lower=True, unit_diagonal=True)
    table = table * weights[None, :rank] / weights[rank:, None]
    return Basis(working[:rank], weights[:rank], factors[:rank], singular), table, working[rank:]


def complete(columns: Float[Array, "columns rank"], working: Int[Array, "working"]) -> Array:
    """A working set that spans, helped by the unit columns with which `columns` ends."""
    count, rank = columns.shape
    candidates = jnp.concatenate([working, jnp.arange(count - rank, count, dtype=working.dtype)])
    weights = jnp.where(jnp.arange(len(candidates)) < len(working), 1, 2**-10)
    order = lu(columns[candidates] * weights[:, None].astype(columns.dtype))[2]
    basic = candidates[order[:rank]]
    ranking = jnp.zeros(count, jnp.float32).at[working].set(1).at[basic].set(-1)
    return jnp.concatenate([basic, jax.lax.top_k(ranking, len(working) - rank)[1]])
