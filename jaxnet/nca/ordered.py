"""The algorithms of Prabhu and Wei (2017), as published.

They reject some networks that are identifiable, and their groups cannot be fitted apart. Use
`identify` and `decompose` for the right answers; docs/papers/nca.md shows the differences.

Shapes are fixed, so a row or column that the paper deletes is set to zero here.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import require
from jaxnet.nca.algebra import bitsets
from jaxnet.nca.inputs.conversion import as_edges

Edges = Bool[Array, "genes regulators"]


class Groups(NamedTuple):
    """The result of Algorithms 2 and 3.

    Attributes:
        sets: Row j is X*_j: regulator j, and those in the ordered matching of H_j.
        sizes: n_j, the size of X*_j.
        groups: A label per regulator, from 0 up, shared by those with equal sets.
        compatible: The verdict of Algorithm 2.
    """

    sets: Bool[Array, "regulators regulators"]
    sizes: Int[Array, " regulators"]
    groups: Int[Array, " regulators"]
    compatible: Bool[Array, ""]


def induced(pattern: Any, regulator: Any) -> Edges:
    """H_j of Definition 1: the pattern without a regulator and without its targets."""
    edges = as_edges(pattern)
    count = edges.shape[1]
    inside = is_traced(regulator) or 0 <= regulator < count
    require(inside, f"There is no regulator {regulator}: the pattern has {count}, from 0.")
    return edges & ~edges[:, regulator, None]


def reduce(pattern: Any) -> Edges:
    """Algorithm 1: without later copies of equal rows, and then of equal columns."""
    return _reduce(as_edges(pattern))


def order(pattern: Any) -> tuple[Int[Array, " genes"], Int[Array, " regulators"]]:
    """Definition 5: the rows and the columns by rising degree. Ties keep their order."""
    edges = as_edges(pattern)
    return jnp.argsort(edges.sum(1), stable=True), jnp.argsort(edges.sum(0), stable=True)


def matching(pattern: Any) -> Int[Array, " regulators"]:
    """Each regulator's gene in the ordered matching of the reduced pattern, or -1."""
    return _matchings(as_edges(pattern), whole=True)[0]


def compatible(pattern: Any) -> Bool[Array, ""]:
    """Algorithm 2: whether the paper's test accepts the pattern."""
    return decompose(pattern).compatible


def decompose(pattern: Any) -> Groups:
    """Algorithm 3: the paper's groups of regulators."""
    return _decompose(as_edges(pattern))


@jax.jit
def _reduce(edges: Edges) -> Edges:
    edges &= bitsets.is_first(bitsets.pack(edges))[:, None]
    return edges & bitsets.is_first(bitsets.pack(edges.T))[None]


@jax.jit
def _decompose(edges: Edges) -> Groups:
    genes, count = edges.shape
    sets = (_matchings(edges, whole=False) >= 0) | jnp.eye(count, dtype=bool)
    sizes, firsts = sets.sum(1), bitsets.first_copies(bitsets.pack(sets))
    labels = jnp.cumsum(firsts == jnp.arange(count))[firsts] - 1
    too_many_targets = jnp.any(edges.sum(0) > genes - count + 1)
    return Groups(sets, sizes, labels, ~too_many_targets & jnp.all(sizes == count))


@jax.jit(static_argnames="whole")
def _matchings(edges: Edges, whole: bool) -> Int[Array, "problems regulators"]:
    """The ordered matching of the whole pattern, or else of each H_j."""
    (genes, count), targets = edges.shape, edges.T
    rows, columns = bitsets.pack(edges), bitsets.pack(targets)
    # Equal rows leave H_j together, so their copies need finding only once.
    distinct, never = bitsets.is_first(rows), np.iinfo(np.int32).max

    def match(deleted: Array) -> Array:
        live = distinct & ~deleted
        left = columns & bitsets.pack(live[None])
        kept = bitsets.is_first(left)
        degrees = bitsets.count(rows & bitsets.pack(kept[None]))
        turns = jnp.where(live, degrees * genes + jnp.arange(genes, dtype=np.int32), never)

        # The paper gives each row in turn its first free column. Giving each column in turn its
        # first free row makes the same pairs, in fewer steps.
        def take(turns: Array, column: Array) -> tuple[Array, Array]:
            turn = jnp.min(jnp.where(targets[column] & kept[column], turns, never))
            gene = jnp.where(turn < never, turn % genes, genes)
            return turns.at[gene].set(never, mode="drop"), gene

        sequence = jnp.argsort(bitsets.count(left), stable=True)
        taken = jax.lax.scan(take, turns, sequence)[1]
        return jnp.zeros(count, np.int32).at[sequence].set(jnp.where(taken < genes, taken, -1))

    return jax.lax.map(match, jnp.zeros((1, genes), bool) if whole else targets)
