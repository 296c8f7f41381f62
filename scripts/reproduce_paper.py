"""Figures 1 to 6 of Augmented Sparse Reconstruction of Protein Signaling Networks, and its numbers.

It can be stopped at any time: running it again resumes. See docs/papers/reconstruction.md.
"""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import paper_figures as draw
from paper_figures import BLOCKS, Example, cells
from paper_studies import LEVELS, WINDOWS, X2_TERMS, studies
from reporting import header, row

import jaxnet as jn

Results = Mapping[str, jn.StudyResults]

# What the paper's text quotes, by noise level or by G.
PRINTED: dict[str, dict[float, float]] = {
    "tpr_at_fpr": {0.0: 0.80, 0.15: 0.68, 0.2: 0.65},
    "threshold_at_fpr": dict(zip(LEVELS, (0.032, 0.046, 0.067, 0.099, 0.120, 0.137), strict=True)),
    "threshold_at_5": dict(zip(LEVELS, (0.104, 0.129, 0.185, 0.253, 0.315, 0.369), strict=True)),
    "k": dict(zip(LEVELS, (0.114, 0.164, 0.328, 0.415, 0.428, 0.486), strict=True)),
    "tpr": {0.1: 0.61},
    "fpr": {0.1: 0.025},
    "fine": {0.0: 0.88},
    "random_terms": {0: 0.13, 1000: 0.68, 2500: 0.68},
}


def by_noise(results: Results) -> None:
    quantities = {
        "TPR at FPR 0.1": ("figure4", "tpr_at_fpr", "tpr_at_fpr", 2),
        "K there": ("figure4", "threshold_at_fpr", "threshold_at_fpr", 3),
        "TPR at FPR 0.05": ("figure4", "tpr_at_5", None, 2),
        "K at FPR 0.05": ("figure4", "threshold_at_5", "threshold_at_5", 3),
        "Rule E: K": ("figure4", "k", "k", 3),
        "Rule E: TPR": ("figure4", "tpr", "tpr", 2),
        "Rule E: FPR": ("figure4", "fpr", "fpr", 3),
        "100 samples: TPR at FPR 0.1": ("figure5a", "tpr_at_fpr", "fine", 2),
    }
    header("Quantity", "Source", *(f"{level:.0%}" for level in LEVELS))
    for title, (study, measure, printed, digits) in quantities.items():
        lines = {"paper": [PRINTED[printed].get(n, np.nan) for n in LEVELS]} if printed else {}
        lines |= {f"window {w:g}": cells(results[study], measure, w)["mean"] for w in WINDOWS}
        for place, (source, values) in enumerate(lines.items()):
            row("" if place else title, source, *_texts(values, digits))


def better_methods(results: Results) -> None:
    header("TPR at FPR 0.1", "Window", *(f"{level:.0%}" for level in LEVELS), "Failed")
    for study in "quick_methods", "trajectory_fit":
        for window in WINDOWS:
            for method, line in cells(results[study], "tpr_at_fpr", window).groupby("method"):
                failed = f"{line['failed'].sum()} of {line['trials'].sum()}"
                row(method, window, *_texts(line["mean"], 2), failed)


def other_numbers(results: Results, examples: Mapping[float, Example]) -> None:
    def report(title: str, printed: str, measure: Callable[[float], Any]) -> None:
        row(title, printed, *map(measure, WINDOWS))

    def trials(window: float) -> Any:
        return results["figure4"].table.query(f"window == {window}")

    def scatter(window: float, measure: str) -> str:
        levels = trials(window).groupby("noise")[measure]
        furthest = (trials(window)[measure] - levels.transform("mean")).abs().max()
        return f"{furthest:.3f}, {levels.std().max():.3f}"

    def dominance(window: float) -> str:
        own = trials(window).query("noise == 0.15")
        return ", ".join(str((own[f"rank of {term}"] <= 4).sum()) for term in X2_TERMS)

    def sweep(window: float, study: str, least: int = 0, most: int = 0) -> str:
        own = cells(results[study], "tpr_at_fpr", window)
        means = own["mean"][own["random_terms"].between(least, most)] if most else own["mean"]
        return " to ".join(dict.fromkeys(_texts([means.min(), means.max()], 2)))

    def most_negative(window: float) -> str:
        labels = np.array([term.label() for term in examples[window].fit_at_10.dictionary.terms])
        own = examples[window].correlations
        return ", ".join(labels[BLOCKS[b]][own[BLOCKS[b]].argmin()] for b in list(BLOCKS)[:3])

    def change_point(window: float) -> str:
        fit = examples[window].fit_at_10
        scores = np.asarray(fit.scores)
        return f"{np.sum(np.unique(scores[scores > 0]) <= float(fit.k[0]))}, {fit.k[0]:.2f}"

    header("Quantity", "Paper", *(f"Window {window:g}" for window in WINDOWS))
    report("Equations with under 4 terms, under 8, and the most", "11, 9, 19", lambda _: sparsity())
    report("Condition number of Z", "under 100", lambda w: f"{examples[w].condition:.0f}")
    title = f"How often {', '.join(X2_TERMS)} are among the 4 largest of x2"
    report(title, "18, 15, 20, 3", dominance)
    report("Most negatively correlated, by block", "x2, x2^2, terms in x2", most_negative)
    for title, measure, printed in (
        ("TPR at FPR 0.1", "tpr_at_fpr", "0.054, 0.026"),
        ("TPR at FPR 0.05", "tpr_at_5", "0.071, 0.03"),
        ("Rule E's TPR", "tpr", "0.11, 0.058"),
    ):
        report(f"{title}: largest deviation and sd", printed, lambda w, m=measure: scatter(w, m))
    report("Rule E: highest FPR", "under 0.11", lambda w: f"{trials(w)['fpr'].max():.2f}")
    report("G = 0: TPR at FPR 0.1", "0.13", lambda w: sweep(w, "figure5b_zero"))
    for g in 250, 500, 750, 1000:
        report(f"G = {g:,}", "0.68" * (g == 1000), lambda w, g=g: sweep(w, "figure5b", g, g))
    report("G = 1,250 to 3,000", "0.68", lambda w: sweep(w, "figure5b", 1250, 3000))
    report("Figure 6: the jump where J widens, and its K", "57, 0.29", change_point)
    report("The K that leaves no link", "3.26", lambda w: examples[w].fit_at_10.scores.max())


def sparsity() -> str:
    model = jn.egfr()
    terms = np.array([term.label() for term in model.dictionary.terms])
    counts = np.array([len(set(terms[changes != 0])) for changes in model.stoichiometry])
    return f"{np.sum(counts < 4)}, {np.sum((counts >= 4) & (counts < 8))}, {counts.max()}"


def _texts(values: Any, digits: int) -> list[str]:
    return ["" if np.isnan(value) else f"{value:.{digits}f}" for value in values]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("paper-results"))
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--slow-repeats", type=int, default=10, help="of TrajectoryFit")
    parser.add_argument("--scheduler", help="the address of a Dask cluster")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)

    plans, results = studies(options.seed, options.repeats, options.slow_repeats), {}
    for name, study in plans.items():
        results[name] = jn.run_study(study, options.out / name, client=options.scheduler)
        print(f"{name}: {len(results[name].table)} trials. Failures: {results[name].failures}")
    examples = {window: Example.of(plans["figure4"], window) for window in WINDOWS}

    figures = (
        draw.figure1(examples),
        draw.figure2(examples),
        draw.figure3(examples),
        draw.figure4(results, PRINTED),
        draw.figure5(results, PRINTED),
        draw.figure6(examples),
    )
    for number, figure in enumerate(figures, 1):
        jn.plot.save(figure, options.out / f"figure{number}.png")
    by_noise(results)
    better_methods(results)
    other_numbers(results, examples)


if __name__ == "__main__":
    main()
