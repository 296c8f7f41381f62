"""Make measurements fit to integrate, and find the species that carry no usable signal."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import divide
from jaxnet.core.errors import shortlist
from jaxnet.core.trajectories import Trajectories

_SIGNIFICANCE = 3.0  # standard errors


class Findings(NamedTuple):
    """What a user should know about the data."""

    flat: Bool[Array, "species"]  # one value throughout, or none
    trendless: Bool[Array, "species"]  # within runs, no different from white noise
    signed: Bool[Array, "species"]  # negative by more than noise on a concentration explains
    missing: Int[Array, ""]  # values
    unusable: Int[Array, ""] | None  # samples; None for a method that takes gaps as they are
    steps: Int[Array, ""]  # usable ones, of positive length
    runs: Int[Array, ""]  # with such a step
    undefined: Bool[Array, "terms"] | None = None  # infinite or NaN somewhere on the data

    def notes(self, species: Sequence[str]) -> list[str]:
        remarks = {
            "Constant or never measured, so left out": self.flat,
            "No trend that these samples can tell from noise, so no drivers named": self.trendless,
            "Not concentrations, so given no saturating or fractional terms": self.signed,
        }
        notes = [
            f"{remark}: {shortlist(list(compress(species, flags.tolist())))}."
            for remark, flags in remarks.items()
            if flags.any()
        ]
        if self.missing and self.unusable is None:
            notes.append(f"Missing values: {self.missing}. The fit used all the others.")
        elif self.missing:
            notes.append(
                f"Missing values: {self.missing}. Gaps were bridged by straight lines, and "
                f"{self.unusable} samples at the ends of runs, where they cannot be, were left out."
            )
        return notes


class Prepared(NamedTuple):
    """Gap-free runs, in an order that depends on their contents alone."""

    values: Float[Array, "runs samples species"]
    usable: Bool[Array, "runs samples"]  # every species is measured there, or on both sides
    steps: Float[Array, "runs samples"]  # the time since the usable sample before, or 0
    scale: Float[Array, "species"]  # the mean magnitude
    findings: Findings


def prepare(data: Trajectories) -> Prepared:
    times = data.run_times
    times = (times - times[:, :1]).astype(data.values.dtype)
    values = jnp.where(jnp.isnan(times)[..., None], jnp.nan, data.values)
    low, high = jnp.nanmin(values, axis=(0, 1)), jnp.nanmax(values, axis=(0, 1))
    flat = ~(high - low > 4 * jnp.finfo(values.dtype).eps * jnp.abs(high))
    scale = jnp.where(flat, 1, jnp.nanmean(jnp.abs(values), axis=(0, 1)))
    values = jnp.where(flat[None, None], 1, values)

    relative = values / scale[None, None]
    order = jnp.argsort(jnp.nanmean(relative, axis=(1, 2)))
    times, sampled = times[order], ~jnp.isnan(times[order])
    filled = bridge_gaps(times, _pool_replicates(times, values[order]))
    usable = sampled & ~jnp.isnan(filled).any(axis=2)
    steps = jnp.pad(jnp.where(usable[:, :-1] & usable[:, 1:], jnp.diff(times), 0), ((0, 0), (1, 0)))
    findings = Findings(
        flat=flat,
        trendless=~flat & _trendless(relative),
        signed=~flat & (-low > jnp.abs(high) / 2),
        missing=jnp.sum(jnp.isnan(values[order]) & sampled[..., None]),
        unusable=jnp.sum(sampled & ~usable),
        steps=jnp.sum(steps > 0),
        runs=jnp.sum(jnp.any(steps > 0, axis=1)),
    )
    filled = jnp.where(usable[..., None], filled, scale[None, None])
    return Prepared(filled, usable, steps, scale, findings)


def _pool_replicates(times: Array, values: Array) -> Array:
    """Samples at one time all get their mean."""
    moment = jnp.cumsum(jnp.diff(times, prepend=jnp.nan).ravel() != 0) - 1
    rows = values.reshape(len(moment), -1)
    sums, counts = (
        jax.ops.segment_sum(part, moment, len(moment), indices_are_sorted=True)
        for part in (jnp.where(jnp.isnan(rows), 0, rows), (~jnp.isnan(rows)).astype(rows.dtype))
    )
    return (sums / counts)[moment].reshape(values.shape)


def _neighbours(values: Array) -> tuple[Array, Array]:
    """The index of the nearest measurement at or before each sample, and at or after it.

    Where there is none it is the run's first or last sample, which is then NaN.
    """
    index, measured = jnp.arange(values.shape[1])[None, :, None], ~jnp.isnan(values)
    before = jax.lax.cummax(jnp.where(measured, index, 0), axis=1)
    after = jax.lax.cummin(jnp.where(measured, index, values.shape[1] - 1), axis=1, reverse=True)
    return before, after


def bridge_gaps(times: Array, values: Array) -> Array:
    """Bridge gaps by straight lines. Nothing is extrapolated."""
    (t0, x0), (t1, x1) = (
        [jnp.take_along_axis(array, index, axis=1) for array in (times[..., None], values)]
        for index in _neighbours(values)
    )
    return x0 + divide(times[..., None] - t0, t1 - t0) * (x1 - x0)


def _trendless(values: Array) -> Bool[Array, "species"]:
    """Von Neumann's test, pooled over runs: is a series smoother than white noise about a level?

    For white noise, the squares about each run's mean sum to half the squared successive
    differences, give or take sqrt(n - 2) variances. Runs of two samples cannot tell.
    """
    earlier = jnp.take_along_axis(values, _neighbours(values)[0], axis=1)[:, :-1]
    roughness = jnp.nansum((values[:, 1:] - earlier) ** 2, axis=(0, 1)) / 2
    spread = jnp.nansum((values - jnp.nanmean(values, axis=1, keepdims=True)) ** 2, axis=(0, 1))
    counts = jnp.sum(~jnp.isnan(values), axis=1, dtype=values.dtype)
    steps, freedom = (jnp.maximum(counts - lost, 0).sum(axis=0) for lost in (1, 2))
    evidence = jnp.log(divide(spread, roughness)) * steps
    return (freedom > 0) & ~(evidence > _SIGNIFICANCE * jnp.sqrt(freedom))
