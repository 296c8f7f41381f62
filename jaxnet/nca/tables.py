"""A DataFrame as a pattern or as expression data."""

from typing import Any

import numpy as np
import pandas as pd

from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.names import SOURCE, TARGET, distinct, find_column
from jaxnet.nca.pattern import Pattern, from_matrix

VALUE = r"weights?|mor|signs?|effect|mode|regulation|function|interaction|type|link|value"
_EFFECTS = {
    1.0: r"\+|activat\w*|induc\w*|stimulat\w*|up|positive|true|yes",
    -1.0: r"-|repress\w*|inhibit\w*|down|negative",
    0.0: r"false|no",
    np.nan: r"|\?|\+/?-|-/?\+|±|dual|both|unknown|na|n/a|nan|none",
}


def is_edge_list(header: Any) -> bool:
    return min(find_column(_texts(header), kind) for kind in (SOURCE, TARGET)) >= 0


def from_table(table: pd.DataFrame) -> Pattern:
    """A list of edges, known by its headings, or else a matrix in which a blank is no edge."""
    if is_edge_list(table.columns):
        return _from_edges(table)
    values, genes, regulators = numbers_and_names(table, "pattern")
    return from_matrix(
        np.where(np.isnan(values), 0, values),
        distinct(genes, "The pattern's genes"),
        distinct(regulators, "The pattern's regulators"),
    )


def numbers_and_names(table: Any, what: str) -> tuple[np.ndarray, tuple[str, ...], tuple[str, ...]]:
    """The values, and the names of the rows and columns. A first column of text names the rows."""
    table = pd.DataFrame(table)
    require(table.size, f"The {what} table is empty.")
    first = table.iloc[:, 0]
    if (
        table.index.dtype.kind in "iu"
        and pd.to_numeric(first, errors="coerce").isna().any()
        and first.dtype.kind == "O"
    ):
        table = table.iloc[:, 1:].set_axis(pd.Index(first))
    for place in np.flatnonzero([dtype.kind not in "biuf" for dtype in table.dtypes]):
        cells = table.iloc[:, int(place)]
        for row, cell in cells[
            pd.to_numeric(cells, errors="coerce").isna() & cells.notna()
        ].items():
            hint = " A list of edges needs the columns source and target." * (what == "pattern")
            raise InputError(
                f"The {what} table holds {cell!r} in row {row}, column {cells.name}, where a "
                f"number belongs.{hint}"
            )
    dtype = np.float32 if all(dtype == np.float32 for dtype in table.dtypes) else float
    return table.to_numpy(dtype, na_value=np.nan), _texts(table.index), _texts(table.columns)


def _from_edges(table: pd.DataFrame) -> Pattern:
    header = _texts(table.columns)
    # A column called "gene" may describe either end, so one called "target" comes first.
    target = find_column(header, rf"(?!gene)({TARGET})")
    ends = find_column(header, SOURCE), target if target >= 0 else find_column(header, TARGET)
    table = table.dropna(how="all")
    require(len(table), "The network lists no edges.")
    (columns, regulators), (rows, genes) = (_factorize(table.iloc[:, end]) for end in ends)
    value = next((c for kind in VALUE.split("|") if (c := find_column(header, kind)) >= 0), -1)
    values = _effects(table.iloc[:, value]) if value >= 0 else np.ones(len(table))

    pairs = rows.astype(np.int64) * len(regulators) + columns
    by_pair = pd.Series(values).groupby(pairs, sort=False)
    lowest, highest = by_pair.min(), by_pair.max()  # both pass over unknown signs
    clashes = [
        f"{regulators[pair % len(regulators)]} -> {genes[pair // len(regulators)]}"
        for pair in lowest.index[lowest < highest]
    ]
    require(
        not clashes,
        f"These edges are listed with different signs or weights: {shortlist(clashes)}. "
        "Keep one row of each, with ? if the sign is unknown.",
    )
    edges = lowest[lowest != 0]
    require(len(edges), "The network lists no edges: every weight is 0.")
    rows, columns = np.divmod(edges.index.to_numpy(), len(regulators))
    # A name that comes only in rows of weight 0 is not in the network.
    (used_genes, rows), (used, columns) = (
        np.unique(i, return_inverse=True) for i in (rows, columns)
    )
    genes, regulators = tuple(genes[i] for i in used_genes), tuple(regulators[i] for i in used)
    shape = len(genes), len(regulators)
    return Pattern.from_edges(shape, rows, columns, edges.to_numpy(), genes, regulators)


def _factorize(cells: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    """A number for each name, in the order in which they first come."""
    codes, spellings = pd.factorize(cells, use_na_sentinel=False)
    merged, names = pd.factorize(np.array(_texts(spellings), object))
    for row in cells.index[names[merged[codes]] == ""][:1]:
        raise InputError(f"The network has no name in row {row}, column {cells.name}.")
    return merged[codes], tuple(names)


def _effects(cells: pd.Series) -> np.ndarray:
    """Numbers, with NaN where the sign is unknown."""
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(float, na_value=np.nan)
        understood = ~np.isinf(values)
    else:
        codes, spellings = pd.factorize(cells, use_na_sentinel=False)
        words = pd.Series(_texts(spellings)).str.lower().str.replace("\N{MINUS SIGN}", "-")
        values = np.array(pd.to_numeric(words.str.replace(",", "."), errors="coerce"), float)
        understood = np.isfinite(values)
        for effect, spelling in _EFFECTS.items():
            matches = words.str.fullmatch(spelling).to_numpy(bool)
            values[matches], understood[matches] = effect, True
        values, understood = values[codes], understood[codes]
    for row, cell in cells[~understood].items():
        raise InputError(
            f"The network has {cell!r} in row {row}, column {cells.name}. Write a number, + or -, "
            "activation or repression, or ? if the sign is unknown."
        )
    return values


def _texts(labels: Any) -> tuple[str, ...]:
    return tuple("" if pd.isna(label) is True else str(label).strip() for label in list(labels))
