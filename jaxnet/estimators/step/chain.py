"""The Markov chain over all targets' drivers, in rounds. The early ones learn the settings."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnet.core.arrays import choose, divide, on_cpu
from jaxnet.core.derivatives import recomputed
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.step import settings, terms
from jaxnet.estimators.step.design import Design, Settings
from jaxnet.estimators.step.sparsity import Sparsity
from jaxnet.solvers import gibbs

SWEEPS_PER_ROUND = 8
_CPU_BATCH, _BATCH_ENTRIES = 128, 2**26  # targets whose work fits a cache, and a device's memory


class Posterior(NamedTuple):
    settings: Settings
    laws: Float[Array, "target laws source"]  # the probability of each
    absence: Float[Array, "target source"]  # that of none, which does not round to zero
    pushes: Float[Array, "target windows runs"]
    slots: Int[Array, "target slots"]  # the last draw


class _Totals(NamedTuple):
    """Sums over the sweeps, of the chances that a column is chosen and that a link is absent."""

    chosen: Float[Array, "target columns"]
    absent: Float[Array, "target source"]


def run(observed: Observations, design: Design, rounds: int, key: PRNGKeyArray) -> Posterior:
    sparsity, dtype = Sparsity.of(observed, design), observed.values.dtype
    species, (windows, runs, _) = len(observed.flat), design.pushes.shares.shape
    laws = terms.LAWS * species

    @recomputed
    def play(number: Array, progress: tuple) -> tuple:
        now, slots, totals = progress
        learning = number < settings.ROUNDS
        short = jnp.where(number == 0, 0, min(2 + rounds // 4, SWEEPS_PER_ROUND))
        sweeps = jnp.where(learning, short, SWEEPS_PER_ROUND)
        slots, totals = _round(
            design, now, sparsity, slots, totals, sweeps, jax.random.fold_in(key, number)
        )
        totals = choose(learning, jax.tree.map(jnp.zeros_like, totals), totals)
        now = jax.lax.cond(
            learning, lambda: settings.learned(design, now, slots, number), lambda: now
        )
        return now, slots, totals

    empty = laws + windows * runs
    slots = jnp.full((species, _slot_count(observed)), empty, jnp.int32)
    totals = _Totals(jnp.zeros((species, empty + 1), dtype), jnp.zeros((species, species), dtype))
    first = settings.first(design), slots, totals
    now, slots, totals = jax.lax.fori_loop(0, settings.ROUNDS + rounds, play, first)

    by_law = totals.chosen[:, :laws].reshape(species, terms.LAWS, species)
    whole = by_law.sum(axis=1) + totals.absent
    pushes = jnp.minimum(totals.chosen[:, laws:-1] / (rounds * SWEEPS_PER_ROUND), 1)
    pushes = pushes.reshape(species, windows, runs)
    return Posterior(
        now, divide(by_law, whole[:, None]), divide(totals.absent, whole), pushes, slots
    )


def _slot_count(observed: Observations) -> int:
    _, runs, species = observed.values.shape
    pushes = 4 if observed.pushed is None else min(max(4, runs // 2), 40)
    return min(species - 1, 8) + pushes


def _round(
    design: Design,
    now: Settings,
    sparsity: Sparsity,
    slots: Array,
    totals: _Totals,
    sweeps: Array,
    key: PRNGKeyArray,
) -> tuple[Array, _Totals]:
    table, targets = design.table(now)[0], design.targets(now)
    (species, width), each = slots.shape, jnp.arange(len(slots))[:, None]

    def over_targets(function: Callable[..., Any], *inputs: Any) -> Any:
        most = max(_BATCH_ENTRIES // (width * sum(table.columns.shape)), 1)
        batches = -(-species // (min(most, _CPU_BATCH) if on_cpu() else most))
        for_one = recomputed(lambda one: function(*one))
        return jax.lax.map(for_one, inputs, batch_size=-(-species // batches))

    def sweep(number: Array, carried: tuple[gibbs.State, _Totals]) -> tuple[gibbs.State, _Totals]:
        state, (chosen, absent) = carried
        keys = jax.random.split(jax.random.fold_in(key, number), species + 1)
        sources = table.group[state.slots]
        links = jnp.zeros(absent.shape, bool).at[each, sources].set(True, mode="drop")
        state, tally = over_targets(
            lambda target, odds, *rest: gibbs.sweep(table, target, odds, *rest),
            *(targets, sparsity.log_odds(state.slots, links, keys[0]), state, keys[1:]),
        )
        absent = (absent + ~links).at[each, sources].add(tally.left / width, mode="drop")
        return state, _Totals(chosen + tally.chosen, absent)

    def sweep_if_due(number: Array, carried: tuple) -> tuple:
        return jax.lax.cond(number < sweeps, lambda: sweep(number, carried), lambda: carried)

    # Reverse mode needs a loop of known length.
    state = over_targets(lambda *one: gibbs.begin(table, *one), targets, slots)
    state, totals = jax.lax.fori_loop(0, SWEEPS_PER_ROUND, sweep_if_due, (state, totals))
    return state.slots, totals
