"""Expression data and a pattern, brought onto the same genes."""

import os
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jaxnet.core.arrays import as_floats, is_traced
from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.names import distinct, finder
from jaxnet.nca.pattern import Names, Pattern, as_pattern, name_of
from jaxnet.nca.wiring import Expression


class Dataset(NamedTuple):
    """The genes that both have, in the order of the data.

    Attributes:
        unmeasured: The rest of the pattern, if there is any.
    """

    expression: Expression
    pattern: Pattern
    samples: Names = None
    unmeasured: Pattern | None = None


def align(expression: Any, pattern: Any) -> Dataset:
    """By name where both have names, and otherwise row by row."""
    given, pattern = pattern, as_pattern(pattern)
    if isinstance(expression, str | os.PathLike):
        raise InputError("The expression is a path. Read it with jaxnet.io.read_expression.")
    if hasattr(expression, "iloc"):
        return _checked(_align_table(expression, pattern))
    if hasattr(given, "columns") and not isinstance(given, Pattern):
        from jaxnet.nca.tables import is_edge_list

        require(
            not is_edge_list(given.columns),
            "A list of edges gives no order of genes, so the expression needs their names: pass "
            "a DataFrame, or an array in the order of as_pattern(edges).genes with that pattern.",
        )
    values = as_floats(
        expression.toarray() if scipy.sparse.issparse(expression) else expression, "The expression"
    )
    return _checked(Dataset(values[:, None] if values.ndim == 1 else values, pattern))


def _align_table(table: Any, pattern: Pattern) -> Dataset:
    from jaxnet.nca.tables import numbers_and_names  # pandas loads only for those who use it

    values, genes, samples = numbers_and_names(table, "expression")
    if pattern.genes is None:
        named = replace(pattern, genes=distinct(genes, "The data's genes"))
        return Dataset(as_floats(values, "The expression"), named, samples)
    places, across = (_places(names, pattern.genes) for names in (genes, samples))
    if np.sum(across >= 0) > np.sum(places >= 0):
        values, genes, samples, places = values.T, samples, genes, across
    found = np.flatnonzero(places >= 0)
    require(
        len(found),
        f"0 of {len(pattern.genes):,} genes matched. The network has "
        f"{shortlist(pattern.genes, 4)}; the data has {shortlist(genes, 4)}.",
    )
    names = distinct(tuple(genes[i] for i in found), "The data's genes")
    rest = np.setdiff1d(np.arange(pattern.shape[0]), places)
    return Dataset(
        as_floats(values[found], "The expression"),
        replace(pattern.select(places[found]), genes=names),
        samples,
        pattern.select(rest) if len(rest) else None,
    )


def _places(names: tuple[str, ...], known: tuple[str, ...]) -> np.ndarray:
    """Each name's place among the known ones, or -1. Case is ignored where nothing collides."""
    places = np.array(list(map(finder(known), names)))
    claims = Counter(place for _, place in set(zip(names, places, strict=True)))
    contested = [claims[p] > 1 and known[p] != n for n, p in zip(names, places, strict=True)]
    return np.where(contested, -1, places)


def _checked(data: Dataset) -> Dataset:
    shape, genes = data.expression.shape, data.pattern.shape[0]
    hint = " Transpose it." * (len(shape) == 2 and shape[1] == genes)
    require(
        len(shape) == 2 and shape[0] == genes,
        f"The expression must have shape (genes, samples), with the pattern's {genes:,} genes, "
        f"not {shape}.{hint}",
    )
    require(shape[1], "The expression has no samples.")
    if is_traced(data.expression) or np.isfinite(values := np.asarray(data.expression)).all():
        return data
    for gene, sample in np.argwhere(np.isinf(values))[:1]:
        raise InputError(
            f"The expression is infinite for gene {name_of(data.pattern.genes, gene)} in sample "
            f"{name_of(data.samples, sample)}. Write NaN if it was not measured."
        )
    # A gene without any measurement loses its edges, so that the verdict does not count on it.
    blank = np.asarray(np.isnan(values).all(1))
    return data._replace(pattern=data.pattern.keep(~blank[data.pattern.rows]))
