"""The commands and their options."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli import nca
from jaxnet.cli.display import show_scores
from jaxnet.cli.options import Noise, Seed
from jaxnet.cli.reconstruct import reconstruct
from jaxnet.cli.runtime import computing, require_outputs, require_picture, start_jax
from jaxnet.cli.simulate import simulate
from jaxnet.cli.study import study
from jaxnet.core.console import inform, say
from jaxnet.core.errors import MissingExtraError

_DEMO_PICTURE = Path("jaxnet-demo.png")

app = typer.Typer(
    help="Infer networks from noisy trajectories, and hidden regulators from expression data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(nca.app, name="nca")


@app.command()
def demo(
    noise: Noise = 0.15,
    seed: Seed = 0,
    out: Annotated[
        Path | None, Option(help=f"The picture: by default {_DEMO_PICTURE}, with the plot extra.")
    ] = None,
) -> None:
    """Simulate the EGFR network, reconstruct it, and compare the result with the truth."""
    data_key, fit_key = start_jax(seed, keys=2)
    from jaxnet.kinetics.egfr import HUB

    if out:
        require_picture(out)
    picture = out or _DEMO_PICTURE
    require_outputs([picture])
    model = jn.egfr()
    with computing(f"Simulating 100 runs of EGFR, 25 samples each, with {noise:.0%} noise"):
        exact = jn.egfr_data(key=data_key, noise=noise)
        data = jn.Trajectories(exact.times, exact.values.astype("float32"), exact.names)  # faster
    methods = {
        "TrajectoryFit": jn.TrajectoryFit(),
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
    say(f"\nEquations, by {best.method}:")
    for species in ("Ra", "RPL", "Shc"):
        say(f"  true   {model.equations([species], digits=3)}")
        say(f"  found  {best.equations([species], digits=3)}\n")
    try:
        jn.plot.save(jn.plot.overview(data, best, model.links, scores), picture)
        say(f"Saved {picture}")
    except MissingExtraError as error:
        inform(f"No picture was saved. {error}")


app.command()(simulate)
app.command()(reconstruct)
app.command()(study)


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
