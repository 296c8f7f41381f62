"""Tables with a row per link."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxnet.core.errors import require, shortlist
from jaxnet.core.names import SOURCE, TARGET, find_column, finder
from jaxnet.estimators.fit import Fit
from jaxnet.io.files import PathLike
from jaxnet.io.tables import Source, Table, escaped, read_table, write_table
from jaxnet.metrics import Ranking

MAX_SPECIES = 20_000

_PRESENT = r"called|link|edge|true|truth|label|value|weight"
_FLAGS = {"true": 1, "yes": 1, "+": 1, "-": 1, "false": 0, "no": 0}


def link_table(fit: Fit) -> pd.DataFrame:
    """Every ordered pair, best first: source, target, score, and called as 0 or 1.

    The columns probability and sign follow, where the fit has them.
    """
    return pd.DataFrame(_link_columns(fit, np.array(fit.species, object)))


def write_links(fit: Fit, path: PathLike) -> None:
    """Write the fit's `link_table`."""
    columns = _link_columns(fit, escaped(fit.species))
    write_table(path, list(columns), list(columns.values()))


def _link_columns(fit: Fit, names: np.ndarray) -> dict[str, np.ndarray]:
    fit.require_single()
    scores = np.asarray(fit.scores)
    order = np.argsort(-scores, axis=None, kind="stable")
    target, source = np.unravel_index(order, scores.shape)
    matrices = {
        "score": scores,
        "called": np.asarray(fit.links, np.int8),
        "probability": fit.probabilities,
        "sign": fit.signs,
    }
    columns = {"source": names[source], "target": names[target]}
    columns |= {name: np.asarray(m).ravel()[order] for name, m in matrices.items() if m is not None}
    return columns


def write_truth(links: Any, species: Sequence[str], path: PathLike) -> None:
    """Write the links of a [target, source] matrix, as the columns source and target."""
    target, source = np.nonzero(np.asarray(links))
    write_table(path, ["source", "target"], [escaped(species)[i] for i in (source, target)])


def read_links(path: Source) -> Ranking:
    """Read a table of scored links, as `write_links` writes it.

    `called` may be absent, and unlisted pairs rank last.
    """
    table = read_table(
        path,
        lambda cells: all(find_column(cells, kind) >= 0 for kind in (SOURCE, TARGET, "score")),
        "header with the columns source, target and score",
    )
    source, target, score, called = (
        find_column(table.header, kind) for kind in (SOURCE, TARGET, "score", "called")
    )
    for column in (source, target):
        table.refuse(table.texts(column) == "", column, "is no name")
    sources, targets = table.texts(source), table.texts(target)
    species = pd.Index(pd.concat([sources, targets]).unique())
    require(len(species) <= MAX_SPECIES, f"{table.path} names more than {MAX_SPECIES:,} species.")
    repeated = pd.MultiIndex.from_arrays([sources, targets]).duplicated()
    table.refuse(repeated, target, "is listed twice with this source")
    pairs = species.get_indexer(pd.Index(targets)), species.get_indexer(pd.Index(sources))

    values = table.numbers(score)
    table.refuse(np.isnan(values), score, "is no score")
    scores, links = np.full((len(species),) * 2, -np.inf), np.zeros((len(species),) * 2, bool)
    scores[pairs] = values
    if called >= 0:
        links[pairs] = _flags(table, called)
    return Ranking(scores, links if called >= 0 else None, tuple(species))


def read_truth(path: Source, species: Sequence[str]) -> Bool[np.ndarray, "target source"]:
    """Read a known network as a link matrix, in the order of `species`.

    It takes the columns source (or regulator) and target, or no header and the source first.
    A further column of 0 and 1 may say which of the listed pairs are links.
    """
    place = finder(species)
    table = read_table(
        path,
        lambda cells: find_column(cells, f"{SOURCE}|{TARGET}") >= 0 and max(map(place, cells)) < 0,
        f"header with source and target, nor a row that starts with any of {shortlist(species)}",
        is_first_row=lambda cells: max(map(place, cells[:2])) >= 0,
    )
    if table.header:
        source, target, present = (find_column(table.header, k) for k in (SOURCE, TARGET, _PRESENT))
        require(min(source, target) >= 0, f"{table.path}: the header needs both source and target.")
        if present < 0:
            _refuse_unfamiliar_flags(table, skip=(source, target))
    else:
        source, target, present = 0, 1, 2 if table.cells.shape[1] > 2 else -1
    sources, targets = (table.texts(column).map(place).to_numpy() for column in (source, target))
    for column, places in (source, sources), (target, targets):
        table.refuse(places < 0, column, f"is not among the species ({shortlist(species)})")

    real = np.ones(len(sources), bool) if present < 0 else _flags(table, present)
    truth = np.zeros((len(species),) * 2, bool)
    truth[targets[real], sources[real]] = True
    table.refuse(~real & truth[targets, sources], target, "is listed both as a link and as none")
    require(truth.any(), f"{table.path} lists no links.")
    return truth


def _refuse_unfamiliar_flags(table: Table, skip: Collection[int]) -> None:
    """An unfamiliar column of 0 and 1 may mark the links or mean something else."""
    for column, heading in enumerate(table.header):
        values = set(_as_flags(table.texts(column)))
        require(
            column in skip or not (0 in values and values <= {-1, 0, 1}),
            f"{table.path}: does the column {heading!r} say which pairs are links? If so, call it "
            "'link'; if not, remove it.",
        )


def _flags(table: Table, column: int) -> np.ndarray:
    values = _as_flags(table.texts(column))
    table.refuse(np.isnan(values), column, "should be 0 or 1")
    return values != 0


def _as_flags(texts: pd.Series) -> np.ndarray:
    numbers = texts.str.lower().str.replace(",", ".").map(lambda text: _FLAGS.get(str(text), text))
    return np.asarray(pd.to_numeric(numbers, errors="coerce"), float)
