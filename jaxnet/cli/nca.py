"""The commands of Network Component Analysis."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.options import Seed
from jaxnet.cli.runtime import computing, require_outputs, require_picture, start_jax
from jaxnet.core.console import inform, say
from jaxnet.core.errors import require

app = typer.Typer(
    help="Recover hidden regulators from a known wiring pattern.", no_args_is_help=True
)

Network = Annotated[Path, Argument(help="A list of edges, or a matrix of genes x regulators.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=A,B", help="Keep the edges with these values. May be repeated."),
]
Plot = Annotated[Path | None, Option(help="Save a picture as this .png, .svg or .pdf file.")]

_CURES_AFTER_FIT = 5


@app.command()
def check(
    network: Network,
    samples: Annotated[int | None, Option(min=1, help="How many you will have, if few.")] = None,
    where: Where = None,
    out: Annotated[Path | None, Option(help="Write a row per regulator to this table.")] = None,
    plot: Plot = None,
    paper: Annotated[bool, Option("--paper", help="Also run the test of Prabhu and Wei.")] = False,
) -> None:
    """Tell which regulators can be recovered, and what would cure the others."""
    start_jax()
    if plot:
        require_picture(plot)
    require_outputs([path for path in (out, plot) if path], inputs=[network])
    pattern = _read_network(network, where)
    with computing("Checking"):
        decomposition = jn.nca.decompose(pattern, samples)
    if out:
        jn.io.write_verdict(decomposition.verdict, out)
    say(decomposition.verdict.report())
    say(f"\n{decomposition}")
    if paper:
        with computing("Running the paper's algorithms"):
            found = jn.nca.ordered.decompose(pattern)
            outcome = "accepts" if found.compatible else "rejects"
        say(f"The paper's test {outcome} the network. Its groups: {found.groups.max() + 1:,}.")
    if plot:
        jn.plot.save(jn.plot.parts(decomposition), plot)
    inform(
        f"Saved {out}" if out else "To save the verdict on every regulator, add --out verdict.csv"
    )


@app.command()
def fit(
    expression: Annotated[Path, Argument(help="Genes x samples, as log ratios.")],
    network: Network,
    out: Annotated[Path, Option(help="The folder for activities, weights and verdict.")],
    shrinkage: Annotated[
        float | None,
        Option(
            min=0, max=1, help="Toward the network's signs: 0 is free, 1 fixed. Default: chosen."
        ),
    ] = None,
    keep_signs: Annotated[bool, Option("--keep-signs", help="No weight may change sign.")] = False,
    robust: Annotated[bool, Option("--robust", help="Limit the pull of outliers.")] = False,
    center: Annotated[bool, Option("--center", help="Subtract each gene's mean first.")] = False,
    bootstrap: Annotated[int, Option(min=0, help="Refits for standard errors: 10 or more.")] = 0,
    max_steps: Annotated[int, Option(min=1, help="The limit on rounds of the fit.")] = 5000,
    where: Where = None,
    plot: Plot = None,
    seed: Seed = 0,
) -> None:
    """Estimate the regulators' activities and weights."""
    (key,) = start_jax(seed, keys=1)
    from jaxnet.io.nca import RESULT_FILES

    require(out.is_dir() or not out.exists(), f"--out must name a folder, but {out} is a file.")
    made = next((folder for folder in reversed((out, *out.parents)) if not folder.exists()), None)
    results = [made] if made else [out / name for name in RESULT_FILES]
    if plot:
        require_picture(plot)
        if not (made and plot.parent == out):
            results.append(plot)
    require_outputs(results, [expression, network])
    pattern = _read_network(network, where)
    with computing("Reading the expression"):
        table = jn.io.read_expression(expression)
    with computing("Fitting (a new shape of data compiles first)"):
        found = jn.nca.fit(
            table,
            pattern,
            shrinkage=shrinkage,
            keep_signs=keep_signs,
            robust=robust,
            center=center,
            bootstrap=bootstrap,
            max_steps=max_steps,
            key=key,
        )
    jn.io.write_factorization(found, out)

    say(found.verdict.report(_CURES_AFTER_FIT))
    say("\nFitted {:,} genes x {:,} samples.".format(*found.fitted.shape))
    say(f"  Variation explained:    {found.explained:.1%}")
    say(f"  Noise:                  {found.noise:.3g}")
    say(f"  Shrinkage of weights:   {found.shrinkage:.2f} (0 is free, 1 is the network's values)")
    for note in found.notes:
        inform(f"Note: {note}")
    inform(f"Saved the results in {out}")
    if plot:
        jn.plot.save(jn.plot.activities(found), plot)


def _read_network(path: Path, where: list[str] | None) -> Any:
    filters = [condition.partition("=") for condition in where or ()]
    require(all(name and values for name, _, values in filters), "Write --where as COLUMN=A,B.")
    wanted: dict[str, list[str]] = {}
    for name, _, values in filters:
        wanted.setdefault(name.strip(), []).extend(value.strip() for value in values.split(","))
    with computing("Reading the network"):
        pattern = jn.io.read_network(path, wanted)
    inform("Genes: {:,}. Regulators: {:,}. Edges: {:,}.".format(*pattern.shape, len(pattern.rows)))
    if pattern.signed:
        counts = (pattern.values < 0).sum(), (pattern.values != pattern.values).sum()
        inform("Repressing edges: {:,}. Of unknown sign: {:,}.".format(*counts))
    else:
        inform("The network has no signs.")
    return pattern
