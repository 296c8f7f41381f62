"""`calibrate` on EGFR, beside SciPy's `least_squares` over libroadrunner."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from reporting import header, row, timed
from scipy import sparse
from scipy.optimize import least_squares
from systems import egfr_trial

import jaxnet as jn
from jaxnet.calibration.linearisation import PULL

_FEW_SEEDS = 5
_OFF = 3.0  # the most that a guess is off, as a factor


def trial(seed: int, dtype: Any, **noise: Any) -> tuple[jn.ReactionNetwork, jn.Trajectories]:
    model, data = jn.egfr(), egfr_trial(seed, **noise)[0]
    factors = _OFF ** np.random.default_rng(seed).uniform(-1, 1, len(model.rates))
    plain = jn.Trajectories(data.times.astype(dtype), data.values.astype(dtype), data.names)
    return model.with_rates(model.rates * factors), plain


def rate_error(rates: Any) -> float:
    """The median over the rates, in percent."""
    return 100 * float(np.median(np.abs(np.asarray(rates) / np.asarray(jn.egfr().rates) - 1)))


def calibration(seeds: Sequence[int]) -> None:
    few = seeds[:_FEW_SEEDS]
    cases = {
        "float32": (np.float32, seeds, {}),
        "float32, Gaussian": (np.float32, few, {"kind": "gaussian", "noise": 0.15 / 3**0.5}),
        "float32, multiplicative": (np.float32, few, {"kind": "multiplicative"}),
        "float32, no noise": (np.float32, seeds[:1], {"noise": 0}),
        "float64": (np.float64, few, {}),
    }
    marks = "Median error, %", "Median standard error, %", "Coverage", "Undetermined", "Failed"
    header("jaxnet", "Seeds", *marks, "Steps", "First call (s)", "Warm (s)", "First seed: error, %")
    truth, first = np.asarray(jn.egfr().rates), {}
    for name, (dtype, own_seeds, noise) in cases.items():
        trials, table = [trial(seed, dtype, **noise) for seed in own_seeds], []
        if dtype not in first:
            jax.clear_caches()
            first[dtype] = timed(jn.calibrate, *trials[0], throw=False)[0]
        for model, data in trials:
            seconds, fit = timed(jn.calibrate, model, data, throw=False)
            low, high = np.asarray(fit.intervals).T
            errors = rate_error(fit.rates), 100 * np.median(fit.log_errors)
            verdicts = np.mean((low <= truth) & (truth <= high)), len(fit.undetermined)
            table.append([*errors, *verdicts, fit.status != 0, fit.steps, seconds])
        *means, warm = np.mean(np.array(table, float), axis=0)
        row(name, len(trials), *means, first[dtype], warm, table[0][0])

    header("SciPy over libroadrunner", "Median error, %", "Jacobians", "Converged", "Time (s)")
    peer = Peer(*trial(seeds[0], np.float64))
    seconds, result = timed(peer.fit)
    rates = peer.guess * np.exp(peer.split(result.x)[0])
    row("First seed", rate_error(rates), result.njev, str(result.success), seconds)


class Peer:
    """The same unknowns, guess and faint pull, with each series weighted by its peak.

    Runs are independent, so differences take one sweep of the runs per rate and per species.
    """

    STEP, TOLERANCE = 1e-3, 1e-6

    def __init__(self, model: jn.ReactionNetwork, data: jn.Trajectories) -> None:
        import roadrunner

        with tempfile.TemporaryDirectory() as folder:
            jn.io.write_sbml(model, Path(folder) / "model.xml")
            self.runner = roadrunner.RoadRunner(str(Path(folder) / "model.xml"))
        self.runner.timeCourseSelections = [f"[{name}]" for name in model.species]
        self.runner.integrator.relative_tolerance = self.TOLERANCE
        self.runner.integrator.absolute_tolerance = self.TOLERANCE
        self.runner.integrator.stiff = False
        self.guess, self.values = np.asarray(model.rates), np.asarray(data.values)
        self.times, self.peaks = np.asarray(data.times), np.abs(self.values).max(axis=1)
        self.deviations = 0.15 / 3**0.5 * self.peaks[:, None]
        self.starts = np.maximum(self.values[:, 0], 0.01 * self.peaks)
        ids = self.runner.model.getGlobalParameterIds()
        self.places = np.flatnonzero([name.startswith("k") for name in ids]).astype(np.int32)

    def misfit(self, logs: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        model, runs = self.runner.model, []
        model.setGlobalParameterValues(self.places, self.guess * np.exp(logs))
        for start in self.starts + self.peaks * shifts:
            model.setFloatingSpeciesConcentrations(start)
            runs.append(np.array(self.runner.simulate(0, self.times[-1], len(self.times))))
        return ((np.stack(runs) - self.values) / self.deviations).reshape(len(runs), -1)

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The unknowns start at 1, since from 0 SciPy's first trust region would be tiny."""
        logs, shifts = np.split(x - 1, [len(self.guess)])
        return logs, shifts.reshape(self.starts.shape)

    def residuals(self, x: np.ndarray) -> np.ndarray:
        try:
            return np.r_[self.misfit(*self.split(x)).ravel(), PULL**0.5 * (x - 1)]
        except RuntimeError:  # a run diverged, and SciPy will try a shorter step
            return np.full(self.values.size + len(x), np.inf)

    def jacobian(self, x: np.ndarray) -> Any:
        logs, shifts = self.split(x)
        here = self.misfit(logs, shifts)
        of_rates = [self.misfit(logs + d, shifts) for d in self.STEP * np.eye(len(logs))]
        of_starts = [self.misfit(logs, shifts + d) for d in self.STEP * np.eye(shifts.shape[1])]
        dense, blocks = (np.stack(m - here, axis=-1) / self.STEP for m in (of_rates, of_starts))
        data = sparse.hstack([dense.reshape(-1, len(logs)), sparse.block_diag(list(blocks))])
        return sparse.vstack([data, PULL**0.5 * sparse.eye(len(x))], format="csr")

    def fit(self) -> Any:
        """It stops once a step gains under 1 of chi-square, where `calibrate` goes on to 0.02."""
        ones = np.ones(len(self.guess) + self.starts.size)
        settings = {"x_scale": "jac", "ftol": 1 / self.values.size, "max_nfev": 30}
        return least_squares(self.residuals, ones, self.jacobian, **settings)
