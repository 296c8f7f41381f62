"""The nodes at which states are estimated: the samples, and more where the model moves fast."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from jaxnet.core.arrays import divide


class Grid(NamedTuple):
    """Positions count samples: 2.5 is halfway from the third to the fourth."""

    positions: Float[Array, "nodes runs"]
    sample_nodes: Int[Array, "samples runs"]

    @classmethod
    def of_samples(cls, samples: int, runs: int, dtype: Any) -> "Grid":
        nodes = jnp.broadcast_to(jnp.arange(samples, dtype=jnp.int32)[:, None], (samples, runs))
        return cls(nodes.astype(dtype), nodes)

    @property
    def intervals(self) -> Int[Array, "steps runs"]:
        """The sample after which each step lies."""
        return self.positions[:-1].astype(jnp.int32)

    def steps(self, gaps: Float[Array, "intervals runs"]) -> Float[Array, "steps runs"]:
        return jnp.diff(self.positions, axis=0) * self.by_step(gaps)

    def by_step(self, values: Shaped[Array, "intervals runs *rest"]) -> Array:
        intervals = jnp.expand_dims(self.intervals, range(2, values.ndim))
        return jnp.take_along_axis(values, intervals, axis=0, mode="clip")

    def at_samples(self, values: Float[Array, "nodes runs species"]) -> Array:
        return jnp.take_along_axis(values, self.sample_nodes[..., None], axis=0)

    def at_nodes(self, values: Float[Array, "samples runs species"]) -> Array:
        """Zero between the samples."""
        empty = jnp.zeros((*self.positions.shape, values.shape[-1]), values.dtype)
        return empty.at[self.sample_nodes, jnp.arange(values.shape[1])[None]].set(values)

    def interpolate(self, values: Float[Array, "nodes runs species"], onto: "Grid") -> Array:
        series = jax.vmap(jnp.interp, (None, None, 1), 1)
        return jax.vmap(series, 1, 1)(onto.positions, self.positions, values)

    def refined(self, need: Float[Array, "steps runs"], extra: int) -> "Grid":
        """The samples and `extra` nodes, placed so that all steps have about the same `need`."""

        def one_run(positions: Array, sample_nodes: Array, need: Array) -> Grid:
            total = jnp.cumulative_sum(need, include_initial=True)
            starts, needs = total[sample_nodes], jnp.diff(total[sample_nodes])

            def split(_: int, parts: Array) -> Array:
                return parts.at[jnp.argmax(needs / parts)].add(1)

            parts = jax.lax.fori_loop(0, extra, split, jnp.ones(len(needs), jnp.int32))
            sample_nodes = jnp.cumulative_sum(parts, include_initial=True)
            nodes = jnp.arange(len(sample_nodes) + extra, dtype=need.dtype)
            positions = jnp.interp(jnp.interp(nodes, sample_nodes, starts), total, positions)
            samples = jnp.arange(len(sample_nodes), dtype=need.dtype)
            return Grid(positions.astype(need.dtype).at[sample_nodes].set(samples), sample_nodes)

        return jax.vmap(one_run, 1, 1)(*self, need)


def integrals(values: Float[Array, "... nodes runs"], steps: Float[Array, "steps runs"]) -> Array:
    """Over each step: the trapezoid, less its error as the neighbouring steps show it.

    That is of fourth order on an even grid. Neighbours count by their length, so short ones,
    whose slopes are mostly noise, fade out.
    """
    padded = jnp.pad(steps, ((1, 1), (0, 0)))
    before, after = padded[:-2], padded[2:]
    share = divide(steps**3 / 6, jnp.maximum(before + after, steps / 2))
    left, right = (share * divide(side, side + steps) for side in (before, after))
    # The weights of the rises over the step before, this one, and the next.
    weights = -divide(left, before), divide(left - right, steps), divide(right, after)
    lead = (None,) * (values.ndim - 2)
    edged = jnp.pad(values, [(0, 0)] * len(lead) + [(1, 1), (0, 0)])
    shifted = [edged[..., k : k + len(steps), :] for k in range(4)]
    error = sum(w[lead] * (shifted[k + 1] - shifted[k]) for k, w in enumerate(weights))
    return steps[lead] / 2 * (shifted[1] + shifted[2]) - error
