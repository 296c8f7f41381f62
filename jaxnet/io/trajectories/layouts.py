"""Find a table of trajectories, and bring it into the wide or the long layout."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from jaxnet.core.errors import require
from jaxnet.io.tables import Source, Table
from jaxnet.io.tables.cells import is_number
from jaxnet.io.tables.reading import at_header, read_located, widest
from jaxnet.io.tables.sheet import Line, Sheet, Start
from jaxnet.io.trajectories.headings import NAMES, Role, role, time_column
from jaxnet.io.trajectories.times import is_time, read_times, split_heading

_EXPECTED = (
    "header with a time column and species, such as 'run,time,A,B', nor one of times, such as "
    "'gene,0,10,20'"
)


def read_upright(source: Source) -> tuple[Table, str]:
    """A table with a time column, and the name of its layout if it had to be turned."""
    table = read_located(source, _locate, _EXPECTED)
    if not table.header:
        table = table.transposed()
        if NAMES.fullmatch(table.header[0]) and table.holds_names(0):  # it heads the samples' names
            table = replace(table, header=["sample", *table.header[1:]])
        return table, "a transposed table"
    if time_column(table.header) is None:
        return _melted(table), "a matrix of species by times"
    return _without_units(table), ""


def _locate(sheet: Sheet) -> Start | None:
    headers = sheet.find(lambda cells: time_column(cells) is not None)
    width = len(widest(headers).cells) if headers else 0
    wider = sheet.find(lambda cells: len(cells) > width and _are_times(cells))
    if matrices := [line for line in wider if _is_above_names(sheet, line)]:
        start = at_header(sheet, [widest(matrices)], lambda cell: not split_heading(cell))
        if start.labels:
            return start
    if not headers:
        return None
    if _is_row_of_times(sheet, widest(headers)):
        return _above(sheet, widest(headers))
    start = at_header(sheet, headers, _is_label)
    return start._replace(counters=[i for i in start.labels if role(start.header[i]) is Role.RUN])


def _is_label(heading: str) -> bool:
    untitled = heading in ("", "Unnamed: 0")
    return untitled or role(heading) not in (Role.SPECIES, Role.INPUT)


def _leading(header: list[str]) -> list[str]:
    """A matrix's headings before its times."""
    return list(takewhile(lambda cell: not split_heading(cell), header))


def _are_times(cells: list[str]) -> bool:
    """Bare numbers may be a row of values, unless what stands before them is a heading."""
    leading = _leading(cells[:20])
    times = cells[len(leading) :][:50]
    return (
        len(times) > 1
        and 2 * sum(split_heading(cell) is not None for cell in times) > len(times)
        and (
            not all(map(is_number, times))
            or not leading
            or any(cell in ("", "Unnamed: 0") or _heads_names(cell) for cell in leading)
        )
    )


def _heads_names(heading: str) -> bool:
    return bool(NAMES.fullmatch(heading)) or heading.lower() == "id"


def _is_above_names(sheet: Sheet, line: Line) -> bool:
    rows = sheet.below(line.place + 1, line.separator)[:1]
    count = max(len(_leading(line.cells)), 1)
    headed = any(map(_heads_names, line.cells[:count]))
    return any(
        len(sheet.split(row.place, line.separator)) >= len(line.cells)
        and (headed or not all(map(is_number, row.cells[:count])))
        for row in rows
    )


def _is_row_of_times(sheet: Sheet, line: Line) -> bool:
    """Species may go by numbers too, but then times stand below the heading."""
    rest = line.cells[1:50]
    if time_column(line.cells[:1]) is None or 2 * sum(map(is_time, rest)) <= len(rest):
        return False
    rows = sheet.below(line.place + 1, line.separator)
    return not any(is_time(row.cells[0]) for row in rows[:1]) and (bool(rows) or line.place > 0)


def _above(sheet: Sheet, times: Line) -> Start:
    """A transposed table starts with the labels or species that stand right above its times."""
    start, width = times.place, len(times.cells)
    for place, _, cells in reversed(sheet.below(0, times.separator)):
        if place < times.place:
            labels = len(cells) > 1 and role(cells[0]) not in (Role.SPECIES, Role.NOTE)
            numbers = len(cells) > 1 and all(map(is_number, cells[1:]))
            if len(cells) < width and not (
                (labels or numbers) and len(sheet.split(place, times.separator)) >= width
            ):
                break
            start = place
    return Start(start, times.separator, [], width, range(width))


def _without_units(table: Table) -> Table:
    """Some put a row of units below the header."""
    column = time_column(table.header)
    assert column is not None
    if table.is_numeric(column) or len(table.cells) < 2:
        return table
    first = ["" if pd.isna(cell) else str(cell).strip() for cell in table.cells.iloc[0]]
    if not is_time(f"0 {first[column].strip('()[]')}") or any(c[:1].isdigit() for c in first):
        return table
    return replace(table, cells=table.cells.iloc[1:], skipped=(*table.skipped, "a row of units"))


def _melted(table: Table) -> Table:
    """A long table, from one with a row per species and a time in each heading."""
    leading = _leading(table.header)
    columns = range(len(leading), len(table.header))
    row = table.cells.index[0] - 1
    samples = [split_heading(table.header[i]) or (table.header[i], "") for i in columns]
    headings = pd.DataFrame(samples, [i + 1 for i in columns], dtype=object)
    # As a table of their own, so that a faulty one is named by its column.
    read_times(replace(table, header=["time"], cells=headings, turned=(row,), row="header"), 0)

    others = [i for i, heading in enumerate(leading) if role(heading) is Role.SPECIES]
    candidates = [
        *(i for i in others if NAMES.fullmatch(leading[i])),
        *(i for i in others if table.holds_names(i)),
        *(i for i, heading in enumerate(leading) if heading.lower() == "id"),
        *others,
    ]
    require(candidates, f"{table.path} has times as headings, but no column that names species.")
    require(
        len(headings) < 3 or not headings[1].is_unique,
        f"{table.path}: its headings differ in more than their times, so each would be a run of "
        "its own. Name them like WT_0h, WT_1h, KO_0h, KO_1h.",
    )
    names = candidates[0]
    for column in others:
        require(
            column <= names or table.holds_names(column),
            f"{table.path}, header, column {column + 1}: {leading[column]!r} is no time.",
        )
    labels = [i for i in range(len(leading)) if i not in others and i != names]
    keys = pd.DataFrame({i: table.codes(i)[0] for i in (*labels, names)})
    table.refuse(keys.duplicated(), names, "is listed twice; remove one, or add a run column")

    def tiled(column: int) -> Any:
        codes, texts = table.codes(column)
        return pd.Categorical.from_codes(np.tile(codes, len(columns)), pd.Index(texts))

    def repeated(part: int) -> Any:
        return pd.Categorical(headings[part]).repeat(len(table.cells))

    values = np.concatenate([table.numbers(i) for i in columns])
    long = [(leading[i], tiled(i)) for i in labels]
    long += [("run name", repeated(1))] if headings[1].nunique() > 1 else []
    long += [("time", repeated(0)), ("species", tiled(names)), ("value", values)]
    cells = pd.DataFrame({i: cells for i, (_, cells) in enumerate(long)})
    return replace(
        table,
        header=[heading for heading, _ in long],
        cells=cells.set_axis(np.tile(table.cells.index, len(columns))),
        skipped=table.skipped
        + tuple(f"the column {table.heading(i)!r}" for i in others if i != names),
    )
