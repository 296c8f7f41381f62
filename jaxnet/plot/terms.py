"""The coefficients of one equation, by block of terms."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from jaxnet.core.errors import InputError, require
from jaxnet.core.names import places_of
from jaxnet.core.terms import Hill, Power, Term
from jaxnet.estimators.fit import Fit
from jaxnet.plot.figure import Figure
from jaxnet.plot.style import SIGN_COLOURS, printable

_BY_DEGREE = ("constant", "linear", "quadratic", "higher order")
_BLOCKS = (*_BY_DEGREE, "power law", "saturating", "repressing", "custom")
_MOST_ROWS = 12  # per block


def coefficients(fit: Fit, species: str) -> Figure:
    """Draw the terms chosen for one species' rate of change, with any standard errors.

    Each block has an axis of its own, since their units differ.
    """
    fit.require_single()
    if fit.coefficients is None:
        raise InputError(f"{fit.method} ranks links but fits no equations.")
    (target,) = places_of([species], fit.species, "species")
    name, values = printable(fit.species[target]), np.asarray(fit.coefficients[target])
    require(np.isfinite(values).all(), f"The fit failed for {name}, so it has no coefficients.")
    errors = getattr(fit, "coefficient_errors", None)
    errors = None if errors is None else np.asarray(errors[target])

    terms = fit.dictionary.terms
    blocks = np.array([_block_of(term) for term in terms])
    largest = np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values)]
    chosen = {block: largest[blocks[largest] == block] for block in _BLOCKS if block in blocks}
    rows = [min(len(places), _MOST_ROWS) or 0.01 for places in chosen.values()]
    height = 0.9 + sum(0.3 * count + (0.6 if count >= 1 else 0.3) for count in rows)
    figure = Figure(figsize=(8, height), layout="constrained")
    panels = figure.subplots(len(rows), squeeze=False, height_ratios=rows).ravel()
    for axes, (block, places) in zip(panels, chosen.items(), strict=True):
        shown = places[:_MOST_ROWS]
        cut = f", the {len(shown)} largest shown" * (len(shown) < len(places))
        title = f"{block}: {len(places):,} of {np.sum(blocks == block):,} chosen{cut}"
        axes.set_title(title, loc="left", fontsize=10, color="black" if len(shown) else "0.5")
        if len(shown):
            spread = None if errors is None else errors[shown]
            _draw_bars(axes, [terms[place] for place in shown], values[shown], spread)
        else:
            axes.set_axis_off()
    figure.suptitle(f"d{name}/dt, by {fit.method}", parse_math=False)
    figure.supxlabel("coefficient" + " ± standard error" * (errors is not None), fontsize=10)
    return figure


def _block_of(term: Term) -> str:
    laws = [factor.law for factor in term.factors]
    if not all(isinstance(law, Hill | Power) for law in laws):
        return "custom"
    if hills := [law for law in laws if isinstance(law, Hill)]:
        return "repressing" if any(law.represses for law in hills) else "saturating"
    exponents = [law.exponent for law in laws if isinstance(law, Power)]
    if any(exponent < 0 or exponent % 1 for exponent in exponents):
        return "power law"
    return _BY_DEGREE[min(int(sum(exponents)), len(_BY_DEGREE) - 1)]


def _draw_bars(
    axes: Axes, terms: Sequence[Term], values: np.ndarray, errors: np.ndarray | None
) -> None:
    rows, numbers = np.arange(len(terms)), [f"{value:.3g}" for value in values]
    axes.barh(rows, values, 0.6, color=[SIGN_COLOURS[sign] for sign in np.sign(values)])
    if errors is not None:
        known = np.where(np.isfinite(errors), errors, np.nan)
        axes.errorbar(values, rows, xerr=known, fmt="none", ecolor="black", capsize=3, linewidth=1)
        numbers = [f"{n} ± {float(f'{e:.2g}'):g}" for n, e in zip(numbers, errors, strict=True)]
    reach = 1.03 * np.abs(axes.get_xlim()).max()
    axes.set(xlim=(-reach, reach), ylim=(len(rows) - 0.5, -0.5))
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.set_yticks(rows, [printable(term.label(3), 56) for term in terms], parse_math=False)
    axes.tick_params(axis="x", labelsize=8)
    axes.tick_params(axis="y", length=0)
    axes.ticklabel_format(axis="x", scilimits=(-4, 5))
    axes.spines[["top", "right", "left"]].set_visible(False)
    for row, number in enumerate(numbers):
        axes.text(1.02, row, number, va="center", fontsize=9, transform=axes.get_yaxis_transform())
