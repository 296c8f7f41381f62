"""Sample the columns of a weighted regression, with its coefficients and noise integrated out.

A choice lives in slots. Each in turn is emptied and refilled from all the columns, so one move can
add, drop or swap. Every move is a few products with the table of columns. Under `vmap` over
regressions that share the table, these become matrix products, and no Gram matrix is formed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnet.core.arrays import divide, matmul, root
from jaxnet.solvers.subset import inverse_root


class Table(NamedTuple):
    """The last column is zero, and stands for an empty slot. A choice has one column per group."""

    columns: Float[Array, "columns rows"]
    ridge: Float[Array, "columns"]  # a coefficient's prior variance is the noise's, over this
    group: Int[Array, "columns"]

    @property
    def empty(self) -> int:
        return len(self.ridge) - 1


class Target(NamedTuple):
    """A regression with its weights applied, and its fixed columns projected out."""

    values: Float[Array, "rows"]
    roots: Float[Array, "rows"]  # of the weights
    fixed: Float[Array, "fixed rows"]  # orthonormal, or zero
    freedom: Float[Array, ""]
    floor: Float[Array, ""]  # added to the residuals' squares, so that rounding is not fitted

    @classmethod
    def of(
        cls, values: Array, weights: Array, fixed: Array, floor: Array, worth: float
    ) -> "Target":
        """Each row counts as `worth` independent ones."""
        roots, basis = root(weights), jnp.zeros_like(fixed)
        for place, column in enumerate(fixed * roots[None]):
            rest = column - matmul(matmul(basis, column), basis)
            size = root(jnp.vdot(rest, rest))
            basis = basis.at[place].set(
                divide(rest, size) * (size > 1e-4 * jnp.linalg.norm(column))
            )
        freedom = jnp.maximum(jnp.sum(weights > 0) - basis.any(axis=1).sum(), 0).astype(roots.dtype)
        bare = cls(values, roots, basis, worth * freedom, floor)
        return bare._replace(values=bare.reduced(values[None])[0])

    def reduced(self, columns: Float[Array, "columns rows"]) -> Array:
        weighted = columns * self.roots[None]
        return weighted - matmul(matmul(weighted, self.fixed.T), self.fixed)


class Span(NamedTuple):
    """The regression on the chosen columns."""

    slots: Int[Array, "slots"]
    columns: Float[Array, "slots rows"]
    covariance: Float[Array, "slots slots"]
    residuals: Float[Array, "rows"]


class State(NamedTuple):
    slots: Int[Array, "slots"]
    bend: Float[Array, "columns"]  # each one's square beside the fixed and chosen, ridge included


class Tally(NamedTuple):
    """Over a sweep: the chance of each column, and of a slot's group leaving it."""

    chosen: Float[Array, "columns"]
    left: Float[Array, "slots"]


def begin(table: Table, target: Target, slots: Int[Array, "slots"]) -> State:
    """Rounding builds up in a state, so begin anew every few sweeps."""
    basis = jnp.concatenate([target.fixed, _span(table, target, slots)[1]])
    squares = matmul(table.columns**2, target.roots**2) + table.ridge
    return State(slots, squares - jnp.sum(_products(table, target, basis) ** 2, axis=0))


def sweep(
    table: Table, target: Target, log_odds: Float[Array, "columns"], state: State, key: PRNGKeyArray
) -> tuple[State, Tally]:
    """Refill every slot once. `log_odds` are each column's prior odds of being chosen."""

    def move(carried: tuple, draw: tuple[Array, Array]) -> tuple[tuple, Array]:
        (now, bend, slope, taken, chosen), (slot, uniform) = carried, draw
        old, variance = now.slots[slot], now.covariance[slot, slot]
        now, freed = _without(now, target, slot, table.empty)
        lever, siblings = _products(table, target, freed), table.group == table.group[old]
        bend = jnp.maximum((bend + lever**2).at[old].set(1 / variance), table.ridge)
        slope += lever * jnp.vdot(freed, target.values)
        taken &= ~siblings

        # The residuals' squares, with the ridge's penalty.
        squares = jnp.maximum(jnp.vdot(now.residuals, target.values), 0) + target.floor
        share = jnp.minimum(slope**2 / (bend * squares), 1 - 1e-5)
        logs = jnp.where(taken, -jnp.inf, log_odds - target.freedom / 2 * jnp.log(1 - share))
        # Any of the empty slots could take a column, so staying empty counts that many times.
        logs = logs.at[-1].set(jnp.log(jnp.sum(now.slots == table.empty, dtype=logs.dtype)))
        weights = jnp.exp(logs - logs.max()) * jax.lax.rsqrt(bend / table.ridge)
        new, total = _draw(weights, uniform)

        now, added = _with(now, target, slot, new, table)
        lever = _products(table, target, added)
        bend, slope = bend - lever**2, slope - lever * jnp.vdot(added, target.values)
        taken |= table.group == table.group[new]
        left = jnp.sum(weights, where=~siblings) / total
        return (now, bend, slope, taken, chosen + weights / total), left

    (slots, bend), start = state, _span(table, target, state.slots)[0]
    taken = jnp.zeros(len(bend), bool).at[table.group[slots]].set(True)[table.group]
    first = start, bend, _products(table, target, start.residuals), taken, jnp.zeros_like(bend)
    draws = jnp.arange(len(slots)), jax.random.uniform(key, slots.shape, jnp.float32)
    (end, bend, *_, chosen), left = jax.lax.scan(move, first, draws)
    return State(end.slots, bend), Tally(chosen, left)


def _span(table: Table, target: Target, slots: Array) -> tuple[Span, Array]:
    """Also an orthonormal basis of the span."""
    columns, ridge = target.reduced(table.columns[slots]), table.ridge[slots]
    inverse = inverse_root(matmul(columns, columns.T) + jnp.diag(ridge))
    basis = matmul(inverse, columns)
    residuals = target.values - matmul(matmul(basis, target.values), basis)
    return Span(slots, columns, matmul(inverse.T, inverse), residuals), basis


def _products(table: Table, target: Target, vectors: Float[Array, "*vectors rows"]) -> Array:
    roots = jnp.expand_dims(target.roots, range(vectors.ndim - 1))
    return matmul(vectors * roots, table.columns.T)


def _without(now: Span, target: Target, slot: Array, empty: int) -> tuple[Span, Array]:
    """Also the direction that the span loses."""
    shares = now.covariance[slot] * jax.lax.rsqrt(now.covariance[slot, slot])
    freed = matmul(shares, now.columns)
    return now._replace(
        slots=now.slots.at[slot].set(empty),
        covariance=now.covariance - jnp.outer(shares, shares),
        residuals=now.residuals + freed * jnp.vdot(freed, target.values),
    ), freed


def _with(now: Span, target: Target, slot: Array, new: Array, table: Table) -> tuple[Span, Array]:
    """Also the direction that the span gains."""
    column = target.reduced(table.columns[new][None])[0]
    columns = now.columns.at[slot].set(column)
    shares = -matmul(now.covariance, matmul(columns, column).at[slot].set(0)).at[slot].set(-1)
    added = matmul(shares, columns)
    size = jax.lax.rsqrt(jnp.maximum(jnp.vdot(added, column), 0) + table.ridge[new])
    shares, added = shares * size, added * size
    return Span(
        slots=now.slots.at[slot].set(new),
        columns=columns,
        covariance=now.covariance + jnp.outer(shares, shares),
        residuals=now.residuals - added * jnp.vdot(added, target.values),
    ), added


def _draw(weights: Float[Array, "columns"], uniform: Array) -> tuple[Array, Array]:
    """A column, and the weights' sum. Two short running sums are much faster than one long one."""
    blocks = jnp.pad(weights, (0, -len(weights) % 32)).reshape(-1, 32)

    def pick(weights: Array, point: Array) -> tuple[Array, Array]:
        starts = jnp.cumsum(weights) - weights
        place = jnp.max(
            jnp.arange(len(weights)), where=(starts <= point) & (weights > 0), initial=0
        )
        return place.astype(jnp.int32), jnp.maximum(point - starts[place], 0)

    sums = blocks.sum(axis=1)
    block, rest = pick(sums, uniform.astype(sums.dtype) * sums.sum())
    return 32 * block + pick(blocks[block], rest)[0], sums.sum()
