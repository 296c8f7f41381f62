"""Expression data and a pattern, brought onto the same genes."""

import os
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Array, Float

from jaxnet.core.arrays import as_floats, is_traced
from jaxnet.core.derivatives import frozen
from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.names import distinct, finder
from jaxnet.nca.inputs.conversion import as_pattern
from jaxnet.nca.inputs.pattern import Names, Pattern, name_of


class Dataset(NamedTuple):
    """The genes that both have, in the order of the data.

    Attributes:
        pattern: Without the edges of genes that have no measurement, so that no verdict counts on
            them.
        blank: Those edges, if there are any.
        unmeasured: The whole network, with only the edges of genes that are blank or absent.
    """

    expression: Float[Array, "genes samples"]
    pattern: Pattern
    samples: Names
    blank: Pattern | None
    unmeasured: Pattern | None


def align(expression: Any, pattern: Any) -> Dataset:
    """By name where both have names, and otherwise row by row."""
    whole = as_pattern(pattern)
    if hasattr(expression, "iloc"):
        values, genes, samples, places = _from_table(expression, whole)
    else:
        values, genes, samples, places = _from_array(expression, pattern), whole.genes, None, None
    values = as_floats(values, "The expression")
    values = values[:, None] if values.ndim == 1 else values
    matched = replace(whole if places is None else whole.select(places), genes=genes)
    _check(seen := frozen(values), matched, samples)
    if is_traced(seen, whole.values):
        return Dataset(values, matched, samples, None, None)

    blank, lacking = np.asarray(np.isnan(seen).all(1)), np.ones(whole.shape[0], bool)
    lacking[slice(None) if places is None else places] = blank
    unmeasured = whole.keep(lacking[whole.rows]) if lacking.any() else None
    if not blank.any():
        return Dataset(values, matched, samples, None, unmeasured)
    lost = blank[matched.rows]
    return Dataset(values, matched.keep(~lost), samples, matched.keep(lost), unmeasured)


def _from_array(expression: Any, pattern: Any) -> Any:
    if isinstance(expression, str | os.PathLike):
        raise InputError("The expression is a path. Read it with jaxnet.io.read_expression.")
    if hasattr(pattern, "iloc"):
        from jaxnet.nca.inputs.edge_lists import is_edge_list

        require(
            not is_edge_list(pattern),
            "A list of edges gives no order of genes, so the expression needs their names: pass "
            "a DataFrame, or an array in the order of as_pattern(edges).genes with that pattern.",
        )
    return expression.toarray() if scipy.sparse.issparse(expression) else expression


def _from_table(table: Any, pattern: Pattern) -> tuple[np.ndarray, Names, Names, np.ndarray | None]:
    """The values, the names of their genes and samples, and those genes' places in the pattern."""
    from jaxnet.nca.inputs.labels import labelled  # pandas loads only for those who use it

    values, genes, samples, _ = labelled(table, "expression")
    if pattern.genes is None:
        return values, distinct(genes, "The data's genes"), samples, None
    places, across = (_places(names, pattern.genes) for names in (genes, samples))
    if np.sum(across >= 0) > np.sum(places >= 0):
        values, genes, samples, places = values.T, samples, genes, across
    found = np.flatnonzero(places >= 0)
    _refuse_reversed(pattern, genes, len(found))
    require(
        len(found),
        f"0 of {len(pattern.genes):,} genes matched. The network has "
        f"{shortlist(pattern.genes, 4)}; the data has {shortlist(genes, 4)}.",
    )
    names = distinct(tuple(genes[i] for i in found), "The data's genes")
    return values[found], names, samples, places[found]


def _places(names: tuple[str, ...], known: tuple[str, ...]) -> np.ndarray:
    """Each name's place among the known ones, or -1. Case is ignored where nothing collides."""
    places = np.array(list(map(finder(known), names)))
    claims = Counter(place for _, place in set(zip(names, places, strict=True)))
    contested = [claims[p] > 1 and known[p] != n for n, p in zip(names, places, strict=True)]
    return np.where(contested, -1, places)


def _refuse_reversed(pattern: Pattern, genes: tuple[str, ...], matches: int) -> None:
    """Regulators are genes too, so a network that is the wrong way round would still match."""
    if pattern.regulators and pattern.shape[1] > pattern.shape[0]:
        require(
            np.sum(_places(genes, pattern.regulators) >= 0) <= 2 * matches,
            "The network seems to be the wrong way round: the data's genes are its regulators. A "
            "matrix needs a row per gene, and a list of edges the regulator as its source.",
        )


def _check(values: Array, pattern: Pattern, samples: Names) -> None:
    shape, genes = values.shape, pattern.shape[0]
    hint = " Transpose it." * (len(shape) == 2 and shape[1] == genes)
    require(
        len(shape) == 2 and shape[0] == genes,
        f"The expression must have shape (genes, samples), with the pattern's {genes:,} genes, "
        f"not {shape}.{hint}",
    )
    require(shape[1], "The expression has no samples.")
    if not is_traced(values) and (infinite := np.isinf(values)).any():
        gene, sample = np.argwhere(infinite)[0]
        raise InputError(
            f"The expression is infinite for gene {name_of(pattern.genes, gene)} in sample "
            f"{name_of(samples, sample)}. Write NaN if it was not measured."
        )
