"""Names and column headings, as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jaxnet.core.errors import require, shortlist

_SUFFIX = r"s?([ _.]?(gene)?[ _.]?(name|id|symbol)?)"
SOURCE = rf"(source|regulator|tf|transcription[ _.]?factor|from){_SUFFIX}"
TARGET = rf"(target|regulated|to|gene){_SUFFIX}"
# Case counts here, since "atp[m]" names a compartment.
_UNIT = re.compile(
    r"\s*[(\[]([mµμunpf]M|[mµμunpf]?(g|mol)|\w+/[mµμud]?[lL]|[aA]\.?[uU]\.?|R[FL]U|TPM|[FR]PKM|%)[)\]]$"
)


def as_text(cell: Any) -> str:
    """A spreadsheet holds the label 7 as 7.0, and so does pandas if its column has a gap."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return unicodedata.normalize("NFC", str(cell).strip())


def find_column(header: Sequence[str], heading: str) -> int:
    """The first column whose heading matches, in any letter case, or -1."""
    return next((i for i, cell in enumerate(header) if re.fullmatch(heading, cell.lower())), -1)


def distinct(names: tuple[str, ...], what: str) -> tuple[str, ...]:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    require(not repeated, f"{what} must differ, but these repeat: {shortlist(repeated)}.")
    return names


def finder(names: Sequence[str]) -> Callable[[str], int]:
    """Gives a name's place, or -1. Case counts only between names that differ in nothing else.

    So does a unit that one side lacks: "ERK (µM)" is ERK, but not "ERK (nM)".
    """
    exact = {name: i for i, name in enumerate(names)}
    folded = _unique_places([name.lower() for name in names])
    loose = _unique_places([without_unit(name).lower() for name in names]) | folded

    def place(name: str) -> int:
        found = exact.get(name, loose.get(name.lower()))
        return folded.get(without_unit(name).lower(), -1) if found is None else found

    return place


def without_unit(name: str) -> str:
    return _UNIT.sub("", name) if name.endswith((")", "]")) else name


def _unique_places(names: Sequence[str]) -> dict[str, int]:
    counts = Counter(names)
    return {name: place for place, name in enumerate(names) if counts[name] == 1}


def places_of(wanted: Iterable[str], names: Sequence[str], what: str) -> list[int]:
    """Where each wanted species is. One that is not there is an error."""
    listed = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    require(listed, f"{what} must be a list of names, not {wanted!r}.")
    wanted = [str(name) for name in wanted]
    places = list(map(finder(names), wanted))
    unknown = list(dict.fromkeys(n for n, place in zip(wanted, places, strict=True) if place < 0))
    require(
        not unknown, f"{what}: {shortlist(unknown)} is not among the species ({shortlist(names)})."
    )
    return places


def require_order(matrix: Any, names: Sequence[str], what: str) -> None:
    """A DataFrame is taken by position, so its labels must not say otherwise."""
    require(
        all(tuple(axis) == tuple(names) for axis in getattr(matrix, "axes", ())),
        f"A labelled {what} must have the species as rows and columns, in the data's order.",
    )
