"""Ranks of particular matrices, as opposed to the generic ranks of a pattern."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxnet.core.arrays import as_floats, divide, matmul, norm, require_finite
from jaxnet.core.errors import require
from jaxnet.nca.identification.structure import structure
from jaxnet.nca.inputs.conversion import as_edges, as_pattern

# The largest primes whose squares fit in int32.
_PRIMES = np.array([46337, 46327, 46309, 46307, 46301, 46279, 46273, 46271], np.int32)


class Conditions(NamedTuple):
    """Whether Liao's conditions hold, under which W S determines W and S up to scale.

    They are from Liao et al. (2003).

    Attributes:
        weights: W has full column rank.
        reduced: Per regulator: W has rank L - 1 without that regulator and its targets.
        activities: S has full row rank.
    """

    weights: Bool[Array, ""]
    reduced: Bool[Array, " regulators"]
    activities: Bool[Array, ""]

    @property
    def hold(self) -> Bool[Array, ""]:
        """Whether all of them do."""
        return self.weights & self.reduced.all(-1) & self.activities


def liao_conditions(weights: Any, activities: Any) -> Conditions:
    """Test given weights and activities against Liao's conditions.

    W is genes x regulators, and S is regulators x samples. It takes L + 2 SVDs.
    """
    weights, activities = as_floats(weights, "weights"), as_floats(activities, "activities")
    require(
        weights.ndim == activities.ndim == 2 and weights.shape[1] == len(activities),
        f"Cannot multiply weights {weights.shape} by activities {activities.shape}.",
    )
    require_finite(weights, "weights")
    require_finite(activities, "activities")
    return _conditions(weights, activities)


def binary_rank(pattern: Any) -> Int[Array, ""]:
    """The rank of a pattern's 0/1 matrix, in integer arithmetic.

    It is the largest rank of B'B modulo up to eight primes. That is certain if it reaches the
    structural rank, or if the regulators' counts of targets multiply to under 2e37. Otherwise it
    is too low only if all eight divide one determinant.
    """
    pattern = as_pattern(pattern)
    return _binary_rank(as_edges(pattern), structure(pattern).ranks[0])


@jax.jit
def _conditions(weights: Array, activities: Array) -> Conditions:
    def rank(matrix: Array) -> Array:
        # The unit of a row or a column must not decide what counts as zero.
        matrix = divide(matrix, norm(matrix, 0)[None])
        return jnp.linalg.matrix_rank(divide(matrix, norm(matrix, 1)[:, None]))

    count = len(activities)
    reduced = jax.lax.map(lambda column: rank(weights * (column == 0)[:, None]), weights.T)
    return Conditions(rank(weights) == count, reduced == count - 1, rank(activities.T) == count)


@jax.jit
def _binary_rank(edges: Array, most: Array) -> Array:
    narrow = (edges if len(edges) >= edges.shape[1] else edges.T).astype(np.float32)
    gram = matmul(narrow.T, narrow).astype(np.int32)  # exact below 2^24 genes
    # No principal minor exceeds the product of the diagonal (Hadamard), so enough primes settle it.
    bits = jnp.log2(jnp.maximum(jnp.diag(gram), 1)).sum()
    primes = jnp.asarray(_PRIMES)
    needed = jnp.minimum(1 + bits // np.log2(_PRIMES[-1]), len(_PRIMES))
    return jax.lax.while_loop(
        lambda carry: (carry[0] < needed) & (carry[1] < most),
        lambda carry: (carry[0] + 1, jnp.maximum(carry[1], _rank_modulo(gram, primes[carry[0]]))),
        (jnp.int32(0), jnp.int32(0)),
    )[1]


def _rank_modulo(matrix: Array, prime: Array) -> Array:
    def remainder(numbers: Array) -> Array:
        """The one nearest zero. Unlike integer division, this vectorises."""
        quotients = jnp.round(numbers.astype(np.float32) / prime.astype(np.float32))
        return numbers - quotients.astype(np.int32) * prime

    def eliminate(matrix: Array, column: Array) -> tuple[Array, Array]:
        entries = matrix[:, column]
        row = jnp.argmax(entries != 0)
        # Cross-multiplying needs no inverse, and clears the pivot's own row too.
        found = entries[row] != 0
        cleared = matrix * jnp.where(found, entries[row], 1) - jnp.outer(entries, matrix[row])
        return remainder(cleared), found

    return jax.lax.scan(eliminate, remainder(matrix), jnp.arange(len(matrix)))[1].sum(
        dtype=np.int32
    )
