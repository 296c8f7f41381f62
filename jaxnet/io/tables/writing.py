"""Write a table in the format that its name says."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from jaxnet.core.names import distinct
from jaxnet.io.files import PathLike, atomically
from jaxnet.io.tables.cells import escaped

_ESCAPE = re.compile(r"^'(?=[=+\-@#])")


def write_table(path: PathLike, header: Sequence[str], columns: Sequence[np.ndarray]) -> None:
    """Comma-separated, unless the name ends in .tsv or .parquet. Text may end in .gz."""
    name = Path(path).name.lower()
    with atomically(path) as draft:
        if name.endswith((".parquet", ".pq")):
            headings = distinct(tuple(_unescaped(escaped(header))), f"The headings of {path}")
            frame = pd.DataFrame(dict(zip(headings, map(_unescaped, columns), strict=True)))
            frame.to_parquet(draft, index=False)
        else:
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            with pa.output_stream(
                draft, compression="gzip" if name.endswith(".gz") else None
            ) as file:
                _write_text(file, [np.array([heading]) for heading in escaped(header)], separator)
                _write_text(file, columns, separator)


def _write_text(file: Any, columns: Sequence[np.ndarray], separator: str) -> None:
    """Arrow writes far faster than pandas, but it quotes all text or none."""
    arrays = [pa.array(np.asarray(column), from_pandas=True) for column in columns]
    texts = (text for a in arrays if pa.types.is_string(a.type) for text in a.unique().drop_null())
    special = set("".join(text.as_py() for text in texts)) & set(f'{separator}"\r\n')
    options = csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if special else "none"
    )
    csv.write_csv(
        pa.table({str(place): array for place, array in enumerate(arrays)}), file, options
    )


def _unescaped(column: np.ndarray) -> np.ndarray:
    """Parquet marks text as such, so a name needs no apostrophe there."""
    if np.asarray(column).dtype.kind != "O":
        return column
    return np.array([_ESCAPE.sub("", c) if isinstance(c, str) else c for c in column], object)
