"""The benchmark's scores of Network Component Analysis."""

from collections.abc import Sequence

import jax
import nca_peers
import numpy as np
import pandas as pd
from mixtures import likeness, mixture, wiring
from reporting import header, public_data, row

import jaxnet as jn


def recovery(seeds: Sequence[int]) -> None:
    """Mean |r| of the determined activities. The pattern has signs, and a share are wrong."""
    networks = {"Generated": wiring(seeds[0], 600, 50, 2.2)}
    if folder := public_data():
        networks["RegulonDB"] = jn.io.read_network(folder / "regulondb_ecoli/TRN.csv").matrix() != 0
    header(
        "Wiring",
        "Samples",
        "Noise",
        "Hidden causes",
        "Wrong signs",
        "Default",
        "Its shrinkage",
        "Free",
        "Fixed",
        "NumPy NCA",
        "ULM",
        "MLM",
    )
    for name, edges in networks.items():
        for samples in (100, 8) if name == "Generated" else (20,):
            for noise, hidden, wrong in (0.3, 0, 0), (0.3, 0, 0.2), (1.5, 0, 0), (1, 1.5, 0):
                trials = [_trial(edges, samples, noise, hidden, wrong, seed) for seed in seeds[:5]]
                row(name, samples, noise, hidden, wrong, *(f"{x:.2f}" for x in np.mean(trials, 0)))

    header("Samples", "Noise", "Pattern", "Activities in their 95% interval", "Weights in theirs")
    for samples, noise in (100, 0.3), (100, 1), (8, 0.3), (8, 1):
        for signed in False, True:
            trials = [
                _coverage(networks["Generated"], samples, noise, signed, s) for s in seeds[:5]
            ]
            row(
                samples,
                noise,
                "signs" if signed else "0/1",
                *(f"{x:.2f}" for x in np.mean(trials, 0)),
            )


def _trial(
    edges: np.ndarray, samples: int, noise: float, hidden: float, wrong: float, seed: int
) -> list[float]:
    truth = mixture(edges, samples, noise, seed, hidden)
    flips = np.where(np.random.default_rng(seed).random(edges.shape) < wrong, -1, 1)
    data, signs = (
        pd.DataFrame(x).rename(index=str, columns=str)
        for x in (truth.expression, np.sign(truth.weights) * flips)
    )
    default, free, fixed = (jn.nca.fit(data, signs, shrinkage=s) for s in (None, 0, 1))
    found = [fit.activities for fit in (default, free, fixed)]
    found.append(nca_peers.numpy_nca(truth.expression, edges, max_steps=200))
    found.append(nca_peers.decoupler("ulm", data, signs).to_numpy())
    try:
        found.append(nca_peers.decoupler("mlm", data, signs).to_numpy())
    except (np.linalg.LinAlgError, AssertionError):  # it refuses collinear regulators
        found.append(np.full_like(truth.activities, np.nan))
    scores = [likeness(x, truth.activities)[default.verdict.activities].mean() for x in found]
    return [scores[0], float(default.shrinkage), *scores[1:]]


def _coverage(
    edges: np.ndarray, samples: int, noise: float, signed: bool, seed: int
) -> list[float]:
    truth = mixture(edges, samples, noise, seed)
    pattern = np.sign(truth.weights) if signed else edges
    fit = jn.nca.fit(truth.expression, pattern, bootstrap=100, key=jax.random.key(seed))
    signs = np.sign(np.sum(truth.activities * fit.activities, 1))
    scales = signs * np.sqrt(np.mean(truth.activities**2, 1))
    activities = np.abs(truth.activities / scales[:, None] - fit.activities) / fit.activity_errors
    weights = (np.abs(truth.weights * scales - fit.weights) / fit.weight_errors)[edges]
    return [np.mean(misses[np.isfinite(misses)] < 1.96) for misses in (activities, weights)]


def yeast(seeds: Sequence[int]) -> None:
    """Each of 50 regulators was over-expressed in one of 180 samples."""
    if not (folder := public_data()):
        return
    data = jn.io.read_expression(folder / "yeast_tf_perturbation/zev_expression.csv")
    network = pd.read_csv(folder / "yeast_tf_perturbation/ko_network_pc.csv", index_col=0)
    settings = {
        "jaxnet": {},
        "jaxnet, robust": {"robust": True},
        "jaxnet, fixed weights": {"shrinkage": 1},
        "jaxnet, free weights": {"shrinkage": 0},
    }
    found = {
        f"decoupler {m.upper()}": nca_peers.decoupler(m, data, network) for m in ("ulm", "mlm")
    }
    found |= {name: jn.nca.fit(data, network, **s).activity_table() for name, s in settings.items()}
    determined = jn.nca.identify(network).activities
    header(
        "Method", "Regulators", "Right direction", "Median percentile", "Mean percentile", "Mean z"
    )
    for name, table in found.items():
        for chosen in determined, np.ones_like(determined):
            scores = table[chosen] / np.sqrt((table[chosen] ** 2).mean(axis=1).to_numpy())[:, None]
            own = np.diag(scores[scores.index])
            if np.isfinite(own).all():
                # Among the regulators, in the sample in which this one was raised.
                above = (own > scores[scores.index]).sum().to_numpy() / (len(own) - 1) * 100
                direction = f"{np.mean(own > 0):.2f} ({np.sum(own > 0)})"
                row(name, len(own), direction, np.median(above), above.mean(), own.mean())
