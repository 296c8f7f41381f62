"""A study's means and intervals."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from jaxnet.core.errors import require
from jaxnet.plot.figure import Figure
from jaxnet.plot.style import PALETTE, add_legend, colour_of, open_frame, printable
from jaxnet.studies.results import StudyResults

_MOST_PANELS, _MOST_LINES, _COLUMNS = 24, 28, 3
_MARKERS = "os^D"
_WIDE_RANGE = 12  # from the least value to the greatest, for a logarithmic axis
_NAMES = {"aupr": "AUPR", "auroc": "AUROC", "tpr": "TPR", "fpr": "FPR"}


def study(
    results: StudyResults, measure: str = "aupr", x: str | None = None, lines: Any = None
) -> Figure:
    """Draw each cell of a study as its mean with a 95% interval.

    A hollow mark means that some of its trials failed.

    Args:
        results: From `run_study` or `load_study`.
        measure: A column of its table.
        x: An axis of the study. By default the numerical one with the most values.
        lines: The axes that get a line for each of their values. By default the method and its
            settings, or else one other. The rest get a panel each.
    """
    cells = results.summary(measure)
    require(len(cells), "This study has no trials yet.")
    # A window, say, that differs only because it was chosen for each model is no axis.
    asked = results.manifest["study"]
    chosen = [name for name in ("starts", "spread", "window") if len(asked[name]) == 1]
    axes = [name for name in results.axes if name in cells and name not in chosen]
    x = x or max(reversed(axes), key=lambda name: (_is_numeric(cells[name]), cells[name].nunique()))
    others = [name for name in axes if name != x]
    of_method = [name for name in others if name in ("method", *asked["settings"])]
    lines = [lines] if isinstance(lines, str) else lines or of_method or others[-1:]
    unknown = [name for name in lines if name not in others] + [x] * (x not in axes)
    require(not unknown, f"Cannot plot by {unknown}: this study varies {axes}.")
    panels = _groups(cells, [name for name in others if name not in lines])
    styles = {label: place for place, label in enumerate(_groups(cells, lines))}
    require(
        len(panels) <= _MOST_PANELS and len(styles) <= _MOST_LINES,
        f"That would be {len(panels)} panels of {len(styles)} lines, and the limits are "
        f"{_MOST_PANELS} and {_MOST_LINES}. Plot from results.summary() instead.",
    )

    columns = min(len(panels), _COLUMNS)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(2.5 + 3.6 * columns, 0.6 + 3.1 * rows), layout="constrained")
    grid, marks = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel(), {}
    for panel, (title, own) in zip(grid, panels.items(), strict=False):
        for label, line in _groups(own, lines).items():
            marks[label] = draw_means(panel, line, x, styles[label])
        panel.set_title(title, fontsize=10, parse_math=False)
        panel.set_xlabel(x, parse_math=False)
        _scale(panel, own[x])
        open_frame(panel)
    for spare in grid[len(panels) :]:
        spare.remove()
    at_fpr = f"TPR at FPR {asked['fpr']:g}"
    name = (_NAMES | {"tpr_at_fpr": at_fpr}).get(measure, printable(measure))
    figure.supylabel(name, fontsize=10, parse_math=False)
    if lines:
        add_legend(figure, marks, loc="outside right upper")
    if cells["failed"].any():
        figure.supxlabel(
            "Hollow or dashed: some trials failed. No mark: all did.", fontsize=9, color="0.35"
        )
    return figure


def draw_means(axes: Axes, cells: pd.DataFrame, x: str, style: int) -> Any:
    """One line through rows of a summary. A method that lacks the setting `x` is level."""
    colour, marker = colour_of(style), _MARKERS[style // len(PALETTE) % len(_MARKERS)]
    if cells[x].isna().all():
        axes.axhspan(cells["low"].iloc[0], cells["high"].iloc[0], color=colour, alpha=0.15, lw=0)
        return axes.axhline(
            cells["mean"].iloc[0], color=colour, ls="--" if cells["failed"].any() else "-"
        )
    numeric = _is_numeric(cells[x])
    cells = cells.sort_values(x) if numeric else cells
    places = cells[x] if numeric else [printable(v).replace("$", r"\$") for v in cells[x]]
    reach = [cells["mean"] - cells["low"], cells["high"] - cells["mean"]]
    look: Any = {"color": colour, "marker": marker, "markersize": 5}
    line = axes.errorbar(places, cells["mean"], reach, ls="-" if numeric else "", capsize=2, **look)
    hollow = cells["mean"].where(cells["failed"] > 0)
    axes.plot(places, hollow, ls="", markerfacecolor="white", zorder=3, **look)
    return line[0]


def _scale(axes: Axes, values: Any) -> None:
    if _is_numeric(values) and 0 < _WIDE_RANGE * values.min() <= values.max():
        axes.set_xscale("log")
        if len(ticks := values.dropna().unique()) <= 10:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.minorticks_off()


def _groups(cells: pd.DataFrame, axes: Sequence[str]) -> dict[str, pd.DataFrame]:
    if not axes:
        return {"": cells}
    groups = cells.groupby(list(axes), sort=False, dropna=False)
    return {_label(axes, values): group for values, group in groups}


def _label(axes: Sequence[str], values: Any) -> str:
    parts = (
        value
        if name in ("method", "model")
        else f"{name} {value:{'' if isinstance(value, str) else 'g'}}"
        for name, value in zip(axes, values, strict=True)
        if not pd.isna(value)
    )
    return ", ".join(printable(part, 80) for part in parts) or f"without {', '.join(axes)}"


def _is_numeric(column: Any) -> bool:
    return pd.api.types.is_numeric_dtype(column)
