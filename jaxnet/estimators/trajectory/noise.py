"""The noise on the measurements, learned from the residuals.

An update compares the squared residuals with what a variance predicts, and scales that variance by
the ratio. Where the two agree, the marginal likelihood is stationary.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import divide, einsum
from jaxnet.estimators.observations import Observations

# Until the main reactions stand, noise counts as at least this share of a species' range. Finer
# detail would only be patched with false ones, and float32 could not weigh a swap of the strongest.
_COARSE = 0.02
# For the same reason, precise data that no network on offer explains are fitted only this closely.
_BLUNT = 0.05
_BESIDE_JUMPS = 0.05  # of a typical peak
_OUTLIER = 3.5  # standard deviations

Samples = Float[Array, "samples runs species"]


class Noise(NamedTuple):
    """Its variance mixes three shapes: constant, as the run's peak squared, as the value squared.

    Noise with a sharp edge, such as rounding or the paper's uniform noise, tells more than its
    variance says. `edge` then gives the largest residuals more weight, for a gain in `efficiency`.
    """

    level: Float[Array, "species"]
    mixture: Float[Array, "3"]
    coarse: Float[Array, "species"]
    floor: Float[Array, "species"]
    edge: Float[Array, ""]
    slope: Float[Array, ""]
    efficiency: Float[Array, ""]

    @classmethod
    def guess(cls, observed: Observations) -> "Noise":
        values = jnp.where(observed.measured, observed.values, jnp.nan)
        bends, dtype = jnp.diff(values, 2, axis=0, append=jnp.nan), values.dtype
        # For white noise, the median squared second difference is 2.73 variances.
        level = jnp.nan_to_num(jnp.nanmedian(bends**2, axis=(0, 1)) / 2.73, nan=0.01)
        if observed.inputs is not None:  # a quick response to a jump would pass for noise
            level = jnp.minimum(level, _BESIDE_JUMPS**2)
        edge, slope, efficiency = jnp.array([0, 1, 1], dtype)
        coarse, floor = floors(observed)
        return cls(level + floor, jnp.full(3, 1 / 3, dtype), coarse, floor, edge, slope, efficiency)

    @property
    def is_blunted(self) -> Bool[Array, ""]:
        return jnp.all(self.floor > self.coarse)

    def blunted(self) -> "Noise":
        return self._replace(floor=(_BLUNT / _COARSE) ** 2 * self.coarse)

    def parts(self, states: Samples) -> Float[Array, "samples runs species 3"]:
        peaks = jnp.broadcast_to(jnp.max(states**2, axis=0, keepdims=True), states.shape)
        shapes = jnp.stack([jnp.ones_like(states), peaks, states**2], axis=-1)
        return shapes * jnp.outer(self.level, self.mixture)[None, None]

    def variance(self, states: Samples) -> Samples:
        return self.parts(states).sum(axis=-1) + self.floor[None, None]

    def working(self, states: Samples, residuals: Samples, fine: Array) -> tuple[Samples, Samples]:
        """The residuals and variances of a Gaussian fit that does what this noise calls for."""
        variance = jnp.maximum(self.variance(states), ~fine * self.coarse[None, None])
        deviation = jnp.sqrt(variance)
        z = residuals / deviation
        outlying = jnp.maximum(z**2 / _OUTLIER**2, 1)
        score, slope = _score(z, self.edge)
        sharp = fine & (outlying == 1)
        return (
            jnp.where(sharp, deviation * score / slope, residuals),
            variance * jnp.where(sharp, self.slope / slope / self.efficiency, outlying**2),
        )

    def squares(self, states: Samples, residuals: Samples) -> Samples:
        """An outlier's counts for no more than that of the least outlier."""
        return jnp.minimum(residuals**2, _OUTLIER**2 * self.variance(states))

    def updated(
        self, states: Samples, residuals: Samples, freedom: Samples, used: Array, thin: bool
    ) -> "Noise":
        """`freedom` is the share of each measurement's variance that its residual keeps."""
        variance = self.variance(states)
        squares, freedom = self.squares(states, residuals) * used, freedom * used

        def refine(_: int, noise: Noise) -> Noise:
            variance = noise.variance(states)
            shares = noise.parts(states) / variance[..., None]
            found, predicted = (
                einsum("tri,tric->ic", side, shares) for side in (squares / variance, freedom)
            )
            shift = ratio(found.sum(0), predicted.sum(0)) / ratio(found.sum(), predicted.sum())
            mixture = jnp.maximum(noise.mixture * jnp.clip(shift, 0.3, 3) ** 1.5, 1e-3)
            level = noise.level * jnp.clip(ratio(found.sum(1), predicted.sum(1)), 0.5, 2)
            return noise._replace(
                level=jnp.maximum(level, 1e-2 * self.floor), mixture=mixture / mixture.sum()
            )

        noise = jax.lax.fori_loop(0, 12, refine, self)
        if thin:  # the searches' deviances must compare
            return noise
        edge, slope, efficiency = _best_edge(residuals / jnp.sqrt(variance), used)
        return noise._replace(edge=edge, slope=slope, efficiency=efficiency)


def floors(observed: Observations) -> Float[Array, "2 species"]:
    """The least variance that noise counts as: at first, and in the end.

    The grid's error is systematic, so the more values there are, the more it must be hidden.
    """
    ranges = jnp.where(observed.flat, 1, jnp.clip(4 * observed.values.std(axis=(0, 1)), 0.01, 1))
    finest = jnp.maximum(4e-6 * jnp.sqrt(observed.measured.sum(dtype=ranges.dtype)), 1e-4)
    return jnp.stack([jnp.maximum(_COARSE, finest) * ranges, finest * ranges]) ** 2


def _score(z: Array, edge: Array) -> tuple[Array, Array]:
    """A residual's pull and its slope: linear, or with an `edge` up to a fifth power."""
    inner = jnp.clip(z, -2, 2)
    steep = edge * inner**4 / 9
    return (1 - edge) * z + steep * (5 * z - 4 * inner), 1 - edge + 5 * steep


def _best_edge(z: Samples, used: Bool[Array, "samples runs species"]) -> tuple[Array, ...]:
    def judge(edge: Array) -> tuple[Array, Array, Array]:
        score, slope = _score(z, edge)
        slope = slope.mean(where=used)
        return edge, slope, divide(slope**2 * (z**2).sum(where=used), (score**2).sum(where=used))

    edges, slopes, efficiencies = jax.vmap(judge)(jnp.array([0, 0.4, 0.7], z.dtype))
    # Chance alone flatters an edge by about this much.
    best = jnp.argmax(efficiencies - edges * 15 / jnp.sqrt(used.sum(dtype=z.dtype)))
    return edges[best], slopes[best], jnp.maximum(efficiencies[best], 1)


def ratio(found: Array, predicted: Array) -> Array:
    return (found + 1e-9) / (predicted + 1e-9)
