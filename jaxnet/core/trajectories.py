"""Time series of several species over several runs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import as_floats, divide, is_traced
from jaxnet.core.errors import InputError, counted, require, shortlist
from jaxnet.core.experiment import as_clamps, as_input, as_windows, held, is_ragged, padded
from jaxnet.core.names import distinct, places_of
from jaxnet.core.summary import of_species, summary


class Trajectories(eqx.Module):
    """Measurements over time, and what was done to the runs. NaN means not measured.

    Attributes:
        times: (samples,) if all runs share them, else (runs, samples). They never fall within a
            run. A run that is shorter than the others ends in NaN times. Times too large for
            float32 to resolve, such as seconds since 1970, are counted from each run's first.
        values: (runs, samples, species). A single run may be given as (samples, species), and
            runs of unequal length as lists of times and of values.
        names: The species; `x1`, `x2`, ... if not given.
        inputs: The species that the experimenter sets, such as an inducer. They can drive others,
            and nothing drives them. Each value is exact, and holds until the next one given.
        clamped: Whether a species was held at one level throughout a run, or None.
        perturbed: When each run was pushed at targets that are not known, or None.
    """

    times: Float[Array, "*runs samples"]
    values: Float[Array, "runs samples species"]
    names: tuple[str, ...] = eqx.field(static=True)
    inputs: tuple[str, ...] = eqx.field(static=True)
    clamped: Bool[Array, "runs species"] | None
    perturbed: Float[Array, "runs 2"] | None

    def __init__(
        self,
        times: Any,
        values: Any,
        names: Sequence[str] | None = None,
        *,
        inputs: Sequence[str] | Mapping[str, Any] = (),
        clamped: Any = None,
        knocked_out: Any = None,
        perturbed: Any = None,
    ) -> None:
        """
        Args:
            inputs: Some of the names, or further ones with their values: {"IPTG": series}.
            clamped: Each species with its runs, {"A": [0, 3]}, or a mask (runs, species).
            knocked_out: Likewise. These are clamped at zero, whatever was measured.
            perturbed: (start, end), or one such pair per run, with NaN for a run left alone.
        """
        if is_ragged(times):
            lengths = list(map(len, times))
            times, values = padded(times, "times", lengths), padded(values, "values", lengths)
            require(np.ndim(values[0]) == 2, "Each run of values must be (samples, species).")
        self.times = as_times(times)
        values, names = _measurements(values, names, self.times.shape)
        run_times = jnp.broadcast_to(self.times, values.shape[:-1])
        if isinstance(inputs, Mapping) and inputs:
            series = [as_input(given, name, run_times)[..., None] for name, given in inputs.items()]
            values = jnp.concatenate([values, *series], axis=-1, dtype=values.dtype)
            names = as_names([*names, *inputs])
        self.inputs = tuple(names[i] for i in sorted(set(places_of(inputs, names, "inputs"))))
        require(len(self.inputs) < len(names), "Every species is an input; nothing is left to fit.")

        fixed, absent = as_clamps(clamped, knocked_out, names, len(values))
        if absent is not None:
            values = jnp.where(absent[:, None] & ~jnp.isnan(run_times)[..., None], 0, values)
        self.values, self.names, self.clamped = values, names, fixed
        self.perturbed = None if perturbed is None else as_windows(perturbed, times, run_times)
        self._check_values()

    @property
    def run_times(self) -> Float[Array, "runs samples"]:
        """The times with a row per run, even if all runs share them."""
        return jnp.broadcast_to(self.times, self.values.shape[:-1])

    @property
    def is_input(self) -> Bool[np.ndarray, "species"]:
        """Which species are `inputs`."""
        return np.isin(self.names, self.inputs)

    @property
    def imposed(self) -> Bool[Array, "runs species"]:
        """Where the experimenter, not its equation, sets a species."""
        inputs = jnp.broadcast_to(self.is_input, (len(self.values), len(self.names)))
        return inputs if self.clamped is None else inputs | self.clamped

    @property
    def levels(self) -> Float[Array, "runs samples species"]:
        """The values, with each input held over its gaps and each clamp at its mean."""
        values = self.values
        if self.clamped is not None:
            values = jnp.where(self.clamped[:, None], jnp.nanmean(values, 1, keepdims=True), values)
        return jnp.where(self.is_input[None, None], held(values), values) if self.inputs else values

    @property
    def pushed(self) -> Float[Array, "runs steps"]:
        """The share of each step, from one sample to the next, that a perturbation covers."""
        times = self.run_times
        if self.perturbed is None:
            return jnp.zeros_like(times[:, 1:], self.values.dtype)
        inside = jnp.diff(jnp.clip(times, self.perturbed[:, :1], self.perturbed[:, 1:]))
        return jnp.nan_to_num(divide(inside, jnp.diff(times))).astype(self.values.dtype)

    @property
    def faulty(self) -> Bool[Array, ""]:
        """Whether traced data has a fault that an eager call would have refused."""
        return jnp.isinf(self.values).any() | faulty_times(self.times).any()

    def with_values(self, values: Float[Array, "runs samples species"]) -> "Trajectories":
        """Plain trajectories of the same experiment."""
        plain = object.__new__(Trajectories)
        for field in dataclasses.fields(Trajectories):
            object.__setattr__(plain, field.name, getattr(self, field.name))
        return eqx.tree_at(lambda data: data.values, plain, values)

    def __repr__(self) -> str:
        title = of_species(type(self).__name__, self.names)

        def words() -> str:
            runs, samples, _ = self.values.shape
            inputs = f". Inputs: {shortlist(self.inputs)}" if self.inputs else ""
            return f"{title}: {counted(runs, 'run')} of {counted(samples, 'sample')}{inputs}"

        return summary(title, self.values, 3, words)

    def _check_values(self) -> None:
        if is_traced(self.values, self.clamped):
            return
        values = np.asarray(self.values)
        if (infinite := np.isinf(values)).any():
            run, sample, species = np.argwhere(infinite)[0]
            raise InputError(
                f"{self.names[species]} is infinite in run {run}, sample {sample} (counting from "
                "0). Use NaN for a value that was not measured."
            )
        imposed = self.is_input | (False if self.clamped is None else np.asarray(self.clamped))
        if imposed.any() and (unknown := imposed & np.isnan(values).all(axis=1)).any():
            run, species = np.argwhere(unknown)[0]
            raise InputError(
                f"{self.names[species]} is an input or clamped, but has no value in run {run} "
                "(counting from 0)."
            )


def require_trajectories(data: Any) -> None:
    require(isinstance(data, Trajectories), "data must be jaxnet.Trajectories(times, values).")


def _measurements(
    values: Any, names: Sequence[str] | None, times: tuple[int, ...]
) -> tuple[Array, tuple[str, ...]]:
    values = as_floats(values, "values")
    require(
        values.ndim in (2, 3) and values.size,
        f"values must have shape (runs, samples, species), none of them 0, not {values.shape}.",
    )
    values = values if values.ndim == 3 else values[None]
    runs, samples, count = values.shape
    require(
        times in ((samples,), (runs, samples)),
        f"values has {runs} runs of {samples} samples of {count} species, so times must have "
        f"shape ({samples},) or ({runs}, {samples}), not {times}.",
    )
    names = as_names([f"x{i + 1}" for i in range(count)] if names is None else names)
    require(len(names) == count, f"{len(names)} names for {count} species.")
    return values, names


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
