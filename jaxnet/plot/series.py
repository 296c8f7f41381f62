"""The data over time, against the fitted model."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxnet.core.errors import require
from jaxnet.core.names import places_of
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.fit import Fit
from jaxnet.plot.figure import Figure
from jaxnet.plot.prediction import Stretch, predict
from jaxnet.plot.style import PALETTE, add_legend, colour_of, open_frame, printable, share

_DEFAULT_PANELS, _MOST_PANELS, _DEFAULT_RUNS = 12, 64, 3
_SHADE = "#ececec"


def trajectories(
    data: Trajectories,
    fit: Fit | None = None,
    species: Sequence[str] | None = None,
    runs: Sequence[int] | None = None,
    *,
    from_data: bool = False,
) -> Figure:
    """Draw the data as dots and a fit's model as lines: a panel per species, a colour per run.

    Args:
        data: The measurements.
        fit: Its equations are simulated. Without it, the data is drawn alone.
        species: By default all, or the 12 with the most links.
        runs: Counting from 0. By default the first three.
        from_data: Start from the measurements, even if the fit has denoised states at these
            times. That is right for runs that were not fitted.
    """
    runs = _chosen_runs(runs, len(data.values))
    if data.perturbed is None and np.isfinite(end := getattr(fit, "push_end", np.nan)):
        windows = data.run_times[:, :1] + np.array([[0, end]])
        data = eqx.tree_at(lambda data: data.perturbed, data, windows, is_leaf=lambda x: x is None)
    predicted = [] if fit is None else predict(data, fit, runs, from_data)
    shown = _chosen_species(species, data, fit)
    columns = int(np.ceil(np.sqrt(len(shown))))
    rows = -(-len(shown) // columns)
    figure = Figure(figsize=(max(3.2 * columns, 7), 2.2 * rows + 1.6), layout="constrained")
    series = {run: colour_of(index) for index, run in enumerate(runs)}
    for number, place in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, number)
        draw_series(axes, data, predicted, [(run, place, c) for run, c in series.items()])
        title = printable(data.names[place], 30) + _role(data, place, runs)
        axes.set_title(title, parse_math=False, fontsize=10)
        axes.set_xlabel("time" * (number + columns > len(shown)))
        open_frame(axes)
    what = "Data" if fit is None else f"Data (dots) and the model by {fit.method} (lines)"
    counts = (
        f"{share(len(shown), len(data.names))} species, {share(len(runs), len(data.values))} run"
    )
    figure.suptitle(f"{what}\n{counts}{'s' * (len(data.values) > 1)}", parse_math=False)
    if marks := _key(data, predicted, series):
        add_legend(figure, marks, loc="outside lower center", ncols=max(columns, 2))
    return figure


def draw_series(
    axes: Axes,
    data: Trajectories,
    predicted: Sequence[Stretch],
    series: Sequence[tuple[int, int, str]],
) -> list[Line2D]:
    """Each (run, species, colour). Returns the marks of their data."""
    times, values = np.asarray(data.run_times), np.asarray(data.values)
    dots = []
    for run, place, colour in series:
        measured = ~np.isnan(values[run, :, place] + times[run])
        points = times[run, measured], values[run, measured, place]
        style = "o" if predicted else "o-"
        drawstyle = _drawstyle(data, place)
        dots += axes.plot(
            *points, style, color=colour, markersize=3, linewidth=0.8, drawstyle=drawstyle
        )
    low, high = axes.get_ylim()
    for run, place, colour in series:
        for stretch in (stretch for stretch in predicted if stretch.run == run):
            line = stretch.times, stretch.values[:, place]
            axes.plot(*line, color=colour, linewidth=1.3, drawstyle=_drawstyle(data, place))
    if any(len(dot.get_xydata()) for dot in dots):  # pyright: ignore[reportArgumentType]
        # A model that runs away must not flatten the data.
        reach = (high - low) / 2
        bottom, top = axes.dataLim.intervaly + np.array([-0.1, 0.1]) * reach
        axes.set_ylim(np.clip(bottom, low - reach, low), np.clip(top, high, high + reach))
    for window in _windows(data, [run for run, *_ in series]):
        axes.axvspan(*window, color=_SHADE, linewidth=0, zorder=0)
    return dots


def _drawstyle(data: Trajectories, place: int) -> str:
    """An input holds each value until the next."""
    return "steps-post" if data.is_input[place] else "default"


def _chosen_runs(runs: Sequence[int] | None, count: int) -> list[int]:
    chosen = np.ravel(range(count)[:_DEFAULT_RUNS] if runs is None else runs)
    require(
        chosen.size and chosen.dtype.kind in "iu" and np.isin(chosen, range(count)).all(),
        f"runs must list numbers from 0 to {count - 1}, not {runs}.",
    )
    return list(dict.fromkeys(chosen.tolist()))


def _chosen_species(names: Sequence[str] | None, data: Trajectories, fit: Fit | None) -> list[int]:
    if names is not None:
        places = places_of(names, data.names, "species")
        require(0 < len(places) <= _MOST_PANELS, f"Choose from 1 to {_MOST_PANELS} species.")
        return places
    degrees = np.zeros(len(data.names))
    if fit is not None:
        degrees = np.asarray(fit.links.sum(axis=0) + fit.links.sum(axis=1))
    return sorted(np.argsort(-degrees, kind="stable")[:_DEFAULT_PANELS].tolist())


def _role(data: Trajectories, place: int, runs: Sequence[int]) -> str:
    if data.is_input[place]:
        return " (input)"
    values = np.asarray(data.values)[:, :, place]
    if np.isnan(values[runs]).all():
        return " (not measured)"
    held: dict[str, list[str]] = {}
    for run in runs:
        if data.clamped is not None and data.clamped[run, place]:
            how = "clamped" if np.nanmean(values[run]) else "knocked out"
            held.setdefault(how, []).append(str(run))
    roles = ";\n".join(f"{how} in run {', '.join(numbers)}" for how, numbers in held.items())
    return roles and f" ({roles})"


def _windows(data: Trajectories, runs: Sequence[int]) -> set[tuple[float, float]]:
    """The perturbations of these runs, as far as they were observed."""
    if data.perturbed is None:
        return set()
    windows, times = np.asarray(data.perturbed), np.asarray(data.run_times)
    cut = (windows[run].clip(times[run, 0], np.nanmax(times[run])) for run in runs)
    return {(start, end) for start, end in cut if start < end}


def _key(
    data: Trajectories, predicted: Sequence[Stretch], colours: dict[int, str]
) -> dict[str, Any]:
    failed = {stretch.run for stretch in predicted if stretch.failed}
    marks: dict[str, Any] = {
        f"run {run}{': the model breaks down' * (run in failed)}": Line2D(
            [], [], marker="o", markersize=3, color=colour
        )
        for run, colour in colours.items()
        if len(colours) <= len(PALETTE)
    }
    if failed and not marks:
        marks[f"the model breaks down in {len(failed)} of the runs"] = Patch(visible=False)
    if _windows(data, list(colours)):
        marks["perturbed" + " (not in the model)" * bool(predicted)] = Patch(color=_SHADE)
    return marks
