"""What the experimenter did to the runs, checked and put into arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import as_floats, is_traced
from jaxnet.core.errors import InputError, require
from jaxnet.core.names import places_of


def is_ragged(runs: Any) -> bool:
    """Whether this is a list of series that differ in length."""
    listed = isinstance(runs, list | tuple) and all(hasattr(run, "__len__") for run in runs)
    return listed and len(set(map(len, runs))) > 1 and np.ndim(runs[0]) == 1


def padded(runs: Sequence[Any], name: str, lengths: Sequence[int]) -> Any:
    """One array, in which NaN pads each run after its length."""
    require(len(runs) == len(lengths), f"{name} has {len(runs)} runs, but times {len(lengths)}.")
    for number, (run, length) in enumerate(zip(runs, lengths, strict=True)):
        require(
            len(run) == length,
            f"{name} has {len(run)} samples in run {number} (counting from 0), which has "
            f"{length} times.",
        )
    xp = jnp if is_traced(runs) else np
    headings = {tuple(run.columns) for run in runs if hasattr(run, "columns")}
    require(len(headings) < 2, f"The runs of {name} differ in their columns, or in their order.")
    arrays = [jnp.asarray(run) * 1.0 if xp is jnp else _as_numbers(run, name) for run in runs]
    return [
        xp.concatenate([run, xp.full_like(run, np.nan, shape=(max(lengths) - n, *run.shape[1:]))])
        for run, n in zip(arrays, lengths, strict=True)
    ]


def _as_numbers(run: Any, name: str) -> np.ndarray:
    try:
        return np.ma.filled(np.ma.asarray(run, getattr(run, "dtype", float)) * 1.0, np.nan)
    except (TypeError, ValueError):
        raise InputError(
            f"Each run of {name} must be an array of numbers, with NaN for gaps."
        ) from None


def as_input(given: Any, name: str, times: Float[Array, "runs samples"]) -> Array:
    """(runs, samples), from that, from one series for all runs, or from a list of series."""
    name = f"The input {name}"
    listed = isinstance(given, list | tuple) and len(given) and np.ndim(given[0]) == 1
    if listed and not is_traced(times):
        given = padded(given, name, np.sum(~np.isnan(times), axis=1).tolist())
    series = as_floats(given, name)
    require(
        series.shape in (times.shape, times.shape[1:]),
        f"{name} must have shape {times.shape[1:]} or {times.shape}, not {series.shape}.",
    )
    return jnp.broadcast_to(series, times.shape)


def _as_mask(given: Any, what: str, names: Sequence[str], runs: int) -> Bool[Array, "runs species"]:
    """From such a mask, or from a mapping of each species to its runs."""
    if not isinstance(given, Mapping):
        require(
            np.shape(given) == (runs, len(names)),
            f"{what} must map species to runs, like {{'A': [0, 3]}}, or have shape "
            f"{runs, len(names)}, not {np.shape(given)}.",
        )
        return as_floats(given, what) > 0
    mask = np.zeros((runs, len(names)), bool)
    for place, (name, chosen) in zip(places_of(given, names, what), given.items(), strict=True):
        chosen = np.atleast_1d(chosen)
        require(
            not chosen.size or (chosen.dtype.kind in "iu" and np.isin(chosen, range(runs)).all()),
            f"{what}: the runs of {name} must be numbers from 0 to {runs - 1}, not {chosen}.",
        )
        mask[chosen.astype(int), place] = True
    return jnp.asarray(mask)


def as_clamps(
    clamped: Any, knocked_out: Any, names: Sequence[str], runs: int
) -> tuple[Bool[Array, "runs species"] | None, Bool[Array, "runs species"] | None]:
    """Where species are held, knock-outs included, and where they are knocked out."""
    fixed = None if clamped is None else _as_mask(clamped, "clamped", names, runs)
    if knocked_out is None:
        return fixed, None
    absent = _as_mask(knocked_out, "knocked_out", names, runs)
    return absent if fixed is None else fixed | absent, absent


def as_windows(given: Any, given_times: Any, times: Float[Array, "runs samples"]) -> Array:
    """Each run's start and end, on the clock of `times`, which may count from the run's first."""
    windows = as_floats(given, "perturbed")
    require(
        windows.shape in ((2,), (len(times), 2)),
        f"perturbed must be (start, end), or such a pair for each of {len(times)} runs.",
    )
    if is_traced(windows, times):
        return jnp.broadcast_to(windows, (len(times), 2)).astype(times.dtype)
    exact, clock = np.atleast_2d(np.asarray(given, float), np.asarray(given_times, float))
    start, end = exact[:, :1], exact[:, 1:]
    require(not (start >= end).any(), "A perturbation must start before it ends.")
    require(
        ((start < clock[:, 1:]) & (end > clock[:, :-1])).any(),
        f"The perturbation lies outside the times, {np.nanmin(clock):g} to {np.nanmax(clock):g}.",
    )
    return jnp.asarray(exact - clock[:, :1] + np.asarray(times[:, :1], float), times.dtype)


def held(series: Float[Array, "runs samples *rest"]) -> Array:
    """Each gap takes the value before it, or at a run's start the first that is given."""
    given = ~jnp.isnan(series)
    index = jax.lax.broadcasted_iota(jnp.int32, series.shape, 1)
    first = jnp.argmax(given, axis=1, keepdims=True).astype(jnp.int32)
    return jnp.take_along_axis(series, jax.lax.cummax(jnp.where(given, index, first), 1), axis=1)
