"""Networks and expression tables in; verdicts and activities out."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.names import TARGET, find_column
from jaxnet.io.files import PathLike
from jaxnet.io.tables import Table, as_text, is_number, read_grid, write_table
from jaxnet.nca import Factorization, Pattern, Verdict, as_pattern
from jaxnet.nca.tables import is_edge_list

RESULT_FILES = "activities.csv", "activity_errors.csv", "weights.csv", "verdict.csv"

_CORNER = rf"|{TARGET}|.*(gene|name|id|symbol|probe|orf|locus|feature|sample|time).*"


def read_network(path: PathLike, where: Mapping[str, Collection[str]] | None = None) -> Pattern:
    """A list of edges, or a matrix of genes x regulators. See docs/data.md.

    `where` keeps the edges with these values in these columns: `{"confidence": ["A", "B"]}`.
    """
    table = read_grid(path, is_edge_list)
    if is_edge_list(table.header):
        frame = _texts(table).set_axis(table.header, axis="columns")
    elif _second_column_has_names(table):
        frame = _edges_without_header(table)
    else:
        require(not where, f"{path} is a matrix, and only a list of edges can be filtered.")
        frame = _matrix(table)
    for heading, wanted in (where or {}).items():
        column = find_column(list(frame.columns), re.escape(heading.lower()))
        require(
            column >= 0, f"{path} has no column {heading}, only {shortlist(list(frame.columns))}."
        )
        cells = frame.iloc[:, column]
        kept = cells.str.lower().isin([str(value).lower() for value in wanted])
        require(
            kept.any(), f"No edge has that {heading}. There are {shortlist(list(cells.unique()))}."
        )
        frame = frame.loc[kept]
    try:
        return as_pattern(frame)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_expression(path: PathLike) -> pd.DataFrame:
    """Genes x samples, with the genes' names in the first column and the samples' in the header."""
    return _matrix(read_grid(path))


def write_verdict(verdict: Verdict, path: PathLike) -> None:
    _write(verdict.table().reset_index(), path)


def write_factorization(fit: Factorization, folder: PathLike) -> None:
    """The `RESULT_FILES`, in place of any that are there. What is undetermined stays blank."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    activities, errors, weights, verdict = (Path(folder) / name for name in RESULT_FILES)
    _write(fit.activity_table().reset_index(allow_duplicates=True), activities)
    if fit.activity_errors is None:
        errors.unlink(missing_ok=True)  # they would pass for those of the new activities
    else:
        _write(fit.activity_table(fit.activity_errors).reset_index(allow_duplicates=True), errors)
    _write(fit.weight_table(), weights)
    write_verdict(fit.verdict, verdict)


def _write(frame: pd.DataFrame, path: PathLike) -> None:
    columns = [column.to_numpy() for _, column in frame.items()]
    converters = {"O": as_text, "b": lambda flags: flags.astype(int)}
    columns = [converters.get(column.dtype.kind, np.asarray)(column) for column in columns]
    write_table(path, [str(heading) for heading in frame.columns], columns)


def _texts(table: Table) -> pd.DataFrame:
    return pd.DataFrame({column: table.texts(column) for column in range(len(table.header))})


def _second_column_has_names(table: Table) -> bool:
    return table.texts(1).iloc[:100].map(is_number).mean() < 0.5 and len(table.header) <= 3


def _edges_without_header(table: Table) -> pd.DataFrame:
    """What was taken for the header is the first edge, unless it may be an unfamiliar header."""
    edges, first = _texts(table), table.header
    recurs = edges[[0, 1]].isin(first[:2]).to_numpy().any()
    require(
        recurs or (len(first) == 3 and is_number(first[2])),
        f"{table.path}: is '{', '.join(first)}' a header or an edge? Head the columns source and "
        "target, and the signs or weights, if any, weight.",
    )
    edges = pd.concat([pd.DataFrame([first], [edges.index[0] - 1]), edges])
    return edges.set_axis(["source", "target", "weight"][: len(first)], axis="columns")


def _matrix(table: Table) -> pd.DataFrame:
    header = table.header
    # pandas and R may write row numbers before the names.
    numbered = header[0] == "" and len(header) > 2 and re.fullmatch(_CORNER, header[1].lower())
    names = int(bool(numbered) and not table.texts(1).iloc[:100].map(is_number).all())
    require(
        re.fullmatch(_CORNER, header[0].lower()) or not all(map(is_number, header[1:])),
        f"{table.path} needs a header above the numbers, and the genes' names in its first column. "
        "If the first line is the header, start it with 'gene'.",
    )
    columns = range(names + 1, len(header))
    values = np.column_stack([table.numbers(column) for column in columns])
    return pd.DataFrame(values, list(table.texts(names)), header[names + 1 :])
