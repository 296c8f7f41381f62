"""The benchmark's sections on TrajectoryFit. Data is float32 unless a row says otherwise."""

import resource
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import systems
import trajectory_peers
from accuracy import score
from reporting import header, row, timed
from systems import egfr_trial

import jaxnet as jn
from jaxnet.kinetics.egfr import PRINTED_WINDOW

_MOST_SEEDS = 5  # for EGFR, at 10 s a fit
KINDS = systems.KINDS | systems.MORE_KINDS


def fit(data: jn.Trajectories, key: Any, dtype: Any = np.float32) -> jn.TrajectoryResult:
    plain = jn.Trajectories(data.times, data.values.astype(dtype))
    return jn.reconstruct(plain, jn.TrajectoryFit(), key=key, throw=False)


def reactions(model: jn.ReactionNetwork) -> dict[tuple[Any, ...], int]:
    """The place of each, by the species that its rate reads and its change."""
    keys = zip(model.dictionary.reads.tolist(), model.stoichiometry.T.round().tolist(), strict=True)
    return {(*reads, *change): place for place, (reads, change) in enumerate(keys)}


def egfr_marks(found: jn.TrajectoryResult) -> list[float]:
    truth = jn.egfr()
    s = score(jn.Ranking(found.scores, found.links, truth.species), truth.links)
    true, chosen, listed = reactions(truth), reactions(found.model), found.reactions
    covered = [
        abs(listed[chosen[key]].rate - truth.rates[place]) < 1.96 * listed[chosen[key]].rate_error
        for key, place in true.items()
        if key in chosen and not truth.dictionary.terms[place].needs_concentrations
    ]
    counts = len(true.keys() & chosen.keys()), len(chosen.keys() - true.keys())
    return [s.tpr_at_fpr, s.aupr, s.precision, *counts, np.mean(covered), found.status[0] != 0]


def reaction_recovery(seeds: Sequence[int]) -> None:
    cases = {
        "short, 15%": {},
        "short, 0%": {"noise": 0},
        "short, 25%": {"noise": 0.25},
        "short, Gaussian of the same variance as 15%": {"noise": 0.15 / 3**0.5, "kind": "gaussian"},
        "printed, 0%": {"window": PRINTED_WINDOW, "noise": 0},
        "printed, 15%": {"window": PRINTED_WINDOW},
        "short, 15%, 25 runs": {"runs": 25},
    }
    marks = "TPR at FPR 0.1", "AUPR", "Precision", "Reactions right", "False", "Coverage", "Failed"
    header("EGFR", *marks, "Most false")
    for name, settings in cases.items():
        trials = [fit(*egfr_trial(seed, **settings)) for seed in seeds[:_MOST_SEEDS]]
        table = np.array([egfr_marks(found) for found in trials], float)
        row(name, *table.mean(axis=0), table[:, 4].max())


def generated(seeds: Sequence[int]) -> None:
    """Seeds take the sizes in turn. Self-links do not count."""
    sizes, results = (8, 12, 15), {name: [] for name in (*KINDS, "noise")}
    for first, size in enumerate(sizes):
        for seed in seeds[first :: len(sizes)]:
            key = jax.random.key(seed + 1)
            for name, kind in KINDS.items():
                model, data = systems.experiment(kind, seed, 0.15, size, runs=20)
                if len(model.species) == size:  # a cascade has an even number
                    results[name].append((fit(data, key), model.links))
            noise = jn.Trajectories(data.times, 1 + 0.2 * jax.random.normal(key, data.values.shape))
            results["noise"].append((fit(noise, key), np.zeros((size, size), bool)))
        jax.clear_caches()
    _link_table("20 runs, 15%", results)


def few_runs(seeds: Sequence[int]) -> None:
    results = {}
    for runs in 1, 3, 5, 10:
        made = [systems.experiment(k, s, 0.15, 10, runs) for k in KINDS.values() for s in seeds[:2]]
        results[runs] = [(fit(data, jax.random.key(0)), model.links) for model, data in made]
        jax.clear_caches()
    _link_table("Runs, 10 species, 15%", results)


def _link_table(title: str, results: dict[Any, list[tuple[jn.TrajectoryResult, Any]]]) -> None:
    edges, bands = [0.5, 0.9, 0.99], ("under 0.5", "0.5 to 0.9", "0.9 to 0.99", "above")
    header(
        title,
        "Fits",
        "Failed",
        "AUPR",
        "Links",
        "Called",
        "False",
        *(f"True, p {b}" for b in bands),
    )
    for name, trials in results.items():
        p, called, true = (
            np.concatenate([np.asarray(m)[~np.eye(len(m), dtype=bool)] for m in matrices])
            for matrices in zip(*((f.probabilities, f.links, t) for f, t in trials), strict=True)
        )
        aupr = np.mean([jn.score(found, truth, self_links=False).aupr for found, truth in trials])
        band = np.digitize(p, edges)
        shares = (f"{true[band == b].sum()}/{np.sum(band == b)}" for b in range(len(bands)))
        failed = sum(found.status[0] != 0 for found, _ in trials)
        counts = true.sum(), called.sum(), np.sum(called & ~true)
        row(str(name), len(trials), failed, aupr, *counts, *shares)


def sindy(seeds: Sequence[int]) -> None:
    """PySINDy's threshold is the best of three for each data set, chosen knowing the truth."""
    truth = jn.egfr()
    header("PySINDy on EGFR, 15%", "AUPR")
    for name, settings in {"short": {}, "printed": {"window": PRINTED_WINDOW}}.items():
        for form in "weak", "ensemble":
            trials = []
            for seed in seeds[:_MOST_SEEDS]:
                data = egfr_trial(seed, **settings)[0]
                rankings = trajectory_peers.pysindy_rankings(data, form)
                auprs = [
                    score(jn.Ranking(r, None, truth.species), truth.links).aupr for r in rankings
                ]
                trials.append(max(auprs))
            row(f"{name}, {form}", np.mean(trials))


def fit_speed(seeds: Sequence[int]) -> None:
    trials = [egfr_trial(seed) for seed in seeds[:_MOST_SEEDS]]
    header("EGFR, short, 15%", "First call, s", "Warm, mean s", "Slowest", "Peak so far, GiB")

    def report(name: str, work: Any, cases: list[tuple[Any, ...]]) -> None:
        first, *warm = (timed(work, *case)[0] for case in (cases[0], *cases))
        row(name, first, np.mean(warm), max(warm), _peak_gigabytes())
        jax.clear_caches()

    report("100 runs", fit, trials)
    report("100 runs, float64", partial(fit, dtype=np.float64), trials[:2])
    data, key = trials[0]
    report(
        "2 keys under `jit(vmap)`",
        jax.jit(jax.vmap(partial(fit, data))),
        [(jax.random.split(key),)],
    )
    report("400 runs", fit, [egfr_trial(seeds[0], runs=400)])
    if other := trajectory_peers.baseline():
        seconds, scores = timed(other, data)
        aupr = score(jn.Ranking(scores, None, data.names), jn.egfr().links).aupr
        row(f"Baseline, AUPR {aupr:.2f}", "", seconds, "", _peak_gigabytes())


def fit_wide(seeds: Sequence[int]) -> None:
    header("60 species, 100 runs, 15%", "Seconds", "Peak, GiB", "Status", "AUPR", "Precision")
    for name in "binding", "competition":
        model, data = systems.experiment(KINDS[name], seeds[0], 0.15, 60, runs=100)
        seconds, found = timed(fit, data, jax.random.key(0))
        s = jn.score(found, model.links, self_links=False)
        row(name, seconds, _peak_gigabytes(), jn.Status(found.status[0]).name, s.aupr, s.precision)


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
