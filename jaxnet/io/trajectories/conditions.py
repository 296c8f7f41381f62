"""Knock-outs, clamps and perturbations, from the columns that state them."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from jaxnet.core.errors import shortlist
from jaxnet.core.names import finder
from jaxnet.io.tables import Table
from jaxnet.io.tables.cells import MISSING
from jaxnet.io.trajectories.headings import Role

_NOTHING = re.compile(r"wt|wild[ _-]?type|control|ctrl|no|false|0", re.IGNORECASE)
_DECORATION = re.compile(r"[Δ∆]|([ _-]?ko|-/-)$", re.IGNORECASE)


def species_by_run(
    table: Table, columns: dict[int, Role], role: Role, run: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    """A mask of (runs, species): those that the columns of this role name."""
    mask, place = np.zeros((run.max() + 1, len(names)), bool), finder(names)
    for column in (i for i in columns if columns[i] is role):
        codes, texts = table.codes(column)
        named = np.zeros((len(texts), len(names)), bool)
        for code, text in enumerate(texts):
            if (places := _named(text, place)) is None:
                complaint = (
                    f"is not among the species ({shortlist(names)}). If it only labels the run, "
                    "head the column 'condition'"
                )
                table.refuse(codes == code, column, complaint)
            named[code, places] = True
        given, chosen = named.sum(axis=1)[codes] > 0, np.full(len(mask), -1)
        chosen[run[given]] = codes[given]
        mask |= named[chosen] & (chosen >= 0)[:, None]
    return mask


def windows_by_run(table: Table, columns: dict[int, Role], run: np.ndarray) -> np.ndarray:
    """Each run's start and end, or NaN. Without an end it lasts."""
    ends = [Role.PUSH_START, Role.PUSH_END]
    windows, given = np.full((run.max() + 1, 2), np.nan), [i for i in columns if columns[i] in ends]
    for column in given:
        values = table.numbers(column)
        known = ~np.isnan(values)
        windows[run[known], ends.index(columns[column])] = values[known]
    windows[~np.isnan(windows[:, 0]) & np.isnan(windows[:, 1]), 1] = np.inf
    faulty = ~np.isnan(windows).all(axis=1) & ~(windows[:, 0] < windows[:, 1])
    for column in given[:1]:
        table.refuse(faulty[run], column, "needs a 'perturbed from' before a 'perturbed until'")
    return windows


def _named(text: str, place: Callable[[str], int]) -> list[int] | None:
    if place(text) < 0 and (text.lower() in MISSING or _NOTHING.fullmatch(text)):
        return []
    # A name may hold spaces or commas itself, so split no more than is needed.
    for separator in (r"\Z", ";", r"[;,|]", r"[;,|&+]|/(?!-)|\sand\s", r"[;,|&+\s]"):
        parts = filter(None, map(str.strip, re.split(separator, text)))
        places = [place(p) if place(p) >= 0 else place(_DECORATION.sub("", p)) for p in parts]
        if min(places, default=-1) >= 0:
            return places
    return None
