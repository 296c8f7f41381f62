"""Headings and cells, whatever they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxnet.core.errors import InputError
from jaxnet.io.tables.cells import clean, is_number, read_number

_ARROW_FLOATS = pd.ArrowDtype(pa.float64())


@dataclass(frozen=True)
class Table:
    """The rows from the first recognised one on.

    Attributes:
        path: What messages call the table.
        header: Empty if there is none.
        cells: Numbers or text. Columns are numbered, and rows go by their place in the file.
        decimal: The decimal mark, if some cell with a comma settles it.
        form: How it was stored, such as "comma-separated text".
        skipped: What was passed over, in words.
        row: How messages name a row.
        turned: In a transposed table, the file's row of each column.
    """

    path: str
    header: list[str]
    cells: pd.DataFrame
    decimal: str = ""
    form: str = ""
    skipped: tuple[str, ...] = ()
    row: str = "line {}"
    turned: tuple[int, ...] = ()

    def codes(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place among the column's distinct texts, and those texts as they come."""
        codes, spellings = pd.factorize(self.cells[column], use_na_sentinel=False)
        if spellings.dtype.kind in "iu" and not spellings.hasnans:
            return codes, np.array(list(map(str, spellings.tolist())), object)
        spellings = np.asarray(spellings, object)
        texts = [clean(cell) for cell in np.where(pd.isna(spellings), "", spellings)]
        merged, texts = pd.factorize(np.array(texts, object))
        return codes if len(texts) == len(spellings) else merged[codes], texts

    def texts(self, column: int) -> pd.Series:
        codes, texts = self.codes(column)
        return pd.Series(texts, dtype=str).take(codes).set_axis(self.cells.index)

    def numbers(self, column: int) -> np.ndarray:
        """NaN where a cell is blank or marked as missing."""
        cells = self.cells[column]
        if self.is_numeric(column):
            values = cells.to_numpy(float, na_value=np.nan)
        else:
            codes, texts = self.codes(column)
            values = np.empty(len(texts))
            for code, text in enumerate(texts):
                try:
                    values[code] = read_number(text, self.decimal)
                except ValueError as complaint:
                    self.refuse(codes == code, column, str(complaint))
            values = values[codes]
        self.refuse(np.isinf(values), column, "is infinite; leave it blank if it was not measured")
        return values

    def matrix(self, columns: Sequence[int]) -> np.ndarray:
        """The `numbers` of these columns, side by side."""
        floats = {
            str(i): self.cells[i] if self.cells[i].dtype == _ARROW_FLOATS else self.numbers(i)
            for i in columns
        }
        matrix, start = aligned_empty(len(self.cells), len(columns)), 0
        for block in pa.table(floats).to_batches(4096):  # so few rows stay in the cache
            pieces = [piece.to_numpy(zero_copy_only=False) for piece in block.columns]
            if np.isinf(np.stack(pieces, axis=1, out=matrix[start:][: len(block)])).any():
                for column in columns:
                    self.numbers(column)  # refuses it by name
            start += len(block)
        return matrix

    def is_numeric(self, column: int) -> bool:
        """Whether the cells are held as numbers already."""
        return self.cells[column].dtype.kind in "biuf"

    def holds_names(self, column: int) -> bool:
        """Whether most of the first cells are words."""
        if self.is_numeric(column):
            return False
        first = [cell for cell in map(clean, self.cells[column].iloc[:100].dropna()) if cell]
        numbers = sum(is_number(cell) or cell.lower() in ("true", "false") for cell in first)
        return 2 * numbers < len(first)

    def refuse(self, faulty: np.ndarray | pd.Series, column: int, complaint: str) -> None:
        if np.any(faulty):
            place = int(np.argmax(faulty))
            cell: Any = self.cells[column].iloc[place]
            row, name = self.cells.index[place], self.heading(column)
            if self.turned:
                row, name = self.turned[column], row
            raise InputError(
                f"{self.path}, {self.row.format(row)}, column {name}: "
                f"{'' if pd.isna(cell) else clean(cell)!r} {complaint}."
            )

    def where(self, place: int) -> str:
        """The file and the row, for a message."""
        row = "column {}" if self.turned else self.row
        return f"{self.path}, {row.format(self.cells.index[place])}"

    def heading(self, column: int) -> str:
        """Or the column's number if it has none."""
        return (self.header[column] if self.header else "") or str(column + 1)

    def transposed(self) -> "Table":
        """With the first column as the header."""
        cells = self.cells.to_numpy(object)[:, 1:].T
        return replace(
            self,
            header=list(self.texts(0)),
            cells=pd.DataFrame(cells, range(2, len(cells) + 2), dtype=object),
            turned=tuple(self.cells.index),
        )


def aligned_empty(rows: int, columns: int) -> np.ndarray:
    """Floats in Arrow's memory, which JAX takes over without a copy."""
    return np.frombuffer(pa.allocate_buffer(8 * rows * columns)).reshape(rows, columns)
