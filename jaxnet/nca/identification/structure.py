"""What the wiring alone determines, given enough samples."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import eval_context
from jaxtyping import Array, Bool, Int

from jaxnet.core.arrays import in_turn, is_traced
from jaxnet.nca.identification.matching import Graph, count_targets, survey
from jaxnet.nca.inputs.conversion import as_pattern
from jaxnet.nca.inputs.pattern import Pattern


class Structure(NamedTuple):
    ranks: Int[Array, " regulators+1"]
    confounded: Bool[Array, "regulators regulators"]
    activities: Bool[Array, " regulators"]
    targets: Int[Array, " regulators"]

    @property
    def weights(self) -> Bool[Array, " regulators"]:
        return self.ranks[0] - self.ranks[1:] == 1


def ranks(pattern: Any) -> Int[Array, " regulators+1"]:
    """The structural rank of a pattern, and then that without each regulator and its targets."""
    return structure(as_pattern(pattern)).ranks


def structure(pattern: Pattern) -> Structure:
    count = pattern.shape[1]
    ranks, confounded, activities, targets = _run(_structure, pattern)
    return Structure(
        ranks[: count + 1], confounded[:count, :count], activities[:count], targets[:count]
    )


def core(pattern: Pattern, determined: Any) -> Bool[Array, " regulators"]:
    """The largest set of determined regulators that is identifiable on genes all its own."""
    if not is_traced(determined) and (determined.all() or not determined.any()):
        return determined
    return _run(_core, pattern, determined)[: pattern.shape[1]]


def _structure(graph: Graph, gene_count: int) -> Structure:
    ranks, unmatched = survey(graph, gene_count)
    unmatched &= ~jnp.eye(len(unmatched), dtype=bool)
    targets = count_targets(graph, gene_count)
    return Structure(ranks, unmatched.T, (targets > 0) & ~unmatched.any(0), targets)


def _core(graph: Graph, determined: Array, gene_count: int) -> Array:
    def drop_outsiders(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        inside = carry[0]
        tainted = jnp.zeros(gene_count + 1, bool).at[graph.genes].max(~inside[graph.regulators])
        rest = graph._replace(genes=jnp.where(tainted[graph.genes], gene_count, graph.genes))
        return _structure(rest, gene_count).activities, inside

    def shrinking(carry: tuple[Array, Array]) -> Array:
        return (carry[0] != carry[1]).any() & carry[0].any()

    start = determined, count_targets(graph, gene_count) > 0
    return jax.lax.while_loop(shrinking, drop_outsiders, start)[0]


@jax.jit(static_argnums=(0, 1))
def _compiled(work: Callable[..., Any], gene_count: int, *arguments: Any) -> Any:
    return in_turn(partial(work, gene_count=gene_count))(*arguments)


def _run(work: Callable[..., Any], pattern: Pattern, *flags: Any) -> Any:
    """`work(graph, *flags)`, where the flags are arrays with an entry per regulator.

    A known pattern is padded, so that others of about its size need no new program. Its scalar
    loops run on the CPU, at once, even in the middle of a caller's `jit`.
    """
    (genes, regulators), edges = pattern.shape, len(pattern.rows)
    traced = is_traced(pattern.values, flags)
    if not traced:
        genes, regulators, edges = (
            _padded(genes, 256),
            _padded(regulators, 32),
            _padded(edges, 1024),
        )
    xp = jnp if traced else np
    starts = np.searchsorted(pattern.columns, np.arange(regulators + 1, dtype=np.int32))
    extra = 0, max(edges, 1) - len(pattern.rows)
    rows = xp.where(pattern.values != 0, pattern.rows, genes).astype(np.int32)
    rows, columns = xp.pad(rows, extra, constant_values=genes), np.pad(pattern.columns, extra)
    graph = Graph._make((rows, columns, starts.astype(np.int32)))
    if traced:
        return _compiled(work, genes, graph, *flags)
    flags = tuple(np.pad(flag, (0, regulators - len(flag))) for flag in flags)
    with eval_context(), jax.default_device(jax.local_devices(backend="cpu")[0]):
        return jax.device_get(_compiled(work, genes, graph, *flags))


def _padded(size: int, least: int) -> int:
    """The next of four sizes per doubling."""
    step = 2 ** max(size.bit_length() - 3, 0)
    return max(least, -(-size // step) * step)
