"""Other ways to get links from trajectories, each returning scores [target, source]."""

import importlib.util
import os
import warnings
from collections.abc import Callable, Iterator

import numpy as np

import jaxnet as jn

THRESHOLDS = (0.1, 0.3, 1.0)


def pysindy_rankings(data: jn.Trajectories, form: str) -> Iterator[np.ndarray]:
    """One ranking per threshold, by the weak form or an ensemble, on terms of degree 2."""
    import pysindy as ps

    times, values = np.asarray(data.times, float), np.asarray(data.values, float)
    runs = list(values / np.abs(values).mean(axis=(0, 1)))
    times = times / times[-1] * 3
    powers = ps.PolynomialLibrary(2, include_bias=False).fit(runs[0]).powers_
    reads, sizes = powers > 0, np.prod(np.vstack(runs)[:, None] ** powers, axis=2).std(axis=0)
    for threshold in THRESHOLDS:
        np.random.seed(0)  # PySINDy draws from NumPy's global state
        library, optimizer = ps.PolynomialLibrary(2, include_bias=False), ps.STLSQ(threshold)
        if form == "weak":
            library = ps.WeakPDELibrary(library, spatiotemporal_grid=times, K=20)
        else:
            optimizer = ps.EnsembleOptimizer(optimizer, bagging=True, n_models=5)
        with warnings.catch_warnings(action="ignore"):
            model = ps.SINDy(optimizer, library).fit(runs, t=[times] * len(runs))
        strengths = np.abs(np.asarray(model.coefficients())) * sizes
        yield (strengths[:, :, None] * reads).max(axis=1)


def baseline() -> Callable[[jn.Trajectories], np.ndarray] | None:
    """The `fit(times, values)` of the Python file that JAXNET_BASELINE names, if any."""
    if not (path := os.environ.get("JAXNET_BASELINE")):
        return None
    spec = importlib.util.spec_from_file_location("baseline", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return lambda data: module.fit(np.array(data.times, float), np.array(data.values, float))[0]
