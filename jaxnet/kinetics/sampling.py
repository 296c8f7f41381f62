"""A time window and random starts that suit a model, judged from one trial run."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnet.core.arrays import require_positive
from jaxnet.core.errors import InputError, require
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.simulation import Integrator, simulate

SPREAD = 0.5  # of the starts about a model's own, unless another is asked for
_MAX_VALUES = 120_000_000
_TRIAL_TIMES = np.r_[0, np.geomspace(1e-7, 1e8, 1501)]
_SETTLED = 0.95  # of the way that a species travels in all
_SWINGS = 5  # across its range, for a species that oscillates
_GROWTH = 10  # times the largest start, where nothing settles


class Plan(NamedTuple):
    """The range of each species' starts, and how long a run lasts."""

    low: Float[np.ndarray, "species"]
    high: Float[np.ndarray, "species"]
    window: float

    def starts(self, runs: int, *, key: PRNGKeyArray) -> Float[Array, "runs species"]:
        shares = jax.random.uniform(key, (runs, len(self.low)))
        return shares * (self.high - self.low)[None] + self.low[None]


def plan_runs(model: ReactionNetwork, spread: float, window: float | None) -> Plan:
    """Starts within +-`spread` of `model.initial`, and a window if none is given.

    A species that starts at zero gets up to `spread` times its peak in the window instead.
    """
    if model.initial is None:
        raise InputError("The model has no initial state.")
    _check(spread, window)
    initial = np.nan_to_num(np.asarray(model.initial))
    peaks = np.zeros_like(initial)
    if window is None or not initial.all():
        window, peaks = _try_out(model, initial, window)
    high = np.where(initial == 0, peaks * spread, initial * (1 + spread))
    return Plan(initial * (1 - spread), high, window)


def plan_between(
    model: ReactionNetwork, low: np.ndarray, high: np.ndarray, spread: float, window: float | None
) -> Plan:
    """Starts in the middle share `spread` of a range, and a window if none is given."""
    _check(spread, window)
    middle, reach = (low + high) / 2, spread * (high - low) / 2
    return Plan(middle - reach, middle + reach, window or _try_out(model, middle, None)[0])


def require_size(runs: int, samples: int, species: int) -> None:
    require(
        runs * samples * species <= _MAX_VALUES,
        f"Runs x samples x species is limited to {_MAX_VALUES:,}.",
    )


def _check(spread: float, window: float | None) -> None:
    require(0 <= spread <= 1, f"The spread must lie between 0 and 1, not {spread}.")
    if window is not None:
        require_positive(window, "The window")


def _try_out(
    model: ReactionNetwork, start: np.ndarray, window: float | None
) -> tuple[float, Float[np.ndarray, "species"]]:
    """The window, and each species' peak in it."""
    # A file often starts in a steady state, which would show no time scale.
    nudged = start * np.linspace(0.8, 1.2, len(start))
    times = _TRIAL_TIMES if window is None else np.linspace(0, window, len(_TRIAL_TIMES))
    trial = np.asarray(
        simulate(model, nudged, times, Integrator(stiff=True), throw=False).values[0]
    )
    window = window or _window(np.delete(trial, model.ruled, axis=1))
    return window, np.abs(np.nan_to_num(trial[times <= window])).max(axis=0)


def _window(trial: Float[np.ndarray, "samples species"]) -> float:
    """By when most species have settled or swung a few times, or else grown, to one digit."""
    trial = trial[np.isfinite(trial).all(axis=1)]
    ends = []
    for series in trial.T if len(trial) > 1 else ():
        extent = np.ptp(series)
        if extent > 1e-4 * np.abs(series).max():
            travelled = np.r_[0, np.abs(np.diff(series)).cumsum()]
            end = np.searchsorted(travelled, min(_SETTLED * travelled[-1], _SWINGS * extent))
            # One that only gets there as the trial ends is growing without bound.
            if _TRIAL_TIMES[end] < _TRIAL_TIMES[len(trial) - 1] / 2:
                ends.append(_TRIAL_TIMES[end])
    if not ends:
        grown = np.abs(trial).max(axis=1, initial=0) > _GROWTH * np.abs(trial[:1]).max(initial=0)
        ends = [_TRIAL_TIMES[grown.argmax()] if grown.any() and trial[0].any() else 1.0]
    return float(f"{np.quantile(ends, 0.75, method='lower'):.1g}")
