"""The fitted model, run under the conditions of the data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnet.core.errors import require, shortlist
from jaxnet.core.experiment import held
from jaxnet.core.status import Status
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.fit import Fit
from jaxnet.kinetics.simulation import Integrator, simulate

_POINTS = 200  # per stretch, besides the samples
# Enough for a picture, and a model that runs away is given up soon.
_SOLVER = Integrator(rtol=1e-4, max_steps=1024)


class Stretch(NamedTuple):
    """One simulation. Its values are NaN from where it failed."""

    run: int
    times: np.ndarray
    values: np.ndarray
    failed: bool


def predict(
    data: Trajectories, fit: Fit, runs: Sequence[int], from_data: bool = False
) -> list[Stretch]:
    """Each run from its first sample, and again from the end of its perturbation, if any.

    The equations do not hold the push, so they cannot say where it leaves the run.
    """
    require(
        data.names == fit.species,
        f"The data's species ({shortlist(data.names)}) must be the fit's, in its order "
        f"({shortlist(fit.species)}).",
    )
    model, times = fit.model, np.asarray(data.run_times)
    spans = [(run, *span) for run in runs for span in _spans(data, run)]
    owners, firsts, lasts = np.array(spans).T
    clocks = times[owners]
    begin, end = times[owners, firsts], times[owners, lasts]
    # The samples are on the grid, since inputs change there.
    samples = np.fmin(clocks, end[:, None]).clip(begin[:, None])
    grid = np.sort(np.hstack([np.linspace(begin, end, _POINTS, axis=1), samples]))
    latest = np.array([np.searchsorted(*pair, "right") for pair in zip(clocks, grid, strict=True)])
    levels = np.asarray(data.levels)
    result = simulate(
        model,
        _states(data, None if from_data else getattr(fit, "denoised", None))[owners, firsts],
        grid,
        _SOLVER,
        inputs={
            name: levels[owners[:, None], latest - 1, data.names.index(name)]
            for name in data.inputs
        },
        clamped=None if data.clamped is None else data.clamped[owners],
        throw=False,
    )
    failed = np.asarray(result.status != Status.OK).tolist()
    return list(map(Stretch, owners.tolist(), grid, np.asarray(result.values), failed))


def _spans(data: Trajectories, run: int) -> list[tuple[int, int]]:
    """The first and last sample of each stretch."""
    last = np.count_nonzero(~np.isnan(data.run_times[run])) - 1
    pushed = np.flatnonzero(data.pushed[run])
    if len(pushed) and (release := int(pushed[-1]) + 1) < last:
        return [(0, release), (release, int(last))]
    return [(0, int(last))]


def _states(data: Trajectories, denoised: Trajectories | None) -> np.ndarray:
    """A state to start from at every sample, with no gaps."""
    states = np.asarray(data.levels)
    if denoised is not None and np.array_equal(denoised.run_times, data.run_times, equal_nan=True):
        fitted = np.asarray(denoised.values)
        states = np.where(np.asarray(data.imposed)[:, None] | np.isnan(fitted), states, fitted)
    # A species that a run never measured starts at its mean, or at zero if no run did.
    typical = np.ma.masked_invalid(states).mean(axis=(0, 1)).filled(0).astype(states.dtype)
    states = np.asarray(held(states))  # pyright: ignore[reportArgumentType]
    return np.where(np.isnan(states), typical, states)
