"""Expression data without their units."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import divide, norm
from jaxnet.nca.algebra.wiring import Expression, Wiring

# Outliers inflate the very limit that clips them, so it is applied several times over.
_CLIPPINGS = 5
_LIMIT = 3  # times a gene's mean absolute value


class Scaled(NamedTuple):
    """The data as `offsets + size * values`, with NaN for genes that have no regulator.

    Attributes:
        filled: The values for making a start: zero in gaps, and for a robust fit clipped.
    """

    values: Expression
    filled: Expression
    measured: Bool[Array, "genes samples"]
    offsets: Float[Array, "genes 1"]
    size: Float[Array, ""]
    finite: Bool[Array, ""]
    gaps: Bool[Array, ""]


@jax.jit(static_argnames=("center", "robust"))
def scale(wiring: Wiring, data: Expression, center: bool, robust: bool) -> Scaled:
    regulated = (wiring.degrees() > 0)[:, None]
    measured = jnp.isfinite(data) & regulated
    counts = measured.sum(1, keepdims=True, dtype=data.dtype)
    offsets = center * divide(jnp.where(measured, data, 0).sum(1, keepdims=True), counts)
    values = filled = jnp.where(measured, data - offsets, 0)
    for _ in range(_CLIPPINGS * robust):
        limit = _LIMIT * divide(jnp.abs(filled).sum(1, keepdims=True), counts)
        filled = jnp.clip(filled, -limit, limit)
    size = divide(norm(filled.ravel(), 0), jnp.sqrt(counts.sum()))
    finite, gaps = ~jnp.isinf(data).any(), jnp.any(~measured & regulated)
    values = jnp.where(measured, values / size, jnp.nan)
    return Scaled(values, divide(filled, size), measured, offsets, size, finite, gaps)
