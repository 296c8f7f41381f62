"""The other tools that jaxnet is checked and timed against."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.optimize import linprog

import jaxnet as jn

_SBML_NAMES = {"RPL": "RPLCg", "RPLP": "RPLCgP", "Grb2": "Grb", "PLCgI": "PLCgl"}


def solve_with_highs(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Its fastest setting here: the interior point, without presolve."""
    cost, options = np.ones(2 * z.shape[1]), {"presolve": False}
    result = linprog(cost, A_eq=np.hstack([z, -z]), b_eq=y, method="highs-ipm", options=options)
    return np.subtract(*np.split(result.x, 2))


def simulate_with_scipy(
    model: jn.ReactionNetwork, starts: np.ndarray, times: np.ndarray, tolerance: float
) -> np.ndarray:
    """All runs stacked into one system, for rate laws of up to two factors or Michaelis-Menten."""
    runs, size = starts.shape
    terms = model.dictionary.terms
    inputs, saturating, halves = np.full((2, len(terms)), size), [], []
    for place, term in enumerate(terms):
        names = [f.species[0] for f in term.factors for _ in range(int(f.law.exponent))]
        inputs[: len(names), place] = [model.species.index(name) for name in names]
        if term.factors[0].half:
            saturating.append(place)
            halves.append(term.factors[0].half)
    matrix = sparse.csr_array(model.stoichiometry * np.asarray(model.rates))
    state, halves = np.ones((size + 1, runs)), np.reshape(halves, (-1, 1))

    def field(_: float, flat: np.ndarray) -> np.ndarray:
        state[:size] = flat.reshape(size, runs)
        fluxes = state[inputs[0]]
        fluxes *= state[inputs[1]]
        fluxes[saturating] /= halves + fluxes[saturating]
        return (matrix @ fluxes).ravel()

    solution = solve_ivp(
        field, times[[0, -1]], starts.T.ravel(), t_eval=times, rtol=tolerance, atol=tolerance
    )
    return solution.y.reshape(size, runs, -1).transpose(1, 2, 0)


def load_egfr(data_folder: Path) -> Any:
    import roadrunner

    return roadrunner.RoadRunner(str(data_folder / "biomodels" / "BIOMD0000000048.xml"))


def simulate_with_roadrunner(
    runner: Any, starts: np.ndarray, times: np.ndarray, tolerance: float
) -> np.ndarray:
    ids = [_SBML_NAMES.get(name, name) for name in jn.egfr().species]
    places = np.array([runner.model.getFloatingSpeciesIds().index(name) for name in ids], np.int32)
    runner.timeCourseSelections = [f"[{name}]" for name in ids]
    runner.integrator.relative_tolerance = tolerance
    runner.integrator.absolute_tolerance = tolerance
    runs = []
    for start in starts:
        runner.model.setFloatingSpeciesConcentrations(places, start)
        runs.append(np.array(runner.simulate(times[0], times[-1], len(times))))
    return np.stack(runs)
