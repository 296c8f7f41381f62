"""The reconstruct command."""

import enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.display import inform, say, show_reactions
from jaxnet.cli.runtime import Seed, computing, require_outputs, start_jax
from jaxnet.core.errors import shortlist

_EQUATIONS_SHOWN = 30


class MethodName(enum.StrEnum):
    auto = "auto"
    trajectory = "trajectory"
    augmented = "augmented"
    correlation = "correlation"


def reconstruct(
    data: Annotated[list[Path], Argument(help="Tables with the columns run, time and species.")],
    out: Annotated[Path | None, Option(help="The table of links to write.")] = None,
    method: MethodName = MethodName.auto,
    seed: Seed = 0,
) -> None:
    """Find the links and equations behind measured trajectories."""
    (key,) = start_jax(seed, keys=1)
    require_outputs([out] if out else [], inputs=data)
    with computing("Reading"):
        trajectories = jn.io.read_trajectories(*data)
    runs, samples, count = trajectories.values.shape
    names = trajectories.names
    inform(f"Runs: {runs}. Samples in the longest: {samples}. Species: {shortlist(names)}.")
    methods = {
        "auto": None,
        "trajectory": jn.TrajectoryFit(),
        "augmented": jn.AugmentedBP(),
        "correlation": jn.Correlation(),
    }
    with computing(f"Reconstructing {count} species (a new shape of data compiles first)"):
        fit = jn.reconstruct(trajectories, methods[method], key=key)
    if out:
        jn.io.write_links(fit, out)

    say(f"Method: {fit.method}")
    say(f"Links called: {fit.links.sum()} of {count**2} pairs, self-links included")
    if isinstance(fit, jn.TrajectoryResult):
        show_reactions(fit)
    if fit.coefficients is not None:
        say(fit.equations(names[:_EQUATIONS_SHOWN], digits=3))
        if count > _EQUATIONS_SHOWN:
            say(f"... and {count - _EQUATIONS_SHOWN} more equations")
    for note in fit.notes:
        inform(f"Note: {note}")
    inform(f"Saved {out}" if out else "To save every link with its score, add --out links.csv")
