"""What a candidate must explain to be chosen: -2 log(its prior odds), in units of chi-square."""

import enum
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import matmul
from jaxnet.estimators.prior import LogWeights
from jaxnet.estimators.trajectory.menu import Kind, Menu, menu
from jaxnet.estimators.trajectory.model import Model
from jaxnet.estimators.trajectory.vocabulary import MASS_ACTION, vocabulary

BARRED = 1e6  # finite, so that sums and differences of prices stay numbers
_OCCAM = 5.0  # for fitting a rate, which lands in about a twelfth of the range it might have had
_REQUIRED = 7.0  # the log weight that a required link has in the search
_CHEAPEST = 8.0  # at less, a favoured link would gather terms that only fit the noise
_RARE = [Kind.INHIBITION, Kind.OTHER_TERM, Kind.OTHER_REACTION]
_ELEMENTARY = [Kind.CONVERSION, Kind.BINDING, Kind.DISSOCIATION]


class Offer(enum.IntEnum):
    """Far from the answer, a wide choice only finds ways to patch it, so searches start narrow."""

    NOTHING = 0
    FREE_TERMS = enum.auto()  # of mass action
    DISTINCT = enum.auto()  # elementary reactions with no molecule twice
    ELEMENTARY = enum.auto()
    EVERYTHING = enum.auto()


class Prices(NamedTuple):
    by_kind: Float[Array, "kinds"]
    reverse: Float[Array, ""]  # of a reaction whose reverse is in the network

    @classmethod
    def learned(cls, model: Model) -> "Prices":
        """Kinds that a network already uses get cheaper. So the data choose what it is made of."""
        chosen, dtype = model.chosen, model.rates.dtype
        offered = np.bincount(menu(model.species).kind, minlength=len(Kind)).astype(dtype)
        expected = jnp.ones(len(Kind), dtype).at[np.array(_RARE)].set(0.3).at[chosen.kind].add(1)
        pairs = jnp.sum(_paired(model), dtype=dtype) / 2
        unpaired = jnp.sum(chosen.reverse > 0, dtype=dtype) - 2 * pairs
        return cls(
            by_kind=(2 * jnp.log1p(offered / expected) + _OCCAM).at[Kind.NOTHING].set(BARRED),
            reverse=2 * jnp.log(jnp.maximum((unpaired + 1) / (pairs + 1), 0.25)) + _OCCAM,
        )

    def of(self, candidates: Menu, prior: LogWeights | None) -> Float[Array, "candidates"]:
        """A candidate's odds are multiplied by the weight of each link that it makes."""
        price = self.by_kind[candidates.kind]
        if prior is None:
            return price
        reads = vocabulary(candidates.species).reads.astype(price.dtype)
        entries = candidates.entries(matmul(reads, jnp.clip(prior, -BARRED, _REQUIRED).T))
        favour = 2 * (entries[2] + entries[3] - entries[0] - entries[1])
        return jnp.clip(price - favour, jnp.minimum(price, _CHEAPEST), BARRED)

    def discount(self, price: Array, reverse_price: Array) -> Array:
        """For choosing a reaction with its reverse: the dearer of the two costs `self.reverse`."""
        dearer = jnp.maximum(price, reverse_price)
        cheaper = jnp.minimum(price, reverse_price)
        return jnp.where(dearer < BARRED, jnp.clip(dearer - self.reverse, 0, cheaper - 1), 0)


def cost(model: Model, prior: LogWeights | None) -> Float[Array, ""]:
    prices, chosen = Prices.learned(model), model.chosen
    price, reverse = prices.of(chosen, prior), menu(model.species)[chosen.reverse]
    discount = _paired(model) * prices.discount(price, prices.of(reverse, prior))
    return jnp.sum(price - discount / 2, where=model.slots > 0)


def on_offer(
    species: int, offer: Array, flat: Bool[Array, "species"], signed: Bool[Array, "species"]
) -> Bool[Array, "candidates"]:
    """No candidate involves a flat species, and only concentrations react or saturate."""
    whole, terms = menu(species), vocabulary(species)
    flat, signed = jnp.append(flat, False), jnp.append(signed, False)
    saturating = terms.law != MASS_ACTION
    senseless = flat[terms.first] | flat[terms.second] | saturating & signed[terms.second]
    inert = jnp.where(whole.is_reaction[:, None], (flat | signed)[whole.molecules], False)
    first, second = whole.molecules[:, ::2], whole.molecules[:, 1::2]
    twice = ((first == second) & (first < species)).any(axis=1)
    narrow = jnp.where(
        offer == Offer.FREE_TERMS,
        ~whole.is_reaction & ~saturating[whole.term],
        np.isin(whole.kind, _ELEMENTARY) & ((offer != Offer.DISTINCT) | ~twice),
    )
    possible = ~senseless[whole.term] & ~(inert | flat[whole.molecules]).any(axis=1)
    return possible & (narrow | (offer == Offer.EVERYTHING))


def detours(
    candidates: Menu, chosen: Bool[Array, "candidates"], dtype: Any
) -> Float[Array, "detours candidates"]:
    """Factors on the prices that shake a search out of a local optimum."""
    generous = jnp.full(len(candidates), 0.25)
    chemical = jnp.where(candidates.is_reaction, 0.5, 4)
    restless = jnp.where(chosen, 1.5, 0.5)
    return jnp.stack([generous, chemical, restless]).astype(dtype)


def _paired(model: Model) -> Bool[Array, "slots"]:
    reverse = model.chosen.reverse
    return (reverse > 0) & (reverse[:, None] == model.slots[None]).any(axis=1)
