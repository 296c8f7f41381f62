"""The terms that a rate may follow: a species, or none, times a law of another."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.dictionary import Dictionary
from jaxnet.core.terms import Term

MASS_ACTION, MICHAELIS_MENTEN = 0, 1
# The other laws regulate: (Hill coefficient, represses).
_HILLS = {MICHAELIS_MENTEN: (1, False)} | dict(
    enumerate([(2, False), (4, False), (1, True), (2, True), (4, True)], start=2)
)
LAWS = 1 + len(_HILLS)


class Factors(NamedTuple):
    """The species, 1 and the saturating laws, each with its slope in the species that it reads."""

    values: Float[Array, "factors *batch"]
    slopes: Float[Array, "factors *batch"]
    places: Int[Array, "2 terms"]

    def values_of(self, terms: Array) -> Float[Array, "terms *batch"]:
        first, second = self.places[:, terms]
        return self.values[first] * self.values[second]

    def slopes_of(self, terms: Array) -> Float[Array, "2 terms *batch"]:
        """In the first species, and in the second."""
        places = self.places[:, terms]
        return self.slopes[places] * self.values[places[::-1]]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Term m is `first[m] * law[m](second[m])`, where the index `species` stands for the number 1.

    Mass action comes first. Each later term has a half-saturation constant of its own.
    """

    species: int
    law: Int[np.ndarray, "terms"]
    first: Int[np.ndarray, "terms"]
    second: Int[np.ndarray, "terms"]

    def __len__(self) -> int:
        return len(self.law)

    @property
    def products(self) -> int:
        """How many terms are mass action."""
        return int(np.sum(self.law == MASS_ACTION))

    @property
    def places(self) -> Int[np.ndarray, "2 terms"]:
        """Each term's two rows in `factors`."""
        saturating = np.arange(len(self)) - self.products + self.species + 1
        return np.stack([self.first, np.where(self.law == MASS_ACTION, self.second, saturating)])

    @property
    def reads(self) -> Bool[np.ndarray, "terms species"]:
        each = np.arange(self.species)
        return (self.first[:, None] == each) | (self.second[:, None] == each)

    def dictionary(self, names: tuple[str, ...], halves: Array) -> Dictionary:
        plain, laws = self._factor_terms(names)
        factors = plain + laws
        terms = [
            Term.product(*(names[i] for i in (a, b) if i < self.species))
            if b <= self.species
            else factors[a] * factors[b]
            for a, b in self.places.T.tolist()
        ]
        return Dictionary(terms, names, halves)

    def factors(self, x: Float[Array, "species *batch"], halves: Array) -> Factors:
        names = tuple(map(str, range(self.species)))
        plain, laws = self._factor_terms(names)
        values, slopes = jax.jvp(Dictionary(plain + laws, names, halves), (x,), (jnp.ones_like(x),))
        return Factors(values, slopes, jnp.asarray(self.places))

    def renumbered(self, order: Int[Array, "species"]) -> Int[Array, "terms"]:
        """Where each term goes when species i becomes species `order[i]`."""
        table = np.zeros((LAWS, self.species + 1, self.species + 1), np.int32)
        table[self.law, self.first, self.second] = np.arange(len(self))
        table[MASS_ACTION] = np.maximum(table[MASS_ACTION], table[MASS_ACTION].T)
        order = jnp.append(order, self.species)
        return jnp.asarray(table)[self.law, order[self.first], order[self.second]]

    def _factor_terms(self, names: tuple[str, ...]) -> tuple[list[Term], list[Term]]:
        saturating = zip(self.law[self.products :], self.second[self.products :], strict=True)
        laws = [Term.saturation(names[read], 1.0, *_HILLS[law]) for law, read in saturating]
        return [*map(Term.product, names), Term()], laws


@cache
def vocabulary(species: int) -> Vocabulary:
    each, none = range(species), species
    rows = [(MASS_ACTION, *pair) for pair in combinations_with_replacement(range(none + 1), 2)]
    rows += [(law, none, read) for law, read in product(_HILLS, each)]
    rows += [(MICHAELIS_MENTEN, *pair) for pair in product(each, each) if pair[0] != pair[1]]
    return Vocabulary(species, *np.array(rows, np.int32).T)
