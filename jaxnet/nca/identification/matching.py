"""The structural ranks of a pattern and of every H_j, from one matching that is kept in repair.

Every gene has an owner among its regulators. Those that own a gene are matched, and a gene is
spare if its owner has another. For H_j the targets of j are struck out, and only the regulators
that this leaves with none search for a spare. Bringing the targets back spoils nothing, so no
search is undone. The regulators that a failed search reaches are U_j.

On a CPU, XLA compiles a short scalar loop to one native function, unless it gathers, scatters or
copies an array. So these loops index by slices, and each step writes to an array before it reads
from it. The other order makes XLA copy the array, and is hundreds of times slower.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

_ZERO = np.int32(0)


class Graph(NamedTuple):
    """Edges in the order of their regulators. The gene of an absent edge is `gene_count`."""

    genes: Int[Array, " edges"]
    regulators: Int[Array, " edges"]
    starts: Int[Array, " regulators+1"]


class _State(NamedTuple):
    owner: Array  # per gene: its owner k, or ~k while it is struck out
    held: Array  # per regulator: how many genes it owns, of those not struck out
    stuck: Array  # a row per problem, flattened: who is being searched or was searched in vain
    queue: Array
    entry: Array  # per place in the queue: the edge by which the search came to it


def count_targets(graph: Graph, gene_count: int) -> Int[Array, " regulators"]:
    present = (graph.genes < gene_count).astype(np.int32)
    return jnp.zeros(len(graph.starts) - 1, np.int32).at[graph.regulators].add(present)


def survey(
    graph: Graph, gene_count: int
) -> tuple[Int[Array, " regulators+1"], Bool[Array, "regulators regulators"]]:
    """The ranks r_0, r_1, ..., and in row j the members of U_j, which may include j itself."""
    count = len(graph.starts) - 1
    state = _first_owners(graph, gene_count)
    (needy,) = jnp.nonzero(state.held == 0, size=count + 1)
    state = _rescue_all(graph, state, needy, jnp.sum(state.held == 0, dtype=np.int32), _ZERO)
    rank = jnp.sum(state.held > 0, dtype=np.int32)
    # Regulators with too few genes in the whole pattern have too few in every H_j.
    hopeless = state.stuck

    def without(regulator: Array, carry: tuple[_State, Array]) -> tuple[_State, Array]:
        state, ranks = carry
        state, needy, total = _toggle_targets(graph, state, regulator, hopeless, strike=True)
        state = _rescue_all(graph, state, needy, total, regulator * count)
        ranks = _put(ranks, regulator + 1, jnp.sum(state.held > 0))
        return _toggle_targets(graph, state, regulator, hopeless, strike=False)[0], ranks

    start = state._replace(stuck=jnp.tile(hopeless, count)), jnp.full(count + 1, rank)
    state, ranks = lax.fori_loop(_ZERO, np.int32(count), without, start)
    return ranks, state.stuck.reshape(count, count)


def _first_owners(graph: Graph, gene_count: int) -> _State:
    """A gene goes to its regulator with the fewest targets, which leaves little to repair."""
    count, nobody = len(graph.starts) - 1, np.iinfo(np.int32).max
    targets = jnp.minimum(count_targets(graph, gene_count), nobody // count - 1)
    claims = targets * count + jnp.arange(count, dtype=np.int32)
    best = jnp.full(gene_count, nobody, np.int32).at[graph.genes].min(claims[graph.regulators])
    owner = jnp.append(jnp.where(best < nobody, best % count, -1), np.int32(-1))
    held = jnp.zeros(count, np.int32).at[owner].add((owner >= 0).astype(np.int32))
    scratch = jnp.zeros(count + 1, np.int32)
    return _State(owner, held, jnp.zeros(count, bool), scratch, scratch)


def _toggle_targets(
    graph: Graph, state: _State, regulator: Array, hopeless: Array, strike: bool
) -> tuple[_State, Array, Array]:
    """Strike out a regulator's targets or bring them back. Also who is left with none."""
    absent = len(state.owner) - 1

    def toggle(edge: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        owner, held, needy, total = carry
        gene = _get(graph.genes, edge)
        present = gene < absent
        owner = _put(owner, gene, jnp.where(present, ~_get(owner, gene), -1))
        loser = jnp.where(present, ~_get(owner, gene) if strike else _get(owner, gene), regulator)
        held = _put(held, loser, _get(held, loser) + present * np.int32(-1 if strike else 1))
        in_need = (_get(held, loser) == 0) & (loser != regulator) & ~_get(hopeless, loser)
        return owner, held, _put(needy, total, loser), total + in_need

    edges = _get(graph.starts, regulator), _get(graph.starts, regulator + 1)
    start = state.owner, state.held, jnp.zeros_like(state.queue), _ZERO
    owner, held, needy, total = lax.fori_loop(*edges, toggle, start)
    return state._replace(owner=owner, held=held), needy, total


def _rescue_all(graph: Graph, state: _State, needy: Array, total: Array, row: Any) -> _State:
    needy = needy.astype(np.int32)
    return lax.fori_loop(
        _ZERO, total, lambda i, state: _rescue(graph, state, _get(needy, i), row), state
    )


class _Search(NamedTuple):
    head: Any
    tail: Any
    edge: Any
    end: Any  # of the edges of the regulator at the queue's head
    reached: Any  # the owner of this edge's gene
    is_new: Any
    stuck: Array
    queue: Array
    entry: Array


def _rescue(graph: Graph, state: _State, needy: Array, row: Any) -> _State:
    """Search breadth first for a spare gene, and pass genes back along the path to `needy`.

    A regulator is queued once at most, so this ends even on the stale lanes of a `vmap`.
    """

    def goes_on(search: _Search) -> Array:
        found = search.is_new & (_get(state.held, search.reached) > 1)
        return (search.head < search.tail) & ~found

    def follow_edge(search: _Search) -> _Search:
        stuck = _put(search.stuck, row + search.reached, True)
        queue = _put(search.queue, search.tail, search.reached)
        entry = _put(search.entry, search.tail, search.edge)
        exhausted = search.edge + 1 >= search.end
        head, tail = search.head + exhausted, search.tail + search.is_new
        edge = jnp.where(exhausted, _get(graph.starts, _get(queue, head)), search.edge + 1)
        end = _get(graph.starts, _get(queue, head) + 1)
        owner = _get(state.owner, _get(graph.genes, edge))
        reached = jnp.where((owner >= 0) & (head < tail) & (edge < end), owner, needy)
        is_new = ~_get(stuck, row + reached)
        return _Search(head, tail, edge, end, reached, is_new, stuck, queue, entry)

    start = _Search(_ZERO - 1, _ZERO, _ZERO, _ZERO, needy, np.True_, *state[2:])
    search = lax.while_loop(goes_on, follow_edge, start)
    found = search.head < search.tail

    def step_back(step: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        edge, owner, stuck = carry
        place = search.tail - 1 - step
        regulator = _get(search.queue, place)
        on_path = regulator == _get(graph.regulators, edge)
        gene = jnp.where(on_path, _get(graph.genes, edge), len(owner) - 1)
        return (
            jnp.where(on_path, _get(search.entry, place), edge),
            _put(owner, gene, jnp.where(on_path, regulator, -1)),
            _put(stuck, row + regulator, False),
        )

    start = search.edge, state.owner, search.stuck
    _, owner, stuck = lax.fori_loop(_ZERO, search.tail * found, step_back, start)
    held = _put(state.held, search.reached, _get(state.held, search.reached) - found)
    return _State(owner, _put(held, needy, found), stuck, search.queue, search.entry)


_get = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)


def _put(array: Array, index: Any, value: Any) -> Array:
    value = jnp.asarray(value, array.dtype)
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)
