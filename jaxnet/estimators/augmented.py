"""Augmented sparse reconstruction: steps B to D of the paper."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxnet.core.arrays import divide, fall_back, matmul, norm, require_positive, root
from jaxnet.core.derivatives import recomputed
from jaxnet.core.errors import require, require_count
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.fit import Fit
from jaxnet.estimators.integral_method import DesignMatrix, IntegralMethod, link_scores
from jaxnet.estimators.prior import LogWeights
from jaxnet.estimators.thresholds import RuleE, Threshold, WaveletMaxima
from jaxnet.solvers.basis_pursuit import ADMMSimplex, Solution, basis_pursuit

T = TypeVar("T")

_RANDOM_TERMS_PER_ROW = 5
_USUAL_TERMS = 48  # in one equation; more are refitted too, but by a slower path
_RIDGE = 1e-5


class AugmentedResult(Fit):
    """A fit by `AugmentedBP`.

    Attributes:
        k: Each target's threshold: `links` is `scores > k[:, None]`.
        solution: Step C for changes scaled to norm 1, with its certificate. Its rows are the
            offset, then the dictionary's terms, then the random ones.
    """

    k: Float[Array, "target"] = eqx.field(kw_only=True)
    solution: Solution = eqx.field(kw_only=True)


class AugmentedBP(IntegralMethod):
    """Find links by augmented sparse reconstruction, the paper's method.

    It explains each species' changes by the least l1 norm of terms, with random ones for the noise.

    Attributes:
        random_terms: The paper's G, which gives its block of random terms of norm 1. By default
            the block suits the data: five terms per row, attenuated by 0.25 x sqrt(rows / 500).
        random_attenuation: Sets that block's attenuation in either case.
        threshold: How K is chosen.
        sigma: The unit of the scores: the spread of each "node"'s coefficients, or one "shared".
        solver: Settings for basis pursuit.
    """

    random_terms: int | None = eqx.field(default=None, static=True, kw_only=True)
    random_attenuation: float | None = eqx.field(default=None, kw_only=True)
    threshold: Threshold = eqx.field(default=WaveletMaxima(), kw_only=True)
    sigma: Literal["node", "shared"] = eqx.field(default="node", static=True, kw_only=True)
    solver: ADMMSimplex = eqx.field(default=ADMMSimplex(), kw_only=True)

    def __check_init__(self) -> None:
        require_count(self.random_terms, "random_terms", least=0)
        if self.random_attenuation is not None:
            require_positive(self.random_attenuation, "random_attenuation")
        require(isinstance(self.threshold, Threshold), "Use RuleE, WaveletMaxima or FixedK(k).")
        require(self.sigma in ("node", "shared"), 'sigma is "node" or "shared".')
        require(
            isinstance(self.solver, ADMMSimplex), "solver must be an object like ADMMSimplex()."
        )

    @classmethod
    def paper(cls) -> "AugmentedBP":
        """The paper's settings for EGFR, in nM."""
        return cls(
            rows=500,
            random_terms=2500,
            spacing=10.0,
            quadrature="sum",
            span=None,
            screen=False,
            threshold=RuleE(),
        )

    def problem(
        self, data: Trajectories, key: PRNGKeyArray, prior: LogWeights | None = None
    ) -> tuple[Array, DesignMatrix]:
        """Steps A and B: the matrix Z, and the design whose `changes` are the right-hand sides."""
        rows = self.row_count(data)
        count, attenuation = self._random_block(rows)
        design = self.design(data, prior, extra_columns=1 + count)
        dtype = design.integrals.dtype
        # Drawn in float32, so that a key gives the same problem in either precision.
        random = jax.random.normal(key, (rows, count), jnp.float32).astype(dtype)
        offset = design.live[:, None].astype(dtype)
        offset, random = (divide(c, norm(c, axis=0)[None]) for c in (offset, offset * random))
        terms = design.integrals * self._attenuations(design)[None]
        random = random * jnp.asarray(attenuation, dtype)
        return jnp.concatenate([offset, terms, random], axis=1), design

    def pursue(
        self,
        solve: Callable[[Array, Array], T],
        data: Trajectories,
        key: PRNGKeyArray,
        prior: LogWeights | None,
    ) -> tuple[T, DesignMatrix]:
        """Step C, by `solve(Z, Y)`, which has the targets on its results' last axis."""
        z, design = self.problem(data, key, prior)

        def weighted(changes: Array, live: Array, favour: Array) -> T:
            factors = jnp.pad(favour, (1, z.shape[1] - 1 - len(favour)), constant_values=1)
            return solve(z * factors[None] * live[:, None], changes)

        return design.by_target(weighted), design

    def fit(
        self, data: Trajectories, key: PRNGKeyArray, prior: LogWeights | None
    ) -> AugmentedResult:
        solve = partial(basis_pursuit, solver=self.solver, throw=False)
        solution, design = self.pursue(solve, data, key, prior)
        # A solution that is near its certificate still ranks links; an unrelated one does not.
        solved = solution.usable[:, None]
        weights = solution.value[1 : 1 + len(design.dictionary)].T
        strengths = divide(jnp.abs(weights), _sigma(weights, 1 if self.sigma == "node" else None))
        scores = link_scores(design.dictionary, strengths)
        k = self.threshold(scores)
        chosen = solved & (strengths > k[:, None])
        shrunk = jnp.where(chosen, weights * self._attenuations(design)[None], 0)
        shrunk *= 1 if design.favour is None else design.favour
        coefficients = jnp.where(chosen, _refit(design, chosen, shrunk) * design.units, 0)
        slopes = jax.jacrev(lambda x: matmul(coefficients, design.dictionary(x)))(design.mean)
        return AugmentedResult(
            method=type(self).__name__,
            scores=jnp.where(solved, scores, jnp.nan),
            links=solved & (scores > k[:, None]),
            status=solution.status,
            dictionary=design.dictionary,
            findings=design.findings,
            coefficients=coefficients,
            signs=jnp.sign(jnp.nan_to_num(slopes)).astype(jnp.int32),
            k=k,
            solution=solution,
        )

    def _random_block(self, rows: int) -> tuple[int, float]:
        count, attenuation = self.random_terms, 1.0
        if count is None:
            # Random terms explain a residual at a cost that grows as the root of the rows. At
            # norm 1, and the more so with few rows, they undercut true terms that partly cancel.
            count, attenuation = _RANDOM_TERMS_PER_ROW * rows, 0.25 * (rows / 500) ** 0.5
        return count, attenuation if self.random_attenuation is None else self.random_attenuation

    def _attenuations(self, design: DesignMatrix) -> Float[Array, "terms"]:
        species, dtype = len(design.dictionary.species), design.integrals.dtype
        return jnp.concatenate(
            [jnp.full(block.size(species), block.attenuation, dtype) for block in self.blocks]
        )


def _sigma(weights: Float[Array, "target terms"], axis: int | None) -> Array:
    """The standard deviation of the non-zero magnitudes.

    It is at least a tenth of their mean, so that a lone coefficient scores 10, not infinity.
    """
    sizes, used = jnp.abs(weights), weights != 0

    def mean(values: Array) -> Array:
        return divide(values.sum(axis, keepdims=True, where=used), used.sum(axis, keepdims=True))

    return jnp.nan_to_num(jnp.maximum(root(mean((sizes - mean(sizes)) ** 2)), mean(sizes) / 10))


def _refit(design: DesignMatrix, chosen: Bool[Array, "target terms"], shrunk: Array) -> Array:
    """Least squares on the chosen terms, since the random ones have taken a share of each rate.

    A slight ridge towards the shrunk values settles what nearly equal terms leave open.
    """

    def refit_one(inputs: tuple[Array, ...], most: int) -> Array:
        change, chosen, shrunk, ruled = inputs
        (places,) = jnp.nonzero(chosen, size=most, fill_value=len(chosen))
        columns = design.integrals.at[:, places].get(mode="fill", fill_value=0) * ruled[:, None]
        gram = matmul(columns.T, columns) + _RIDGE * jnp.eye(most, dtype=columns.dtype)
        residual = change - matmul(columns, shrunk[places])
        step = cho_solve(cho_factor(gram), matmul(residual, columns))
        return shrunk.at[places].add(step, mode="drop")

    inputs, most = (design.changes.T, chosen, shrunk, design.ruled), min(design.integrals.shape)
    usual = jax.vmap(lambda one: refit_one(one, min(most, _USUAL_TERMS)))(inputs)
    crowded = chosen.sum(axis=1).max() > _USUAL_TERMS
    refit_in_full = recomputed(lambda one: refit_one(one, most))
    return fall_back(crowded, lambda: jax.lax.map(refit_in_full, inputs), usual)
