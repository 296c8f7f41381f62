"""Draw the paper's six figures, with a row or column for each window."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from paper_studies import MONOMIALS, WINDOWS, X2, X2_PLACES

import jaxnet as jn
from jaxnet.kinetics.egfr import HUB
from jaxnet.plot.studies import draw_means
from jaxnet.plot.style import PALETTE, add_legend, open_frame

BLOCKS = {
    "linear": slice(0, 23),
    "quadratic": slice(23, len(MONOMIALS)),
    "hyperbolic": slice(len(MONOMIALS), 1449),
    "random": slice(1449, None),
}
METHODS = "paper", "AugmentedBP", "StepRegression", "TrajectoryFit"
_NAMES = {"paper": "the paper's method, here"}
_STAR = {"color": "black", "marker": "*", "markersize": 10, "ls": "", "zorder": 4}


class Example(NamedTuple):
    """The first realisation of a window."""

    clean: jn.Trajectories
    noisy: jn.Trajectories  # at 15%
    sizes: np.ndarray  # of x2's coefficients
    correlations: np.ndarray  # of its changes with each term's integral
    condition: float
    fit_at_10: Any

    @classmethod
    def of(cls, study: jn.Study, window: float) -> "Example":
        clean, at_10, at_15 = (study.trial(window=window, noise=n) for n in (0.0, 0.1, 0.15))
        method = study.method["paper"]
        fits = [jn.reconstruct(trial.data, method, key=trial.key) for trial in (at_10, at_15)]
        z, design = method.problem(at_15.data, at_15.key)
        correlations = np.corrcoef(design.changes[:, X2], design.integrals.T)[0, 1:]
        sizes = np.abs(fits[1].solution.value[1:, X2])
        return cls(clean.data, at_15.data, sizes, correlations, np.linalg.cond(z), fits[0])


def figure1(examples: Mapping[float, Example]) -> Figure:
    figure, rows = _panels(2, 2, "Figure 1: a fast and a slow decay, at 15% noise")
    for panels, (window, example) in zip(rows, examples.items(), strict=True):
        times, series = example.clean.times, np.asarray(example.clean.values[0])
        falling = np.flatnonzero((series[-1] < 0.6 * series[0]) & (series.argmax(axis=0) == 0))
        early_share = ((series[0] - series[2]) / (series[0] - series[-1]))[falling]
        chosen = falling[[early_share.argmax(), early_share.argmin()]]
        for axes, species in zip(panels, chosen, strict=True):
            axes.plot(times, series[:, species], color="0.6")
            axes.plot(times, example.noisy.values[0, :, species], "o-", color=PALETTE[0], ms=3)
            name = f"x{species + 1} ({example.clean.names[species]})"
            axes.set(title=f"Window {window:g}: {name}", xlabel="time, s", ylabel="nM")
    return figure


def figure2(examples: Mapping[float, Example]) -> Figure:
    title = "Figure 2: sizes of the coefficients of x2, at 15% noise. True terms are marked."
    return _by_block({w: e.sizes for w, e in examples.items()}, list(BLOCKS), title)


def figure3(examples: Mapping[float, Example]) -> Figure:
    title = "Figure 3: correlations with the changes of x2, at 15% noise. True terms are marked."
    return _by_block({w: e.correlations for w, e in examples.items()}, list(BLOCKS)[:3], title)


def figure4(results: Mapping[str, jn.StudyResults], printed: Mapping[str, Any]) -> Figure:
    titles = {
        "tpr_at_fpr": "TPR at FPR 0.1",
        "tpr_at_5": "TPR at FPR 0.05",
        "tpr": "Called links: TPR",
        "fpr": "Called links: FPR",
    }
    heading = "Figure 4: rates against noise, with 95% intervals. Hollow: some trials failed."
    figure, rows = _panels(2, 4, heading)
    marks = {}
    for panels, window in zip(rows, WINDOWS, strict=True):
        for axes, (measure, title) in zip(panels, titles.items(), strict=True):
            for name in "figure4", "quick_methods", "trajectory_fit":
                marks |= _lines(axes, cells(results[name], measure, window), "noise")
            marks |= _stars(axes, printed.get(measure, {}))
            top = None if measure == "fpr" else 1.02
            axes.set(title=f"Window {window:g}: {title}", xlabel="noise", ylim=(0, top))
    add_legend(figure, marks, loc="outside lower center", ncols=len(marks))
    return figure


def figure5(results: Mapping[str, jn.StudyResults], printed: Mapping[str, Any]) -> Figure:
    figure, rows = _panels(2, 2, "Figure 5: TPR at FPR 0.1, with 95% intervals")
    marks = {}
    for (fine, sweep), window in zip(rows, WINDOWS, strict=True):
        own = {name: cells(one, "tpr_at_fpr", window) for name, one in results.items()}
        marks |= _lines(fine, own["figure5a"], "noise")
        coarse = own["figure4"]
        (marks["the same, with 25 samples"],) = fine.plot(
            coarse["noise"], coarse["mean"], ":", color=PALETTE[0]
        )
        terms = pd.concat([own["figure5b_zero"].assign(random_terms=0), own["figure5b"]])
        _lines(sweep, terms, "random_terms")
        for name in "quick_methods", "trajectory_fit":
            level = own[name].query("noise == 0.15").assign(random_terms=np.nan)
            marks |= _lines(sweep, level, "random_terms")
        marks |= _stars(fine, printed["fine"]) | _stars(sweep, printed["random_terms"])
        fine.set(title=f"Window {window:g}: 100 samples", xlabel="noise", ylim=(0, 1.02))
        sweep.set(title=f"Window {window:g}: 15% noise", xlabel="random terms, G", ylim=(0, 1.02))
    add_legend(figure, marks, loc="outside lower center", ncols=3)
    return figure


def figure6(examples: Mapping[float, Example]) -> Figure:
    title = "Figure 6: jumps in the count of links as K rises, at 10% noise. Dashes mark rule E."
    figure, rows = _panels(2, 4, title)
    truth, edges = np.asarray(jn.egfr().links), np.linspace(0, 3.5, 3501)
    for panels, (window, example) in zip(rows, examples.items(), strict=True):
        fit = example.fit_at_10
        scores, k = np.asarray(fit.scores), float(fit.k[0])
        counted = (scores > 0) & (np.array(fit.species) != HUB)[:, None]
        kinds = {"true": counted & truth, "false": counted & ~truth, "all": counted}
        for axes, (kind, links) in zip(panels, kinds.items(), strict=False):
            drops = np.histogram(scores[links], edges)[0]
            axes.vlines(edges[1:][drops > 0], -drops[drops > 0], 0, color=PALETTE[0], lw=0.6)
            axes.axvline(k, color=PALETTE[1], ls="--")
            axes.set(title=f"Window {window:g}: dS of {kind} links", xlabel="K", xlim=(0, 3.5))
            axes.yaxis.get_major_locator().set_params(integer=True)
        jumps = np.unique(scores[(scores > 0) & (scores < 3.5)])
        panels[3].plot(np.arange(2, len(jumps) + 1), np.diff(jumps), color=PALETTE[0], lw=0.8)
        panels[3].axvline(np.searchsorted(jumps, k) + 1, color=PALETTE[1], ls="--")
        panels[3].set(title="J, the widths between jumps", xlabel="jump")
    return figure


def cells(results: jn.StudyResults, measure: str, window: float) -> pd.DataFrame:
    summary = results.summary(measure)
    if "method" not in summary:
        summary["method"] = results.table["method"][0]
    return summary[summary["window"] == window]


def _panels(rows: int, columns: int, title: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(3.1 * columns, 8), 2.7 * rows + 0.6), layout="constrained")
    figure.suptitle(title, fontsize=11)
    panels = figure.subplots(rows, columns)
    for axes in panels.ravel():
        open_frame(axes)
    return figure, panels


def _by_block(values: Mapping[float, np.ndarray], blocks: list[str], title: str) -> Figure:
    figure, rows = _panels(2, len(blocks), title)
    marks = {}
    for panels, (window, own) in zip(rows, values.items(), strict=True):
        for axes, block in zip(panels, blocks, strict=True):
            first, part = BLOCKS[block].start, own[BLOCKS[block]]
            axes.vlines(np.arange(1, len(part) + 1), 0, part, color=PALETTE[0], lw=1)
            for (name, place), marker in zip(X2_PLACES.items(), "os^x", strict=True):
                if first <= place < first + len(part):
                    spot = place - first + 1, own[place]
                    (marks[name],) = axes.plot(*spot, marker, color=PALETTE[1], mfc="none")
            axes.set(title=f"Window {window:g}: {block}", xlabel="term")
            axes.set_ylim(1.15 * min(own.min(), -0.02 * own.max()), 1.15 * own.max())
    add_legend(figure, marks, loc="outside lower center", ncols=len(marks))
    return figure


def _lines(axes: Axes, summary: pd.DataFrame, x: str) -> dict[str, Any]:
    return {
        _NAMES.get(method, method): draw_means(axes, line, x, METHODS.index(method))
        for method, line in summary.groupby("method", sort=False)
    }


def _stars(axes: Axes, values: Mapping[float, float]) -> dict[str, Any]:
    return {"quoted in the paper": axes.plot(list(values), list(values.values()), **_STAR)[0]}
