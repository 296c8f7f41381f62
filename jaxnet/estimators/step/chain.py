"""The Markov chain over all targets' drivers, in rounds. The early ones learn the settings."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnet.core.arrays import choose, divide, on_cpu
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.step import terms
from jaxnet.estimators.step.design import LAGS, Design, Settings
from jaxnet.estimators.step.equations import refit
from jaxnet.estimators.step.sparsity import Sparsity
from jaxnet.solvers import gibbs

SWEEPS_PER_ROUND = 8
_LEARNING_ROUNDS = 4
_LAG_PRICE = 0.3  # per link: the evidence that a lag gains just because the search assumed it
_LAG_FAVOUR = 2.0  # log odds: where the data cannot tell, assuming a lag loses less
_CPU_BATCH, _BATCH_ENTRIES = 128, 2**26  # targets whose work fits a cache, and a device's memory


class Posterior(NamedTuple):
    settings: Settings
    laws: Float[Array, "target laws source"]  # the probability of each
    absence: Float[Array, "target source"]  # that of none, which does not round to zero
    pushes: Float[Array, "target windows runs"]
    own: Float[Array, "target"]  # its own term's coefficient, in standard errors
    slots: Int[Array, "target slots"]  # the last draw


class _Totals(NamedTuple):
    """Sums over the sweeps, of the chances that a column is chosen and that a link is absent."""

    chosen: Float[Array, "target columns"]
    absent: Float[Array, "target source"]


def run(observed: Observations, design: Design, rounds: int, key: PRNGKeyArray) -> Posterior:
    sparsity, dtype = Sparsity.of(observed, design), observed.values.dtype
    species, (windows, runs, _) = len(observed.flat), design.pushes.shares.shape
    laws = terms.LAWS * species

    def play(number: Array, progress: tuple) -> tuple:
        settings, own, slots, totals = progress
        learning = number < _LEARNING_ROUNDS
        sweeps = jnp.where(learning, min(2 + rounds // 4, SWEEPS_PER_ROUND), SWEEPS_PER_ROUND)
        slots, totals = _round(
            design, settings, sparsity, slots, totals, sweeps, jax.random.fold_in(key, number)
        )
        totals = choose(learning, jax.tree.map(jnp.zeros_like, totals), totals)
        settings, own = jax.lax.cond(
            learning, lambda: _learned(design, settings, slots, number > 0), lambda: (settings, own)
        )
        return settings, own, slots, totals

    empty = laws + windows * runs
    slots = jnp.full((species, _slot_count(observed)), empty, jnp.int32)
    totals = _Totals(jnp.zeros((species, empty + 1), dtype), jnp.zeros((species, species), dtype))
    first = design.first_settings(), jnp.zeros(species, dtype), slots, totals
    settings, own, slots, totals = jax.lax.fori_loop(0, _LEARNING_ROUNDS + rounds, play, first)

    by_law = totals.chosen[:, :laws].reshape(species, terms.LAWS, species)
    whole = by_law.sum(axis=1) + totals.absent
    pushes = jnp.minimum(totals.chosen[:, laws:-1] / (rounds * SWEEPS_PER_ROUND), 1)
    pushes = pushes.reshape(species, windows, runs)
    return Posterior(
        settings, divide(by_law, whole[:, None]), divide(totals.absent, whole), pushes, own, slots
    )


def _slot_count(observed: Observations) -> int:
    _, runs, species = observed.values.shape
    pushes = 4 if observed.pushed is None else min(max(4, runs // 2), 40)
    return min(species - 1, 8) + pushes


def _round(
    design: Design,
    settings: Settings,
    sparsity: Sparsity,
    slots: Array,
    totals: _Totals,
    sweeps: Array,
    key: PRNGKeyArray,
) -> tuple[Array, _Totals]:
    table, targets = design.table(settings)[0], design.targets(settings)
    (species, width), each = slots.shape, jnp.arange(len(slots))[:, None]

    def over_targets(function: Callable[..., Any], *inputs: Any) -> Any:
        most = max(_BATCH_ENTRIES // (width * sum(table.columns.shape)), 1)
        batches = -(-species // (min(most, _CPU_BATCH) if on_cpu() else most))
        return jax.lax.map(lambda one: function(*one), inputs, batch_size=-(-species // batches))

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

    state = over_targets(lambda *one: gibbs.begin(table, *one), targets, slots)
    state, totals = jax.lax.fori_loop(0, sweeps, sweep, (state, totals))
    return state.slots, totals


def _learned(
    design: Design, settings: Settings, slots: Array, with_lag: Array
) -> tuple[Settings, Array]:
    lags = jnp.array(LAGS, settings.lag.dtype)
    raw = settings._replace(errors=jnp.zeros_like(settings.errors))
    both = jax.lax.map(lambda lag: refit(design, raw._replace(lag=lag), slots), lags)
    prompt, lagged = both.evidence.sum(axis=1)
    links = jnp.sum(slots < terms.LAWS * len(slots), dtype=lags.dtype)
    better = jnp.where(with_lag & (lagged + _LAG_FAVOUR < prompt + _LAG_PRICE * links), 0, 1)
    found = jax.tree.map(lambda leaf: leaf[better], both)
    own, error = found.coefficients[:, 1], found.errors[:, 1]
    settings = design.learned(settings._replace(lag=lags[better]), found.misfits, own)
    return settings, divide(own, error)
