"""Time series of several species over several runs."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import as_floats, is_traced
from jaxnet.core.errors import InputError, require
from jaxnet.core.names import distinct


class Trajectories(eqx.Module):
    """Measurements over time. NaN means not measured.

    Attributes:
        times: (samples,) if all runs share them, else (runs, samples). They never fall within a
            run. A run that is shorter than the others ends in NaN times. Times too large for
            float32 to resolve, such as seconds since 1970, are counted from each run's first.
        values: (runs, samples, species). A single run may be given as (samples, species).
        names: The species; `x1`, `x2`, ... if not given.
    """

    times: Float[Array, "*runs samples"]
    values: Float[Array, "runs samples species"]
    names: tuple[str, ...] = eqx.field(static=True)

    def __init__(self, times: Any, values: Any, names: Sequence[str] | None = None) -> None:
        values = as_floats(values, "values")
        require(
            values.ndim in (2, 3) and values.size,
            f"values must have shape (runs, samples, species), none of them 0, not {values.shape}.",
        )
        self.values = values if values.ndim == 3 else values[None]
        runs, samples, count = self.values.shape
        self.times = as_times(times)
        require(
            self.times.shape in ((samples,), (runs, samples)),
            f"values has {runs} runs of {samples} samples of {count} species, so times must have "
            f"shape ({samples},) or ({runs}, {samples}), not {self.times.shape}.",
        )
        self.names = as_names([f"x{i + 1}" for i in range(count)] if names is None else names)
        require(len(self.names) == count, f"{len(self.names)} names for {count} species.")
        if not is_traced(self.values) and (infinite := np.isinf(np.asarray(self.values))).any():
            run, sample, species = np.argwhere(infinite)[0]
            raise InputError(
                f"{self.names[species]} is infinite in run {run}, sample {sample} (counting from "
                "0). Use NaN for a value that was not measured."
            )

    @property
    def run_times(self) -> Float[Array, "runs samples"]:
        return jnp.broadcast_to(self.times, self.values.shape[:-1])


def as_names(names: Sequence[str]) -> tuple[str, ...]:
    require(not isinstance(names, str), f"Species names must be a list, not the string {names!r}.")
    return distinct(tuple(map(str, names)), "Species names")


def as_times(given: Any) -> Float[Array, "*runs samples"]:
    times = as_floats(given, "times")
    require(
        times.ndim in (1, 2) and times.size,
        f"times must have shape (samples,) or (runs, samples), not {times.shape}.",
    )
    if is_traced(times):
        return times
    exact = np.atleast_2d(np.asarray(given, dtype=float))
    steps, missing = np.diff(exact), np.isnan(exact)
    require(not np.isinf(exact).any(), "times must be finite.")
    require(
        not missing[:, 0].any() and not (missing[:, :-1] & ~missing[:, 1:]).any(),
        "NaN times may only pad the end of a run.",
    )
    if (steps < 0).any():
        run, sample = np.argwhere(steps < 0)[0]
        before, after = exact[run, sample : sample + 2]
        raise InputError(f"times fall from {before:g} to {after:g} in run {run}; sort them.")
    # Seconds since 1970 would lose their steps in float32, and only the steps matter.
    if (np.abs(np.diff(np.atleast_2d(np.asarray(times))) - steps) > 1e-3 * steps).any():
        return jnp.asarray((exact - exact[:, :1]).reshape(times.shape), times.dtype)
    return times


def faulty_times(times: Float[Array, "*runs samples"]) -> Bool[Array, "*runs"]:
    """Runs whose times fall or are infinite, which `as_times` cannot refuse under tracing."""
    return (jnp.diff(times) < 0).any(axis=-1) | jnp.isinf(times).any(axis=-1)
