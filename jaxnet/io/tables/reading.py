"""Find where a table starts, among titles and comments."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from jaxnet.core.errors import require, shortlist
from jaxnet.io.tables.cells import is_number
from jaxnet.io.tables.parsing import parse
from jaxnet.io.tables.sheet import SEPARATORS, Line, Sheet, Start
from jaxnet.io.tables.sources import Source, open_sheets
from jaxnet.io.tables.table import Table

Recogniser = Callable[[list[str]], bool]


def read_table(
    path: Source,
    is_header: Recogniser,
    expected: str,
    is_label: Callable[[str], bool] = lambda _: True,
    is_first_row: Recogniser = lambda _: False,
) -> Table:
    """Skip titles and comments up to the header, which also tells the separator.

    Args:
        path: UTF-8 text, xlsx or Parquet, or a DataFrame.
        is_header: Recognises the header by its cells.
        expected: What to call that header if it is absent.
        is_label: Tells by its heading if a column stays text, so that 1.1 and 1.10 stay apart.
        is_first_row: Recognises where the data starts in a file that has no header.
    """

    def locate(sheet: Sheet) -> Start | None:
        if headers := sheet.find(is_header):
            return at_header(sheet, headers, is_label)
        for place, separator, cells in sheet.find(is_first_row):
            return Start(place, separator, [], len(cells), range(len(cells)))
        return None

    return read_located(path, locate, expected)


def read_grid(path: Source, is_header: Recogniser = lambda _: False) -> Table:
    """A table whose headings may be any names, and whose first column names the rows.

    If `is_header` recognises a line, that is the header, and every column is text.
    """

    def locate(sheet: Sheet) -> Start | None:
        headers = sheet.find(is_header)
        return at_header(sheet, headers, lambda _: True) if headers else _at_grid(sheet)

    return read_located(path, locate, "table of two or more columns")


def read_located(source: Source, locate: Callable[[Sheet], Start | None], expected: str) -> Table:
    """From the one sheet in which `locate` finds a table."""
    name, sheets = open_sheets(source)
    require(sheets, f"{name} is empty.")
    starts = {title: start for title, sheet in sheets.items() if (start := locate(sheet))}
    require(starts, f"{name} has no {expected}.")
    title = next(iter(starts))
    require(
        len(starts) == 1,
        f"{name} has tables in several sheets: {shortlist(list(starts))}. Name the one to read, "
        f"as in '{name}#{title}'.",
    )
    table = parse(sheets[title], starts[title])
    others = tuple(f"the sheet {other!r}" for other in sheets if other != title)
    return replace(table, skipped=table.skipped + others)


def widest(lines: list[Line]) -> Line:
    """A line of notes can look like a header, but is not as wide as the real one."""
    return max(lines, key=lambda line: len(line.cells))


def at_header(sheet: Sheet, headers: list[Line], is_label: Callable[[str], bool]) -> Start:
    place, separator, header = widest(headers)
    _refuse_lost_rows(sheet, place, headers)
    rows = sheet.below(place + 1, separator)
    # R gives its row names no heading. Unless they are quoted, a decimal comma looks the same.
    if rows and max(len(row.cells) for row in rows) == len(header) + 1:
        quoted = all(sheet.lines[row.place].startswith('"') for row in rows)
        numbered = all(map(is_label, header)) and rows[0].cells[0].isdigit()
        full = all(len(sheet.split(row.place, separator)) > len(header) for row in rows)
        if full and (quoted or numbered) and 2 * _count_wider(rows, len(header)) > len(rows):
            header = ["", *header]
    labels = [i for i, heading in enumerate(header) if is_label(heading)]
    return Start(place, separator, header, len(header), labels)


def _count_wider(rows: list[Line], width: int) -> int:
    return sum(len(row.cells) > width for row in rows)


def _at_grid(sheet: Sheet) -> Start | None:
    """The header of the rows that most of the early lines resemble in separator and width."""
    found = sheet.find(lambda _: True)
    body = [line for line in found if not sheet.is_comment(line.place)]
    if not body:
        return None
    shapes = {(place, mark): len(sheet.split(place, mark)) for place, mark, _ in body}
    votes = Counter((mark, width) for (_, mark), width in shapes.items())
    separator, width = max(votes, key=lambda s: (votes[s], -list(SEPARATORS).index(s[0]), s[1]))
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
    header = early[start]
    if start and _are_numbers(header):
        # R leaves out the first heading, and some programs put a # before the header.
        above = early.get(start - 1, [])
        if len(above) == width - 1 and not sheet.is_comment(start - 1):
            start, header = start - 1, ["", *above]
        elif len(above) == width:
            start, header = start - 1, above
    return Start(start, separator, header, len(header), [0])


def _are_numbers(row: list[str]) -> bool:
    """All but the row's name."""
    return len(row) > 1 and all(map(is_number, row[1:]))


def _refuse_lost_rows(sheet: Sheet, start: int, headers: list[Line]) -> None:
    """What stands above the header is skipped, so it must not be another table."""
    for place, separator, _ in headers:
        row = re.compile(rf"[\d.]+{re.escape(separator)}")
        require(
            not any(map(row.match, sheet.lines[place:start])),
            f"{sheet.name} has different headers on lines {place + 1} and {start + 1}; split it.",
        )
