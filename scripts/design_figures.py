"""Designed runs against random ones, on EGFR in float32. A design sees only the fit of ten runs."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from accuracy import score
from reporting import header, row
from systems import egfr_trial

import jaxnet as jn
from jaxnet.kinetics.egfr import HIGHEST_START

_MOST_SEEDS, _FIRST, _NOISE = 5, 10, 0.15

Fitter = Callable[[jn.Trajectories, int], Any]


def random_runs(seed: int, count: int) -> jn.Trajectories:
    """Fewer runs are the first of more."""
    data = egfr_trial(seed, runs=4 * _FIRST, noise=_NOISE)[0]
    return jn.Trajectories(data.times, data.values[:count], data.names)


def with_designed_runs(fit: Any, seed: int) -> jn.Trajectories:
    data = random_runs(seed, _FIRST)
    design_key, noise_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), 2))
    design = jn.design_runs(fit, data, _FIRST, low=0, high=HIGHEST_START, key=design_key)
    new = jn.add_noise(jn.simulate(jn.egfr(), design.starts, data.times), _NOISE, key=noise_key)
    return jn.Trajectories(data.times, np.concatenate([data.values, new.values]), data.names)


def _reconstruct(data: jn.Trajectories, seed: int) -> jn.Fit:
    return jn.reconstruct(data, jn.TrajectoryFit(), key=egfr_trial(seed, runs=1)[1], throw=False)


def _calibrate(data: jn.Trajectories, seed: int) -> jn.Calibration:
    model = jn.egfr()
    factors = 3 ** np.random.default_rng(seed).uniform(-1, 1, len(model.rates))
    return jn.calibrate(model.with_rates(model.rates * factors), data, throw=False)


def _link_marks(fit: jn.Fit) -> list[Any]:
    marks = score(fit, jn.egfr().links)
    everything = jn.score(fit, jn.egfr().links).aupr
    return [marks.aupr, everything, marks.tpr, np.nan_to_num(marks.fpr), fit.status[0] != 0]


def _rate_marks(fit: jn.Calibration) -> list[Any]:
    truth, (low, high) = jn.egfr().rates, fit.intervals.T
    covered = np.mean((low <= truth) & (truth <= high))
    error = 100 * np.median(np.abs(fit.rates / truth - 1))
    return [error, len(fit.undetermined), covered, fit.status != 0]


def _compare(seeds: Sequence[int], fit: Fitter, marks: Callable[[Any], list[Any]]) -> None:
    def report(name: str, sets: list[jn.Trajectories]) -> list[Any]:
        fits = [fit(data, seed) for data, seed in zip(sets, seeds, strict=True)]
        table = np.array([marks(found) for found in fits], float)
        row(name, *table.mean(axis=0), ", ".join(f"{mark:.3g}" for mark in table[:, 0]))
        return fits

    first = report("10 random", [random_runs(seed, _FIRST) for seed in seeds])
    designed = [with_designed_runs(*pair) for pair in zip(first, seeds, strict=True)]
    jax.clear_caches()
    report("10 random, 10 designed", designed)
    for count in 2 * _FIRST, 4 * _FIRST:
        report(f"{count} random", [random_runs(seed, count) for seed in seeds])
    jax.clear_caches()


def designed_runs(seeds: Sequence[int]) -> None:
    with jax.enable_x64(False):
        header("Links", "AUPR", "With the hub", "TPR", "FPR", "Failed", "AUPR by seed")
        _compare(seeds[:_MOST_SEEDS], _reconstruct, _link_marks)
        header("Rates", "Median error, %", "Undetermined", "Coverage", "Failed", "Error by seed")
        _compare(seeds[:_MOST_SEEDS], _calibrate, _rate_marks)
