"""The slack in the equations, learned from the pull on them as the noise is from residuals."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import divide, einsum, matmul
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.trajectory.noise import floors, ratio

_EPOCHS = 8


class Slack(NamedTuple):
    """White error in the equations: a covariance across species, times a factor for the epoch.

    It stands in for what is not yet in the model. Since it is a full matrix, totals that the data
    conserve get none of it, and candidates that would break them are ruled out from the start.
    """

    covariance: Float[Array, "species species"]
    by_epoch: Float[Array, "epochs"]

    @classmethod
    def guess(cls, observed: Observations) -> "Slack":
        rises = divide(jnp.diff(observed.values, axis=0) ** 2, observed.gaps[..., None])
        by_epoch = 0.03 + 2.4 * 0.3 ** jnp.arange(_EPOCHS, dtype=rises.dtype)
        return cls(jnp.diag(rises.mean(axis=(0, 1)) + floors(observed)[1]), by_epoch)

    def sizes(self, intervals: Int[Array, "steps runs"], steps: Array) -> Array:
        return steps * self.by_epoch[_epochs(intervals)]

    def updated(
        self,
        intervals: Array,
        steps: Array,
        pulls: Array,
        probes: Array,
        cooling: Array,
        thin: bool,
    ) -> "Slack":
        """`pulls` are on the equations, and `probes` are draws of what chance would give."""
        root = jnp.linalg.cholesky(self.covariance)
        sizes = self.sizes(intervals, steps)

        def moments(draws: Float[Array, "steps runs species draws"]) -> tuple[Array, Array]:
            weights = jnp.sqrt(sizes / draws.shape[-1])
            white = einsum("ij,krid->jkrd", root, draws) * weights[None, ..., None]
            by_epoch = jnp.zeros_like(self.by_epoch).at[_epochs(intervals)]
            flat = white.reshape(len(root), -1)
            return matmul(flat, flat.T), by_epoch.add((white**2).sum(axis=(0, 3)))

        (found, found_by_epoch), (predicted, predicted_by_epoch) = map(moments, (pulls, probes))
        overall = ratio(found_by_epoch.sum(), predicted_by_epoch.sum())
        shift = jnp.clip(ratio(found_by_epoch, predicted_by_epoch) / overall, 0.2, 3)
        shift = jnp.where(predicted_by_epoch > 0, shift, 1)

        values, vectors = jnp.linalg.eigh(predicted)
        values = jnp.maximum(values, 1e-6 * values.max() + 1e-20)
        whiten = matmul(vectors / jnp.sqrt(values)[None], vectors.T)
        ratios, directions = jnp.linalg.eigh(matmul(matmul(whiten, found), whiten))
        growth = jnp.clip(cooling * jnp.abs(ratios) ** 1.5, 0.1, 10)
        root = matmul(root, directions * jnp.sqrt(growth)[None])
        covariance = matmul(root, root.T)
        # With fewer runs than species, any data seem to conserve some totals.
        apart = 1.0 if thin else 1e-3
        covariance += apart * (jnp.diag(jnp.diag(covariance) + 1e-14) - covariance)
        return Slack(covariance, self.by_epoch * shift)


def _epochs(intervals: Array) -> Array:
    """Each is twice as long as the last: runs change fastest at their start."""
    return jnp.minimum(32 - jax.lax.clz(intervals), _EPOCHS - 1)
