"""ROC and precision-recall curves."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxnet.core.errors import require, require_single
from jaxnet.metrics import Scores
from jaxnet.plot.figure import Figure
from jaxnet.plot.style import add_legend, colour_of, open_frame, printable

_LIMITS = (-0.02, 1.02)  # a perfect curve should not hide behind the frame


def curves(scores: Scores | Mapping[str, Scores]) -> Figure:
    """Draw the ROC and precision-recall curves of a result of `score`, or of several by name.

    Dots mark the links called.
    """
    named = scores if isinstance(scores, Mapping) else {"ranking": scores}
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    marks = draw_roc(left, named)
    _draw_precision_recall(right, list(named.values()))
    add_legend(figure, marks, loc="outside lower center", ncols=2)
    return figure


def draw_roc(axes: Axes, scores: Mapping[str, Scores]) -> dict[str, Line2D]:
    """Returns the legend's entries."""
    require(
        scores and all(isinstance(score, Scores) for score in scores.values()),
        "Give a result of jaxnet.score, or a mapping of names to such results.",
    )
    marks = {}
    for index, (name, score) in enumerate(scores.items()):
        require_single(np.ndim(score.aupr) == 0, "scores")
        label = f"{printable(str(name))}: AUROC {score.auroc:.2f}, AUPR {score.aupr:.2f}"
        (marks[label],) = axes.plot(score.curve.fpr, score.curve.tpr, color=colour_of(index))
        axes.plot(score.fpr, score.tpr, "o", color=colour_of(index))
    (marks["chance"],) = axes.plot([0, 1], [0, 1], ":", color="0.5")
    _frame(axes, "ROC", "false positive rate", "true positive rate")
    return marks


def _draw_precision_recall(axes: Axes, scores: Iterable[Scores]) -> None:
    for index, score in enumerate(scores):
        # The area under these steps is the AUPR. The first point calls nothing.
        precision = np.pad(np.asarray(score.curve.precision)[1:], (1, 0), "edge")
        axes.step(score.curve.tpr, precision, where="pre", color=colour_of(index))
        axes.plot(score.tpr, score.precision, "o", color=colour_of(index))
        axes.plot([0, 1], [score.chance] * 2, ":", color="0.5")
    _frame(axes, "Precision-recall", "recall", "precision")


def _frame(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set(title=f"{title} (dots: the links called)", xlabel=x, ylabel=y)
    axes.set(xlim=_LIMITS, ylim=_LIMITS)
    open_frame(axes)
