"""Step A: x(t) - x(0) against the integral of each term from 0 to t."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import matmul
from jaxnet.core.derivatives import recomputed
from jaxnet.core.dictionary import Dictionary
from jaxnet.estimators.preparation import Prepared

Quadrature = Literal["trapezoid", "sum"]

_CHUNK = 2**20  # term values held at once, so that memory does not grow with the data


class IntegralForm(NamedTuple):
    """Rows beyond what the data can fill are zero, and not `live`."""

    integrals: Float[Array, "rows terms"]
    changes: Float[Array, "rows species"]
    live: Bool[Array, "rows"]
    imposed: Bool[Array, "rows species"]


def integral_form(
    data: Prepared, dictionary: Dictionary, rows: int, quadrature: Quadrature, span: int | None
) -> IntegralForm:
    """`rows` evenly chosen samples. The integrals use every sample before them as well."""
    steps, samples = data.steps, data.steps.shape[1]
    chosen, live = _choose(steps.ravel() > 0, rows)
    run = chosen // samples

    values = data.values.reshape(-1, data.values.shape[2])
    # The trapezoid gives a sample half a step on either side; the paper's sum, a whole step.
    ahead = jnp.roll(steps, -1, axis=1)
    if quadrature == "trapezoid":
        weights, overhang = (steps + ahead) / 2, ahead.ravel()[chosen] / 2
    else:
        weights, overhang = jnp.where(steps > 0, steps, ahead), jnp.zeros(rows, steps.dtype)

    # Sum from one chosen sample to the next, and then along each run.
    position = jnp.arange(len(values))
    segment = jnp.searchsorted(chosen, position)
    segment = jnp.where(run[segment.clip(max=rows - 1)] == position // samples, segment, rows)
    pieces = _segment_sums(dictionary, values, weights.ravel(), segment, rows)
    earlier = jnp.tril(run[:, None] == run[None]).astype(values.dtype)
    integrals = matmul(earlier, pieces) - overhang[:, None] * dictionary(values[chosen].T).T
    changes = values[chosen] - values[run * samples + data.usable.argmax(axis=1)[run]]
    changes -= data.drift.reshape(values.shape)[chosen]

    def spanned(totals: Array) -> Array:
        if span is not None:
            same_run = (jnp.roll(run, span) == run) & (jnp.arange(rows) >= span)
            totals -= jnp.where(same_run[:, None], jnp.roll(totals, span, axis=0), 0)
        return jnp.where(live[:, None], totals, 0)

    return IntegralForm(spanned(integrals), spanned(changes), live, data.imposed[run])


def _choose(available: Bool[Array, "samples"], rows: int) -> tuple[Array, Array]:
    """Evenly spread indices of available samples, ending on the last, and which are distinct."""
    counts = jnp.cumsum(available)
    kept = jnp.clip(counts[-1], 1, rows)
    row = jnp.minimum(jnp.arange(1, rows + 1), kept)
    stride, remainder = jnp.divmod(counts[-1], kept)  # split so that int32 does not overflow
    ranks = row * stride + (row * remainder + kept - 1) // kept
    return jnp.searchsorted(counts, ranks), jnp.arange(rows) < counts[-1]


def _segment_sums(
    dictionary: Dictionary, values: Array, weights: Array, segment: Array, rows: int
) -> Float[Array, "rows terms"]:
    size = min(max(_CHUNK // len(dictionary), 1), len(values))
    index = jnp.arange(-(-len(values) // size) * size).reshape(-1, size)
    segment = segment.at[index].get(mode="fill", fill_value=rows)

    @recomputed
    def add(sums: Array, chunk: tuple[Array, Array]) -> tuple[Array, None]:
        index, segment = chunk
        terms = dictionary(values[index].T).T * weights[index, None]
        return sums.at[segment].add(terms, mode="drop"), None

    return jax.lax.scan(add, jnp.zeros((rows, len(dictionary)), values.dtype), (index, segment))[0]
