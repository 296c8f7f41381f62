"""One page on a reconstruction whose truth is known, and saving any figure."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from jaxnet.core.errors import require
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.fit import Fit
from jaxnet.io.files import PathLike, atomically
from jaxnet.metrics import Scores
from jaxnet.plot.figure import Figure
from jaxnet.plot.prediction import predict
from jaxnet.plot.ranking import draw_roc
from jaxnet.plot.series import draw_series
from jaxnet.plot.style import (
    MUTED,
    PALETTE,
    add_legend,
    colour_of,
    label_ticks,
    open_frame,
    printable,
)

_OUTCOMES = {"": "#f3f3f3", "missed": MUTED, "false": PALETTE[1], "found": PALETTE[0]}
_SERIES_SHOWN = 4


def overview(data: Trajectories, fit: Fit, truth: Any, scores: Mapping[str, Scores]) -> Figure:
    """Draw some data against the model, the links against the truth, and the ROC curves."""
    fit.require_single()
    figure = Figure(figsize=(14, 5), layout="constrained")
    series, links, curves = figure.subplots(1, 3, width_ratios=(1, 1.15, 1))
    _series(series, data, fit)
    _links(links, fit, np.asarray(truth, bool))
    add_legend(curves, draw_roc(curves, scores), loc="lower right", fontsize=9)
    return figure


def save(figure: Figure, path: PathLike) -> None:
    """Save a figure in the format that the name ends in."""
    require(
        Path(path).suffix[1:].lower() in figure.canvas.get_supported_filetypes(),
        f"Cannot write {path}: end its name in a picture format, such as .png, .svg or .pdf.",
    )
    with atomically(path) as draft:
        figure.savefig(draft, dpi=110)


def _series(axes: Axes, data: Trajectories, fit: Fit) -> None:
    has_model = fit.coefficients is not None and np.isfinite(fit.coefficients).all()
    predicted = predict(data, fit, [0]) if has_model else []
    shown = range(len(data.names))[:_SERIES_SHOWN]
    lines = draw_series(axes, data, predicted, [(0, i, colour_of(i)) for i in shown])
    title = f"Data{' and model' * bool(predicted)}: the first of {len(data.values)} runs"
    axes.set(title=title, xlabel="time", ylabel="value")
    marks = dict(zip(map(printable, data.names), lines, strict=False))
    add_legend(axes, marks, loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=2, fontsize=9)
    open_frame(axes)


def _links(axes: Axes, fit: Fit, truth: np.ndarray) -> None:
    outcome = 2 * np.asarray(fit.links) + truth
    axes.imshow(outcome, cmap=ListedColormap(list(_OUTCOMES.values())), vmin=0, vmax=3)
    label_ticks(axes.set_xticks, fit.species, rotation=90)
    label_ticks(axes.set_yticks, fit.species)
    axes.set(title="Links called", xlabel="source", ylabel="target")
    marks = {
        f"{name} ({np.sum(outcome == code)})": Patch(color=colour)
        for code, (name, colour) in reversed(list(enumerate(_OUTCOMES.items())))
        if name
    }
    add_legend(axes, marks, loc="upper left", bbox_to_anchor=(1, 1))
