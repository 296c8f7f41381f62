"""An xlsx workbook as sheets."""

import csv
import datetime
import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.io.tables.frames import as_clock
from jaxnet.io.tables.limits import require_bytes
from jaxnet.io.tables.sheet import Sheet

MAX_SHEET_CELLS = 2**25


def worksheets(path: Path, wanted: str | None) -> dict[str, Sheet]:
    """Those that are not empty, by name."""
    try:
        _require_size(path)
        with CalamineWorkbook.from_path(path) as book:
            names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            require(
                wanted is None or wanted in names,
                f"{path} has no sheet {wanted!r}, only {shortlist(names)}.",
            )
            rows = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in (names if wanted is None else [wanted])
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"Cannot read {path} as an xlsx workbook: {error}.") from None
    return {
        name: Sheet(f"{path}#{name}", data, "a worksheet", "row {}")
        for name in rows
        if (data := _as_lines(rows[name])).strip()
    }


def _require_size(path: Path) -> None:
    """Calamine fills the whole rectangle up to the farthest cell, and aborts if it cannot."""
    with zipfile.ZipFile(path) as archive:
        require_bytes(path, sum(part.file_size for part in archive.infolist()), "unpacks to")
        cells = 0
        for part in archive.infolist():
            xml = archive.read(part)
            rows = max((int(r[1]) for r in re.finditer(rb'row r="(\d{1,18})"', xml)), default=0)
            letters = {cell[1] for cell in re.finditer(rb' r="([A-Z]{1,9})\d', xml)}
            cells += rows * max(map(_column_number, letters), default=0)
    require(
        cells <= MAX_SHEET_CELLS,
        f"{path}: its sheets span {cells:,} cells, over the limit of {MAX_SHEET_CELLS:,}. Delete "
        "stray cells, or save the table as CSV.",
    )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _as_lines(rows: list[list[Any]]) -> bytes:
    """A line per row, so that rows keep their numbers. Empty columns on the left are dropped."""
    filled = (i for i, column in enumerate(zip(*rows, strict=True)) if set(column) != {""})
    margin, text = next(filled, 0), io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(_as_cell, row[margin:]) for row in rows)
    return text.getvalue().encode()


def _as_cell(value: Any) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, datetime.timedelta):
        return as_clock(value)
    return " ".join(str(value).splitlines())
