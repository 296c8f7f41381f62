"""Split a network into parts that can be fitted apart, and put their fits together."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import require
from jaxnet.nca.fitting.factorization import Factorization
from jaxnet.nca.fitting.fit import fit
from jaxnet.nca.identification.verdict import Verdict, identify
from jaxnet.nca.inputs.conversion import as_pattern
from jaxnet.nca.inputs.dataset import align
from jaxnet.nca.inputs.pattern import Pattern


class Part(NamedTuple):
    """An identifiable network whose genes have no other regulators. The indices are the whole's."""

    genes: Int[np.ndarray, " genes"]
    regulators: Int[np.ndarray, " regulators"]
    pattern: Pattern


class Decomposition(NamedTuple):
    """A pattern split into the connected parts of its core, largest first.

    Each regulator is in one part, or `joint_only`, or `undetermined`.

    Attributes:
        groups: Each regulator's part, or -1.
        gene_groups: Each gene's part, or -1.
    """

    parts: tuple[Part, ...]
    groups: Int[np.ndarray, " regulators"]
    gene_groups: Int[np.ndarray, " genes"]
    verdict: Verdict

    @property
    def joint_only(self) -> Bool[np.ndarray, " regulators"]:
        """Determined by a fit of the whole network, though in no part."""
        return np.asarray(self.verdict.activities) & (self.groups < 0)

    @property
    def undetermined(self) -> Bool[np.ndarray, " regulators"]:
        """Determined by no fit."""
        return ~np.asarray(self.verdict.activities)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(part.regulators):,}" for part in self.parts[:8])
        sizes = f" (regulators: {sizes}{', ...' * (len(self.parts) > 8)})" * bool(sizes)
        return (
            f"Parts that can be fitted apart: {len(self.parts):,}{sizes}. Determined only by a "
            f"joint fit: {self.joint_only.sum():,}. Undetermined: {self.undetermined.sum():,}."
        )


class Recombined(NamedTuple):
    """The parts' fits in the shape of the whole, with NaN for what lies in no part."""

    weights: Float[np.ndarray, "genes regulators"]
    activities: Float[np.ndarray, "regulators samples"]
    fits: tuple[Factorization, ...]
    decomposition: Decomposition

    def __repr__(self) -> str:
        return f"Recombined weights and activities. {self.decomposition}"


def decompose(pattern: Any, samples: int | None = None) -> Decomposition:
    """Split a pattern into parts that can be fitted apart. The arguments are as for `identify`."""
    pattern = as_pattern(pattern)
    require(
        not is_traced(pattern.values),
        "A traced pattern cannot give its parts' shapes. Use identify(pattern).core.",
    )
    verdict = identify(pattern, samples)
    (genes, count), core = pattern.shape, np.asarray(verdict.core)
    tainted = np.bincount(pattern.rows, ~core[pattern.columns], genes) > 0
    inside = pattern.keep(~tainted[pattern.rows])
    links = np.ones(len(inside.rows)), (inside.columns, count + inside.rows)
    graph = scipy.sparse.coo_array(links, (count + genes,) * 2)
    labels = scipy.sparse.csgraph.connected_components(graph, False)[1]  # SciPy loads it on use

    sizes = np.bincount(labels[:count], core, labels.max() + 1)
    by_size = np.argsort(np.argsort(-sizes, kind="stable"))
    groups, gene_groups = np.split(np.where(sizes > 0, by_size, -1)[labels], [count])
    members = [
        (np.flatnonzero(gene_groups == group), np.flatnonzero(groups == group))
        for group in range(groups.max() + 1)
    ]
    parts = tuple(Part(*indices, inside.select(*indices)) for indices in members)
    return Decomposition(parts, groups, gene_groups, verdict)


def fit_parts(expression: Any, pattern: Any, *, key: Any = None, **settings: Any) -> Recombined:
    """Fit each part of a pattern on its own.

    The settings, and the genes that are kept, are those of `fit`.
    """
    data = align(expression, pattern)
    require(not is_traced(data.expression), "fit_parts cannot be traced. Use fit on each part.")
    values = np.asarray(data.expression)
    decomposition = decompose(data.pattern)
    require(decomposition.parts, "No part of this network can be fitted alone. Use fit.")
    (genes, count), fits = data.pattern.shape, []
    activities = np.full((count, values.shape[1]), np.nan, values.dtype)
    weights = np.zeros((genes, count), values.dtype)
    weights[data.pattern.rows, data.pattern.columns] = np.nan
    for number, part in enumerate(decomposition.parts):
        own_key = None if key is None else jax.random.fold_in(key, number)
        found = fit(values[part.genes], part.pattern, key=own_key, **settings)
        fits.append(replace(found, samples=data.samples))
        activities[part.regulators] = found.activities
        weights[np.ix_(part.genes, part.regulators)] = found.weights
    return Recombined(weights, activities, tuple(fits), decomposition)
