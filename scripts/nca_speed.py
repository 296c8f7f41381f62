"""The benchmark's timings of Network Component Analysis."""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial

import jax
import nca_peers
import numpy as np
import scipy.sparse
from mixtures import likeness, mixture, wiring
from reporting import header, public_data, row, timed
from speed import first_and_warm

import jaxnet as jn

NETWORKS = {
    "RegulonDB": "regulondb_ecoli/TRN.csv",
    "CollecTRI": "collectri_human/collectri.csv",
    "DoRothEA": "dorothea_human/dorothea_hs.csv.gz",
}


def peak_memory() -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"\nThe process peaked at {peak:.2f} GB.")


def verdicts(seeds: Sequence[int]) -> None:
    """From a scipy.sparse pattern, so that its preparation counts."""
    if not (folder := public_data()):
        return
    header(
        "Network",
        "SciPy, s",
        "Its calls alone",
        "`ranks`, s",
        "Times faster",
        "`identify`, s",
        "First call",
        "Command, cold",
    )
    for name, file in NETWORKS.items():
        pattern = jn.io.read_network(folder / file)
        edges = scipy.sparse.csr_array(
            (np.ones(len(pattern.rows)), (pattern.rows, pattern.columns))
        )
        seconds, (expected, inside) = min(timed(nca_peers.scipy_ranks, edges) for _ in range(3))
        first, whole = first_and_warm(partial(jn.nca.identify, edges))
        ours = first_and_warm(partial(jn.nca.ranks, edges))[1]
        assert jn.nca.ranks(edges).tolist() == expected
        row(name, seconds, inside, ours, inside / ours, whole, first, _cold_check(folder / file))
    peak_memory()

    pattern = jn.io.read_network(folder / NETWORKS["CollecTRI"])
    header("On CollecTRI", "First call, s", "Warm, s")
    row("`ordered.decompose`", *first_and_warm(partial(jn.nca.ordered.decompose, pattern), 1))
    row("`binary_rank`", *first_and_warm(partial(jn.nca.binary_rank, pattern), 1))
    row("`identify`, 20 samples", *first_and_warm(partial(jn.nca.identify, pattern, 20), 1))


def _cold_check(path: os.PathLike[str]) -> float:
    with tempfile.TemporaryDirectory() as cache:
        command = [
            sys.executable,
            "-c",
            "from jaxnet.cli import main; main()",
            "nca",
            "check",
            path,
        ]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        return timed(subprocess.run, command, env=environment, check=True, capture_output=True)[0]


def batches(seeds: Sequence[int]) -> None:
    """100,000 patterns of 20 x 8. SciPy does the first 2,000, and is scaled up."""
    header(
        "Density",
        "SciPy, s",
        "`ranks`, s",
        "Times faster",
        "`identify`, s",
        "Times faster",
        "First call",
    )
    ranks, identify = (jax.jit(jax.vmap(work)) for work in (jn.nca.ranks, jn.nca.identify))
    for density in 0.15, 0.3, 0.5:
        patterns = np.random.default_rng(seeds[0]).random((100_000, 20, 8)) < density
        seconds, expected = timed(list, map(nca_peers.scipy_small_ranks, patterns[:2000]))
        ours, (first, whole) = (
            first_and_warm(partial(ranks, patterns), 3)[1],
            first_and_warm(partial(identify, patterns), 3),
        )
        assert ranks(patterns)[:2000].tolist() == expected
        row(density, 50 * seconds, ours, 50 * seconds / ours, whole, 50 * seconds / whole, first)


def fits(seeds: Sequence[int]) -> None:
    """2,000 genes x 100 regulators x 200 samples, from the pattern alone."""
    header(
        "Precision",
        "Noise",
        "True weights, r",
        "NumPy, r",
        "jaxnet, r",
        "NumPy, ms",
        "jaxnet, ms",
        "Times faster",
        "First call, s",
    )
    edges = wiring(seeds[0], 2000, 100)
    for dtype in np.float64, np.float32:
        for noise in 0.3, 0.75:
            trials, first = [], None
            for seed in seeds:
                truth = mixture(edges, 200, noise, seed)
                data = truth.expression.astype(dtype)
                once, ours = first_and_warm(partial(jn.nca.fit, data, edges), 3)
                theirs = first_and_warm(partial(nca_peers.numpy_nca, data, edges), 3)[1]
                found = (
                    np.linalg.lstsq(truth.weights, data)[0],
                    nca_peers.numpy_nca(data, edges),
                    jn.nca.fit(data, edges).activities,
                )
                trials.append(
                    [*(likeness(x, truth.activities).mean() for x in found), theirs, ours]
                )
                first = first or once
            *scores, theirs, ours = np.mean(trials, 0)
            row(
                np.dtype(dtype).name,
                noise,
                *(f"{r:.4f}" for r in scores),
                1e3 * theirs,
                1e3 * ours,
                theirs / ours,
                first if noise == 0.3 else "",
            )

    header("Interface, float32", "First call, s", "Warm, ms a fit")
    batch = np.stack([mixture(edges, 200, 0.3, seed).expression for seed in seeds[:8]]).astype(
        np.float32
    )
    fit = partial(jn.nca.fit, pattern=edges)
    for name, work, data in ("`jit`", fit, batch[0]), ("`jit` of `vmap`", jax.vmap(fit), batch):
        first, warm = first_and_warm(partial(jax.jit(work), data))
        row(name, first, 1e3 * warm / (len(data) if data.ndim == 3 else 1))


def large(seeds: Sequence[int]) -> None:
    """20,000 genes x 1,000 regulators x 500 samples, at 30% noise."""
    header("Regulators a gene", "Precision", "Pattern", "First call, s", "Warm, s", "r")
    for degree, dtype, signed in (
        (3, np.float32, False),
        (20, np.float32, False),
        (20, np.float64, True),
    ):
        truth = mixture(wiring(seeds[0], 20_000, 1000, degree), 500, 0.3, seeds[0])
        pattern = scipy.sparse.csr_array(np.sign(truth.weights) if signed else truth.weights != 0)
        data, activities = truth.expression.astype(dtype), truth.activities
        del truth
        first = timed(jn.nca.fit, data, pattern)[0]
        warm, fit = timed(jn.nca.fit, data, pattern)
        score = f"{likeness(fit.activities, activities).mean():.4f}"
        row(degree, np.dtype(dtype).name, "signs" if signed else "0/1", first, warm, score)
        del fit
    peak_memory()
