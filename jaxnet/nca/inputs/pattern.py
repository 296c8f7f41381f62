"""Which regulator drives which gene, as a list of edges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Int

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import InputError, require

MAX_REGULATORS = 20_000

Names = tuple[str, ...] | None


@dataclass(frozen=True, eq=False, repr=False)
class Pattern:
    """A wiring pattern, genes x regulators. `as_pattern` makes one.

    Attributes:
        rows: Each edge's gene. The edges are sorted by regulator, and then by gene.
        columns: Each edge's regulator.
        values: Each edge's sign or weight, NaN where that is unknown. Only these are ever traced:
            a traced matrix lists every pair, and 0 marks those that are no edge.
        genes: The names, or None.
        regulators: The names, or None.
    """

    shape: tuple[int, int]
    rows: Int[np.ndarray, " edges"]
    columns: Int[np.ndarray, " edges"]
    values: Any
    genes: Names = None
    regulators: Names = None

    @classmethod
    def from_edges(cls, shape: Any, rows: Any, columns: Any, values: Any, *names: Names) -> Any:
        """From edges in any order, each listed once."""
        require(min(shape) > 0, f"A pattern needs a gene and a regulator, but has shape {shape}.")
        require(
            shape[1] <= MAX_REGULATORS,
            f"The pattern has {shape[1]:,} regulators, and the limit is {MAX_REGULATORS:,}. "
            "Its rows must be the genes.",
        )
        order = np.argsort(np.asarray(columns, np.int64) * shape[0] + rows, kind="stable")
        rows, columns = (np.asarray(index, np.int32)[order] for index in (rows, columns))
        return cls(tuple(shape), rows, columns, values[order], *names)

    def matrix(self) -> Any:
        """Genes x regulators, dense."""
        if is_traced(self.values):
            return (
                jnp.zeros(self.shape, self.values.dtype)
                .at[self.rows, self.columns]
                .set(self.values)
            )
        matrix = np.zeros(self.shape, self.values.dtype)
        matrix[self.rows, self.columns] = self.values
        return matrix

    def select(self, genes: Any = None, regulators: Any = None) -> "Pattern":
        """The pattern on these genes and regulators, given by index or by mask."""
        places, names = [], []
        for wanted, size, labels in zip((genes, regulators), self.shape, self.names, strict=True):
            kept = np.arange(size) if wanted is None else np.arange(size)[np.asarray(wanted)]
            require(len(np.unique(kept)) == len(kept), "A selection must not repeat an index.")
            places.append(np.full(size, -1))
            places[-1][kept] = np.arange(len(kept))
            names.append(labels and tuple(labels[i] for i in kept))
        rows, columns = places[0][self.rows], places[1][self.columns]
        inside = (rows >= 0) & (columns >= 0)
        shape = tuple(int(np.sum(place >= 0)) for place in places)
        return self.from_edges(shape, rows[inside], columns[inside], self.values[inside], *names)

    def keep(self, edges: Any) -> "Pattern":
        """The same genes and regulators, with only the edges of this mask."""
        if is_traced(edges, self.values):
            return replace(self, values=jnp.where(edges, self.values, 0))
        rows, columns, values = (
            x[np.asarray(edges)] for x in (self.rows, self.columns, self.values)
        )
        return replace(self, rows=rows, columns=columns, values=values)

    def known(self) -> "Pattern":
        """Without the edges whose sign is unknown."""
        return self.keep(self.values == self.values)

    @property
    def names(self) -> tuple[Names, Names]:
        return self.genes, self.regulators

    @property
    def signed(self) -> Any:
        """Whether the values say more than that there is an edge, which is all that 1 says."""
        found = (abs(self.values * (self.values - 1)) > 0).any()
        return found if is_traced(found) else bool(found)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Pattern) or (self.shape, self.names) != (other.shape, other.names):
            return False
        pairs = (self.rows, other.rows), (self.columns, other.columns), (self.values, other.values)
        return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)

    def __hash__(self) -> int:
        return hash((self.shape, len(self.rows)))

    def __repr__(self) -> str:
        return "Pattern({:,} genes, {:,} regulators, {:,} edges)".format(
            *self.shape, len(self.rows)
        )


def from_matrix(matrix: Any, genes: Names = None, regulators: Names = None) -> Pattern:
    if not scipy.sparse.issparse(matrix):
        try:
            matrix = np.asarray(matrix)
        except ValueError as error:
            raise InputError(f"The pattern must be a rectangular array: {error}") from None
    require_matrix(matrix)
    if not scipy.sparse.issparse(matrix) and matrix.dtype.kind not in "biu":
        matrix = matrix.astype(np.result_type(matrix, np.float32), copy=False)
    edges = scipy.sparse.csc_array(matrix, copy=True)
    edges.sum_duplicates()
    edges.eliminate_zeros()
    rows, columns = edges.indices, np.repeat(np.arange(matrix.shape[1]), np.diff(edges.indptr))
    for edge in np.flatnonzero(~np.isfinite(edges.data))[:1]:
        raise InputError(
            f"The pattern holds {edges.data[edge]} for gene {name_of(genes, rows[edge])} and "
            f"regulator {name_of(regulators, columns[edge])}. Write 0 for no edge."
        )
    values = edges.data.astype(float)
    return Pattern.from_edges(matrix.shape, rows, columns, values, genes, regulators)


def name_of(names: Sequence[str] | None, index: Any) -> str:
    return names[int(index)] if names else str(index)


def require_matrix(matrix: Any) -> None:
    require(matrix.ndim == 2, f"A pattern must have shape (genes, regulators), not {matrix.shape}.")
    real = jnp.isdtype(matrix.dtype, ("bool", "integral", "real floating"))
    require(real, f"A pattern must hold real numbers, not {matrix.dtype}.")
