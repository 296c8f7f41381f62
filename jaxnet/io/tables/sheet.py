"""The first lines of a table, in which its header is sought."""

import csv
import mmap
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import pandas as pd

from jaxnet.io.tables.cells import clean
from jaxnet.io.tables.limits import require_shape

Text = bytes | mmap.mmap

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
# A spreadsheet quotes a heading that is wrapped over two lines.
_WRAPPED = rb'(?<![^,;\t\n])"[^",;\t\r\n]*\r?\n[^",;\t\r\n]*"(?![^,;\t\r\n])'
_LINE = re.compile(rb'(?!\Z)(?:[^"\r\n]+|%b|")*+(?:\r\n?|\n|\Z)' % _WRAPPED)
_EARLY_LINES, _FEWEST_EARLY_LINES, _EARLY_BYTES = 200, 12, 2**18


class Line(NamedTuple):
    """Its cells end with the last one that is filled."""

    place: int
    separator: str
    cells: list[str]


class Start(NamedTuple):
    """Where a table starts: at its header, or at its first row if `header` is empty.

    `labels` are the columns that stay text. Those that are also `counters` may be read as whole
    numbers, which is quicker, since 07 and 7 mean the same there.
    """

    place: int
    separator: str
    header: list[str]
    width: int
    labels: Sequence[int]
    counters: Sequence[int] = ()


@dataclass(frozen=True)
class Sheet:
    """Delimited UTF-8 text, as which a worksheet is given too.

    Attributes:
        form: Set if this was no text file, and so is separated by tabs.
        first_row: The number of the first line.
        frame: The columns as they were typed. Then `data` has only the header and the first rows.
    """

    name: str
    data: Text
    form: str = ""
    row: str = "line {}"
    first_row: int = 1
    frame: pd.DataFrame | None = None
    _splits: dict[str, list[Line]] = field(default_factory=dict, init=False)

    @cached_property
    def ends(self) -> list[int]:
        """Where each of the early lines ends."""
        ends = []
        for line in islice(_LINE.finditer(self.data), _EARLY_LINES):
            ends.append(line.end())
            if line.end() > _EARLY_BYTES and len(ends) >= _FEWEST_EARLY_LINES:
                break
        return ends

    @cached_property
    def lines(self) -> list[str]:
        spans = zip([0, *self.ends], self.ends, strict=False)
        texts = (self.data[start:end].decode() for start, end in spans)
        return [re.sub(r"[\r\n]+", " ", text).strip(" ") for text in texts]

    def split(self, place: int, separator: str) -> list[str]:
        """Blank cells included, and with the # that some programs put before a header removed."""
        line = self.lines[place].lstrip("# ")
        require_shape(self.name, 1, line.count(separator))
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return []
        return [clean(cell) for cell in cells]

    def below(self, place: int, separator: str) -> list[Line]:
        """The early rows from there on, without comments and empty rows."""
        lines = self._split_by(separator)[place:]
        return [line for line in lines if line.cells and not self.is_comment(line.place)]

    def find(self, wanted: Callable[[list[str]], bool]) -> list[Line]:
        """The early lines that split into wanted cells. Spaces separate if nothing else does."""
        for separators in ("\t",) if self.form else ("\t;,|", " "):
            used = [mark for mark in separators if any(mark in text for text in self.lines)]
            lines = chain.from_iterable(zip(*map(self._split_by, used), strict=True))
            if found := [line for line in lines if len(line.cells) > 1 and wanted(line.cells)]:
                return found
        return []

    def is_comment(self, place: int) -> bool:
        return self.lines[place].startswith("#")

    def where(self, place: int) -> str:
        return f"{self.name}, {self.row.format(place + self.first_row)}"

    def _split_by(self, separator: str) -> list[Line]:
        if separator not in self._splits:
            self._splits[separator] = [self._line(p, separator) for p in range(len(self.lines))]
        return self._splits[separator]

    def _line(self, place: int, separator: str) -> Line:
        cells = self.split(place, separator)
        while cells and not cells[-1]:
            cells.pop()
        return Line(place, separator, cells)
