"""Linear algebra for a matrix W that is stored as one weight per edge."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import divide, is_traced, matmul, on_cpu, root
from jaxnet.core.derivatives import recomputed, zeros_held
from jaxnet.core.errors import require
from jaxnet.nca.inputs.pattern import Pattern

Weights = Float[Array, " edges"]
Activities = Float[Array, "regulators samples"]
Expression = Float[Array, "genes samples"]
Gram = Float[Array, "regulators regulators"]
Blocks = list[Float[Array, "genes width width"]]

MAX_PAIRS = 200_000_000

# So few pairs of edges cost less to compute on than another kernel does to compile.
_NEGLIGIBLE_PAIRS = 30_000
_COSTLY_PAIRS = 3_000_000  # so many are worth a kernel that pads less
# Products go through the edges in pieces of this many numbers, which a CPU keeps in its cache.
_CPU_PIECE, _GPU_PIECE = 2**16, 2**26


class Wiring(eqx.Module):
    """A pattern, laid out for computing, with its edges in the order of their genes.

    Attributes:
        values: The pattern's, with 0 where it has no edge and where it does not know the sign.
        buckets: Genes with about as many regulators are solved together. A row lists one gene's
            edges, and is padded with an index that is out of range.
    """

    shape: tuple[int, int] = eqx.field(static=True)
    rows: Int[Array, " edges"]
    columns: Int[Array, " edges"]
    values: Weights
    present: Bool[Array, " edges"]
    buckets: tuple[Int[Array, "genes width"], ...]

    def __init__(self, pattern: Pattern, dtype: np.dtype) -> None:
        genes, regulators = self.shape = pattern.shape
        if genes * regulators**2 <= _NEGLIGIBLE_PAIRS or not len(pattern.rows):
            # Listing every pair lets all small patterns of one shape share a program.
            rows, columns = np.indices(pattern.shape, np.int32).reshape(2, -1)
            values = pattern.matrix().ravel()
        else:
            order = np.argsort(pattern.rows, kind="stable")
            rows, columns, values = (
                x[order] for x in (pattern.rows, pattern.columns, pattern.values)
            )
        require(
            (pairs := np.sum(np.bincount(rows) ** 2)) <= MAX_PAIRS,
            f"The pattern is too dense: its genes have {pairs:,} pairs of regulators, over the "
            f"limit of {MAX_PAIRS:,}. Keep the stronger edges, and do not trace a large pattern.",
        )
        known = zeros_held(jnp.nan_to_num(values)) if is_traced(values) else np.nan_to_num(values)
        self.rows, self.columns, self.values, self.present, self.buckets = jax.device_put(
            (rows, columns, known.astype(dtype), values != 0, _buckets(rows))
        )

    def matrix(self, weights: Weights) -> Float[Array, "genes regulators"]:
        return jnp.zeros(self.shape, weights.dtype).at[self.rows, self.columns].set(weights)

    def mix(self, weights: Weights, activities: Activities, onto: Any = 0) -> Expression:
        """W S + `onto`."""
        return _spread(weights, self.columns, self.rows, activities, self.shape[0], onto)

    def collect(self, weights: Weights, expression: Expression) -> Activities:
        """W' D."""
        return _spread(weights, self.rows, self.columns, expression, self.shape[1], 0)

    def correlate(self, expression: Expression, activities: Activities) -> Weights:
        """D S', on the edges."""
        ones = jnp.ones(expression.shape[1], expression.dtype)  # twice as fast as a sum on a CPU
        products = jax.lax.map(
            recomputed(lambda edges: matmul(expression[edges[0]] * activities[edges[1]], ones)),
            _pieces(len(ones), self.rows, self.columns),
        )
        return self.present * products.ravel()[: len(self.rows)]

    def gram(self, weights: Weights) -> Gram:
        """W' W."""
        gram = jnp.zeros(self.shape[1:] * 2, weights.dtype)
        for bucket in self.buckets:
            own, index = _take(weights, bucket), _take(self.columns, bucket)
            gram = gram.at[index[:, :, None], index[:, None]].add(own[:, :, None] * own[:, None])
        return gram

    def blocks(self, gram: Gram) -> Blocks:
        """For each gene, the part of a Gram matrix that concerns its regulators."""
        indices = (_take(self.columns, bucket) for bucket in self.buckets)
        return [gram[index[:, :, None], index[:, None]] for index in indices]

    def measured_blocks(self, activities: Activities, measured: Array) -> Blocks:
        """The blocks of S S', each over the samples in which its gene was measured."""

        def block(edges: Array) -> Array:
            own = activities[_take(self.columns, edges)] * measured[self.rows[edges[0]]][None]
            return matmul(own, own.T)

        return [
            jax.lax.map(block, bucket, batch_size=_piece(bucket.shape[1] * activities.shape[1]))
            for bucket in self.buckets
        ]

    def times(self, blocks: Blocks, weights: Weights) -> Weights:
        pairs = zip(blocks, self.buckets, strict=True)
        return self._join(
            [(block * _take(weights, edges)[:, None]).sum(2) for block, edges in pairs]
        )

    def solver(self, blocks: Blocks, penalty: Weights, free: Array) -> Callable[[Weights], Weights]:
        """Solves each gene's block, with `penalty` added to its diagonal, on the `free` edges."""
        factors = []
        for block, bucket in zip(blocks, self.buckets, strict=True):
            used = _take(free, bucket)
            block = jnp.where(used[:, :, None] & used[:, None], block, 0)
            block += jax.vmap(jnp.diag)(jnp.where(used, _take(penalty, bucket), 1))
            factors.append(jax.lax.linalg.cholesky(block, symmetrize_input=False))

        def solve(right: Weights) -> Weights:
            sides = (_take(free * right, bucket)[..., None] for bucket in self.buckets)
            pairs = zip(factors, sides, strict=True)
            return self._join([cho_solve((factor, True), side) for factor, side in pairs])

        return solve

    def per_regulator(self, terms: Array) -> Array:
        return jax.ops.segment_sum(terms, self.columns, self.shape[1])

    def per_gene(self, terms: Array) -> Array:
        return jax.ops.segment_sum(terms, self.rows, self.shape[0], indices_are_sorted=True)

    def degrees(self) -> Float[Array, " genes"]:
        return self.per_gene(self.present.astype(self.values.dtype))

    def strength(self, weights: Weights, among: Array) -> Float[Array, " regulators"]:
        """Each regulator's root mean square weight, where weights are zero off these edges."""
        count = self.per_regulator(among.astype(weights.dtype))
        return root(divide(self.per_regulator(weights**2), count))

    def normalized(self, weights: Weights) -> Weights:
        """With a strength of 1."""
        return divide(weights, self.strength(weights, self.present)[self.columns])

    def given(self) -> Weights:
        """The pattern's values, with a strength of 1 where their signs are known."""
        return divide(self.values, self.strength(self.values, self.values != 0)[self.columns])

    def _join(self, pieces: list[Array]) -> Weights:
        edges = jnp.concatenate([bucket.ravel() for bucket in self.buckets])
        joined = jnp.concatenate([piece.ravel() for piece in pieces])
        return jnp.zeros_like(self.values).at[edges].set(joined, mode="drop")


def jitter(dtype: np.dtype) -> float:
    """The share of its diagonal that lets Cholesky factor a singular Gram matrix."""
    return float(jnp.finfo(dtype).eps) ** (2 / 3)


def _spread(
    weights: Weights, sources: Array, targets: Array, rows: Array, count: int, onto: Any
) -> Array:
    def add(total: Array, edges: list[Array]) -> tuple[Array, None]:
        weights, sources, targets = edges
        return total.at[targets].add(weights[:, None] * rows[sources]), None

    start = jnp.full((count, rows.shape[1]), onto, rows.dtype)
    pieces = _pieces(rows.shape[1], weights, sources, targets)
    return jax.lax.scan(recomputed(add), start, pieces)[0]


def _piece(width: int) -> int:
    return max((_CPU_PIECE if on_cpu() else _GPU_PIECE) // width, 1)


def _pieces(width: int, *arrays: Array) -> list[Array]:
    """Arrays over the edges, padded with zeros and cut into pieces of one length."""
    edges = len(arrays[0])
    count = -(-edges // _piece(width))
    return [jnp.pad(array, (0, -edges % count)).reshape(count, -1) for array in arrays]


def _take(array: Array, bucket: Array) -> Array:
    return array.at[bucket].get(mode="fill", fill_value=array.dtype.type(0).item())


def _buckets(rows: np.ndarray) -> tuple[np.ndarray, ...]:
    degrees = np.bincount(rows)
    firsts, left, buckets = np.cumsum(degrees) - degrees, degrees > 0, []
    while left.any():
        width = degrees[left].max()
        last = left.sum() * width**2 <= _NEGLIGIBLE_PAIRS or width <= 4
        members = left & (last | (2 * degrees > width))
        if members.sum() * width**2 > _COSTLY_PAIRS:
            members &= 1.25 * degrees > width
        slots = np.arange(width)
        edges = np.where(slots < degrees[members, None], firsts[members, None] + slots, len(rows))
        buckets.append(edges.astype(np.int32))
        left &= ~members
    return tuple(buckets)
