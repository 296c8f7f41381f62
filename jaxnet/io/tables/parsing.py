"""The rows below a header, as a table.

Arrow parses what is regular. The csv module takes the rest, and names the line that is at fault.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from jaxnet.core.errors import InputError, counted, require
from jaxnet.io.tables.cells import MISSING, decimal_mark, is_number
from jaxnet.io.tables.frames import as_lines
from jaxnet.io.tables.limits import require_shape
from jaxnet.io.tables.sheet import SEPARATORS, Sheet, Start, Text
from jaxnet.io.tables.table import Table

_COMMENT = re.compile(rb"([\r\n]) *#(?!N/A|[A-Z/0]+[!?])([^\r\n]*)")  # but for #DIV/0! and such
# In a network, - and ? are signs.
_MISSING = ["NaN", *(form(mark) for mark in MISSING - set("-?") for form in (str, str.upper))]


def parse(sheet: Sheet, start: Start) -> Table:
    if sheet.frame is None:
        table = _parse_text(sheet, start)
    elif start.place == 0 and len(start.header) == sheet.frame.shape[1]:
        table = _take_frame(sheet, sheet.frame)
    else:
        table = _parse_text(replace(sheet, data=as_lines(sheet.frame)), start)
    table = _without_idle_rows(table)
    require(len(table.cells), f"{sheet.name} has no rows below its header.")
    return table


def _take_frame(sheet: Sheet, frame: pd.DataFrame) -> Table:
    texts = (cells.dropna().unique() for _, cells in frame.items() if cells.dtype.kind == "O")
    decimal = decimal_mark(map(str, chain.from_iterable(texts)))
    cells = frame.set_axis(range(frame.shape[1]), axis="columns")
    return Table(sheet.name, list(frame.columns), cells, decimal, sheet.form, row=sheet.row)


def _parse_text(sheet: Sheet, start: Start) -> Table:
    below = start.place + bool(start.header)
    offset = sheet.ends[below - 1] if below else 0
    first = len(sheet.data[:offset].splitlines())
    data, comments = _without_comments(sheet, start, offset)
    lines = _count_lines(data, offset)
    require_shape(sheet.name, lines, start.width)

    early = sheet.below(below, start.separator)
    decimal = decimal_mark(cell for line in early for cell in line.cells)
    cells = _parse_regular(sheet, start, data, offset, decimal) if early else None
    if cells is not None and len(cells) == lines:
        cells.index += first + sheet.first_row
    else:
        cells, decimal = _parse_irregular(sheet, start, first, data[offset:])

    titles = sum(bool(line.strip("".join(SEPARATORS))) for line in sheet.lines[: start.place])
    notes = titles + comments
    skipped = (counted(notes, "title or comment line"),) if notes else ()
    form = sheet.form or f"{SEPARATORS[start.separator]}-separated text"
    form += " with decimal commas" * (decimal == ",")
    return Table(sheet.name, start.header, cells, decimal, form, skipped, sheet.row)


def _count_lines(data: Text, offset: int) -> int:
    """Five times as fast as `bytes.count`, in pieces that stay in the cache."""
    body = np.frombuffer(data, np.uint8)[offset:-1]
    newline = ord("\n" if data.find(b"\n") >= 0 else "\r")
    pieces = np.array_split(body, 1 + len(body) // 2**18)
    return 1 + sum(int(np.count_nonzero(piece == newline)) for piece in pieces)


def _without_comments(sheet: Sheet, start: Start, offset: int) -> tuple[Text, int]:
    """Those after the offset become empty lines, so that the others keep their numbers."""
    data = sheet.data
    if data.find(b"#", offset) < 0:
        return data, 0
    offset = max(offset - 1, 0)
    for comment in _COMMENT.finditer(data, offset) if start.header and 0 in start.labels else ():
        if comment[2][:1].isdigit() and comment[2].count(ord(start.separator)) >= start.width - 1:
            place = len(data[: comment.end()].splitlines()) - 1
            raise InputError(
                f"{sheet.where(place)}: is that a comment or a name? Put a space after a "
                "comment's #, or remove it from the name."
            )
    body, count = _COMMENT.subn(rb"\1", data[offset:])
    return data[:offset] + body, count


def _parse_regular(
    sheet: Sheet, start: Start, data: Text, offset: int, decimal: str
) -> pd.DataFrame | None:
    """None unless all rows are equally wide, and columns that start with numbers have no words."""
    # Arrow knows neither runs of spaces as one separator, nor a space before a quotation mark.
    padding = (b"  ", b"\n ", b" \n", b" \r") if start.separator == " " else ()
    if data.find(b'"', offset) >= 0:
        padding += (f'{start.separator} "'.encode(), b'\n "')
    if any(data.find(spaces, offset) >= 0 for spaces in padding):
        return None
    early = sheet.below(start.place + bool(start.header), start.separator)
    wordy = {i for line in early for i, cell in enumerate(line.cells) if not is_number(cell)}
    texts = wordy.union(start.labels)
    types = [pa.string() if i in texts else pa.float64() for i in range(start.width)]
    for i in start.counters:
        if all("".join(line.cells[i : i + 1]).isdigit() for line in early):
            types[i] = pa.int64()
    types += [pa.null()] * (len(sheet.split(early[0].place, start.separator)) - start.width)
    names = [str(i) for i in range(len(types))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data).slice(offset)),
            # Each column of each block costs time, so a wide table needs long blocks.
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=max(2**20, 2**12 * len(names))
            ),
            pyarrow.csv.ParseOptions(delimiter=start.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)),
                null_values=_MISSING,
                decimal_point=decimal or ".",
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return _as_frame(table.select(range(start.width)))


def _parse_irregular(
    sheet: Sheet, start: Start, first: int, body: bytes
) -> tuple[pd.DataFrame, str]:
    rows, batches, places, marks = _rows(sheet, start, first, body), [], [], {""}
    while batch := list(islice(rows, 1 + 2**18 // start.width)):
        numbers, cells = zip(*batch, strict=True)
        places += numbers
        marks.add(decimal_mark(chain.from_iterable(cells)))
        columns = zip(*cells, strict=True)
        batches.append(pa.table({str(i): pa.array(c, pa.string()) for i, c in enumerate(columns)}))
    require(batches, f"{sheet.name} has no rows below its header.")
    frame = _as_frame(pa.concat_tables(batches)).set_axis(np.add(places, sheet.first_row))
    return frame, "," if "," in marks else max(marks)


def _rows(sheet: Sheet, start: Start, first: int, body: bytes) -> Iterator[tuple[int, list[str]]]:
    lines = (line.strip(" \n") + "\n" for line in io.TextIOWrapper(io.BytesIO(body), "utf-8"))
    reader = csv.reader(lines, delimiter=start.separator, skipinitialspace=True)
    place, width = first, start.width
    try:
        for cells in reader:
            following = first + reader.line_num
            # A note may run over several lines, but must not swallow the cells of a row.
            if following > place + 1 and any(
                "\n" in cell and cell.count(start.separator) >= width - 1 for cell in cells
            ):
                raise csv.Error("a quotation mark is not closed")
            if "".join(cells).strip(' \t;,|"\n'):
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise csv.Error(f"{len(cells)} cells, but {width} columns")
                yield place, cells[:width]
            place = following
    except csv.Error as error:
        raise InputError(f"{sheet.where(place)}: {error}.") from None


def _as_frame(table: pa.Table) -> pd.DataFrame:
    columns = map(pd.arrays.ArrowExtensionArray, table.columns)
    return pd.DataFrame(dict(enumerate(columns)), copy=False)


def _without_idle_rows(table: Table) -> Table:
    """Those that are empty or repeat the header."""
    cells, idle = table.cells, None
    # Numbers are the quickest to check, and mostly settle it.
    for column in np.argsort([dtype.kind not in "biuf" for dtype in cells.dtypes]).tolist():
        rest: Any = cells[column] if idle is None else cells[column].iloc[idle]
        blank = rest.isna()
        if not table.is_numeric(column):
            blank |= (
                rest.astype("string").str.strip().isin(["", *table.header[column : column + 1]])
            )
        idle = np.flatnonzero(blank) if idle is None else idle[blank.to_numpy(bool)]
        if not len(idle):
            return table
    kept = np.ones(len(cells), bool)
    kept[idle] = False
    return replace(table, cells=cells.loc[kept])
