"""The called links as equations, in the data's own order and units."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import divide
from jaxnet.estimators.observations import Frame
from jaxnet.estimators.step.chain import Posterior
from jaxnet.estimators.step.design import LAGS, Design, decay_of, reach
from jaxnet.estimators.step.equations import refit
from jaxnet.estimators.step.terms import LAWS

_FEWEST_PUSHES = 3  # that make their end worth telling


class Readout(NamedTuple):
    coefficients: Float[Array, "target terms"]
    coefficient_errors: Float[Array, "target terms"]
    signs: Int[Array, "target source"]
    noise: Float[Array, "species"]
    pushed: Float[Array, "runs species"]
    push_end: Float[Array, ""]
    lag: Float[Array, ""]
    crowded: Bool[Array, "species"]


def read_out(design: Design, posterior: Posterior, links: Array, frame: Frame) -> Readout:
    (settings, *_), steps, species = posterior, design.steps, len(links)
    slots, full = _best_slots(posterior, links)
    found = refit(design._replace(decays=jnp.diag(links)), settings, slots)

    # The slopes were measured with an assumed decay, and the fitted one replaces it.
    decay = decay_of(found.coefficients[:, 1], settings.decay)
    factors = reach(settings.decay, 1) / reach(decay, 1) * frame.scale / steps.unit
    places, units = _terms_of(slots, frame)
    empty = jnp.zeros((species, LAWS * species + 1), factors.dtype).at[
        frame.species[:, None], places
    ]
    coefficients, errors = (
        empty.set(values * factors[:, None] / units, mode="drop")
        for values in (found.coefficients, found.errors)
    )
    effects = coefficients[:, :-1].reshape(species, LAWS, species).sum(axis=1)

    squares = jnp.sum((found.misfits * reach(settings.decay[:, None], steps.length)) ** 2, axis=1)
    noise = jnp.sqrt(divide(squares, jnp.sum(steps.length > 0, axis=1))) * frame.scale
    pushed = 1 - jnp.prod(1 - posterior.pushes, axis=1)
    by_end = jnp.append(_FEWEST_PUSHES - 1, jnp.sum(posterior.pushes > 0.5, axis=(0, 2)))
    lagged = (settings.lag > LAGS[0]) & jnp.any(slots < LAWS * species)
    back = jnp.argsort(frame.species)
    return Readout(
        coefficients=coefficients,
        coefficient_errors=errors,
        signs=jnp.sign(effects).astype(jnp.int32),
        noise=noise[back],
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
    """Each coefficient's place in the dictionary, past its end for a push, and its term's unit."""
    species = len(slots)
    constant, columns = LAWS * species, jnp.concatenate([jnp.arange(species)[:, None], slots], 1)
    law, source = jnp.divmod(columns, species)
    places = jnp.where(law < LAWS, law * species + frame.species[source], constant + 1)
    units = jnp.where(law == 0, frame.scale[source], 1)
    first = ((0, 0), (1, 0))
    return jnp.pad(places, first, constant_values=constant), jnp.pad(
        units, first, constant_values=1
    )
