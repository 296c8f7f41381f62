"""Prior knowledge from files: a table of links, and a list of regulators."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.names import SOURCE, TARGET, find_column, finder
from jaxnet.estimators.prior import Prior
from jaxnet.io.files import PathLike
from jaxnet.io.tables import Source, read_table

_WEIGHT = r"weight|prior|odds"
_HEADING = f"{SOURCE}|{TARGET}"
_FLAGS = {"no", "false", "0"}
_MAX_LIST_BYTES = 2**24


def read_prior(path: Source, species: Sequence[str]) -> Prior:
    """Read a `Prior` from a table with the columns source, target and weight.

    A weight is a number, `required` or `forbidden`.

    A database covers more than was measured, so links of other species are skipped, unless they
    are required.
    """
    kinds = SOURCE, TARGET, _WEIGHT
    table = read_table(
        path,
        lambda cells: all(find_column(cells, kind) >= 0 for kind in kinds),
        "header with the columns source, target and weight (a number, required or forbidden)",
        is_label=lambda heading: find_column([heading], _WEIGHT) < 0,
    )
    source, target, weight = (find_column(table.header, kind) for kind in kinds)
    words, cells = table.texts(weight).str.lower(), table.cells.copy()
    required, forbidden = np.isin(words, ["required", "inf"]), np.asarray(words == "forbidden")
    if (required | forbidden).any():
        cells[weight] = words.mask(required | forbidden, "0")
    weights = np.where(required, np.inf, replace(table, cells=cells).numbers(weight))
    table.refuse(~(weights >= 0), weight, "should be 0 or more, required or forbidden")

    ends = np.array([table.texts(column).map(finder(species)) for column in (source, target)])
    for column, places in zip((source, target), ends, strict=True):
        table.refuse(required & (places < 0), column, "is not among the species")
    known = (ends >= 0).all(axis=0)
    require(known.any(), f"{table.path} has no link among the species ({shortlist(species)}).")
    rows = pd.DataFrame([*ends, weights]).T
    clashes = np.asarray(rows.duplicated([0, 1]) & ~rows.duplicated())
    table.refuse(known & clashes, target, "has another weight from this source further up")
    _report_skipped(table.path, pd.concat(map(table.texts, (source, target)))[ends.ravel() < 0])
    links = [(str(species[a]), str(species[b])) for a, b in ends.T[known]]
    return Prior(weights=dict(zip(links, weights[known].tolist(), strict=True)))


def read_regulators(path: PathLike, species: Sequence[str]) -> list[str]:
    """Read a text file of regulators, and keep those that are among `species`."""
    try:
        require(Path(path).stat().st_size <= _MAX_LIST_BYTES, f"{path} is over 16 MiB.")
        text = Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {error}.") from None
    place, names = finder(species), []
    for number, line in enumerate(text.splitlines(), 1):
        cells = [cell.strip(' "') for cell in re.split(r"[,;\t]", re.sub(r"(^| )#.*", "", line))]
        cells = [
            part
            for cell in cells
            if cell
            for part in ([cell] if place(cell) >= 0 else cell.split())
        ]
        require(
            not (flags := _FLAGS & set(map(str.lower, cells)) - set(map(str.lower, species))),
            f"{path}, line {number}: {shortlist(sorted(flags))} may mark a non-regulator. "
            "List the regulators alone.",
        )
        names += cells
    places = sorted(set(map(place, names)) - {-1})
    require(places, f"{path} names none of the species ({shortlist(species)}).")
    _report_skipped(
        path, [name for name in names if place(name) < 0 and find_column([name], _HEADING) < 0]
    )
    return [species[place] for place in places]


def _report_skipped(path: PathLike, names: Iterable[str]) -> None:
    if distinct := list(dict.fromkeys(names)):
        warnings.warn(f"{path}: not in the data, so skipped: {shortlist(distinct)}.", stacklevel=3)
