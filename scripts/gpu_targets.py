"""Time the four jobs that have targets on one H100. The targets come from operation counts."""

import argparse
import tempfile
from functools import partial

import jax
import numpy as np
from reporting import header, public_data, row, timed
from speed import first_and_warm

import jaxnet as jn
from jaxnet.kinetics.egfr import HIGHEST_START, SHORT_WINDOW


def study(trials: int) -> None:
    plan = jn.Study(seed=0, repeats=trials, method=jn.AugmentedBP.paper(), dtype="float64")
    for _ in range(2):  # the first compiles
        with tempfile.TemporaryDirectory() as folder:
            seconds, results = timed(jn.run_study, plan, folder, progress=False)
    solved = trials - sum(results.failures.values())
    row("The paper's reconstructions a second, in a study", solved / seconds, "50")


def simulation(runs: int) -> None:
    starts = jax.random.uniform(jax.random.key(0), (runs, 23), np.float32, 0, HIGHEST_START)
    work = partial(jn.simulate, jn.egfr(), starts, np.linspace(0, SHORT_WINDOW, 25))
    row("EGFR runs a second, on the short window", runs / first_and_warm(work)[1], "1,000,000")


def trajectory_fit() -> None:
    data_key, fit_key = jax.random.split(jax.random.key(1000))
    data = jn.egfr_data(key=data_key)
    data = data.with_values(data.values.astype(np.float32))
    work = partial(jn.reconstruct, data, jn.TrajectoryFit(), key=fit_key)
    row("One TrajectoryFit of EGFR, s", first_and_warm(work)[1], "0.5")


def verdict() -> None:
    if folder := public_data():
        pattern = jn.io.read_network(folder / "dorothea_human/dorothea_hs.csv.gz")
        work = partial(jn.nca.identify, pattern)
        row("The NCA verdict on DoRothEA, s", first_and_warm(work)[1], "the CPU's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=256, help="in the study")
    parser.add_argument("--runs", type=int, default=100_000, help="in the simulation")
    parser.add_argument("--only", choices=["study", "simulation", "fit", "verdict"])
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    jobs = {
        "verdict": verdict,
        "simulation": partial(simulation, options.runs),
        "study": partial(study, options.trials),
        "fit": trajectory_fit,
    }
    header(f"Warm, on {jax.devices()[0].device_kind}", "Measured", "Target")
    for name in [options.only] if options.only else jobs:
        jobs[name]()


if __name__ == "__main__":
    main()
