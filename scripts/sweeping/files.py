"""The sweep's files and figures. A writer's result is its path, which the reader then gets."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import libsbml
import networkx as nx
import numpy as np
import pandas as pd
import systems
from matplotlib.figure import Figure

import jaxnet as jn
from sweeping.cases import SEED, Call, Yardstick, case, peer, pick, result_of, traffic
from sweeping.numerics import described, experiment, genes, mixed


def fitted(size: str) -> Any:
    return result_of("reconstruct:StepRegression", size)


def _factorization(size: str) -> Any:
    return result_of("nca.fit", size)


def _model(size: str) -> jn.ReactionNetwork:
    return systems.cascade(np.random.default_rng(SEED), pick(size, 6, 46, 460))


def _kilobytes(path: Path) -> str:
    return f"{sum(file.stat().st_size for file in _files(path)) / 1e3:,.1f} kB"


def _files(path: Path) -> list[Path]:
    return sorted(path.glob("*.csv")) if path.is_dir() else [path]


def _pandas_writes(path: Path) -> Yardstick:
    frames = [pd.read_csv(file) for file in _files(path)]
    return peer("pandas", lambda: [frame.to_csv("peer.csv", index=False) for frame in frames])


def _pandas_reads(path: Path) -> Yardstick:
    return peer("pandas", pd.read_csv, path)


def _networkx_writes(path: Path) -> Yardstick:
    return peer("NetworkX", nx.write_graphml, nx.read_graphml(path), "peer.graphml")


def _json_writes(path: Path) -> Yardstick:
    return peer("json", json.dumps, json.loads(path.read_bytes()))


def _libsbml_writes(path: Path) -> Yardstick:
    return peer("libSBML", libsbml.writeSBMLToFile, libsbml.readSBMLFromFile(str(path)), "peer.xml")


def _plain_bytes(path: Path) -> Yardstick:
    return traffic(path.stat().st_size)


def _write(name: str, ending: str, given: Callable, versus: Callable, size: str) -> Call:
    path, arguments = Path(f"{name}-{size}{ending}").resolve(), given(size)
    write = getattr(jn.io, name)

    def work() -> Path:
        write(*arguments, path)
        return path

    return Call(_kilobytes, work, versus)


for _name, _ending, _given, _versus in (
    ("write_trajectories", ".csv", lambda size: experiment(size, 440)[1:], _pandas_writes),
    ("write_links", ".csv", lambda size: [fitted(size)], _pandas_writes),
    ("write_truth", ".csv", lambda size: [genes(size)[1], fitted(size).species], _pandas_writes),
    ("write_graphml", ".graphml", lambda size: [fitted(size)], _networkx_writes),
    ("write_sif", ".sif", lambda size: [fitted(size)], _plain_bytes),
    ("save_fit", ".json", lambda size: [fitted(size)], _json_writes),
    ("write_sbml", ".xml", lambda size: [_model(size)], _libsbml_writes),
    ("write_verdict", ".csv", lambda size: [_factorization(size).verdict], _pandas_writes),
    ("write_factorization", "", lambda size: [_factorization(size)], _pandas_writes),
):
    case(f"io.{_name}", kept=True)(partial(_write, _name, _ending, _given, _versus))


def table(name: str, size: str) -> Path:
    """Those that jaxnet reads but does not write."""
    path = Path(f"{name}-{size}.csv").resolve()
    if name == "expression":
        frame = pd.DataFrame(mixed(size).expression.round(4)).add_prefix("s")
        frame.rename(index="g{}".format).to_csv(path, index_label="gene")
    elif name == "network":
        target, source = np.nonzero(mixed(size).weights)
        frame = pd.DataFrame({"source": map("r{}".format, source)})
        frame.assign(target=list(map("g{}".format, target))).to_csv(path, index=False)
    elif name == "prior":
        links = pd.read_csv(result_of("io.write_truth", size))
        links.assign(weight=3.0).to_csv(path, index=False)
    else:
        path.write_text("\n".join(fitted(size).species[::2]))
    return path


def _read(name: str, source: Callable, named: bool, versus: Callable, size: str) -> Call:
    path, species = source(size), [fitted(size).species] if named else []
    work = partial(getattr(jn.io, name), path, *species)
    return Call(_kilobytes(path), work, lambda _: versus(path))


def _json_reads(path: Path) -> Yardstick:
    return peer("json", json.loads, path.read_bytes())


def _libsbml_reads(path: Path) -> Yardstick:
    return peer("libSBML", libsbml.readSBMLFromFile, str(path))


for _name, _source, _named, _versus in (
    ("read_trajectories", partial(result_of, "io.write_trajectories"), False, _pandas_reads),
    ("read_links", partial(result_of, "io.write_links"), False, _pandas_reads),
    ("read_truth", partial(result_of, "io.write_truth"), True, _pandas_reads),
    ("load_fit", partial(result_of, "io.save_fit"), False, _json_reads),
    ("read_sbml", partial(result_of, "io.write_sbml"), False, _libsbml_reads),
    ("read_expression", partial(table, "expression"), False, _pandas_reads),
    ("read_network", partial(table, "network"), False, _pandas_reads),
    ("read_prior", partial(table, "prior"), True, _pandas_reads),
    ("read_regulators", partial(table, "regulators"), True, _pandas_reads),
):
    case(f"io.{_name}")(partial(_read, _name, _source, _named, _versus))


@case("io.link_table")
def _link_table(size: str) -> Call:
    fit = fitted(size)
    scores = np.asarray(fit.scores)
    return Call(
        described(*scores.shape),
        partial(jn.io.link_table, fit),
        lambda _: peer("pandas", lambda: pd.DataFrame(scores).stack().sort_values()),
    )


@case("io.require_writable", ["usual"])
def _require_writable(_: str) -> Call:
    work = partial(jn.io.require_writable, "new.csv")
    return Call("", work, lambda _: peer("touching a file", Path("peer.csv").touch))


@case("load_study")
def _load_study(size: str) -> Call:
    folder = result_of("run_study", size)
    versus = partial(_pandas_reads, folder / "results.csv")
    return Call(_kilobytes(folder), partial(jn.load_study, folder), lambda _: versus())


def _scores(size: str) -> dict[str, jn.Scores]:
    return {"fit": jn.score(fitted(size), genes(size)[1])}


def _plot(name: str, given: Callable, size: str) -> Call:
    """With saving, since Matplotlib draws only then. `given` has the label and the arguments."""
    (label, *arguments), draw = given(size), getattr(jn.plot, name)

    def work() -> Figure:
        jn.plot.save(figure := draw(*arguments), "figure.png")
        return figure

    def versus(figure: Figure) -> Yardstick:
        empty = Figure(figure.get_size_inches(), layout="constrained")
        empty.subplots()
        return peer("Matplotlib, empty axes", partial(empty.savefig, "peer.png", dpi=110))

    return Call(label, work, versus)


def _of_genes(given: Callable[[Any, str], tuple]) -> Callable[[str], tuple]:
    return lambda size: (f"{len((fit := fitted(size)).species)} genes", *given(fit, size))


def _of_pattern(given: Callable[[Any], Any]) -> Callable[[str], tuple]:
    return lambda size: (described(*(fit := _factorization(size)).weights.shape), given(fit))


def _of_study(size: str) -> tuple:
    folder = result_of("run_study", size)
    return _kilobytes(folder), jn.load_study(folder)


for _name, _given in {
    "network": _of_genes(lambda fit, _: (fit,)),
    "coefficients": _of_genes(lambda fit, _: (fit, fit.species[np.sum(fit.links, 1).argmax()])),
    "curves": _of_genes(lambda _, size: (_scores(size),)),
    "trajectories": _of_genes(lambda fit, size: (genes(size)[0], fit)),
    "overview": _of_genes(
        lambda fit, size: ((made := genes(size))[0], fit, made[1], _scores(size))
    ),
    "activities": _of_pattern(lambda fit: fit),
    "parts": _of_pattern(lambda fit: jn.nca.decompose(fit.verdict.pattern)),
    "study": _of_study,
}.items():
    case(f"plot.{_name}")(partial(_plot, _name, _given))


@case("plot.save", ["usual"])
def _save(size: str) -> Call:
    figure = jn.plot.network(fitted(size))
    theirs = partial(figure.savefig, "peer.png", dpi=110)
    work = partial(jn.plot.save, figure, "figure.png")
    return Call("a network", work, lambda _: peer("Matplotlib", theirs))
