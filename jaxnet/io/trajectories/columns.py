"""Which column of a table plays which part."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnet.core.errors import require, shortlist
from jaxnet.io.tables import Table
from jaxnet.io.trajectories import headings
from jaxnet.io.trajectories.headings import CONDITIONS, NAMES, VALUES, Role


class Columns(NamedTuple):
    """In a long table, `species` are the columns beside `names` and `values`."""

    time: int
    runs: list[int]
    conditions: dict[int, Role]
    species: list[int]
    inputs: list[int]
    notes: list[int]
    names: int | None = None
    values: int | None = None


def assign_columns(table: Table, inputs: Collection[str]) -> Columns:
    header, time = table.header, headings.time_column(table.header)
    assert time is not None
    kind = "rows" if table.turned else "columns"
    repeated = pd.Index(header)[pd.Index(header).duplicated()]
    require(not any(repeated), f"{table.path} has two {kind} called {shortlist(list(repeated))}.")
    headings.require_one_time(header, table.path)

    wanted = {name.lower() for name in inputs}
    roles = {
        i: Role.INPUT if heading.lower() in wanted else headings.role(heading)
        for i, heading in enumerate(header)
        if i != time and not _is_filler(table, i)
    }

    def playing(*parts: Role) -> list[int]:
        return [i for i, role in roles.items() if role in parts]

    columns = Columns(
        time,
        runs=playing(Role.RUN),
        conditions={i: roles[i] for i in playing(*CONDITIONS)},
        species=playing(Role.SPECIES),
        inputs=playing(Role.INPUT),
        notes=playing(Role.NOTE),
    )
    if long := _long_columns(table, columns.species):
        others = [i for i in columns.species if i not in long]
        return columns._replace(species=others, names=long[0], values=long[1])
    return columns


def _is_filler(table: Table, column: int) -> bool:
    """An untitled column is skipped if it is empty or names the rows, as pandas and R do."""
    if table.header[column] not in ("", "Unnamed: 0"):
        return False
    if column == 0 and table.cells[0].dtype.kind in "iu":  # a DataFrame's index
        return True
    codes, texts = table.codes(column)
    names = column == 0 and (table.holds_names(0) or all(map(str.isdigit, texts)))
    # Tables that were stacked count their rows afresh.
    counts = names and texts[0] == "0" and bool(((np.diff(codes) == 1) | (codes[1:] == 0)).all())
    require(
        list(texts) == [""] or (names and len(texts) == len(codes)) or (counts and len(texts) > 3),
        f"{table.path}: column {column + 1} has values but no heading.",
    )
    return True


def _long_columns(table: Table, columns: list[int]) -> tuple[int, int] | None:
    """Those of the names and the values. With one of the two known, the other may be any."""
    names, values = (
        [i for i in columns if words.fullmatch(table.header[i])] for words in (NAMES, VALUES)
    )
    if not names and not values:
        return None
    rest = [i for i in columns if not headings.ABOUT_VALUES.fullmatch(table.header[i])]
    worded = [i for i in names or rest if i not in values and table.holds_names(i)]
    if names and values and not worded and len(rest) == 2 and _holds_ids(table, names[0]):
        worded = names
    if not worded or (not names and len(rest) > 2):
        return None
    values = values or [i for i in rest if i not in names and not table.holds_names(i)]
    require(
        len(values) == 1,
        f"{table.path}: the column {table.header[worded[0]]!r} holds names, as in a long table. "
        "Head the one column of their values 'value', or remove it.",
    )
    return worded[0], values[0]


def _holds_ids(table: Table, column: int) -> bool:
    """Genes may go by numbers, which then come again and again."""
    codes, texts = table.codes(column)
    return 2 * len(texts) <= len(codes) and all(map(str.isdigit, texts))
