"""Fits, scores and progress as the commands show them."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

import jaxnet as jn
from jaxnet.core.console import inform, messages, say

if TYPE_CHECKING:
    from jaxnet.estimators.fit import Fit
    from jaxnet.estimators.trajectory.result import TrajectoryResult
    from jaxnet.metrics import Scores
    from jaxnet.studies.results import StudyResults

_EQUATIONS_SHOWN = 30
_CELLS_SHOWN = 200


def complain(message: str) -> None:
    inform(f"Error: {message}", style="red")


@contextmanager
def progress(activity: str) -> Iterator[None]:
    if not messages.is_terminal:
        inform(f"{activity}...")
        yield
        return
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=messages) as display:
        task = display.add_task(activity, total=1)
        yield
        display.advance(task)


def show_fit(fit: "Fit") -> None:
    count = len(fit.species)
    own = fit.links.diagonal().sum()
    say(f"Links called: {fit.links.sum() - own} between species, and {own} self-links")
    if isinstance(fit, jn.TrajectoryResult):
        _show_reactions(fit)
    if fit.coefficients is not None:
        say(fit.equations(fit.species[:_EQUATIONS_SHOWN], digits=3))
        if count > _EQUATIONS_SHOWN:
            say(f"... and {count - _EQUATIONS_SHOWN} more equations")
    for note in fit.notes:
        inform(f"Note: {note}")


def _show_reactions(fit: "TrajectoryResult") -> None:
    say("Reactions, with standard errors and probabilities:")
    for reaction in fit.reactions:
        say(f"  {reaction}")
    if math.isfinite(ratio := fit.held_out_ratio):
        say(f"Error on held-out runs: {ratio:.2f} times the noise")


def show_scores(scores: Mapping[str, "Scores"], fpr: float = 0.1) -> None:
    measures = {
        "AUPR": "aupr",
        "AUPR by chance": "chance",
        "AUROC": "auroc",
        f"TPR at FPR {fpr:g}": "tpr_at_fpr",
        "Called links: TPR": "tpr",
        "Called links: FPR": "fpr",
        "Called links: precision": "precision",
    }
    table = Table("", box=None, pad_edge=False, show_header=any(scores))
    for name in scores:
        table.add_column(name, justify="right")
    for label, field in measures.items():
        cells = (f"{getattr(score, field):.3f}".replace("nan", "-") for score in scores.values())
        table.add_row(label, *cells)
    say(table)


def show_summary(results: "StudyResults", fpr: float) -> None:
    """As plain text, since a table that is fitted to a narrow screen would cut its numbers."""
    cells = results.summary("aupr")
    shown = cells[[name for name in cells if name in (*results.axes, "trials", "failed")]]
    for title, measure in ("AUPR", "aupr"), (f"TPR at FPR {fpr:g}", "tpr_at_fpr"):
        rows = results.summary(measure)[["mean", "low", "high"]].to_numpy()
        texts = ["{:.3f} ({:.3f} to {:.3f})".format(*row) for row in rows]
        shown = shown.assign(
            **{title: [text.replace(" (nan to nan)", "").replace("nan", "-") for text in texts]}
        )
    say("Means of the trials that succeeded, with 95% intervals:")
    say(shown.to_string(index=False, na_rep="-", float_format="{:g}".format, max_rows=_CELLS_SHOWN))
