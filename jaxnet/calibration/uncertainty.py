"""What the data tells of the parameters, and what it does not."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnet.calibration.linearisation import Linearisation
from jaxnet.calibration.runs import Aligned, Samples
from jaxnet.calibration.weights import POOLED_SAMPLES
from jaxnet.core.arrays import divide, matmul


class Uncertainty(NamedTuple):
    covariance: Float[Array, "free free"]  # of the logarithms, in the directions that are seen
    confounded: Bool[Array, "free free"]  # whether two can change together with no effect


def uncertainty(linear: Linearisation, resolution: float) -> Uncertainty:
    """A direction is unseen if it does less than `resolution` of what its parameters do alone."""
    sizes = jnp.where(linear.sizes > 0, linear.sizes, 1)
    square = jnp.nan_to_num(linear.shared[:-1, :-1] / sizes[None])
    _, strengths, directions = jnp.linalg.svd(square)
    seen = (strengths > resolution)[:, None]
    spread = jnp.where(seen, divide(directions, strengths[:, None]), 0)
    unseen = jnp.where(seen, 0, directions)
    covariance, overlap = matmul(spread.T, spread), matmul(unseen.T, unseen)

    # Rounding gives every parameter a small part in an unseen direction.
    parts = jnp.diag(overlap)
    lost = parts > resolution**2 * jnp.diag(covariance)
    together = jnp.abs(overlap) > 0.01 * jnp.sqrt(jnp.outer(parts, parts))
    confounded = together & lost[:, None] & lost[None]
    return Uncertainty(covariance / sizes[:, None] / sizes[None], confounded)


def reach(runs: Aligned, freedom: Samples) -> Float[Array, ""]:
    """Half a 95% interval, in standard errors: Student's t, as each species' noise is learned."""
    total, species = freedom.sum(), runs.measured.any(axis=(0, 1)).sum(dtype=freedom.dtype)
    degrees = jnp.minimum(total / species + POOLED_SAMPLES / 2, total)
    expansion = jnp.array([1.59, 2.556, 2.822, 2.372, 1.96], freedom.dtype)  # Cornish and Fisher's
    return jnp.where(degrees > 0.9, jnp.polyval(expansion, 1 / degrees), jnp.inf)


def streaky(runs: Aligned, scores: Samples) -> Bool[Array, "species"]:
    """Whether a species' residuals follow the ones before by more than chance allows."""
    order = jnp.argsort(~runs.measured, axis=1, stable=True)
    scores = jnp.clip(jnp.take_along_axis(scores, order, axis=1), -3, 3)
    pairs = jnp.maximum(runs.measured.sum(axis=1, dtype=scores.dtype) - 1, 0).sum(axis=0)
    products = jnp.sum(scores[:, 1:] * scores[:, :-1], axis=(0, 1))
    return products > jnp.maximum(0.15 * pairs, 3 * jnp.sqrt(pairs))
