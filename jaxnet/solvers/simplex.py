"""The simplex method for min sum(costs * |x|), on a dense tableau of a few spare columns.

A column may enter with either sign, and a step passes through zeros for as long as the cost
falls (Barrodale and Roberts' long step).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import matmul


class Tableau(NamedTuple):
    """Spare column j equals `table[j]` times the basic columns."""

    table: Float[Array, "spare rank"]
    basic: Int[Array, "rank"]
    spare: Int[Array, "spare"]
    values: Float[Array, "rank"]
    signs: Float[Array, "rank"]
    pivots: Int[Array, ""]

    @classmethod
    def of(cls, table: Array, basic: Array, spare: Array, values: Array) -> "Tableau":
        return cls(table, basic, spare, values, jnp.copysign(1, values), jnp.int32(0))


def optimise(tableau: Tableau, costs: Array, tolerance: float, max_pivots: Array) -> Tableau:
    """Pivot until no spare column saves more than `tolerance`."""

    def entering(tableau: Tableau) -> Array:
        worth = matmul(tableau.table, tableau.signs * costs[tableau.basic])
        saving = jnp.abs(worth) - costs[tableau.spare]
        pays = saving > tolerance * costs[tableau.spare]
        steepness = saving**2 / (1 + jnp.sum(tableau.table**2, axis=1))
        return jnp.where(pays.any(), jnp.argmax(jnp.where(pays, steepness, -1)), -1)

    def unfinished(carry: tuple[Tableau, Array]) -> Array:
        return (carry[1] >= 0) & (carry[0].pivots < max_pivots)

    def advance(carry: tuple[Tableau, Array]) -> tuple[Tableau, Array]:
        tableau = _pivot(carry[0], costs, carry[1])
        return tableau, entering(tableau)

    return jax.lax.while_loop(unfinished, advance, (tableau, entering(tableau)))[0]


def _pivot(tableau: Tableau, costs: Array, entering: Array) -> Tableau:
    table, basic, spare, values, signs, pivots = tableau
    row = table[entering]
    worth = matmul(row, signs * costs[basic])
    direction = jnp.sign(worth)
    leaving, crossed = _line_search(
        distances=jnp.maximum(signs * values, 0),
        speeds=direction * signs * row,
        costs=costs[basic],
        slope=costs[spare[entering]] - jnp.abs(worth),
    )
    leaves, enters = jnp.arange(len(basic)) == leaving, jnp.arange(len(spare)) == entering
    # The leaving column in terms of the new basis; substituting it updates every row.
    swapped = jnp.where(leaves, 1, -row) / row[leaving]
    substituted = jnp.where(leaves[None], 0, table) + jnp.outer(table[:, leaving], swapped)
    return Tableau(
        table=jnp.where(enters[:, None], swapped[None], substituted),
        basic=jnp.where(leaves, spare[entering], basic),
        spare=jnp.where(enters, basic[leaving], spare),
        values=jnp.where(leaves, 0, values) + values[leaving] * swapped,
        signs=jnp.where(leaves, direction, jnp.where(crossed, -signs, signs)),
        pivots=pivots + 1,
    )


def _line_search(
    distances: Array, speeds: Array, costs: Array, slope: Array
) -> tuple[Array, Array]:
    """The entry at whose zero the cost stops falling, and all that reach zero up to there.

    Few zeros are passed, so taking them one by one beats sorting.
    """
    moving = speeds > 64 * jnp.finfo(speeds.dtype).eps * jnp.abs(speeds).max()
    arrivals = jnp.where(moving, distances / speeds, jnp.inf)

    def falling(carry: tuple[Array, Array, Array]) -> Array:
        _, waiting, slope = carry
        return (slope < 0) & jnp.any(waiting < jnp.inf)

    def cross(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        _, waiting, slope = carry
        first = jnp.argmin(waiting)
        return first, waiting.at[first].set(jnp.inf), slope + 2 * costs[first] * speeds[first]

    last, waiting, _ = jax.lax.while_loop(falling, cross, (jnp.argmax(speeds), arrivals, slope))
    return last, moving & (waiting == jnp.inf)
