"""A DataFrame of numbers with named rows and columns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnet.core.errors import InputError, require
from jaxnet.core.names import SOURCE, TARGET, as_text, find_column

_WORD = r"(gene|name|id|symbol|probe|orf|locus|feature|sample|time)s?"
# What may head the column that names the rows.
CORNER = rf"{SOURCE}|{TARGET}|(.*[\W_])?{_WORD}([\W_].*)?|entrez.*|unnamed: 0"
_ANNOTATION = r"(gene[\W_]?)?(length|id)|entrez.*"


class Labelled(NamedTuple):
    values: np.ndarray
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    corner: str


def labelled(table: Any, what: str) -> Labelled:
    """If the rows are only numbered, the first column may name them."""
    table = pd.DataFrame(table)
    require(table.size, f"The {what} table is empty.")
    if table.index.dtype.kind in "iu" and table.shape[1] > 1 and _holds_names(table):
        table = table.iloc[:, 1:].set_axis(pd.Index(table.iloc[:, 0]))
    columns = as_texts(table.columns)
    if (note := find_column(columns, _ANNOTATION)) >= 0:
        raise InputError(f"The {what} table's column {columns[note]} is an annotation. Remove it.")
    for place in np.flatnonzero([dtype.kind not in "biuf" for dtype in table.dtypes]):
        cells = table.iloc[:, int(place)]
        for row, cell in cells[_are_words(cells)].items():
            hint = " A list of edges needs the columns source and target." * (what == "pattern")
            raise InputError(
                f"The {what} table holds {cell!r} in row {row}, column {cells.name}, where a "
                f"number belongs.{hint}"
            )
    dtype = np.float32 if all(dtype == np.float32 for dtype in table.dtypes) else float
    values = table.to_numpy(dtype, na_value=np.nan)
    return Labelled(values, as_texts(table.index), columns, as_texts([table.index.name])[0])


def as_texts(labels: Any) -> tuple[str, ...]:
    return tuple("" if pd.isna(label) is True else as_text(label) for label in list(labels))


def _holds_names(table: pd.DataFrame) -> bool:
    """Genes may go by numbers, so the heading counts too."""
    headed = find_column(as_texts(table.columns[:1]), rf"{TARGET}|id|entrez.*|unnamed: 0") == 0
    return (headed and not table.index.name) or bool(_are_words(table.iloc[:, 0]).mean() > 0.5)


def _are_words(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").isna() & cells.notna()
