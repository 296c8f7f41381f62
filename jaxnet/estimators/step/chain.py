"""The Markov chain over all targets' drivers, in rounds. The early ones learn the settings."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnet.core.arrays import divide, on_cpu
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.step import sparsity, terms
from jaxnet.estimators.step.design import LAGS, Design, Settings
from jaxnet.estimators.step.equations import refit
from jaxnet.solvers import gibbs

_LEARNING_ROUNDS = 4
# Without a lag, a link gains this much evidence merely from causes that its two ends share.
_SHARED_CAUSES = 0.2
_CPU_BATCH = 128  # targets whose work fits the cache


class Posterior(NamedTuple):
    settings: Settings
    laws: Float[Array, "target laws source"]  # the probability of each
    absence: Float[Array, "target source"]  # that of none, which does not round to zero
    pushes: Float[Array, "target windows runs"]
    slots: Int[Array, "target slots"]  # the last draw


def slot_count(observed: Observations) -> int:
    _, runs, species = observed.values.shape
    pushes = 4 if observed.pushed is None else min(max(4, runs // 2), 40)
    return min(species - 1, 8) + pushes


def run(observed: Observations, design: Design, sweeps: int, key: PRNGKeyArray) -> Posterior:
    species, (windows, runs, _) = len(observed.flat), design.pushes.shares.shape
    dtype, laws, offered = observed.values.dtype, terms.LAWS * species, terms.offered(observed)
    columns, fitted = laws + windows * runs + 1, jnp.any(design.steps.length > 0, axis=1)
    possible = fitted[:, None] & offered[0][None] & ~jnp.eye(species, dtype=bool)
    weights = jnp.zeros(possible.shape, dtype) if observed.prior is None else observed.prior
    weights, each = jnp.where(possible, weights, -jnp.inf), jnp.arange(species)[:, None]

    def draw(table: gibbs.Table, targets: gibbs.Target, state: tuple, key: PRNGKeyArray) -> tuple:
        slots, chosen, absent = state
        keys, groups = jax.random.split(key, species + 1), table.group[slots]
        links = jnp.zeros(possible.shape, bool).at[each, groups].set(True, mode="drop")
        uses = jnp.zeros(columns, dtype).at[slots].add(1)
        of_laws = sparsity.law_shares(uses[:laws].reshape(-1, species).sum(axis=1), offered)
        of_pushes = sparsity.push_odds(
            uses[laws:-1].reshape(windows, runs).sum(axis=1),
            fitted.sum(dtype=dtype) * runs,
            known=observed.pushed is not None,
        )
        of_rest = jnp.pad(jnp.repeat(of_pushes, runs), (0, 1))

        def one(inputs: tuple) -> tuple:
            target, of_sources, slots, key = inputs
            log_odds = jnp.concatenate([(of_laws + of_sources[None]).ravel(), of_rest])
            return gibbs.sweep(table, target, log_odds, slots, key)

        inputs = targets, sparsity.source_odds(links, weights, keys[0]), slots, keys[1:]
        batch = -(-species // -(-species // _CPU_BATCH)) if on_cpu() else species
        slots, tally = jax.lax.map(one, inputs, batch_size=batch)
        absent = (absent + ~links).at[each, groups].add(tally.left / slots.shape[1], mode="drop")
        return slots, chosen + tally.chosen, absent

    def play(number: Array, state: tuple) -> tuple:
        settings, slots, *_ = state
        table, targets = design.table(settings)[0], design.targets(settings)
        learning, round_key = number < _LEARNING_ROUNDS, jax.random.fold_in(key, number)
        slots, chosen, absent = jax.lax.fori_loop(
            0,
            jnp.where(learning, max(2, sweeps // 12), sweeps),
            lambda sweep, now: draw(table, targets, now, jax.random.fold_in(round_key, sweep)),
            (slots, *jax.tree.map(jnp.zeros_like, state[2:])),
        )
        settings = jax.lax.cond(
            learning, lambda: _learned(design, settings, slots, number > 0), lambda: settings
        )
        return settings, slots, chosen, absent

    empty = jnp.full((species, slot_count(observed)), columns - 1, jnp.int32)
    tallies = jnp.zeros((species, columns), dtype), jnp.zeros(possible.shape, dtype)
    settings, slots, chosen, absent = jax.lax.fori_loop(
        0, _LEARNING_ROUNDS + 1, play, (design.first_settings(), empty, *tallies)
    )
    by_law = chosen[:, :laws].reshape(species, terms.LAWS, species)
    total = by_law.sum(axis=1) + absent
    pushes = jnp.minimum(chosen[:, laws:-1] / sweeps, 1).reshape(species, windows, runs)
    pushes = jnp.where(fitted[:, None, None], pushes, 0)
    return Posterior(settings, divide(by_law, total[:, None]), divide(absent, total), pushes, slots)


def _learned(design: Design, settings: Settings, slots: Array, with_lag: Array) -> Settings:
    lags = jnp.array(LAGS, settings.lag.dtype)
    found = jax.lax.map(lambda lag: refit(design, settings._replace(lag=lag), slots), lags)
    prompt, lagged = found.evidence.sum(axis=1)
    links = jnp.sum(slots < terms.LAWS * len(slots), dtype=lags.dtype)
    better = jnp.where(with_lag & (prompt - lagged >= _SHARED_CAUSES * links), 0, 1)
    settings = settings._replace(lag=lags[better])
    return design.learned(settings, found.misfits[better], found.coefficients[better, :, 1])
