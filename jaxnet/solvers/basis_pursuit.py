"""Basis pursuit: min |x|_1 subject to Z x = y, solved exactly and certified."""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import (
    as_floats,
    divide,
    in_turn,
    matmul,
    norm,
    require_finite,
    transposed_matmul,
)
from jaxnet.core.errors import require, require_count
from jaxnet.core.status import Status, raise_on_failure, usable
from jaxnet.solvers.admm import admm
from jaxnet.solvers.finish import Problem, Vertex, finish
from jaxnet.solvers.support import on_support
from jaxnet.solvers.whitening import whiten

_LONG_RUN = 5


class ADMMSimplex(eqx.Module):
    """Settings for `basis_pursuit`.

    ADMM ranks the columns, and the simplex method finishes on the best of them.

    Attributes:
        iterations: ADMM steps, followed by five times as many on a hard problem. They change the
            time taken, not the answer.
        max_rounds: The most times that the finish may bring in new columns.
        tolerance: The largest relative gap and residual that count as success. By default it is
            1e-3 in float32. In float64 it is 1e-6, widened towards 1e-3 only where Z is so
            ill-conditioned (beyond about 1e8) that rounding hides anything smaller. The solver
            aims for rounding error regardless.
    """

    iterations: int = eqx.field(default=200, static=True)
    max_rounds: int = eqx.field(default=200, static=True)
    tolerance: float | None = eqx.field(default=None, static=True)

    def __check_init__(self) -> None:
        require_count(self.iterations, "iterations", least=0)
        require_count(self.max_rounds, "max_rounds")
        require(self.tolerance is None or self.tolerance > 0, "tolerance must be positive.")


class Solution(eqx.Module):
    """A vertex solution of basis pursuit, and its certificate.

    The axis `k` is absent for a single right-hand side.

    Attributes:
        value: The minimiser, with exact zeros. For an infeasible y, that of a nearby feasible one.
        dual: Satisfies |Z' dual| <= 1, so no solution has a norm below y' dual.
        gap: The distance of |value|_1 from that bound, relative to |value|_1.
        residual: |Z value - y| / |y|.
        status: `Status.OK` only where gap and residual are both within the tolerance.
        pivots: The simplex steps taken.
    """

    value: Float[Array, "columns *k"]
    dual: Float[Array, "rows *k"]
    gap: Float[Array, "*k"]
    residual: Float[Array, "*k"]
    status: Int[Array, "*k"]
    pivots: Int[Array, "*k"]

    @property
    def usable(self) -> Bool[Array, "*k"]:
        """Whether the value is optimal or near it. Otherwise its derivative is zero."""
        return usable(self.status)


def basis_pursuit(
    Z: Any, Y: Any, solver: ADMMSimplex | None = None, *, throw: bool = True
) -> Solution:
    """Minimise |x|_1 subject to Z x = y, for each column y of Y.

    Args:
        Z: The matrix, (rows, columns), of any rank.
        Y: The right-hand sides, (rows,) or (rows, k). One call for all shares most of the work.
        solver: Its settings.
        throw: Whether an eager call raises on failure. Traced calls only set `status`.
    """
    require(isinstance(solver, ADMMSimplex | None), "solver must be a jaxnet.ADMMSimplex.")
    z, y = as_floats(Z, "Z"), as_floats(Y, "Y")
    require(z.ndim == 2 and z.size, f"Z must be a non-empty matrix, but has shape {z.shape}.")
    require(
        y.ndim in (1, 2) and len(y) == len(z) and y.size,
        f"Y must have shape ({len(z)},) or ({len(z)}, k) to match Z, not {y.shape}.",
    )
    if throw:
        require_finite(z, "Z")
        require_finite(y, "Y")
    solution = _solve(z, y, solver or ADMMSimplex())
    if throw:
        raise_on_failure(solution.status, lambda k, why: f"Basis pursuit problem {k} {why}")
    return solution


@eqx.filter_jit
def _solve(z: Array, y: Array, solver: ADMMSimplex) -> Solution:
    if y.ndim == 1:
        return jax.tree.map(lambda leaf: leaf[..., 0], _solve(z, y[:, None], solver))
    dtype = jnp.promote_types(z.dtype, y.dtype)
    return _certified(z.astype(dtype), y.astype(dtype), solver)


@eqx.filter_custom_jvp
def _certified(z: Array, y: Array, solver: ADMMSimplex) -> Solution:
    finite = jnp.isfinite(z).all() & jnp.isfinite(y).all(axis=0)
    z, y = jnp.where(jnp.isfinite(z), z, 0), jnp.where(finite[None], y, 0)

    value, dual, pivots, finished, unreachable = _optimum(z, y, solver)

    # The certificate trusts nothing above: it is computed from Z and y as they were given.
    dual = dual / jnp.maximum(jnp.abs(transposed_matmul(z, dual)).max(axis=0), 1)[None]
    cost = jnp.abs(value).sum(axis=0)
    gap = divide(jnp.abs(cost - jnp.sum(y * dual, axis=0)), cost)
    residual = divide(norm(matmul(z, value) - y, axis=0), norm(y, axis=0))
    tolerance = solver.tolerance or _default_tolerance(z, y, value, dual)
    certified = (gap <= tolerance) & (residual <= tolerance)
    status = jnp.select(
        [~finite, certified, unreachable > tolerance, ~finished],
        [Status.NOT_FINITE, Status.OK, Status.INFEASIBLE, Status.STEP_LIMIT],
        Status.INACCURATE,
    ).astype(jnp.int32)
    value, dual = (jnp.where(finite[None], array, jnp.nan) for array in (value, dual))
    gap, residual = (jnp.where(finite, array, jnp.nan) for array in (gap, residual))
    return Solution(value, dual, gap, residual, status, pivots)


@_certified.def_jvp
def _derivative(primals: tuple, tangents: tuple) -> tuple[Solution, Any]:
    (z, y, solver), (dz, dy, _) = primals, tangents
    solution: Solution = _certified(z, y, solver)
    usable = solution.usable[None]
    value, dual = (jnp.where(usable, array, 0) for array in (solution.value, solution.dual))
    misfit, excess = jnp.zeros_like(y) if dy is None else dy, jnp.zeros_like(value)
    if dz is not None:
        misfit, excess = misfit - matmul(dz, value), matmul(dual.T, dz).T
    misfit, excess = (jnp.where(usable, array, 0) for array in (misfit, excess))
    changes = on_support(jnp.where(jnp.isfinite(z), z, 0), value, misfit, excess)
    fields: list[Any] = [jnp.where(usable, change, 0) for change in changes] + [None] * 4
    return solution, Solution(*fields)


def _default_tolerance(z: Array, y: Array, value: Array, dual: Array) -> Array | float:
    """1e-6, or as near as cancellation lets the certificate be evaluated, but never above 1e-3."""
    if z.dtype == jnp.float32:
        return 1e-3
    in_residual = divide(norm(matmul(jnp.abs(z), jnp.abs(value)), axis=0), norm(y, axis=0))
    in_gap = transposed_matmul(jnp.abs(z), jnp.abs(dual)).max(axis=0)
    return jnp.clip(64 * jnp.finfo(z.dtype).eps * jnp.maximum(in_residual, in_gap), 1e-6, 1e-3)


def _optimum(z: Array, y: Array, solver: ADMMSimplex) -> tuple[Array, ...]:
    whitened = whiten(z, y)
    unit = jnp.exp(jnp.log(whitened.column_norms).mean())
    costs = unit / whitened.column_norms
    targets = transposed_matmul(y, whitened.transform.T)
    sizes = norm(targets, axis=1)[:, None]
    targets = divide(targets, sizes)

    vertex = _vertices(whitened.columns, costs, targets, solver)
    value = vertex.value[:, : len(costs)] * sizes / whitened.column_norms[None]
    dual = matmul(vertex.dual, whitened.transform) / unit
    return value.T, dual.T, vertex.pivots, vertex.finished, whitened.unreachable


def _vertices(columns: Array, costs: Array, targets: Array, solver: ADMMSimplex) -> Vertex:
    """A short run of ADMM serves most problems, and those left far off get a long one."""
    problem = Problem.of(columns, costs)
    finish_one = in_turn(partial(finish, max_rounds=solver.max_rounds))

    def attempt(carry: tuple[Array, Vertex]) -> tuple[Array, Vertex]:
        number, vertex = carry
        # ADMM costs the same however many still need it, so a few stragglers go without.
        effort = jnp.where(number == 0, 1, jnp.where(vertex.far.mean() > 0.1, _LONG_RUN, 0))
        pulls = admm(columns, costs, targets, effort * solver.iterations)
        working = jnp.where(effort > 0, jax.vmap(problem.best_columns)(pulls), vertex.working)
        vertex = vertex._replace(working=working)
        finish_all = jax.vmap(finish_one, (None, 0, 0, None))
        return number + 1, finish_all(problem, targets, vertex, number > 0)

    def unfinished(carry: tuple[Array, Vertex]) -> Array:
        return (carry[0] < 2) & ~carry[1].finished.all()

    start = jax.vmap(Vertex.unsolved, (None, 0))(problem, targets)
    return jax.lax.while_loop(unfinished, attempt, (jnp.int32(0), start))[1]
