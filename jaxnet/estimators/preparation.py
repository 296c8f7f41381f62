"""Make measurements fit to integrate, and find the species that carry no usable signal."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import divide
from jaxnet.core.derivatives import where_known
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
    inputs: Bool[Array, "species"] | None = None

    def after_fit(self, links: Array, usable: Bool[Array, "steps runs"]) -> "Findings":
        """For a method that takes gaps as they are, and tries to explain every species."""
        return self._replace(
            trendless=self.trendless & ~links.any(axis=1),
            unusable=None,
            steps=usable.sum(),
            runs=usable.any(axis=0).sum(),
        )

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
    imposed: Bool[Array, "runs species"]
    drift: Float[Array, "runs samples species"]  # the change so far in perturbed steps

    def with_edges(self, is_input: Bool[np.ndarray, "species"]) -> "Prepared":
        """With the zero-length steps of `edges`, at which the inputs jump."""
        ended = jnp.arange(2 * self.steps.shape[1] - 1) % 2 == 1
        return self._replace(
            values=edges(self.values, is_input[None, None], axis=1),
            usable=edges(self.usable, False, axis=1),
            steps=edges(self.steps, False, axis=1) * ended[None],
            drift=edges(self.drift, False, axis=1),
        )


def edges(values: Array, held: Any, axis: int) -> Array:
    """Before each sample but the first, a twin at its time in which the `held` have not moved."""
    places = np.arange(1, 2 * values.shape[axis])
    return jnp.where(
        held, jnp.take(values, (places - 1) // 2, axis), jnp.take(values, places // 2, axis)
    )


def prepare(data: Trajectories) -> Prepared:
    times = data.run_times
    times = (times - times[:, :1]).astype(data.values.dtype)
    values = jnp.where(jnp.isnan(times)[..., None], jnp.nan, data.levels)
    low, high = jnp.nanmin(values, axis=(0, 1)), jnp.nanmax(values, axis=(0, 1))
    flat = ~(high - low > 4 * jnp.finfo(values.dtype).eps * jnp.abs(high))
    scale = jnp.where(flat, 1, jnp.nanmean(jnp.abs(values), axis=(0, 1)))
    values = jnp.where(flat[None, None], 1, values)

    relative = values / scale[None, None]
    order = jnp.argsort(jnp.nanmean(relative, axis=(1, 2)))
    times, sampled = times[order], ~jnp.isnan(times[order])
    filled = bridge_gaps(times, pool_replicates(times, values[order]))
    usable = sampled & ~jnp.isnan(filled).any(axis=2)
    steps = jnp.pad(jnp.where(usable[:, :-1] & usable[:, 1:], jnp.diff(times), 0), ((0, 0), (1, 0)))
    pushed = jnp.pad(data.pushed[order] > 0, ((0, 0), (1, 0))) & (steps > 0)
    steps = jnp.where(pushed, 0, steps)
    centred = jnp.abs(jnp.nanmean(relative, axis=(0, 1))) < 0.02
    findings = Findings(
        flat=flat,
        trendless=~flat & ~data.is_input & _trendless(relative),
        signed=~flat & ((-low > jnp.abs(high) / 2) | centred),
        missing=jnp.sum(jnp.isnan(values[order]) & sampled[..., None]),
        unusable=jnp.sum(sampled & ~usable),
        steps=jnp.sum(steps > 0),
        runs=jnp.sum(jnp.any(steps > 0, axis=1)),
        inputs=jnp.asarray(data.is_input),
    )
    filled = jnp.where(usable[..., None], filled, scale[None, None])
    drift = jnp.cumsum(jnp.diff(filled, axis=1, prepend=0) * pushed[..., None], axis=1)
    return Prepared(filled, usable, steps, scale, findings, data.imposed[order], drift)


def pool_replicates(times: Array, values: Array) -> Array:
    """Samples at one time all get their mean."""
    moment = jnp.cumsum(jnp.diff(times, prepend=jnp.nan).ravel() != 0) - 1
    rows = values.reshape(len(moment), -1)
    sums, counts = (
        jax.ops.segment_sum(part, moment, len(moment), indices_are_sorted=True)
        for part in (jnp.where(jnp.isnan(rows), 0, rows), (~jnp.isnan(rows)).astype(rows.dtype))
    )
    return (sums / counts)[moment].reshape(values.shape)


def neighbours(values: Array) -> tuple[Array, Array]:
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
        for index in neighbours(values)
    )
    return where_known(
        lambda t, t0, t1, x0, x1: x0 + divide(t - t0, t1 - t0) * (x1 - x0),
        *(times[..., None], t0, t1, x0, x1),
    )


def _trendless(values: Array) -> Bool[Array, "species"]:
    """Von Neumann's test, pooled over runs: is a series smoother than white noise about a level?

    For white noise, the squares about each run's mean sum to half the squared successive
    differences, give or take sqrt(n - 2) variances. Runs of two samples cannot tell.
    """
    earlier = jnp.take_along_axis(values, neighbours(values)[0], axis=1)[:, :-1]
    roughness = jnp.nansum((values[:, 1:] - earlier) ** 2, axis=(0, 1)) / 2
    spread = jnp.nansum((values - jnp.nanmean(values, axis=1, keepdims=True)) ** 2, axis=(0, 1))
    counts = jnp.sum(~jnp.isnan(values), axis=1, dtype=values.dtype)
    steps, freedom = (jnp.maximum(counts - lost, 0).sum(axis=0) for lost in (1, 2))
    evidence = jnp.log(divide(spread, roughness)) * steps
    return (freedom > 0) & ~(evidence > _SIGNIFICANCE * jnp.sqrt(freedom))
