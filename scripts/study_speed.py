"""What a study costs beside its trials, what a kill loses, and how it scales."""

import dataclasses
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from reporting import header, row, timed

import jaxnet as jn
from jaxnet.studies import backlog

_FIGURE_4 = "--noise 0,0.05,0.1,0.15,0.2,0.25 --repeats 20 --method paper"
_COMMAND = [sys.executable, "-c", "from jaxnet.cli import main; main()", "study"]


def _paper(seed: int, repeats: int) -> jn.Study:
    return jn.Study(seed=seed, repeats=repeats, method=jn.AugmentedBP.paper(), dtype="float64")


def _small(seed: int, repeats: int, method: Any = None) -> jn.Study:
    model = jn.ReactionNetwork([jn.mass_action("A + B <-> C", 1, 0.5), jn.mass_action("C -> D", 1)])
    return jn.Study(
        seed=seed,
        repeats=repeats,
        model=model,
        method=method or jn.Correlation(),
        runs=8,
        samples=10,
        starts=(0, 2),
        window=3,
        dtype="float64",
    )


def _run(study: jn.Study, **options: Any) -> tuple[float, jn.StudyResults]:
    with tempfile.TemporaryDirectory() as folder:
        return timed(jn.run_study, study, folder, progress=False, **options)


def study_cost(seeds: Sequence[int]) -> None:
    """Single calls get their data ready-made, and are not scored."""
    cases = {
        "EGFR, the paper's method": _paper(seeds[0], 20),
        "4 species, `AugmentedBP`": _small(seeds[0], 1000, jn.AugmentedBP()),
        "4 species, `Correlation`": _small(seeds[0], 20_000),
    }
    in_batches, note = [], backlog.Backlog.note

    def noting(self: Any, finished: backlog.Finished) -> None:
        in_batches.append(finished.outcome.seconds)
        note(self, finished)

    backlog.Backlog.note = noting
    header("Study", "Trials", "First, s", "A warm fit, ms", "A trial, ms", "Outside batches")
    for name, study in cases.items():
        first, _ = _run(dataclasses.replace(study, repeats=1))
        trials = [study.trial(repeat) for repeat in range(min(study.repeats, 200))]
        fits = [
            timed(jn.reconstruct, trial.data, study.method, key=trial.key, throw=False)[0]
            for trial in [trials[0], *trials]
        ]
        in_batches.clear()
        seconds, _ = _run(study)
        costs = 1e3 * np.mean(fits[1:]), 1e3 * seconds / study.repeats
        row(name, f"{study.repeats:,}", first, *costs, f"{1 - sum(in_batches) / seconds:.1%}")


def _peak(seed: int, repeats: int) -> float:
    _run(_small(seed, repeats))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def study_memory(seeds: Sequence[int]) -> None:
    header("Trials", "Peak, MiB")
    for repeats in 100, 10_000, 100_000:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            row(f"{repeats:,}", fresh.submit(_peak, seeds[0], repeats).result())


def study_kill(seeds: Sequence[int]) -> None:
    """The work lost is the time from the last chunk to the kill."""
    options = f"--noise 0,0.15 --repeats 12 --method paper --seed {seeds[0]} --out".split()
    with tempfile.TemporaryDirectory() as parent:
        whole, broken, lost = Path(parent, "whole"), Path(parent, "broken"), []
        subprocess.run([*_COMMAND, *options, whole], check=True, capture_output=True)
        for delay in np.random.default_rng(seeds[0]).uniform(0, 6, 4):
            before = len(list(broken.glob("chunks/[!.]*")))
            process = subprocess.Popen([*_COMMAND, *options, broken], stderr=subprocess.DEVNULL)
            while len(list(broken.glob("chunks/[!.]*"))) == before:
                time.sleep(0.1)
            time.sleep(delay)
            process.kill()
            lost.append(time.time() - max(p.stat().st_mtime for p in broken.glob("chunks/[!.]*")))
            process.wait()
        both = [
            subprocess.Popen([*_COMMAND, *options, broken], stdout=subprocess.DEVNULL) for _ in "ab"
        ]
        codes = [process.wait() for process in both]
        same = (whole / "results.csv").read_bytes() == (broken / "results.csv").read_bytes()
    header("Kills", "Most lost, s", "Two processes then exit with", "Same results.csv")
    row(len(lost), max(lost), str(codes), str(same))


def study_cores(seeds: Sequence[int]) -> None:
    from distributed import Client, LocalCluster

    os.sched_setaffinity(0, range(os.cpu_count() or 1))
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = timed(
            subprocess.run,
            [*_COMMAND, *_FIGURE_4.split(), "--seed", str(seeds[0]), "--out", f"{folder}/out"],
            check=True,
            capture_output=True,
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/empty"},
        )
        failures = jn.load_study(f"{folder}/out").failures
    header("Figure 4 on two cores, with compilation, s", "Failures")
    row(seconds, str(failures))

    header("One-core workers", "40 trials of EGFR, s", "40,000 small trials, s")
    for count in 1, 2:
        layout = {"n_workers": count, "threads_per_worker": 1, "dashboard_address": None}
        with LocalCluster(host="127.0.0.1", **layout) as cluster, Client(cluster) as client:
            # Before JAX starts there, since it sizes its threads by the cores that it may use.
            for core, pid in zip(cores, client.run(os.getpid).values(), strict=False):
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    os.sched_setaffinity(int(thread.name), {core})
            paper, small = _paper(seeds[0], 40), _small(seeds[0], 40_000)
            for study, repeats in (paper, 6), (small, 10_000):  # so that every worker compiles
                _run(dataclasses.replace(study, repeats=repeats), client=client)
            row(count, *(_run(study, client=client)[0] for study in (paper, small)))
