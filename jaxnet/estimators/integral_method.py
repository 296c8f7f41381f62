"""What the methods on the integral form share: their settings, and their regression."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import as_floats, divide, matmul, norm, require_positive
from jaxnet.core.dictionary import Dictionary
from jaxnet.core.errors import require, require_count
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.blocks import DEFAULT_BLOCKS, Block, as_tuple
from jaxnet.estimators.integral_form import Quadrature, integral_form
from jaxnet.estimators.method import Method
from jaxnet.estimators.preparation import Findings, prepare
from jaxnet.estimators.prior import LogWeights

T = TypeVar("T")

_DEFAULT_ROWS = 500
_DEFAULT_SPACING = 0.25  # of a species' mean magnitude
_MAX_TERMS = 200_000
_MAX_ENTRIES = 100_000_000


class DesignMatrix(NamedTuple):
    """The integral form with every column scaled to norm 1, or zero if it is left out."""

    dictionary: Dictionary
    integrals: Float[Array, "rows terms"]
    changes: Float[Array, "rows species"]
    units: Float[Array, "species terms"]  # turns a coefficient here into one in the data's units
    live: Bool[Array, "rows"]
    findings: Findings
    mean: Float[Array, "species"]  # the mean state
    ruled: Bool[Array, "target rows"]  # live, and not from a run that clamps the target
    favour: Float[Array, "target terms"] | None  # from the prior; None if all targets are alike

    def by_target(self, solve: Callable[[Array, Array, Array], T]) -> T:
        """`solve(changes, live rows, factors on the terms)`, with the targets on the last axis."""
        if self.favour is None:
            return solve(self.changes, self.live, jnp.ones_like(self.units[0]))
        inputs = self.changes.T[..., None], self.ruled, self.favour
        each = jax.lax.map(lambda one: solve(*one), inputs)
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf[..., 0], 0, -1), each)


class IntegralMethod(Method):
    """A method that relates each species' changes to the integrals of candidate terms.

    Attributes:
        rows: How many samples become equations, chosen evenly. By default all, up to 500.
        spacing: Between the constants of `Hyperbolic`: one number, or one per species. By
            default a quarter of each species' mean magnitude.
        blocks: The candidate terms: linear, quadratic and hyperbolic by default.
        quadrature: "trapezoid", or the paper's "sum" of samples.
        span: How many rows back each integral reaches, within its run. None reaches the run's
            start, as in the paper; with many rows per run, such integrals all look alike.
        screen: Whether to leave unexplained a species that shows no trend above its noise.
    """

    rows: int | None = eqx.field(default=None, static=True, kw_only=True)
    spacing: Any = eqx.field(default=None, kw_only=True)
    blocks: Sequence[Block] = eqx.field(default=DEFAULT_BLOCKS, converter=as_tuple, kw_only=True)
    quadrature: Quadrature = eqx.field(default="trapezoid", static=True, kw_only=True)
    span: int | None = eqx.field(default=5, static=True, kw_only=True)
    screen: bool = eqx.field(default=True, static=True, kw_only=True)

    def __check_init__(self) -> None:
        require_count(self.rows, "rows", least=2)
        require_count(self.span, "span")
        require(
            self.blocks and all(isinstance(block, Block) for block in self.blocks),
            "blocks must be a non-empty list of Monomials, Hyperbolic, PowerLaws or OwnTerms.",
        )
        rules = get_args(Quadrature)
        require(self.quadrature in rules, f"quadrature is one of {rules}, not {self.quadrature!r}.")
        if self.spacing is not None:
            require_positive(self.spacing, "spacing")

    def row_count(self, data: Trajectories) -> int:
        runs, samples, _ = data.values.shape
        available = runs * (samples - 1)
        require(
            (self.rows or 0) <= available,
            f"Too few samples: {self.rows} rows were asked for, but {runs} runs of {samples} "
            f"samples give only {available}.",
        )
        return self.rows or min(available, _DEFAULT_ROWS)

    def design(
        self, data: Trajectories, prior: LogWeights | None = None, extra_columns: int = 0
    ) -> DesignMatrix:
        rows, count = self.row_count(data), len(data.names)
        _check_size(rows, count, sum(block.size(count) for block in self.blocks), extra_columns)
        prepared = prepare(data)
        findings = prepared.findings._replace(trendless=prepared.findings.trendless & self.screen)
        spacing = self._spacing(prepared.scale)
        dictionary = Dictionary.join([b.dictionary(data.names, spacing) for b in self.blocks])
        integrals, changes, live, imposed = integral_form(
            prepared.with_edges(data.is_input) if data.inputs else prepared,
            dictionary,
            rows,
            self.quadrature,
            self.span,
        )

        unfit = _any_of(dictionary.reads, findings.flat)
        unfit |= _any_of(dictionary.needs_concentrations, findings.signed)
        integrals = jnp.where(unfit[None], 0, integrals)
        changes = jnp.where(findings.trendless[None] | imposed, 0, changes)
        # Traced data has not been checked, and NaN carries its faults through to the status.
        changes = jnp.where(data.faulty, jnp.nan, changes)
        term_norms, change_norms = norm(integrals, axis=0)[None], norm(changes, axis=0)[None]
        if prior is None and data.clamped is not None:
            prior = jnp.zeros((count, count), changes.dtype)
        return DesignMatrix(
            dictionary=dictionary,
            integrals=divide(integrals, term_norms),
            changes=divide(changes, change_norms),
            units=divide(change_norms.T, term_norms),
            live=live,
            findings=findings._replace(undefined=~jnp.isfinite(term_norms[0])),
            mean=prepared.values.mean(axis=(0, 1), where=prepared.usable[..., None]),
            ruled=live[None] & ~imposed.T,
            favour=None if prior is None else _favour(dictionary, prior),
        )

    def _spacing(self, scale: Array) -> Array:
        if self.spacing is None:
            return _DEFAULT_SPACING * scale
        spacing = as_floats(self.spacing, "spacing").astype(scale.dtype)
        valid = spacing.shape in ((), scale.shape)
        require(valid, f"Give one spacing or {len(scale)}, not {spacing.shape}.")
        return jnp.broadcast_to(spacing, scale.shape)


def link_scores(dictionary: Dictionary, strengths: Float[Array, "target terms"]) -> Array:
    """For each source, the greatest strength among the terms that read it."""
    terms, sources = np.nonzero(dictionary.reads)
    scores = jnp.zeros((len(strengths), len(dictionary.species)), strengths.dtype)
    return scores.at[:, sources].max(strengths[:, terms])


def _favour(dictionary: Dictionary, prior: LogWeights) -> Float[Array, "target terms"]:
    """The fourth root of the weights of a term's links, at most 2."""
    logs = matmul(jnp.clip(prior, -1e4, 1e2), dictionary.reads.T.astype(prior.dtype))
    return jnp.minimum(jnp.exp(logs / 4), 2)


def _any_of(reads: Bool[np.ndarray, "terms species"], flags: Bool[Array, "species"]) -> Array:
    terms, species = np.nonzero(reads)
    return jnp.zeros(len(reads), bool).at[terms].max(flags[species])


def _check_size(rows: int, species: int, terms: int, extra_columns: int) -> None:
    entries = max(rows, species) * (terms + extra_columns)
    require(
        terms <= _MAX_TERMS and entries <= _MAX_ENTRIES,
        f"The dictionary is too large for memory: {species} species give {terms:,} terms, and "
        f"with {rows} rows a matrix of {entries:,} entries. The limits are {_MAX_TERMS:,} and "
        f"{_MAX_ENTRIES:,}. Use fewer species, rows or blocks (linear terms alone, say).",
    )
