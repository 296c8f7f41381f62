"""The measurements, free of units and in an order that depends on their contents alone."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.derivatives import where_known
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.preparation import Findings, bridge_gaps, edges
from jaxnet.estimators.prior import LogWeights


class Frame(NamedTuple):
    """The way back to the data's order and units."""

    runs: Int[Array, "runs"]
    species: Int[Array, "species"]
    scale: Float[Array, "species"]  # a run's typical peak
    tick: Float[Array, ""]  # a short step between samples


class Observations(NamedTuple):
    values: Float[Array, "samples runs species"]  # a guess where not measured
    measured: Bool[Array, "samples runs species"]
    gaps: Float[Array, "intervals runs"]  # 0 between replicates, and after a run's end
    sampled: Bool[Array, "samples runs"]  # false after a run's end
    flat: Bool[Array, "species"]
    signed: Bool[Array, "species"]
    frame: Frame
    imposed: Bool[Array, "runs species"] | None  # exact in `values`, and not counted as measured
    pushed: Float[Array, "intervals runs"] | None  # the share that a perturbation covers
    prior: LogWeights | None
    inputs: Bool[Array, "species"] | None

    @property
    def thin(self) -> bool:
        _, runs, species = self.values.shape
        return runs < species

    @property
    def held_out(self) -> Bool[Array, "runs"]:
        """Every fifth run, evenly spread over their sizes."""
        runs = self.gaps.shape[1]
        return (jnp.arange(runs) % 5 == 2) & (runs >= 5)

    @property
    def ruled(self) -> Bool[Array, "intervals runs species"]:
        """Where a species follows its equation, and nothing else."""
        ruled = jnp.ones_like(self.measured[1:])
        if self.imposed is not None:
            ruled &= ~self.imposed[None]
        return ruled if self.pushed is None else ruled & (self.pushed == 0)[..., None]

    def with_edges(self) -> "Observations":
        """With the zero-length steps of `edges`, at which the inputs jump. Twins are unmeasured."""
        assert self.imposed is not None
        real = jnp.arange(2 * len(self.values) - 1) % 2 == 0

        def by_interval(values: Array) -> Array:
            return jnp.repeat(values, 2, axis=0) * real[:-1, None]

        return self._replace(
            values=edges(self.values, self.imposed[None], axis=0),
            measured=edges(self.measured, False, axis=0) & real[:, None, None],
            gaps=by_interval(self.gaps),
            sampled=edges(self.sampled, False, axis=0),
            pushed=None if self.pushed is None else by_interval(self.pushed),
        )


def observe(data: Trajectories, findings: Findings, prior: LogWeights | None) -> Observations:
    times = data.run_times
    times = (times - times[:, :1]).astype(data.values.dtype)
    gaps, sampled = jnp.nan_to_num(jnp.diff(times)), ~jnp.isnan(times)
    tick = jnp.nan_to_num(jnp.nanquantile(jnp.where(gaps > 0, gaps, jnp.nan), 0.1), nan=1)

    values = jnp.where(findings.flat[None, None], 1, data.levels)
    values = jnp.where(sampled[..., None], values, jnp.nan)
    scale = jnp.nanmean(jnp.nanmax(jnp.abs(values), axis=1), axis=0)
    values = where_known(jnp.divide, values, scale[None, None])
    guess = bridge_gaps(times, values)
    for axes in 1, (0, 1):
        guess = jnp.where(jnp.isnan(guess), jnp.nanmean(values, axes, keepdims=True), guess)

    runs = jnp.argsort(jnp.nanmean(values**2, axis=(1, 2)))
    species = jnp.argsort(jnp.nanstd(values, axis=(0, 1)))
    measured, imposed = ~jnp.isnan(values) & ~data.imposed[:, None], data.imposed[runs][:, species]
    if data.inputs:
        unknown = jnp.zeros((len(species),) * 2, values.dtype)
        prior = jnp.where(data.is_input[:, None], -jnp.inf, unknown if prior is None else prior)
    return Observations(
        values=guess[runs][..., species].swapaxes(0, 1),
        measured=measured[runs][..., species].swapaxes(0, 1),
        gaps=gaps[runs].T / tick,
        sampled=sampled[runs].T,
        flat=findings.flat[species],
        signed=findings.signed[species],
        frame=Frame(runs, species, scale[species], tick),
        imposed=imposed if data.inputs or data.clamped is not None else None,
        pushed=None if data.perturbed is None else data.pushed[runs].T,
        inputs=jnp.asarray(data.is_input)[species] if data.inputs else None,
        prior=None if prior is None else prior[species][:, species],
    )
