"""The called links as equations, in the data's own order and units."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import root
from jaxnet.estimators.observations import Frame
from jaxnet.estimators.step.chain import Posterior
from jaxnet.estimators.step.design import LAGS, Design, reach
from jaxnet.estimators.step.equations import refit
from jaxnet.estimators.step.terms import LAWS

_FEWEST_PUSHES = 3  # that make their end worth telling


class Readout(NamedTuple):
    coefficients: Float[Array, "target terms"]
    coefficient_errors: Float[Array, "target terms"]
    signs: Int[Array, "target source"]
    noise: Float[Array, "species"]
    step_error: Float[Array, "species"]
    shared_noise: Bool[Array, ""]
    pushed: Float[Array, "runs species"]
    push_end: Float[Array, ""]
    lag: Float[Array, ""]
    crowded: Bool[Array, "species"]


def read_out(design: Design, posterior: Posterior, links: Array, frame: Frame) -> Readout:
    (settings, *_), steps, species = posterior, design.steps, len(links)
    slots, full = _best_slots(posterior, links)
    found = refit(design, settings, slots)
    places, units = _terms_of(slots, frame)
    empty = jnp.zeros((species, (LAWS + 1) * species + 1), units.dtype)
    coefficients, errors = (
        empty.at[frame.species[:, None], places].set(values / units / steps.unit, mode="drop")
        for values in (found.coefficients, found.errors)
    )
    back = jnp.argsort(frame.species)
    effects = coefficients[:, : LAWS * species].reshape(species, LAWS, species).sum(axis=1)
    own = jnp.diag((settings.own[:, 0] * design.decays)[back])
    effects = jnp.where(jnp.eye(species, dtype=bool), own, effects)

    misses = jnp.abs(found.misfits) * reach(settings.decay[:, None], steps.length)
    pushed = 1 - jnp.prod(1 - posterior.pushes, axis=1)
    by_end = jnp.append(_FEWEST_PUSHES - 1, jnp.sum(posterior.pushes > 0.5, axis=(0, 2)))
    lagged = (settings.lag > LAGS[0]) & jnp.any(slots < LAWS * species)
    return Readout(
        coefficients=coefficients,
        coefficient_errors=errors,
        signs=jnp.sign(effects).astype(jnp.int32),
        noise=(root(steps.mean(misses**2)) * frame.scale)[back],
        step_error=(steps.mean(misses) * frame.scale)[back],
        shared_noise=jnp.any(settings.shared != 0),
        pushed=pushed[back].T[jnp.argsort(frame.runs)],
        push_end=jnp.append(jnp.nan, design.pushes.ends)[jnp.argmax(by_end)] * steps.unit,
        lag=jnp.where(lagged, settings.lag * steps.unit, 0),
        crowded=full[back],
    )


def _best_slots(posterior: Posterior, links: Bool[Array, "target source"]) -> tuple[Array, Array]:
    """Each called link's likeliest law, then the likely pushes, and whether they fill the slots."""
    species, laws = len(links), posterior.laws
    best = jnp.argmax(laws, axis=1)[:, None] == jnp.arange(LAWS)[None, :, None]
    ranks = jnp.where(best & links[:, None] & (laws > 0), 1 + laws.sum(1, keepdims=True), 0)
    ranks = jnp.concatenate([ranks.reshape(species, -1), posterior.pushes.reshape(species, -1)], 1)
    top, slots = jax.lax.top_k(ranks.astype(jnp.float32), posterior.slots.shape[1])
    return jnp.where(top > 0.5, slots, ranks.shape[1]), top[:, -1] > 0.5


def _terms_of(slots: Int[Array, "target slots"], frame: Frame) -> tuple[Array, Array]:
    """Each coefficient's place in the dictionary, past its end for a push, and its unit."""
    species = len(slots)
    each, constant = jnp.arange(species)[:, None], (LAWS + 1) * species
    slots = jnp.where(slots < LAWS * species, slots, constant + 1)
    columns = jnp.concatenate([constant + 0 * each, each, LAWS * species + each, slots], axis=1)
    law, source = jnp.divmod(columns, species)
    places = jnp.where(columns < constant, law * species + frame.species[source], columns)
    return places, jnp.where(law == 0, frame.scale[source], 1) / frame.scale[:, None]
