"""The reconstruct command."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.display import show_fit
from jaxnet.cli.options import PICTURES, MethodName, Seed
from jaxnet.cli.runtime import computing, require_outputs, require_picture, start_jax
from jaxnet.core.console import inform, say
from jaxnet.core.errors import InputError, require, shortlist

_OUT = (
    "A file to write, by its ending: links as .csv, .tsv or .parquet; .graphml or .sif for "
    "Cytoscape; SBML as .xml; the whole fit as .json; the network as .png, .svg or .pdf. May be "
    "repeated."
)


def reconstruct(
    data: Annotated[list[Path], Argument(help="Tables of trajectories: text, xlsx or Parquet.")],
    out: Annotated[list[Path] | None, Option(help=_OUT)] = None,
    method: MethodName = MethodName.auto,
    perturbed: Annotated[
        str | None, Option(metavar="START:END", help="When unknown targets were pushed.")
    ] = None,
    inputs: Annotated[
        list[str] | None, Option("--input", help="A column that you set. May be repeated.")
    ] = None,
    prior: Annotated[
        Path | None, Option(help="A table of source, target and weight, required or forbidden.")
    ] = None,
    regulators: Annotated[
        Path | None, Option(help="A list of the only species that may drive others.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Find the links and equations behind measured trajectories."""
    window = None if perturbed is None else _window(perturbed)
    (key,) = start_jax(seed, keys=1)
    require_outputs(out or [], inputs=[*data, *filter(None, (prior, regulators))])
    writers = {path: _writer(path, method) for path in out or []}
    with computing("Reading"):
        table = jn.io.read_trajectories(*data, inputs=inputs or (), perturbed=window)
    inform(table.reading)
    inform(f"Species: {shortlist(table.names)}.")
    with warnings.catch_warnings(record=True) as remarks:
        known = _knowledge(table.names, prior, regulators)
    for remark in remarks:
        inform(str(remark.message))
    with computing(f"Reconstructing {len(table.names)} species (a new shape compiles first)"):
        fit = jn.reconstruct(table, method.build(), key=key, prior=known)

    # Shown and written as far as can be, so that one format's refusal loses nothing else.
    failures = []
    for path, write in writers.items():
        try:
            write(fit, path)
            inform(f"Saved {path}")
        except InputError as error:
            failures.append(str(error))
    say(f"Method: {fit.reason}")
    show_fit(fit)
    require(not failures, " ".join(failures))
    if not writers:
        inform("To save every link with its score, add --out links.csv")


def _window(text: str) -> tuple[float, float]:
    try:
        start, end = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"--perturbed takes START:END, such as 0:500, not {text!r}.") from None
    return start, end


def _knowledge(species: Sequence[str], prior: Path | None, regulators: Path | None) -> Any:
    known = None
    if prior:
        known = jn.io.read_prior(prior, species)
        inform(f"{prior} has {len(known.weights)} links among these species.")
    if regulators:
        names = jn.io.read_regulators(regulators, species)
        inform(f"{regulators} names {len(names)} of these species: {shortlist(names)}.")
        known = dataclasses.replace(known or jn.Prior(), regulators=names)
    return known


def _writer(path: Path, method: MethodName) -> Callable[[Any, Path], None]:
    ending = path.suffix.lower()
    if ending in PICTURES:
        require_picture(path)
        return lambda fit, path: jn.plot.save(jn.plot.network(fit), path)
    if ending in (".xml", ".sbml"):
        require(method != MethodName.correlation, f"Correlation fits no equations for {path}.")
        return jn.io.write_sbml
    writers = {".graphml": jn.io.write_graphml, ".sif": jn.io.write_sif, ".json": jn.io.save_fit}
    writers |= dict.fromkeys(
        ("", ".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq"), jn.io.write_links
    )
    require(ending in writers, f"Cannot write {path}: no format has that ending. See --help.")
    return writers[ending]
