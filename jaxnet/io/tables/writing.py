"""Write a table in the format that its name says."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxnet.core.names import distinct
from jaxnet.io.files import PathLike, atomically
from jaxnet.io.tables.cells import as_text

_ESCAPE = re.compile(r"^'(?=[=+\-@#])")


def write_table(path: PathLike, header: Sequence[str], columns: Sequence[np.ndarray]) -> None:
    """Comma-separated, unless the name ends in .tsv or .parquet. Text may end in .gz."""
    name = Path(path).name.lower()
    with atomically(path) as draft:
        if name.endswith((".parquet", ".pq")):
            headings = distinct(tuple(_unescaped(as_text(header))), f"The headings of {path}")
            frame = pd.DataFrame(dict(zip(headings, map(_unescaped, columns), strict=True)))
            frame.to_parquet(draft, index=False)
        else:
            frame = pd.DataFrame(dict(enumerate(columns))).set_axis(as_text(header), axis="columns")
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            compression = "gzip" if name.endswith(".gz") else None
            frame.to_csv(draft, sep=separator, index=False, compression=compression)


def _unescaped(column: np.ndarray) -> np.ndarray:
    """Parquet marks text as such, so a name needs no apostrophe there."""
    if np.asarray(column).dtype.kind != "O":
        return column
    return np.array([_ESCAPE.sub("", c) if isinstance(c, str) else c for c in column], object)
