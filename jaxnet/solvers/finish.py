"""From ADMM's ranking to an exact vertex of weighted basis pursuit, by column generation.

A round factors a working set of columns, runs the simplex method on it, and prices every column
with the resulting dual. Columns that would lower the cost join the next round's working set.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import fall_back, matmul
from jaxnet.solvers.basis import complete, factor
from jaxnet.solvers.degenerate import negligible, sparsify
from jaxnet.solvers.simplex import Tableau, optimise

_SPARE_COLUMNS = 160


class Problem(NamedTuple):
    """Whitened columns, followed by one artificial unit column per row.

    With orthonormal rows a feasible dual is no longer than `costs`, so at twice that cost the
    artificial columns never pay. They make up a basis where the real ones do not.
    """

    columns: Float[Array, "columns+rank rank"]
    costs: Float[Array, "columns+rank"]

    @classmethod
    def of(cls, columns: Array, costs: Array) -> "Problem":
        rank = columns.shape[1]
        return cls(
            jnp.concatenate([columns, jnp.eye(rank, dtype=columns.dtype)]),
            jnp.concatenate([costs, jnp.full(rank, 2 * jnp.linalg.norm(costs))]),
        )

    def best_columns(self, pull: Float[Array, "columns"]) -> Int[Array, "rank+spare"]:
        count, rank = self.columns.shape
        ranking = jnp.pad(jnp.nan_to_num(jnp.abs(pull)), (0, count - len(pull)), constant_values=-1)
        return jax.lax.top_k(ranking, min(count, rank + _SPARE_COLUMNS))[1]


class Vertex(NamedTuple):
    value: Float[Array, "columns+rank"]
    dual: Float[Array, "rank"]
    working: Int[Array, "rank+spare"]  # the basis first
    jittered: Float[Array, "columns+rank"]  # `value` as the simplex method left it
    rounds: Int[Array, ""]
    pivots: Int[Array, ""]
    finished: Bool[Array, ""]
    far: Bool[Array, ""]  # so many columns would pay that the ranking must have been poor

    @classmethod
    def unsolved(cls, problem: Problem, target: Array) -> "Vertex":
        zeros, never = jnp.zeros_like(problem.costs), jnp.int32(0)
        working = problem.best_columns(zeros)
        finished, far = jnp.all(target == 0), jnp.bool_(False)
        return cls(zeros, jnp.zeros_like(target), working, zeros, never, never, finished, far)


def finish(
    problem: Problem, target: Float[Array, "rank"], vertex: Vertex, persist: Array, max_rounds: int
) -> Vertex:
    """Solve exactly for a target of norm 1 or 0. Unless told to `persist`, stop if it is far."""
    return jax.lax.while_loop(
        lambda now: ~now.finished & (now.rounds < max_rounds) & (persist | ~now.far),
        lambda now: _round(problem, target, now, first=now.rounds == vertex.rounds),
        vertex,
    )


def _round(problem: Problem, target: Array, vertex: Vertex, first: Array) -> Vertex:
    (columns, costs), rank = problem, len(target)
    eps = float(jnp.finfo(target.dtype).eps)
    tolerance = max(1e-10, 200 * eps)

    def spread(indices: Array, values: Array) -> Array:
        return jnp.zeros_like(costs).at[indices].set(values)

    def fits(values: Array, indices: Array) -> Array:
        return jnp.linalg.norm(matmul(values, columns[indices]) - target) <= 4 * tolerance

    def meets(values: Array, indices: Array, dual: Array) -> Array:
        cost = matmul(jnp.abs(values), costs[indices])
        return jnp.abs(cost - matmul(dual, target)) <= 16 * tolerance * cost

    def savings(dual: Array) -> Array:
        return jnp.abs(matmul(columns, dual)) / costs - 1

    # ADMM's choice of basis yields to a much safer pivot; the simplex method's does not.
    basis, table, spare = factor(columns, vertex.working, jnp.where(first, 2**-7, eps))
    # Jitter keeps zeros out of the basis, on which pivots could cycle. Solving again would round
    # differently and so pose a new problem, hence the last round's values stay while they fit.
    jitter = np.random.default_rng(0).normal(size=rank) * 4 * eps / rank**0.5
    values = vertex.jittered[basis.indices]
    stale = ~fits(values, basis.indices) | jnp.any(values == 0)
    values = jnp.where(stale, basis.express(target + jnp.asarray(jitter, target.dtype)), values)

    idle = basis.singular | (first & (negligible(values).mean() > 0.1))
    tableau = Tableau.of(table, basis.indices, spare, values)
    tableau = optimise(tableau, costs, tolerance, max_pivots=jnp.where(idle, 0, 2 * rank))
    basic, values = tableau.basic, tableau.values
    working = jnp.concatenate([basic, tableau.spare])
    prices = tableau.signs * costs[basic]
    prices = jnp.concatenate([prices, matmul(tableau.table, prices)])
    dual = basis.dual(spread(working, prices)[basis.indices])
    saving = savings(dual)

    # Pivots let the tableau drift. If the answer shows it, the next round factors afresh.
    exact = (saving.max() <= 4 * tolerance) & fits(values, basic) & meets(values, basic, dual)
    stuck = ~idle & (tableau.pivots == 0) & (saving.at[working].set(0).max() <= tolerance)

    def sparse_answer() -> tuple[Array, Array, Array]:
        refitted, sparse_dual = sparsify(columns, costs, target, basic, values)
        proven = savings(sparse_dual).max() <= 4 * tolerance
        # Among nearly equal columns a refit can move far, and the dual then no longer vouches.
        value = jnp.where(proven | meets(refitted, basic, dual), refitted, values)
        return value, jnp.where(proven, sparse_dual, dual), proven | exact

    degenerate = negligible(values).any() & ~basis.singular
    value, dual, exact = fall_back(degenerate, sparse_answer, (values, dual, exact))
    ranking = saving.astype(jnp.float32).at[basic].set(-jnp.inf)
    working = jnp.concatenate([basic, jax.lax.top_k(ranking, len(spare))[1]])
    return Vertex(
        value=spread(basic, value),
        dual=dual,
        working=fall_back(basis.singular, lambda: complete(columns, vertex.working), working),
        jittered=spread(basic, values),
        rounds=vertex.rounds + 1,
        pivots=vertex.pivots + tableau.pivots,
        finished=(exact | stuck) & ~basis.singular,
        far=(jnp.sum(saving > tolerance) > len(spare) // 2) & ~idle & ~(exact | stuck),
    )
