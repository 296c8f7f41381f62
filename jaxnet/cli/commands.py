"""The commands and their options."""

import enum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli import nca
from jaxnet.cli.display import inform, say, show_reactions, show_scores
from jaxnet.cli.runtime import Seed, computing, require_outputs, start_jax
from jaxnet.core.errors import require, shortlist

app = typer.Typer(
    help="Infer networks from noisy trajectories, and hidden regulators from expression data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(nca.app, name="nca")

Noise = Annotated[float, Option(min=0, help="As a fraction: 0.15 is 15%.")]

_EQUATIONS_SHOWN = 30
_MAX_SAMPLES = 5_000_000


class MethodName(enum.StrEnum):
    auto = "auto"
    trajectory = "trajectory"
    augmented = "augmented"
    correlation = "correlation"


class NoiseKind(enum.StrEnum):
    uniform = "uniform"
    gaussian = "gaussian"
    multiplicative = "multiplicative"


@app.command()
def demo(
    noise: Noise = 0.15,
    seed: Seed = 0,
    out: Annotated[Path, Option(help="The picture to save.")] = Path("jaxnet-demo.png"),
) -> None:
    """Simulate the EGFR network, reconstruct it, and compare the result with the truth."""
    data_key, fit_key = start_jax(seed, keys=2)
    from jaxnet.kinetics.egfr import HUB

    plot = jn.plot  # a missing extra should stop it now, not at the end
    require(out.suffix.lower() == ".png", f"--out must name a .png file, not {out}.")
    require_outputs([out])
    model = jn.egfr()
    with computing(f"Simulating 100 runs of EGFR, 25 samples each, with {noise:.0%} noise"):
        exact = jn.egfr_data(key=data_key, noise=noise)
        data = jn.Trajectories(exact.times, exact.values.astype("float32"), exact.names)  # faster
    methods = {
        "TrajectoryFit": None,
        "Paper": jn.AugmentedBP.paper(),
        "Correlation": jn.Correlation(),
    }
    fits, scores = {}, {}
    for name, method in methods.items():
        with computing(f"Reconstructing: {name} (a first run compiles)"):
            fits[name] = jn.reconstruct(data, method, key=fit_key)
            scores[name] = jn.score(fits[name], model.links, skip_targets=[HUB])
    best = fits["TrajectoryFit"]

    say(f"\nScores, without the drivers of the hub {HUB}, as in the paper:")
    show_scores(scores)
    say(f"\nEquations, by {best.method}, the default method:")
    for species in ("Ra", "RPL", "Shc"):
        say(f"  true   {model.equations([species], digits=3)}")
        say(f"  found  {best.equations([species], digits=3)}\n")
    plot.save(plot.overview(data, best, model.links, scores), out)
    say(f"Saved {out}")


@app.command()
def simulate(
    out: Annotated[Path, Option(help="The table of trajectories to write.")],
    runs: Annotated[int, Option(min=1)] = 100,
    samples: Annotated[int, Option(min=2, help="Per run, evenly spaced.")] = 25,
    window: Annotated[float, Option(help="Seconds. The paper prints 27.")] = 2.7,
    noise: Noise = 0.15,
    noise_kind: NoiseKind = NoiseKind.uniform,
    seed: Seed = 0,
    truth: Annotated[Path | None, Option(help="Also write the true links here.")] = None,
) -> None:
    """Simulate the EGFR network from random starts."""
    require(runs * samples <= _MAX_SAMPLES, f"Runs x samples is limited to {_MAX_SAMPLES:,}.")
    (key,) = start_jax(seed, keys=1)
    require_outputs([out, truth] if truth else [out])
    with computing(f"Simulating {runs:,} runs of EGFR"):
        data = jn.egfr_data(
            key=key, noise=noise, kind=noise_kind.value, runs=runs, samples=samples, window=window
        )
    with computing(f"Writing {out}"):
        jn.io.write_trajectories(data, out)
    if truth:
        jn.io.write_truth(jn.egfr().links, data.names, truth)


@app.command()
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


@app.command()
def score(
    links: Annotated[Path, Argument(help="A table from `jaxnet reconstruct`.")],
    truth: Annotated[Path, Argument(help="The true links: source, target, and optionally 0/1.")],
    fpr: Annotated[float, Option(min=0, max=1, help="The FPR at which to report the TPR.")] = 0.1,
    skip_target: Annotated[
        list[str] | None, Option(help="Leave out this species' drivers. May be repeated.")
    ] = None,
) -> None:
    """Score reconstructed links. Self-links count only if the truth has any."""
    start_jax()
    ranking = jn.io.read_links(links)
    known = jn.io.read_truth(truth, ranking.species)
    show_scores({"": jn.score(ranking, known, fpr=fpr, skip_targets=skip_target or ())}, fpr)
