"""Networks and expression tables in; verdicts and activities out."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.names import find_column
from jaxnet.io.files import PathLike
from jaxnet.io.tables import Source, Table, escaped, is_number, read_grid, write_table
from jaxnet.nca import Factorization, Pattern, Verdict, as_pattern
from jaxnet.nca.inputs.edge_lists import is_edge_header, read_effects
from jaxnet.nca.inputs.labels import CORNER

RESULT_FILES = "activities.csv", "activity_errors.csv", "weights.csv", "verdict.csv"

_ANNOTATION = re.compile(
    r"(gene[ _.]?)?(description|name|symbol|title|product|annotation|biotype|note|comment)s?",
    re.IGNORECASE,
)
_HEAD_EDGES = "In a list of edges, head the columns source, target and, if there is one, weight."


def read_network(path: Source, where: Mapping[str, Collection[str]] | None = None) -> Pattern:
    """Read a wiring pattern for NCA: a list of edges, or a matrix of genes x regulators.

    `where` keeps the edges with these values in these columns: `{"confidence": ["A", "B"]}`.
    """
    table = read_grid(path, is_edge_header)
    if is_edge_header(table.header):
        frame = _texts(table).set_axis(table.header, axis="columns")
    elif table.holds_names(1) and not _has_row_numbers(table):
        frame = _edges_without_header(table)
    else:
        require(not where, f"{table.path} is a matrix, and only a list of edges can be filtered.")
        for column in range(1, len(table.header)):
            if not table.is_numeric(column):
                marks = table.texts(column).isin(["-", "?"])
                table.refuse(marks, column, "is ambiguous in a matrix; write -1, 0 or 1")
        frame = _matrix(table, _HEAD_EDGES)
    for heading, wanted in (where or {}).items():
        column = find_column(list(frame.columns), re.escape(heading.lower()))
        require(
            column >= 0,
            f"{table.path} has no column {heading}, only {shortlist(list(frame.columns))}.",
        )
        cells = frame.iloc[:, column]
        kept = cells.str.lower().isin([str(value).lower() for value in wanted])
        require(
            cells[kept].str.lower().nunique() == len({str(value).lower() for value in wanted}),
            f"No edge has one of those values. There are {shortlist(list(cells.unique()))}.",
        )
        frame = frame.loc[kept]
    try:
        return as_pattern(frame)
    except InputError as error:
        raise InputError(f"{table.path}: {error}") from None


def read_expression(path: Source) -> pd.DataFrame:
    """Read a table of genes x samples, for `nca.fit`.

    The genes' names are in the first column, and the samples' in the header. Further columns such
    as `description` and `gene_name` are skipped.
    """
    return _matrix(read_grid(path))


def write_verdict(verdict: Verdict, path: PathLike) -> None:
    """Write an NCA verdict as a table with a row per regulator."""
    _write(verdict.table().reset_index(), path)


def write_factorization(fit: Factorization, folder: PathLike) -> None:
    """Write an NCA fit's activities, weights and verdict as tables in a folder.

    They replace any that are there. What is undetermined stays blank.
    """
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
    converters = {"O": escaped, "b": lambda flags: flags.astype(int)}
    columns = [converters.get(column.dtype.kind, np.asarray)(column) for column in columns]
    write_table(path, [str(heading) for heading in frame.columns], columns)


def _texts(table: Table) -> pd.DataFrame:
    return pd.DataFrame({column: table.texts(column) for column in range(len(table.header))})


def _edges_without_header(table: Table) -> pd.DataFrame:
    """What was taken for the header is the first edge, unless it may be an unfamiliar header."""
    edges, first = _texts(table), table.header
    recurs = edges[[0, 1]].isin(first[:2]).to_numpy().any()
    signed = len(first) > 2 and read_effects(pd.Series(first[2:3]))[1].all()
    require(
        (signed or (recurs and len(first) <= 3)),
        f"{table.path}: is '{shortlist(first)}' a header or an edge? {_HEAD_EDGES}",
    )
    edges = pd.concat([pd.DataFrame([first], [edges.index[0] - 1]), edges]).iloc[:, :3]
    # Cytoscape's SIF has the effect in the middle.
    middle = len(first) == 3 and read_effects(edges[1])[1].all()
    headings = ["source", "weight", "target"] if middle else ["source", "target", "weight"]
    return edges.set_axis(headings[: len(first)], axis="columns")


def _matrix(table: Table, hint: str = "") -> pd.DataFrame:
    header, names = table.header, int(_has_row_numbers(table))
    require(
        not header[0] or find_column(header, CORNER) == 0 or not all(map(is_number, header[1:])),
        f"{table.path} needs a header above the numbers, and names in its first column. If the "
        f"first line is the header, start it with 'gene'. {hint}".strip(),
    )
    columns = [i for i in range(names + 1, len(header)) if not _ANNOTATION.fullmatch(header[i])]
    require(columns, f"{table.path} has no column of numbers. {hint}".strip())
    index = pd.Index(list(table.texts(names)), name=header[names] or None)
    return pd.DataFrame(table.matrix(columns), index, [header[i] for i in columns])


def _has_row_numbers(table: Table) -> bool:
    """pandas and R write them before the names."""
    header = table.header
    if header[0] or len(header) < 3 or not table.texts(0).str.isdigit().all():
        return False
    return find_column(header[1:2], CORNER) == 0 or table.holds_names(1)
