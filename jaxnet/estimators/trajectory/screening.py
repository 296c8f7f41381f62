"""From all the candidates, pick a pool of those that a search might want.

A candidate's pull on the residuals is exact. How much of it the chosen ones cannot imitate is
estimated from random probes, so no Gram matrix of the whole menu is ever formed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import einsum, fall_back, matmul
from jaxnet.core.derivatives import recomputed
from jaxnet.estimators.trajectory.linearisation import Linearisation
from jaxnet.estimators.trajectory.menu import Menu, menu
from jaxnet.estimators.trajectory.model import BLOCK
from jaxnet.estimators.trajectory.prices import BARRED, Prices
from jaxnet.estimators.trajectory.regression import RATE_STEP
from jaxnet.solvers.chain import Columns
from jaxnet.solvers.subset import inverse_root, pair_fall, rounding, single_fall

_POOL_PER_SPECIES = 10
_RIVALS_PER_SPECIES = 400


class Screen(NamedTuple):
    pool: Int[Array, "pool"]  # nothing, the chosen, their reverses, then the most promising
    gains: Float[Array, "candidates"]  # from adding each, net of its price


class _Tables(NamedTuple):
    """Products with every (term, species) column."""

    probes: Float[Array, "terms species probes"]
    left: Float[Array, "terms species 1+probes"]  # the residuals and probes, once the rates refit
    levers: Float[Array, "terms species slots"]  # in standard errors of each rate
    z: Float[Array, "slots"]


def screen(linear: Linearisation, probes: Columns, prices: Prices, base: Array) -> Screen:
    model = linear.estimate.model
    whole = jax.tree.map(jnp.asarray, menu(model.species))
    tables, reverse, slots = _tables(linear, probes), whole.reverse, model.slots

    slope, left = whole.project(tables.left[..., 0]), whole.project(tables.left[..., 1:])
    bend = _mean(left**2) + RATE_STEP**-2
    discount = prices.discount(base, base[reverse])
    beside_reverse = jnp.zeros(len(whole), bool).at[reverse[slots]].set(True)
    price = base - beside_reverse * discount
    fall = single_fall(slope, bend)
    both = pair_fall((slope, slope[reverse]), (bend, bend[reverse]), _mean(left * left[reverse]))
    promise = jnp.maximum(fall - price, both - base - base[reverse] + discount)

    # Only a candidate that the chosen ones largely imitate can replace one of them.
    imitated = _mean(whole.project(tables.probes) ** 2) / bend
    rivals = _top(
        8 * jnp.log(imitated) + jnp.clip(fall, 0, 30) - price, _RIVALS_PER_SPECIES * model.species
    )
    lever, z = whole[rivals].project(tables.levers), tables.z[None]
    swaps = single_fall(slope[rivals, None] + lever * z, bend[rivals, None] + lever**2) - z**2
    refund = jnp.where(slots > 0, price[slots], -jnp.inf)
    promise = promise.at[rivals].max((swaps + refund[None]).max(axis=1) - price[rivals])
    promise = jnp.where(base < BARRED, promise, -jnp.inf).at[slots].set(-jnp.inf)

    leading = _leaders(whole, tables, promise)
    rank = jnp.where(leading, 1e6 * jnp.log(jnp.abs(promise) + 2), promise)
    best = _top(rank, _POOL_PER_SPECIES * model.species // 2)
    rank = rank.at[reverse[best]].max(jnp.where(base[reverse[best]] < BARRED, rank[best], -jnp.inf))
    rank = rank.at[reverse[slots]].set(1e9).at[slots].set(2e9).at[0].set(3e9)
    return Screen(_top(rank, _POOL_PER_SPECIES * model.species + 2 * BLOCK), fall - price)


def _tables(linear: Linearisation, probes: Columns) -> _Tables:
    model, whitening = linear.estimate.model, linear.whitening
    chosen, count = model.chosen, len(model.terms)
    integrals, changes = linear.taught(linear.integrals(jnp.arange(count))), model.changes(chosen)

    def with_all(pulls: Columns) -> Array:
        products = matmul(integrals.reshape(count, -1), pulls.reshape(linear.steps.size, -1))
        return products.reshape(count, model.species, -1)

    def with_chosen(table: Array) -> Array:
        return einsum("si,sic->sc", changes, table[chosen.term])

    def block_of_rows(slots: Array) -> Array:
        def filled() -> Array:
            sizes = jnp.moveaxis(integrals[chosen.term[slots]], 0, -1)
            columns = sizes[:, :, None] * changes[slots].T[None, None]
            return with_all(whitening.transposed(whitening(columns)))

        empty = jnp.zeros((count, model.species, BLOCK), changes.dtype)
        return fall_back(model.slots[slots[0]] > 0, filled, empty)

    rows = jax.lax.map(recomputed(block_of_rows), jnp.arange(len(chosen)).reshape(-1, BLOCK))
    rows = jnp.moveaxis(rows, 0, 2).reshape(count, model.species, -1)
    gram = with_chosen(rows)
    root = inverse_root(gram + jnp.diag(rounding(jnp.diag(gram)) + (RATE_STEP + model.rates) ** -2))
    covariance = matmul(root.T, root)
    errors = jnp.sqrt(jnp.diag(covariance))

    pulls = with_all(jnp.concatenate([whitening.transposed(linear.white[..., None]), probes], -1))
    steps = matmul(covariance, with_chosen(pulls))
    # Scaling a free term by its species' unit as well changes none of its gains.
    amounts = jnp.exp(model.units.value)[None, :, None]
    return _Tables(
        probes=pulls[..., 1:] * amounts,
        left=(pulls - matmul(rows, steps)) * amounts,
        levers=matmul(rows, covariance / errors[None]) * amounts,
        z=(model.rates + steps[:, 0]) / errors,
    )


def _leaders(whole: Menu, tables: _Tables, promise: Array) -> Array:
    """For each species, the best use of a few terms, lest one large residual fill the pool."""
    terms, species, _ = tables.left.shape
    z = tables.left[..., 0] / jnp.sqrt(_mean(tables.left[..., 1:] ** 2) + RATE_STEP**-2)
    pulls = jnp.where(whole.molecules < species, jnp.stack(whole.entries(z), axis=1), -jnp.inf)
    served = jnp.take_along_axis(whole.molecules, jnp.argmax(pulls, axis=1)[:, None], axis=1)[:, 0]
    served = served.astype(jnp.int32)
    cell, promise = served * terms + whole.term, promise.astype(jnp.float32)
    best = jax.ops.segment_max(promise, cell, species * terms)
    cutoff = jax.lax.top_k(best.reshape(species, terms), _POOL_PER_SPECIES // 2)[0][:, -1]
    return (promise == best[cell]) & (promise >= cutoff[served]) & (promise > 0)


def _mean(values: Array) -> Array:
    """Over the last axis. On a CPU a product is several times faster than a reduction."""
    return matmul(values, jnp.full(values.shape[-1], 1 / values.shape[-1], values.dtype))


def _top(values: Array, count: int) -> Array:
    return jax.lax.top_k(values.astype(jnp.float32), min(count, len(values)))[1]
