"""The benchmark's timings."""

import importlib.util
import resource
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import peers
import systems
from reporting import header, public_data, row, timed
from systems import egfr_trial

import jaxnet as jn

PAPER = jn.AugmentedBP.paper()
HIGHS_NODES = (1, 12)


def first_and_warm(work: Callable[[], Any], repeats: int = 5) -> tuple[float, float]:
    first = timed(work)[0]
    return first, float(np.median([timed(work)[0] for _ in range(repeats)]))


def solver(seeds: Sequence[int]) -> None:
    """The paper's problem: 23 right-hand sides over a 500 x 3,950 matrix."""
    build = jax.jit(PAPER.problem)

    def problem(seed: int, dtype: Any, **settings: Any) -> tuple[Any, Any]:
        z, design = build(*egfr_trial(seed, **settings))
        return jax.block_until_ready((z.astype(dtype), design.changes.astype(dtype)))

    rows = []
    for dtype in (np.float64, np.float32):
        first = timed(jn.basis_pursuit, *problem(seeds[0], dtype))[0]
        for noise in (0.15, 0.0):
            trials = []
            for seed in seeds:
                seconds, found = timed(jn.basis_pursuit, *problem(seed, dtype, noise=noise))
                trials.append((seconds, found.gap.max(), found.residual.max()))
            name = f"jaxnet, {np.dtype(dtype)}, {noise:.0%} noise"
            rows.append((name, noise, first, np.mean(trials, 0)[0], *np.max(trials, 0)[1:]))
        if dtype == np.float64:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

    z, y = problem(seeds[0], np.float64)
    ours = np.asarray(jn.basis_pursuit(z, y).value)
    runs = [timed(peers.solve_with_highs, np.asarray(z), np.asarray(y[:, k])) for k in HIGHS_NODES]
    highs = np.mean([seconds for seconds, _ in runs]) * y.shape[1]
    header("Solver", "First call, s", "Warm, s", "Times faster", "Worst gap", "Worst residual")
    row("HiGHS, 15% noise, 2 nodes scaled to 23", "", highs, "1", "", "")
    for name, noise, first, warm, gap, residual in rows:
        row(name, first if noise else "", warm, highs / warm if noise else "", gap, residual)
    distance = max(
        np.abs(x - ours[:, k]).max() for k, (_, x) in zip(HIGHS_NODES, runs, strict=True)
    )
    print(f"\nLargest difference from HiGHS's solution: {distance:.1e}.")
    print(f"Peak memory of the process, simulation and compilation included: {peak:.2f} GB.")

    changed = []
    for data, key in map(egfr_trial, seeds):
        single = jn.Trajectories(data.times, data.values.astype(np.float32), data.names)
        fits = [jn.reconstruct(each, PAPER, key=key) for each in (data, single)]
        changed.append(int(np.sum(fits[0].links != fits[1].links)))
    print(f"Links of 529 that differ between float64 and float32, by seed: {changed}.")


def simulation(seeds: Sequence[int]) -> None:
    """1,000 EGFR runs. Each peer gets the loosest tolerance that matches our error."""
    model, starts = jn.egfr(), np.random.default_rng(seeds[0]).uniform(0, 40, (1000, 23))
    rivals = {"SciPy, stacked": partial(peers.simulate_with_scipy, model)}
    if importlib.util.find_spec("roadrunner") and (folder := public_data()):
        rivals["libroadrunner"] = partial(peers.simulate_with_roadrunner, peers.load_egfr(folder))

    def compare(window: float, dtype: Any) -> None:
        times = np.linspace(0, window, 25)
        exact = peers.simulate_with_scipy(model, starts, times, 1e-12)

        def error(values: Any) -> float:
            return float(np.max(np.abs(values - exact) / exact.max(axis=1, keepdims=True)))

        jax.clear_caches()
        ours = partial(jn.simulate, model, starts.astype(dtype), times)
        first, warm = first_and_warm(ours, repeats=15)
        target = error(np.asarray(ours().values))
        row(f"{window:g}", f"jaxnet, {np.dtype(dtype)}", target, first, warm, "1")
        for name, rival in rivals.items():
            tolerances = 10 ** -np.arange(4, 12, 0.25)
            tolerance = next(
                t for t in tolerances if error(rival(starts, times, t)) <= 1.25 * target
            )
            theirs = partial(rival, starts, times, tolerance)
            seconds = first_and_warm(theirs)[1]
            row("", name, error(theirs()), "", seconds, seconds / warm)

    header("Window", "Simulator", "Worst error", "First call, s", "Warm, s", "Times slower")
    for window in (2.7, 27.0):
        for dtype in (np.float32, np.float64):
            compare(window, dtype)


def interfaces(seeds: Sequence[int]) -> None:
    """`AugmentedBP()`, however it is called and whatever the size."""
    data, key = egfr_trial(seeds[0])
    keys = jax.random.split(key, 4)
    small = systems.experiment(systems.lotka_volterra, seeds[0], 0.1, size=4, runs=5)[1]
    wide = systems.experiment(systems.lotka_volterra, seeds[0], 0.1, size=100, runs=200)[1]

    def fit(data: jn.Trajectories, key: Any) -> Any:
        return jn.reconstruct(data, jn.AugmentedBP(), key=key).scores

    rng = np.random.default_rng(seeds[0])
    z = jnp.asarray(rng.normal(size=(500, 3950)))
    sparse = z[:, :23] + z[:, 23:46] - 2 * z[:, 46:69]
    clean, long = egfr_trial(seeds[0], noise=0)[0], egfr_trial(seeds[0], runs=10_000)[0]
    starts, times = rng.uniform(0, 40, (100_000, 23)).astype(np.float32), np.linspace(0, 2.7, 25)
    stiff = jn.Integrator(stiff=True)
    cases = {
        "`reconstruct`, EGFR": partial(fit, data, key),
        "under `jit`": partial(jax.jit(fit), data, key),
        "under `vmap`, 4 keys": partial(jax.jit(jax.vmap(fit, (None, 0))), data, keys),
        "EGFR without noise": partial(fit, clean, key),
        "EGFR, 10,000 runs": partial(fit, long, key),
        "4 species, 5 runs": partial(fit, small, key),
        "100 species, 200 runs": partial(fit, wide, key),
        "`basis_pursuit`, 23 exactly sparse": partial(jn.basis_pursuit, z, sparse),
        "`simulate`, 1 EGFR run": partial(jn.simulate, jn.egfr(), starts[0], times),
        "100,000 runs": partial(jn.simulate, jn.egfr(), starts, times),
        "1,000 runs, stiff solver": partial(jn.simulate, jn.egfr(), starts[:1000], times, stiff),
    }
    header("Call", "First, s", "Warm, s")
    for name, work in cases.items():
        jax.clear_caches()
        row(name, *first_and_warm(work, repeats=2))
