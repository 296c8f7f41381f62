"""SBML models beside libroadrunner, and beside the results of the SBML Test Suite."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import libsbml
import numpy as np
import pandas as pd
from reporting import header, public_data, row, timed

import jaxnet as jn
from jaxnet.kinetics.sampling import plan_runs

_RUNS, _SAMPLES = 1000, 25


def load_runner(path: Path, names: Sequence[str], tolerance: float) -> Any:
    import roadrunner

    runner = roadrunner.RoadRunner(str(path))
    model = libsbml.readSBMLFromFile(str(path))
    species = {species.getId() for species in model.getModel().getListOfSpecies()}
    runner.timeCourseSelections = [f"[{name}]" if name in species else name for name in names]
    runner.integrator.relative_tolerance = tolerance
    runner.integrator.absolute_tolerance = tolerance / 100
    runner.integrator.maximum_num_steps = 1_000_000
    return runner


def suite_case(folder: Path, model: jn.ReactionNetwork) -> tuple[np.ndarray, ...]:
    """The times, the expected concentrations (NaN where none is given), and the errors allowed."""
    lines = (folder / f"{folder.name}-settings.txt").read_text("utf-8").splitlines()
    settings = dict(line.replace(" ", "").split(":") for line in lines if line)
    table = pd.read_csv(folder / f"{folder.name}-results.csv", index_col=0, skipinitialspace=True)
    expected = table.reindex(columns=model.species).to_numpy(float)
    allowed = float(settings["absolute"]) + float(settings["relative"]) * np.abs(expected)
    volumes = np.where(np.isin(model.species, settings["amount"].split(",")), model.volumes, 1)
    return table.index.to_numpy(float), expected / volumes, allowed / volumes


def sbml(seeds: range) -> None:
    if (data := public_data()) is None:
        return
    print(f"\n{_RUNS:,} runs. An error is the worst in 10 runs, as a share of the species' peak.")
    columns = "jaxnet: error", "first call (s)", "warm (s)", "roadrunner: error", "warm (s)"
    header("Model", "Species", "Window", "Precision", *columns)
    for path in sorted(data.glob("biomodels/*.xml")):
        _compare(path, seeds[0])

    header("SBML Test Suite", "Files", "Matched", "Worst error / allowed")
    for dtype in np.float64, np.float32:
        with jax.enable_x64(dtype == np.float64):
            errors = [_suite_error(path) for path in sorted(data.glob("sbml_test_suite/*/*.xml"))]
        row(dtype.__name__, len(errors), sum(error <= 1 for error in errors), max(errors))


def _compare(path: Path, seed: int) -> None:
    model = jn.io.read_sbml(path)
    plan = plan_runs(model, 0.5, None)
    starts, window = plan.starts(_RUNS, key=jax.random.key(seed)), plan.window
    starts, times = np.asarray(starts), np.linspace(0, window, _SAMPLES)
    exact = simulate_runner(load_runner(path, model.species, 1e-12), model, starts[:10], times)
    peaks = np.abs(exact).max(axis=1, keepdims=True).clip(1e-300)

    def error(values: Any) -> float:
        return float((np.abs(np.asarray(values)[:10] - exact) / peaks).max())

    # Each program gets jaxnet's default tolerance for the precision.
    for dtype, tolerance in (np.float64, 1e-7), (np.float32, 1e-5):
        with jax.enable_x64(dtype == np.float64):
            own = jn.io.read_sbml(path)
            first, _ = timed(jn.simulate, own, starts, times)
            warm, result = timed(jn.simulate, own, starts, times)
        runner = load_runner(path, model.species, tolerance)
        theirs, values = timed(simulate_runner, runner, model, starts, times)
        figures = error(result.values), first, warm, error(values), theirs
        row(path.stem, len(model.species), f"{window:g}", dtype.__name__, *figures)


def simulate_runner(
    runner: Any, model: jn.ReactionNetwork, starts: np.ndarray, times: np.ndarray
) -> np.ndarray:
    free = [(i, f"[{name}]") for i, name in enumerate(model.species) if name not in model.assigned]
    runs = []
    for start in starts.tolist():
        for place, name in free:
            runner.model.setValue(name, start[place])
        runs.append(np.array(runner.simulate(times[0], times[-1], len(times))))
    return np.stack(runs)


def _suite_error(path: Path) -> float:
    model = jn.io.read_sbml(path)
    times, expected, allowed = suite_case(path.parent, model)
    values = np.asarray(jn.simulate(model, model.initial, times).values[0])
    return float(np.max(np.abs(values - expected) / allowed, where=~np.isnan(expected), initial=0))
