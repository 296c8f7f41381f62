"""StepRegression on expression data, and the automatic choice of method."""

import resource
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import systems
from expression import TIMES, WINDOW, expression
from reporting import header, public_data, row, timed

import jaxnet as jn
from jaxnet.kinetics.egfr import HUB, PRINTED_WINDOW, SHORT_WINDOW

STEP = jn.StepRegression()
_BANDS = (0.1, 0.5, 0.9)

Case = tuple[jn.Trajectories, Any]


def single(data: jn.Trajectories) -> jn.Trajectories:
    return data.with_values(data.values.astype("float32"))


def judge(fit: Any, truth: Any) -> jn.Scores:
    return jn.score(fit, truth, self_links=False, skip_targets=[HUB] if HUB in fit.species else [])


def dream_cases(folder: Path, genes: int, window: Any = None) -> Iterator[Case]:
    for path in sorted(folder.glob(f"dream4/insilico_size{genes}_*_timeseries.tsv")):
        data = jn.io.read_trajectories(path, perturbed=window)
        gold = f"DREAM4_GoldStandard_InSilico_Size{genes}_{path.name.split('_')[2]}.tsv"
        yield single(data), jn.io.read_truth(path.with_name(gold), data.names)


def generated_cases(seeds: Sequence[int], genes: int, window: Any, **how: Any) -> Iterator[Case]:
    for seed in seeds:
        made = expression(seed, genes, **how)
        yield single(jn.Trajectories(TIMES, made.values, perturbed=window)), made.links


def gene_networks(seeds: Sequence[int]) -> None:
    def report(name: str, cases: Iterator[Case], keys: Sequence[int]) -> None:
        auprs, parts = [], []
        for data, truth in cases:
            between = ~np.eye(len(truth), dtype=bool)
            for seed in keys:
                fit = jn.reconstruct(data, STEP, key=jax.random.key(seed))
                auprs.append(judge(fit, truth).aupr)
                parts.append(
                    [np.asarray(m)[between] for m in (truth, fit.links, fit.probabilities)]
                )
        true, called, probabilities = map(np.concatenate, zip(*parts, strict=True))
        bands = np.digitize(probabilities, _BANDS)
        shares = [true[bands == band].mean() for band in range(1, len(_BANDS) + 1)]
        figures = np.mean(auprs), true[called].mean(), called[true].mean(), *shares
        row(name, *(f"{figure:.2f}" for figure in figures))

    header("Data", "AUPR", "Precision", "Recall", "True at 0.1 to 0.5", "0.5 to 0.9", "Above")
    folder = public_data()
    for genes in 10, 100:
        for window, told in (WINDOW, "told"), (None, "not told"):
            if folder:
                report(f"DREAM4, {genes}, {told}", dream_cases(folder, genes, window), seeds[:5])
            chosen = seeds if genes == 10 else seeds[:5]
            report(f"Generated, {genes}, {told}", generated_cases(chosen, genes, window), seeds[:1])
    for name in "hubs", "proteins":
        cases = generated_cases(seeds[:5], 100, WINDOW, **{name: False})
        report(f"Generated, 100, told, no {name}", cases, seeds[:1])


def choice(seeds: Sequence[int]) -> None:
    def report(name: str, cases: Any) -> None:
        trials, picked = [], 0
        for number, (data, truth) in enumerate(cases):
            key = jax.random.key(seeds[0] + number)
            auto = jn.reconstruct(data, key=key)
            fits = [
                auto
                if auto.method == type(method).__name__
                else jn.reconstruct(data, method, key=key, throw=False)
                for method in (jn.TrajectoryFit(), STEP, jn.AugmentedBP())
            ]
            trials.append([judge(fit, truth).aupr for fit in (auto, *fits)])
            picked += auto.method == "StepRegression"
        means = (f"{mean:.2f}" for mean in np.mean(trials, axis=0))
        row(name, *means, f"{picked} of {len(trials)}")

    header("AUPR", "Automatic", "TrajectoryFit", "StepRegression", "AugmentedBP", "Picked steps")
    if folder := public_data():
        report("DREAM4, 10 genes", dream_cases(folder, 10))
    report("Generated genes, 10", generated_cases(seeds[:10], 10, None))
    jax.clear_caches()
    for window in SHORT_WINDOW, PRINTED_WINDOW:
        trials = (systems.egfr_trial(seed, noise=0.15, window=window)[0] for seed in seeds[:2])
        report(f"EGFR, window {window:g}", ((single(data), jn.egfr().links) for data in trials))
    for runs in 20, 5:
        jax.clear_caches()
        for name, kind in (systems.KINDS | systems.MORE_KINDS).items():
            made = (systems.experiment(kind, seed, 0.15, 10, runs) for seed in seeds[:5])
            cases = ((single(jn.Trajectories(d.times, d.values)), m.links) for m, d in made)
            report(f"{name}, {runs} runs", cases)


def real_series(seeds: Sequence[int]) -> None:
    if (folder := public_data()) is None:
        return
    key = jax.random.key(seeds[0])
    header("Data", "Picked", "AUPR", "By chance", "Links called")
    for name, pattern in {"irma": "switch_*.csv", "sos": "sos.csv"}.items():
        data = jn.io.read_trajectories(*sorted((folder / name).glob(pattern)))
        fit = jn.reconstruct(single(data), key=key)
        scores = judge(fit, jn.io.read_truth(folder / name / "network.tsv", data.names))
        row(name, fit.method, scores.aupr, scores.chance, fit.links.sum() - fit.links.trace())
    pelts = jn.io.read_trajectories(folder / "lynx_hare/hudson-bay-lynx-hare.csv")
    fit = jn.reconstruct(single(pelts), key=key)
    print(fit.reason, fit.equations(digits=2), fit.links, sep="\n")


def forest(values: np.ndarray, trees: int, targets: int | None = None) -> np.ndarray:
    """The method of dynGENIE3: a random forest for each gene's rate of production."""
    from sklearn.ensemble import RandomForestRegressor

    before, after = (part.reshape(-1, values.shape[2]) for part in (values[:, :-1], values[:, 1:]))
    production = (after - before) / TIMES[1] + 0.02 * before
    model = RandomForestRegressor(trees, max_features="sqrt", random_state=0)
    return np.array([model.fit(before, y).feature_importances_ for y in production.T[:targets]])


def step_speed(seeds: Sequence[int]) -> None:
    def report(name: str, work: Any, *args: Any) -> None:
        (first, _), (warm, fit) = timed(work, *args), timed(work, *args)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        scores = np.asarray(getattr(fit, "scores", fit)).reshape(-1, *truth.shape)[0]
        row(name, first, warm, peak, f"{judge(jn.Ranking(scores), truth).aupr:.2f}")

    def fit(data: jn.Trajectories, key: Any) -> Any:
        return jn.reconstruct(data, STEP, key=key)

    header("Call", "First, s", "Warm, s", "Peak, GiB", "AUPR")
    keys = jax.random.split(jax.random.key(seeds[0]), 4)
    for genes in 10, 100, 1000:
        data, truth = next(generated_cases(seeds, genes, WINDOW))
        report(f"{genes} genes", fit, data, keys[0])
        if genes == 100:
            report("In float64", fit, data.with_values(data.values.astype(float)), keys[0])
            report("Under jit", jax.jit(fit), data, keys[0])
            report("4 keys under jit(vmap)", jax.jit(jax.vmap(fit, (None, 0))), data, keys)
            report("Random forests of 100 trees", forest, np.asarray(data.values), 100)
