"""A network of fixed shape: chosen candidates in slots, with their rates and constants."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import einsum
from jaxnet.estimators.trajectory.menu import Menu, menu
from jaxnet.estimators.trajectory.vocabulary import Factors, Vocabulary, vocabulary

BLOCK = 32  # columns that go through the chains together
USUAL_LOG_HALF = -0.5  # in units of a species' typical peak


class Units(NamedTuple):
    """The logarithm of what one molecule amounts to in each species' scale, and its prior."""

    value: Float[Array, "species"]
    expected: Float[Array, "species"]
    spread: Float[Array, "species"]


class Model(NamedTuple):
    slots: Int[Array, "slots"]  # the empty ones come last
    rates: Float[Array, "slots"]
    log_halves: Float[Array, "saturations"]
    units: Units

    @classmethod
    def empty(cls, units: Units) -> "Model":
        species, dtype = len(units.value), units.value.dtype
        terms, slots = vocabulary(species), BLOCK * ((6 * species + 8) // BLOCK + 1)
        log_halves = jnp.full(len(terms) - terms.products, USUAL_LOG_HALF, dtype)
        return cls(jnp.zeros(slots, jnp.int32), jnp.zeros(slots, dtype), log_halves, units)

    @property
    def species(self) -> int:
        return len(self.units.value)

    @property
    def terms(self) -> Vocabulary:
        return vocabulary(self.species)

    @property
    def chosen(self) -> Menu:
        return menu(self.species)[self.slots]

    def changes(self, candidates: Menu) -> Float[Array, "candidates species"]:
        """What each candidate does at rate 1."""
        amounts = jnp.where(candidates.is_reaction[:, None], jnp.exp(self.units.value)[None], 1)
        return candidates.stoichiometry(self.rates.dtype) * amounts

    @property
    def effects(self) -> Float[Array, "slots species"]:
        return self.changes(self.chosen) * self.rates[:, None]

    @property
    def coefficients(self) -> Float[Array, "terms species"]:
        empty = jnp.zeros((len(self.terms), self.species), self.rates.dtype)
        return empty.at[self.chosen.term].add(self.effects)

    @property
    def reacting(self) -> Bool[Array, "slots species"]:
        """Which species each reaction changes. Free terms have none."""
        chosen = self.chosen
        return (chosen.stoichiometry(self.rates.dtype) != 0) & chosen.is_reaction[:, None]

    @property
    def halves_in_use(self) -> Int[Array, "halves"]:
        """Places in `log_halves`, padded with one past the end."""
        used = jnp.zeros(len(self.terms), bool).at[self.chosen.term].set(self.slots > 0)
        used = used[self.terms.products :]
        return jnp.nonzero(used, size=2 * self.species, fill_value=len(used))[0]

    @property
    def saturating_terms(self) -> Int[Array, "halves"]:
        return self.halves_in_use + self.terms.products

    def factors(self, states: Float[Array, "nodes runs species"]) -> Factors:
        return self.terms.factors(jnp.moveaxis(states, -1, 0), jnp.exp(self.log_halves))

    def combine(self, values: Float[Array, "slots nodes runs"]) -> Array:
        """The slots' terms, or their integrals, summed into each species' equation."""
        return einsum("skr,si->kri", values, self.effects)

    def jacobian(self, factors: Factors) -> Float[Array, "nodes runs target source"]:
        terms, term = self.terms, self.chosen.term
        read = jnp.asarray(np.stack([terms.first, terms.second]))[:, term]
        sources = jax.nn.one_hot(read, self.species, dtype=self.rates.dtype)
        patterns = self.effects[None, :, :, None] * sources[:, :, None]
        return einsum("fskr,fsij->krij", factors.slopes_of(term), patterns)
