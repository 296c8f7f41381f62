"""The benchmark's scores."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import systems
from reporting import header, public_data, row
from systems import egfr_trial

import jaxnet as jn
from jaxnet.kinetics.egfr import HUB, PRINTED_WINDOW, SHORT_WINDOW

RULES = [jax.jit(rule.__call__) for rule in (jn.RuleE(), jn.WaveletMaxima())]


def score(fit: Any, truth: Any) -> jn.Scores:
    return jn.score(fit, truth, skip_targets=[HUB] if HUB in fit.species else [])


def defaults(seeds: Sequence[int]) -> None:
    """The defaults against the paper's span and attenuation, and each threshold rule on both."""

    def measure(model: jn.ReactionNetwork, data: jn.Trajectories, key: Any) -> Iterator[Any]:
        yield score(jn.reconstruct(data, jn.Correlation(), key=key), model.links).aupr
        for method in (jn.AugmentedBP(span=None, random_attenuation=1), jn.AugmentedBP()):
            fit = jn.reconstruct(data, method, key=key)
            whole = score(fit, model.links)
            yield from (whole.tpr_at_fpr, whole.aupr)
            for rule in RULES:
                links = fit.scores > rule(fit.scores)[:, None]
                called = score(jn.Ranking(fit.scores, links, fit.species), model.links)
                yield np.nan_to_num(2 / (1 / called.tpr + 1 / called.precision))

    def report(name: str, trials: list[tuple[Any, ...]]) -> None:
        means = np.mean([list(measure(*trial)) for trial in trials], axis=0)
        row(name, *(f"{mean:.2f}" for mean in means))
        jax.clear_caches()

    rest = "AUPR", "F1, rule E", "F1, wavelet"
    header("System", "Correlation: AUPR", "Plain: TPR", *rest, "Default: TPR", *rest)
    for window, noise in (SHORT_WINDOW, 0), (SHORT_WINDOW, 0.15), (PRINTED_WINDOW, 0.15):
        trials = [(jn.egfr(), *egfr_trial(seed, noise=noise, window=window)) for seed in seeds]
        report(f"EGFR, window {window:g}, {noise:.0%}", trials)
    for name, kind in systems.KINDS.items():
        keys = [egfr_trial(seed)[1] for seed in seeds]
        experiments = [systems.experiment(kind, seed, noise=0.1) for seed in seeds]
        report(f"{name}, 10%", [(*made, key) for made, key in zip(experiments, keys, strict=True)])


def public(seeds: Sequence[int]) -> None:
    if (folder := public_data()) is None:
        return
    sets = {
        "IRMA": [("irma/switch_*.csv", "irma/network.tsv")],
        "SOS": [("sos/sos.csv", "sos/network.tsv")],
    }
    for size in (10, 100):
        sets[f"DREAM4, {size} genes"] = [
            (
                f"dream4/*size{size}_{n}_timeseries.tsv",
                f"dream4/DREAM4_GoldStandard_InSilico_Size{size}_{n}.tsv",
            )
            for n in (1, 2, 3)
        ]
    header("Data", "AUPR", "By chance", "Called links: TPR", "Precision")
    for name, networks in sets.items():
        trials = []
        for pattern, truth in networks:
            data = jn.io.read_trajectories(*sorted(folder.glob(pattern)))
            known = jn.io.read_truth(folder / truth, data.names)
            for seed in seeds[:5]:
                s = jn.score(
                    jn.reconstruct(data, jn.AugmentedBP(), key=jax.random.key(seed)), known
                )
                trials.append((s.aupr, s.chance, s.tpr, s.precision))
        row(name, *(f"{mean:.2f}" for mean in np.nanmean(trials, axis=0)))
