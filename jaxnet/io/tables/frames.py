"""A DataFrame as a sheet."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from jaxnet.core.errors import require
from jaxnet.io.tables.cells import clean
from jaxnet.io.tables.limits import require_shape
from jaxnet.io.tables.sheet import Sheet

_ROW = "row {} (counting from 0)"


def frame_sheet(frame: pd.DataFrame, name: str, form: str) -> Sheet:
    require(frame.size, f"{name} is empty.")
    require_shape(name, *frame.shape)
    if frame.columns.nlevels > 1:  # each level is a row of a transposed table
        text = frame.rename_axis(index=None).to_csv(sep="\t")
        return Sheet(name, text.encode(), form, _ROW, -frame.columns.nlevels)
    frame = _with_index_as_columns(frame)
    if list(frame.columns) == list(range(frame.shape[1])):  # read with header=None
        return Sheet(name, as_lines(frame, header=False), form, _ROW, 0)
    typed = pd.DataFrame({i: _plain(column) for i, (_, column) in enumerate(frame.items())})
    typed.columns = [" ".join(clean(heading).split("\n")) for heading in frame.columns]
    first_rows = typed.head(12 + min(188, 20_000 // typed.shape[1]))
    return Sheet(name, as_lines(first_rows), form, _ROW, -1, typed)


def as_lines(frame: pd.DataFrame, header: bool = True) -> bytes:
    return frame.to_csv(sep="\t", index=False, header=header).encode()


def as_clock(duration: datetime.timedelta) -> str:
    minutes, seconds = divmod(abs(duration.total_seconds()), 60)
    sign = "-" if duration.total_seconds() < 0 else ""
    return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    index: Any = frame.index
    names = [name if isinstance(name, str) else "" for name in index.names]
    if names == [""] and index.dtype.kind in "fmM" and "time" not in frame.columns:
        names = ["time"]
    elif names == [""] and index.dtype.kind == "O" and isinstance(frame.columns.name, str):
        names = [frame.columns.name]
    # Numbers without a name only count the rows, unless nothing else could name them.
    all_numbers = all(dtype.kind in "biuf" for dtype in frame.dtypes)
    may_name = all_numbers and names == [""] and not isinstance(index, pd.RangeIndex)
    kept = [
        level
        for level, name in enumerate(names)
        if name or index.get_level_values(level).dtype.kind not in "iu" or may_name
        if not (name and name in frame.columns)
    ]
    levels = [pd.Series(index.get_level_values(level), name=names[level]) for level in kept]
    return pd.concat([*levels, frame.reset_index(drop=True)], axis="columns")


def _plain(column: pd.Series) -> Any:
    """As NumPy's numbers, or as text."""
    kind = column.dtype.kind
    if kind in "biuf":
        native = isinstance(column.dtype, np.dtype)
        return column if native else column.to_numpy(float, na_value=np.nan)
    if kind == "m":
        return column.astype("category").map(as_clock, na_action="ignore")
    return column if isinstance(column.dtype, pd.CategoricalDtype) else column.astype("string")
