"""How much each measurement counts: `TrajectoryFit`'s noise model, in the data's units."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnet.calibration.runs import Aligned, Samples
from jaxnet.core.arrays import divide
from jaxnet.estimators.trajectory.noise import Noise

_FIRST_LEVEL = 0.1**2
# A low level leans on the other species' by this many samples, or a few could be fitted exactly.
POOLED_SAMPLES = 4


class Weights(NamedTuple):
    noise: Noise
    scale: Float[Array, "species"]

    @classmethod
    def guess(cls, runs: Aligned, rtol: float) -> "Weights":
        """The solver's error is systematic, so the more values, the higher the floor to hide it."""
        ones = jnp.ones_like(runs.scale)
        floor = ones * rtol**2 * jnp.maximum(runs.measured.sum(dtype=ones.dtype), 1000)
        edge, slope, efficiency = jnp.array([0, 1, 1], ones.dtype)
        mixture = jnp.full(3, 1 / 3, ones.dtype)
        noise = Noise(_FIRST_LEVEL * ones, mixture, floor, floor, edge, slope, efficiency)
        return cls(noise, runs.scale)

    def deviations(self, states: Samples) -> Samples:
        return self._given(jnp.sqrt(self.noise.variance(self._unitless(states))))

    def working(self, runs: Aligned, states: Samples, learned: Array) -> tuple[Samples, Samples]:
        """Residuals, and the factors that whiten them.

        Until the noise is `learned`, these depend on the data alone, so that a species which fits
        badly is not given up as noisy.
        """
        residuals = _residuals(runs, states)
        shaped, variances = self.noise.working(
            self._unitless(states), self._unitless(residuals), jnp.array(True)
        )
        plain = jnp.sqrt(_FIRST_LEVEL / 2) * jnp.hypot(runs.peaks, self.scale[None])[:, None]
        deviations = jnp.where(learned, self._given(jnp.sqrt(variances)), plain)
        return jnp.where(learned, self._given(shaped), residuals), runs.measured / deviations

    def updated(self, runs: Aligned, states: Samples, freedom: Samples) -> "Weights":
        """`freedom` is the share of each measurement's variance that its residual keeps."""
        noise = self.noise.updated(
            self._unitless(states),
            self._unitless(_residuals(runs, states)),
            freedom.swapaxes(0, 1),
            runs.measured.swapaxes(0, 1),
            thin=False,
        )
        counts, logs = freedom.sum(axis=(0, 1), where=runs.measured), jnp.log(noise.level)
        trust = counts / (counts + POOLED_SAMPLES)
        common = divide(jnp.sum(trust * logs), trust.sum())
        level = jnp.exp(jnp.maximum(logs, common + trust * (logs - common)))
        return self._replace(noise=noise._replace(level=level))

    def scores(self, runs: Aligned, states: Samples) -> Samples:
        """The residuals in standard deviations."""
        return _residuals(runs, states) / self.deviations(states)

    def deviance(self, runs: Aligned, states: Samples) -> Float[Array, ""]:
        """-2 log(likelihood) up to a constant, with heavy tails so that no outlier decides it."""
        misfit = 30 * jnp.log1p(self.scores(runs, states) ** 2 / 30)
        spread = 2 * jnp.log(self.deviations(states) / self.scale[None, None])
        return jnp.sum(misfit + spread, where=runs.measured)

    def _unitless(self, values: Samples) -> Float[Array, "samples runs species"]:
        return (values / self.scale[None, None]).swapaxes(0, 1)

    def _given(self, values: Float[Array, "samples runs species"]) -> Samples:
        return values.swapaxes(0, 1) * self.scale[None, None]


def _residuals(runs: Aligned, states: Samples) -> Samples:
    return jnp.where(runs.measured, runs.values - states, 0)
