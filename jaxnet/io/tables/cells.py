"""What the text of one cell means."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxnet.core.names import as_text

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "nd", "n.d.", "-", "?", "."}
MISSING |= {"\N{EN DASH}", "\N{EM DASH}"}
_TRUTHS = {"true": 1.0, "false": 0.0}

# A spreadsheet runs a cell that starts with = + - or @, unless an apostrophe comes first.
_SPECIAL = re.compile(r"'*[=+\-@#\t\r]")
_NUMBER = re.compile(r"[+\-\N{MINUS SIGN}]?[.,]?\d[\d.,\xa0\u202f]*([eE][+-]?\d+)?")

_THOUSANDS = r"[+-]?[1-9]\d{0,2}"
_EITHER_WAY = re.compile(rf"{_THOUSANDS}[.,]\d{{3}}")
_DECIMAL_COMMA = re.compile(rf"([+-]?\d*|{_THOUSANDS}(\.\d{{3}})+),\d+([eE][+-]?\d+)?")
_GROUPING_COMMA = re.compile(rf"{_THOUSANDS}(,\d{{3}})+(\.\d+)?")
_GROUPING_SPACE = re.compile(rf"{_THOUSANDS}([\s'\u2019]\d{{3}})+([.,]\d+)?")


def escaped(names: Sequence[str]) -> np.ndarray:
    """Names that no spreadsheet runs, and no reader takes for comments. Reading undoes this."""
    return np.array([f"'{name}" if _SPECIAL.match(name) else name for name in names], object)


def clean(cell: Any) -> str:
    cell = as_text(cell)
    return cell[1:] if cell.startswith("'") and _SPECIAL.match(cell) else cell


def is_number(cell: str) -> bool:
    """Or the mark of a missing one."""
    return cell.lower() in MISSING or bool(_NUMBER.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str:
    """What the cells with a comma show the decimal mark to be. 1,234 shows nothing."""
    mark = ""
    for cell in (_plain(cell.strip()) for cell in cells if "," in cell):
        if _EITHER_WAY.fullmatch(cell):
            continue
        if _DECIMAL_COMMA.fullmatch(cell):
            return ","
        if _GROUPING_COMMA.fullmatch(cell):
            mark = "."
    return mark


def read_number(cell: str, decimal: str) -> float:
    """NaN if it is marked as missing. A ValueError says what is wrong with the cell."""
    if decimal != "," and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    if cell.lower() in MISSING or cell.lower() in _TRUTHS:
        return _TRUTHS.get(cell.lower(), math.nan)
    cell = _plain(cell)
    if _EITHER_WAY.fullmatch(cell):
        if "." in cell and decimal == ",":
            raise ValueError("has a point, where other numbers have a decimal comma")
        if "," in cell and not decimal:
            raise ValueError("has an ambiguous comma; save plain numbers")
    if _GROUPING_COMMA.fullmatch(cell) and decimal != ",":
        cell = cell.replace(",", "")
    elif _DECIMAL_COMMA.fullmatch(cell):
        cell = cell.replace(".", "").replace(",", ".")
    try:
        return float(cell.replace("_", "?"))  # Python alone reads 1_2 as 12
    except ValueError:
        raise ValueError("is not a number") from None


def _plain(cell: str) -> str:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return re.sub(r"[\s'\u2019]", "", cell) if _GROUPING_SPACE.fullmatch(cell) else cell
