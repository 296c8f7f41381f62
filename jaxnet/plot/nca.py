"""A wiring pattern by part, and the regulators' activities."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jaxnet.core.errors import require, shortlist
from jaxnet.core.names import finder
from jaxnet.nca import Decomposition, Factorization
from jaxnet.nca.inputs.pattern import name_of
from jaxnet.plot.figure import Figure
from jaxnet.plot.style import MUTED, PALETTE, label_ticks, open_frame, printable

_PARTS, _JOINT, _UNDETERMINED = (PALETTE[0], PALETTE[2]), PALETTE[4], "#cc3311"
_MOST_PANELS, _MOST_ROWS = 16, 40


def parts(decomposition: Decomposition) -> Figure:
    """Draw a pattern's edges, sorted so that each part is a block on the diagonal."""
    pattern, count = decomposition.verdict.pattern, len(decomposition.parts)
    assert pattern is not None  # a traced pattern has no decomposition
    groups = np.where(
        decomposition.groups < 0, count + decomposition.undetermined, decomposition.groups
    )
    regulators = np.lexsort((-np.asarray(decomposition.verdict.targets), groups))
    x = np.argsort(regulators)[pattern.columns]
    last = np.full(pattern.shape[0], -1)
    np.maximum.at(last, pattern.rows, x)
    genes = np.argsort(np.where(last < 0, len(regulators), last), kind="stable")
    y = np.argsort(genes)[pattern.rows]

    palette = np.array([*(_PARTS[part % 2] for part in range(count)), _JOINT, _UNDETERMINED])
    shared = (groups[pattern.columns] < count) & (decomposition.gene_groups[pattern.rows] < 0)
    colours = np.where(shared, MUTED, palette[groups[pattern.columns]])
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    axes = figure.subplots()
    size = float(np.clip(450 / max(pattern.shape), 1.5 if len(x) < 100_000 else 0.5, 14))
    for colour in np.unique(colours):
        own = colours == colour
        axes.plot(x[own], y[own], "s", color=colour, markersize=size, markeredgewidth=0)
    axes.set(xlabel="regulators", ylabel="genes", title="The pattern, by part")
    axes.set(xlim=(-0.5, len(regulators) - 0.5), ylim=(len(genes) - 0.5, -0.5))
    _label(axes.set_xticks, pattern.regulators, regulators, rotation=90)
    _label(axes.set_yticks, pattern.genes, genes)
    key = {
        f"in a part ({np.sum(groups < count):,})": _PARTS[0],
        **({"in a part (colours alternate)": _PARTS[1]} if count > 1 else {}),
        "gene shared with outsiders": MUTED,
        f"joint fit only ({decomposition.joint_only.sum():,})": _JOINT,
        f"undetermined ({decomposition.undetermined.sum():,})": _UNDETERMINED,
    }
    marks = [Line2D([], [], marker="s", linestyle="", color=colour) for colour in key.values()]
    figure.legend(marks, key, loc="outside lower center", ncols=len(key), frameon=False)
    return figure


def activities(fit: Factorization, regulators: Sequence[str] | None = None) -> Figure:
    """Draw the regulators' activities in an NCA fit.

    A few get a panel each, with intervals after a bootstrap, and more get a heat map.

    By default it shows the determined activities that explain the most.
    """
    values, known = np.asarray(fit.activities), np.asarray(fit.verdict.activities)
    names = [name_of(fit.regulators, index) for index in range(len(values))]
    if regulators is None:
        sizes = np.nansum(values**2, 1) * np.nansum(np.asarray(fit.weights) ** 2, 0)
        shown = np.flatnonzero(known)[np.argsort(-sizes[known], kind="stable")][:_MOST_ROWS]
        require(len(shown), "No activity is determined, so there is nothing to plot.")
    else:
        shown = np.array([finder(names)(str(name)) for name in regulators], int)
        absent = [str(n) for n, i in zip(regulators, shown, strict=True) if i < 0 or not known[i]]
        require(
            len(shown) and not absent, f"There is no determined activity for {shortlist(absent)}."
        )
    figure = Figure(figsize=(12, 8), layout="constrained")
    draw = _panels if len(shown) <= _MOST_PANELS and values.shape[1] > 2 else _heat_map
    draw(figure, fit, shown, names)
    figure.suptitle(
        f"Activities of {len(shown)} regulators; {known.sum():,} of {len(known):,} are determined"
    )
    return figure


def _panels(figure: Figure, fit: Factorization, shown: np.ndarray, names: list[str]) -> None:
    samples = np.arange(fit.activities.shape[1])
    width = int(np.ceil(np.sqrt(len(shown))))
    grid = figure.subplots(-(-len(shown) // width), width, sharex=True, squeeze=False).ravel()
    bands = None if fit.activity_errors is None else np.asarray(fit.intervals())
    for axes, regulator in zip(grid, shown, strict=False):
        axes.axhline(0, color="0.8", linewidth=0.8)
        if bands is not None:
            axes.fill_between(samples, *bands[:, regulator], color=MUTED, linewidth=0)
        axes.plot(
            samples, np.asarray(fit.activities)[regulator], ".-", color=_PARTS[0], linewidth=1
        )
        axes.set_title(printable(names[regulator]), parse_math=False, fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        open_frame(axes)
    for axes in grid[len(shown) :]:
        axes.set_visible(False)
    for axes in grid[: len(shown)][-width:]:
        axes.tick_params(labelbottom=True)
        if fit.samples:
            label_ticks(axes.set_xticks, fit.samples, rotation=90)
    figure.supxlabel("sample" + " (bands: 95% intervals)" * (bands is not None))


def _heat_map(figure: Figure, fit: Factorization, shown: np.ndarray, names: list[str]) -> None:
    values, axes = np.asarray(fit.activities)[shown], figure.subplots()
    reach = float(np.nanquantile(np.abs(values), 0.99))
    axes.set_facecolor("0.6")  # shows through where a value is unknown
    image = axes.imshow(
        values, "RdBu_r", aspect="auto", interpolation="nearest", vmin=-reach, vmax=reach
    )
    figure.colorbar(image, label="activity", shrink=0.6, extend="both")
    axes.set_xlabel("sample")
    _label(axes.set_yticks, names, shown)
    _label(axes.set_xticks, fit.samples, np.arange(values.shape[1]), rotation=90)


def _label(set_ticks: Callable[..., Any], names: Any, order: np.ndarray, **style: Any) -> None:
    label_ticks(set_ticks, [name_of(names, index) for index in order], **style)
