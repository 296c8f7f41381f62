"""Prior knowledge from files: a table of links, and a list of regulators."""

import re
from collections.abc import Sequence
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
_MAX_LIST_BYTES = 2**24


def read_prior(path: Source, species: Sequence[str]) -> Prior:
    """The columns source, target and weight, which is a number, `required` or `forbidden`.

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
    required, forbidden = (np.asarray(words == word) for word in ("required", "forbidden"))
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
    links = [(str(species[a]), str(species[b])) for a, b in ends.T[known]]
    return Prior(weights=dict(zip(links, weights[known].tolist(), strict=True)))


def read_regulators(path: PathLike, species: Sequence[str]) -> list[str]:
    """Those of the species that a text file names, in lines or cells."""
    try:
        require(Path(path).stat().st_size <= _MAX_LIST_BYTES, f"{path} is over 16 MiB.")
        text = Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {error}.") from None
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    names = {cell.strip().strip('"') for line in lines for cell in re.split(r"[,;\t]", line)}
    places = sorted(set(map(finder(species), names)) - {-1})
    require(places, f"{path} names none of the species ({shortlist(species)}).")
    return [species[place] for place in places]
