"""Choose the columns of a least-squares problem that are worth their price.

A move takes out nothing, a column or two partners, and puts in nothing, a column or two partners.
Partners move together because two opposed columns can explain much where either explains nothing.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import matmul

SPARE_SLOTS = 3  # two for partners to enter, and one that stays empty
_ENTRIES = 3  # a drop that a sign forces can lead back, so a column may enter only so often
_WORTHWHILE = 0.05  # a gain that rounding cannot fake


class Problem(NamedTuple):
    """Chi-square falls by `2 pull @ step - step @ gram @ step` as the weights leave `start`.

    Weights may not be negative. Column 0 stands for nothing: an empty slot, or no partner. Two
    partners that are both chosen get their `discount` once.
    """

    gram: Float[Array, "columns columns"]
    pull: Float[Array, "columns"]
    start: Float[Array, "columns"]
    price: Float[Array, "columns"]
    partner: Int[Array, "columns"]
    discount: Float[Array, "columns"]


class Fitted(NamedTuple):
    """The best weights for the columns in some slots, and how the other columns stand to them."""

    weights: Float[Array, "slots"]
    root: Float[Array, "slots slots"]  # the weights' covariance is root.T @ root
    imitated: Float[Array, "slots columns"]  # each column's part in the span of the chosen
    slope: Float[Array, "columns"]  # the pull that is left
    gain: Float[Array, ""]  # the fall in chi-square, less the prices


class Moves(NamedTuple):
    """The gains of moves. Axis 0 takes out a slot, or its partner too; the last slot is empty."""

    to_nothing: Float[Array, "2 slots"]
    to_column: Float[Array, "2 slots columns"]
    to_partners: Float[Array, "2 slots columns"]
    mate: Int[Array, "slots"]  # where each slot's partner is, or else the last slot


def inverse_root(gram: Array) -> Array:
    """A triangular R such that R.T @ R is the inverse."""
    eye = jnp.eye(len(gram), dtype=gram.dtype)
    return solve_triangular(jnp.linalg.cholesky(gram), eye, lower=True)


def rounding(diagonal: Array) -> Array:
    """A ridge that keeps a Gram matrix positive definite, whatever the rounding in its sums."""
    return (32 * jnp.finfo(diagonal.dtype).eps + 1e-10) * diagonal


def fit(problem: Problem, slots: Int[Array, "slots"]) -> Fitted:
    gram, used = problem.gram, slots > 0
    rows = jnp.where(used[:, None], gram[slots], 0)
    root = inverse_root(jnp.where(used[None], rows[:, slots], 0) + jnp.diag(~used))
    # Solving for the step keeps the rounding in proportion to it, not to the weights.
    lost = problem.start.at[slots].set(0)
    pull = problem.pull + matmul(gram, lost)
    imitated, explained = matmul(root, rows), matmul(root, jnp.where(used, pull[slots], 0))
    paired = _chosen(problem, slots)[problem.partner[slots]]
    cost = problem.price[slots] - jnp.where(paired, problem.discount[slots] / 2, 0)
    fall = matmul(explained, explained) - matmul(lost, pull + problem.pull)
    return Fitted(
        weights=jnp.where(used, problem.start[slots] + matmul(explained, root), 0),
        root=root,
        imitated=imitated,
        slope=pull - matmul(explained, imitated),
        gain=fall - cost.sum(where=used),
    )


def single_fall(slope: Array, bend: Array) -> Array:
    """The fall in chi-square from one more column, negative if its weight would be."""
    return slope * jnp.abs(slope) / bend


def pair_fall(slopes: tuple[Array, Array], bends: tuple[Array, Array], cross: Array) -> Array:
    """The fall from two more columns, or -inf unless both their weights would be positive."""
    first = slopes[0] * bends[1] - slopes[1] * cross
    second = slopes[1] * bends[0] - slopes[0] * cross
    volume = jnp.maximum(bends[0] * bends[1] - cross**2, rounding(bends[0] * bends[1]) / 4)
    fall = (first * slopes[0] + second * slopes[1]) / volume
    return jnp.where((first > 0) & (second > 0), fall, -jnp.inf)


def moves(problem: Problem, slots: Int[Array, "slots"], fitted: Fitted) -> Moves:
    gram, partner, imitated = problem.gram, problem.partner, fitted.imitated
    used, chosen, last = slots > 0, _chosen(problem, slots), len(slots) - 1
    paired = chosen[partner[slots]]
    mate = jnp.where(paired, jnp.argmax(partner[slots][:, None] == slots[None], axis=1), last)

    # Taking a slot out frees one direction of the span, and its partner a second.
    covariance = matmul(fitted.root.T, fitted.root)
    variance, shared = jnp.diag(covariance), covariance[jnp.arange(len(slots)), mate]
    freed = jnp.concatenate([matmul(fitted.root.T, imitated), fitted.weights[:, None]], axis=1)
    ratio = shared / variance
    rest = jnp.maximum(variance[mate] - ratio * shared, rounding(variance[mate]) / 4)
    second = (freed[mate] - ratio[:, None] * freed) * (paired / jnp.sqrt(rest))[:, None]
    freed = jnp.stack([freed / jnp.sqrt(variance)[:, None], second])
    lever, z = freed[..., :-1], freed[..., -1:]

    def after_removal(before: Array, change: Array) -> Array:
        return before[None, None] + jnp.stack([change[0], change[0] + change[1]])

    own, ones = jnp.diag(gram), jnp.ones(len(slots), gram.dtype)
    bend = jnp.maximum(own - matmul(ones, imitated**2), rounding(own) / 4)
    cross = gram[jnp.arange(len(gram)), partner] - matmul(ones, imitated * imitated[:, partner])
    other = lever[..., partner]
    slope = after_removal(fitted.slope, lever * z)
    slopes = slope, after_removal(fitted.slope[partner], other * z)
    bends = after_removal(bend, lever**2), after_removal(bend[partner], other**2)
    cross = after_removal(cross, lever * other)

    price = problem.price - jnp.where(chosen[partner], problem.discount, 0)
    both = problem.price + problem.price[partner] - problem.discount
    alone = jnp.where(used, price[slots], -jnp.inf).at[last].set(0)
    refund = jnp.stack([alone, jnp.where(paired, both[slots], -jnp.inf)])
    to_nothing = refund - jnp.cumsum(z[..., 0] ** 2, axis=0)
    offer = jnp.where(chosen, jnp.inf, price).at[0].set(jnp.inf)
    orphan = jnp.where(partner[None] == slots[:, None], problem.discount[None], 0)
    offer_both = jnp.where(chosen | chosen[partner] | (partner == 0), jnp.inf, both)
    return Moves(
        to_nothing,
        to_nothing[..., None] + single_fall(slope, bends[0]) - (offer[None] + orphan)[None],
        to_nothing[..., None] + pair_fall(slopes, bends, cross) - offer_both[None, None],
        mate,
    )


def descend(problem: Problem, slots: Int[Array, "slots"]) -> Int[Array, "slots"]:
    """Make the best move until none gains."""
    last = len(slots) - 1

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        slots, entries, _ = state
        fitted = fit(problem, slots)
        to_nothing, to_column, to_partners, mate = moves(problem, slots, fitted)
        barred = (entries >= _ENTRIES) | (jnp.sum(slots == 0) < SPARE_SLOTS)
        gains = jnp.stack([to_column, to_partners])
        gains = jnp.where(barred[None, None, None], -jnp.inf, gains)
        gains = gains.at[0, ..., 0].set(to_nothing).reshape(-1, len(barred))
        row = jnp.argmax(gains.max(axis=1))
        column = jnp.argmax(gains[row]).astype(slots.dtype)
        two_in, two_out, slot = jnp.unravel_index(row, (2, 2, len(slots)))
        going = gains[row, column] > _WORTHWHILE

        negative = fitted.weights.min() < 0
        slot = jnp.where(
            negative, jnp.argmin(fitted.weights / jnp.linalg.norm(fitted.root, axis=0)), slot
        )
        out = jnp.stack([slot, jnp.where(negative | (two_out == 0), last, mate[slot])])
        entering = jnp.where(negative, 0, jnp.stack([column, two_in * problem.partner[column]]))
        emptied = slots.at[out].set(0)
        moved = emptied.at[jnp.nonzero(emptied == 0, size=2)].set(entering.astype(slots.dtype))
        going |= negative
        return jnp.where(going, moved, slots), entries.at[entering].add(1), going

    state = slots, jnp.zeros(len(problem.pull), jnp.int32), jnp.bool(True)
    return jax.lax.while_loop(lambda state: state[2], step, state)[0]


def search(
    problem: Problem, slots: Int[Array, "slots"], detours: Float[Array, "detours columns"]
) -> Int[Array, "slots"]:
    """Descend; then for each detour, descend with the prices so scaled, and again without.

    That reaches choices that are several losing moves away. A detour's end is kept if it is better.
    """

    def leg(state: tuple[Array, ...], factor: Array) -> tuple[tuple[Array, ...], None]:
        slots, best, best_gain = state
        scaled = problem._replace(
            price=problem.price * factor,
            discount=problem.discount * jnp.minimum(factor, factor[problem.partner]),
        )
        slots, home = descend(scaled, slots), jnp.all(factor == 1)
        gain = jnp.where(home, fit(problem, slots).gain, -jnp.inf)
        best = jnp.where(gain > best_gain + _WORTHWHILE, slots, best)
        return (jnp.where(home, best, slots), best, jnp.maximum(gain, best_gain)), None

    # One loop over all legs, so that the descent compiles once.
    legs = jnp.ones((2 * len(detours) + 1, detours.shape[1]), detours.dtype).at[1::2].set(detours)
    return jax.lax.scan(leg, (slots, slots, jnp.array(-jnp.inf, detours.dtype)), legs)[0][1]


def _chosen(problem: Problem, slots: Array) -> Array:
    return jnp.zeros(len(problem.pull), bool).at[slots].set(slots > 0)
