"""Delimited text, as people and spreadsheets save it."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxnet.core.errors import InputError, require
from jaxnet.io.files import PathLike, atomically

MAX_BYTES = 2**30
_SEPARATORS = "\t;,| "
_HEADER_WITHIN = 200  # lines
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "nd", "n.d.", "-", "?", "."]
# A spreadsheet runs a cell that starts with = + - or @, unless an apostrophe comes first.
_SPECIAL = re.compile(r"'*[=+\-@#\t\r]")
_GROUPED = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_DECIMAL_COMMA = rf"(?!{_GROUPED}\s*$)[+-]?\d*,\d+(?:[eE][+-]?\d+)?\s*"


class Table(NamedTuple):
    """The rows from the first recognised one on. Columns are numbered, and rows by file line."""

    path: Path
    header: list[str]
    cells: pd.DataFrame
    decimal_comma: bool

    def texts(self, column: int) -> pd.Series:
        cells = self.cells[column].astype("string").fillna("").astype(str)
        return cells.map({cell: _clean(cell) for cell in cells.unique()})

    def numbers(self, column: int) -> np.ndarray:
        """NaN where a cell is blank or marked as missing."""
        cells = self.cells[column]
        if cells.dtype.kind in "iuf":
            values = cells.to_numpy(float)
        else:
            texts = self.texts(column).str.replace("\N{MINUS SIGN}", "-")
            texts = texts.mask(texts.str.lower().isin(_MISSING))
            if self.decimal_comma:
                points = texts.str.fullmatch(_GROUPED, na=False) & texts.str.contains(
                    r"\.", na=False
                )
                self.refuse(points, column, "has a point, where other numbers have a decimal comma")
            else:
                commas = texts.str.fullmatch(r"[+-]?[\d.]*,[\d.,]+", na=False)
                self.refuse(commas, column, "has an ambiguous comma; save plain numbers")
            values = np.asarray(pd.to_numeric(texts.str.replace(",", "."), errors="coerce"), float)
            self.refuse(np.isnan(values) & texts.notna(), column, "is not a number")
        self.refuse(np.isinf(values), column, "is infinite; leave it blank if it was not measured")
        return values

    def refuse(self, faulty: np.ndarray | pd.Series, column: int, complaint: str) -> None:
        if np.any(faulty):
            line = self.cells.index[int(np.argmax(faulty))]
            name = self.header[column] if self.header else column + 1
            cell = self.texts(column)[line]
            raise InputError(f"{self.path}, line {line}, column {name}: {cell!r} {complaint}.")


def read_table(
    path: PathLike,
    is_header: Callable[[list[str]], bool],
    expected: str,
    is_label: Callable[[str], bool] = lambda _: True,
    is_first_row: Callable[[list[str]], bool] = lambda _: False,
) -> Table:
    """Skip titles and comments up to the header, which also tells the separator.

    Args:
        path: A UTF-8 file.
        is_header: Recognises the header by its cells.
        expected: What to call that header if it is absent.
        is_label: Tells by its heading if a column stays text, so that 1.1 and 1.10 stay apart.
        is_first_row: Recognises where the data starts in a file that has no header.
    """
    path = Path(path)
    lines = _read_lines(path)
    headers = _find(lines, is_header)
    first_rows = [] if headers else _find(lines, is_first_row)
    require(headers or first_rows, f"{path} has no {expected}.")
    # A line of notes can look like a header, but is not as wide as the real one.
    start, separator, first = max(headers, key=lambda h: len(h[2])) if headers else first_rows[0]
    _refuse_lost_rows(path, lines, start, headers)
    labels = [i for i, cell in enumerate(first) if not headers or is_label(cell)]
    return _parse(path, lines, start, separator, first if headers else [], len(first), labels)


def read_grid(path: PathLike, is_header: Callable[[list[str]], bool] = lambda _: False) -> Table:
    """A table whose headings may be any names, and whose first column names the rows.

    If `is_header` recognises a line, that is the header, and every column is text.
    """
    path = Path(path)
    lines = _read_lines(path)
    if headers := _find(lines, is_header):
        start, separator, header = max(headers, key=lambda found: len(found[2]))
        _refuse_lost_rows(path, lines, start, headers)
        below = (
            next(_split([lines[start + 1].rstrip(separator)], separator))
            if lines[start + 1 :]
            else []
        )
        if len(below) == len(header) + 1 and below[0].isdigit():  # R's row numbers have no heading
            header = ["", *header]
        return _parse(path, lines, start, separator, header, len(header), range(len(header)))
    start, separator, header = _find_grid(path, lines)
    return _parse(path, lines, start, separator, header, len(header), [0])


def _parse(
    path: Path,
    lines: list[str],
    start: int,
    separator: str,
    header: list[str],
    width: int,
    labels: Sequence[int],
) -> Table:
    if header and 0 in labels:
        _refuse_numbered_names(path, lines, start, separator, width)

    rows = {
        number: line
        for number, line in enumerate(lines[start:], start + 1)
        if line.strip(_SEPARATORS + '"')
        and not (line.startswith("#") or (header and line == lines[start]))
    }
    require(rows, f"{path} has no rows below its header.")
    _require_width(path, rows, separator, width)

    blanks: Any = {i: [""] if i in labels else ["", "NA", "NaN"] for i in range(width)}

    def parse(dtype: Any) -> pd.DataFrame:
        return pd.read_csv(
            io.StringIO("\n".join(rows.values())),
            sep=separator,
            header=None,
            usecols=range(width),
            dtype=dtype,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=blanks,
            low_memory=False,
        ).set_axis(list(rows))

    cells = parse(dict.fromkeys(labels, str))
    # Beside decimal commas, 1.200 may mean 1200, so no cell can be taken as pandas read it.
    decimal_comma = _has_decimal_commas(cells)
    return Table(path, header, parse(str) if decimal_comma else cells, decimal_comma)


def write_table(path: PathLike, header: Sequence[str], columns: Sequence[np.ndarray]) -> None:
    """Comma-separated, or tab-separated for a name that ends in .tsv."""
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(as_text(header), axis="columns")
    separator = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    with atomically(path) as draft:
        frame.to_csv(draft, sep=separator, index=False, compression=None)


def as_text(names: Sequence[str]) -> np.ndarray:
    """Names that no spreadsheet runs, and no reader takes for comments. Reading undoes this."""
    return np.array([f"'{name}" if _SPECIAL.match(name) else name for name in names], object)


def _clean(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _SPECIAL.match(cell) else cell


def _read_lines(path: Path) -> list[str]:
    try:
        require(path.stat().st_size <= MAX_BYTES, f"{path} is over the limit of 1 GiB.")
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    require(len(text) <= MAX_BYTES, f"{path} unpacks to over the limit of 1 GiB.")
    require(text.strip(), f"{path} is empty.")
    require("\0" not in text, f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return [line.strip(" ") for line in text.split("\n")]


def _find(
    lines: list[str], wanted: Callable[[list[str]], bool]
) -> list[tuple[int, str, list[str]]]:
    """The early lines that split into wanted cells. Spaces separate only if nothing else does."""
    for separators in (_SEPARATORS.strip(" "), " "):
        found = []
        for (place, line), separator in product(enumerate(lines[:_HEADER_WITHIN]), separators):
            line = line.lstrip("# ").rstrip(separator + " ")
            try:
                cells = [_clean(cell) for cell in next(_split([line], separator))]
            except csv.Error:
                continue
            if len(cells) > 1 and wanted(cells):
                found.append((place, separator, cells))
        if found:
            return found
    return []


def _find_grid(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header of the rows that most of the early lines resemble in separator and width."""
    found = _find(lines, lambda _: True)
    shapes = {(place, mark): len(next(_split([lines[place]], mark))) for place, mark, _ in found}
    body = [line for line in found if not lines[line[0]].startswith("#")]
    require(body, f"{path} has no table of two or more columns.")
    votes = Counter((mark, shapes[place, mark]) for place, mark, _ in body)
    separator, width = max(votes, key=lambda s: (votes[s], -_SEPARATORS.index(s[0]), s[1]))
    early = {place: cells for place, mark, cells in found if mark == separator}
    start = next(p for p, mark, _ in body if mark == separator and shapes[p, mark] == width)
    # A spreadsheet pads a title to the table's width, so look for a fuller line above numbers.
    fullest = max((place for place, *_ in body if place in early), key=lambda p: len(early[p]))
    if (
        fullest > start
        and _are_numbers(early.get(fullest + 1, []))
        and not _are_numbers(early[start])
    ):
        start = fullest
    if start and _are_numbers(early[start]):
        # R leaves out the first heading, and some programs put a # before the header.
        above = early.get(start - 1, [])
        if len(above) == width - 1 and not lines[start - 1].startswith("#"):
            return start - 1, separator, ["", *above]
        if len(above) == width:
            return start - 1, separator, above
    return start, separator, early[start]


def _are_numbers(row: list[str]) -> bool:
    """All but the row's name."""
    return len(row) > 1 and all(map(is_number, row[1:]))


def is_number(cell: str) -> bool:
    """Or the mark of a missing one."""
    return cell.lower() in _MISSING or bool(re.fullmatch(r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?", cell))


def _refuse_lost_rows(
    path: Path, lines: list[str], start: int, headers: list[tuple[int, str, list[str]]]
) -> None:
    """What stands above the header is skipped, so it must not be another table."""
    for place, separator, _ in headers:
        require(
            not any(
                re.match(rf"[\d.]+{re.escape(separator)}", line) for line in lines[place:start]
            ),
            f"{path} has different headers on lines {place + 1} and {start + 1}; split the file.",
        )


def _refuse_numbered_names(
    path: Path, lines: list[str], start: int, separator: str, width: int
) -> None:
    for number, line in enumerate(lines[start + 1 :], start + 2):
        if line.startswith("#") and line[1:2].isdigit() and line.count(separator) >= width - 1:
            raise InputError(
                f"{path}, line {number}: is that a comment or a name? Put a space after a "
                "comment's #, or remove it from the name."
            )


def _require_width(path: Path, rows: dict[int, str], separator: str, width: int) -> None:
    """pandas pads a short row, which would put its values under the wrong headings."""
    reader = _split(rows.values(), separator)
    for count, number in enumerate(rows, 1):
        try:
            cells = next(reader)
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}.") from None
        if reader.line_num != count or rows[number].count('"') % 2:
            raise InputError(f"{path}, line {number}: a quotation mark is not closed.")
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            raise InputError(f"{path}, line {number}: {len(cells)} cells, but {width} columns.")


def _has_decimal_commas(cells: pd.DataFrame) -> bool:
    """Whether some cell, unlike 1,234, can only be read with a decimal comma."""
    texts = (
        cells[column].dropna().astype(str) for column in cells if cells[column].dtype.kind == "O"
    )
    return any(text.str.fullmatch(_DECIMAL_COMMA).any() for text in texts)


def _split(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)
