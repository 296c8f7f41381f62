"""The measurements, free of units and in an order that depends on their contents alone."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.preparation import Findings, bridge_gaps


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

    @property
    def thin(self) -> bool:
        _, runs, species = self.values.shape
        return runs < species

    @property
    def held_out(self) -> Bool[Array, "runs"]:
        """Every fifth run, evenly spread over their sizes."""
        runs = self.gaps.shape[1]
        return (jnp.arange(runs) % 5 == 2) & (runs >= 5)


def observe(data: Trajectories, findings: Findings) -> Observations:
    times = data.run_times
    times = (times - times[:, :1]).astype(data.values.dtype)
    gaps, sampled = jnp.nan_to_num(jnp.diff(times)), ~jnp.isnan(times)
    tick = jnp.nan_to_num(jnp.nanquantile(jnp.where(gaps > 0, gaps, jnp.nan), 0.1), nan=1)

    values = jnp.where(findings.flat[None, None], 1, data.values)
    values = jnp.where(sampled[..., None], values, jnp.nan)
    scale = jnp.nanmean(jnp.nanmax(jnp.abs(values), axis=1), axis=0)
    values = values / scale[None, None]
    guess = bridge_gaps(times, values)
    for axes in 1, (0, 1):
        guess = jnp.where(jnp.isnan(guess), jnp.nanmean(values, axes, keepdims=True), guess)

    runs = jnp.argsort(jnp.nanmean(values**2, axis=(1, 2)))
    species = jnp.argsort(jnp.nanstd(values, axis=(0, 1)))
    return Observations(
        values=guess[runs][..., species].swapaxes(0, 1),
        measured=~jnp.isnan(values)[runs][..., species].swapaxes(0, 1),
        gaps=gaps[runs].T / tick,
        sampled=sampled[runs].T,
        flat=findings.flat[species],
        signed=findings.signed[species],
        frame=Frame(runs, species, scale[species], tick),
    )
