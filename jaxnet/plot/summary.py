"""One page on a reconstruction whose truth is known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.fit import Fit
from jaxnet.io.files import PathLike, atomically
from jaxnet.metrics import Scores

_OUTCOMES = {"": "#f3f3f3", "missed": "#b9c6d3", "false": "#d55e00", "found": "#0072b2"}
_SERIES_SHOWN = 4


def overview(data: Trajectories, fit: Fit, truth: Any, scores: Mapping[str, Scores]) -> Figure:
    """Some of the data, the links called against the true ones, and a ROC curve per score."""
    figure = Figure(figsize=(14, 5), layout="constrained")
    series, links, curves = figure.subplots(1, 3, width_ratios=(1, 1.15, 1))
    _series(series, data)
    _links(links, fit, np.asarray(truth, bool))
    _roc(curves, scores)
    return figure


def save(figure: Figure, path: PathLike) -> None:
    with atomically(path) as draft:
        figure.savefig(draft, dpi=110)


def _series(axes: Axes, data: Trajectories) -> None:
    times, values = np.asarray(data.run_times[0]), np.asarray(data.values[0])
    for name, column in zip(data.names[:_SERIES_SHOWN], values.T, strict=False):
        axes.plot(times, column, "o-", markersize=3, linewidth=0.8, label=name)
    axes.set(title=f"Data: run 1 of {len(data.values)}", xlabel="time", ylabel="measured value")
    axes.margins(y=0.1)
    for text in axes.legend(frameon=False, ncols=_SERIES_SHOWN, loc="upper left").get_texts():
        text.set_parse_math(False)
    axes.spines[["top", "right"]].set_visible(False)


def _links(axes: Axes, fit: Fit, truth: np.ndarray) -> None:
    outcome = 2 * np.asarray(fit.links) + truth
    axes.imshow(outcome, cmap=ListedColormap(list(_OUTCOMES.values())), vmin=0, vmax=3)
    places = range(len(fit.species))
    axes.set_xticks(places, fit.species, rotation=90, fontsize=8, parse_math=False)
    axes.set_yticks(places, fit.species, fontsize=8, parse_math=False)
    axes.set(title="Links called", xlabel="source", ylabel="target")
    key = [
        Patch(color=colour, label=f"{name} ({np.sum(outcome == code)})")
        for code, (name, colour) in enumerate(_OUTCOMES.items())
        if name
    ]
    axes.legend(handles=key[::-1], frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _roc(axes: Axes, scores: Mapping[str, Scores]) -> None:
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    for name, score in scores.items():
        label = f"{name}, AUPR {score.aupr:.2f}"
        (line,) = axes.plot(score.curve.fpr, score.curve.tpr, label=label)
        axes.plot(score.fpr, score.tpr, "o", color=line.get_color())
    axes.set(
        title="ROC (dots: the links called)",
        xlabel="false positive rate",
        ylabel="true positive rate",
        xlim=(0, 1),
        ylim=(0, 1),
    )
    axes.legend(frameon=False, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
