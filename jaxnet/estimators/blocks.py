"""Blocks of candidate terms, for the methods on the integral form."""

import abc
from collections.abc import Iterable, Sequence
from itertools import combinations, combinations_with_replacement, product
from math import comb, prod
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnet.core.arrays import require_positive
from jaxnet.core.dictionary import Dictionary
from jaxnet.core.errors import require, require_count
from jaxnet.core.terms import Term


def as_tuple(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(items)


class Block(eqx.Module):
    """Candidate terms of one kind.

    Attributes:
        attenuation: Below 1, its terms are harder to choose.
    """

    attenuation: float = eqx.field(default=0.5, kw_only=True)

    def __check_init__(self) -> None:
        require_positive(self.attenuation, "attenuation")

    @abc.abstractmethod
    def size(self, species: int) -> int:
        """The number of terms, known without building them."""

    @abc.abstractmethod
    def dictionary(self, species: Sequence[str], spacing: Float[Array, "species"]) -> Dictionary:
        """The terms."""


class Monomials(Block):
    """A block of all products of `degree` species. Degree 0 is a constant inflow."""

    degree: int = eqx.field(static=True)

    def __check_init__(self) -> None:
        require_count(self.degree, "degree", least=0)

    def size(self, species: int) -> int:
        return comb(species + self.degree - 1, self.degree)

    def dictionary(self, species: Sequence[str], spacing: Array) -> Dictionary:
        products = combinations_with_replacement(species, self.degree)
        return Dictionary([Term.product(*names) for names in products], species)


class Hyperbolic(Block):
    """A block of saturating terms x/(c + x), for each species.

    The constants c lie at 1, 2, ..., `count` times the method's spacing.
    """

    count: int = eqx.field(default=50, static=True)

    def __check_init__(self) -> None:
        require_count(self.count, "count")

    def size(self, species: int) -> int:
        return species * self.count

    def dictionary(self, species: Sequence[str], spacing: Array) -> Dictionary:
        terms = [Term.saturation(name, 1.0) for name in species for _ in range(self.count)]
        multiples = jnp.arange(1, self.count + 1, dtype=spacing.dtype)
        return Dictionary(terms, species, halves=jnp.outer(spacing, multiples).ravel())


class PowerLaws(Block):
    """A block of products of `order` different species, each raised to any of the `exponents`."""

    exponents: Sequence[float] = eqx.field(static=True, converter=as_tuple)
    order: int = eqx.field(default=1, static=True)

    def __check_init__(self) -> None:
        require(self.exponents and all(self.exponents), "Give at least one exponent, none zero.")
        require_count(self.order, "order")

    def size(self, species: int) -> int:
        return comb(species, self.order) * len(self.exponents) ** self.order

    def dictionary(self, species: Sequence[str], spacing: Array) -> Dictionary:
        terms = [
            prod(map(Term.power, names, exponents), start=Term())
            for names in combinations(species, self.order)
            for exponents in product(self.exponents, repeat=self.order)
        ]
        return Dictionary(terms, species)


class OwnTerms(Block):
    """A block of the given terms, with constants in the data's units."""

    terms: Sequence[Term] = eqx.field(static=True, converter=as_tuple)

    def __check_init__(self) -> None:
        valid = self.terms and all(isinstance(term, Term) for term in self.terms)
        require(valid, "OwnTerms takes a non-empty list of jaxnet.Term.")

    def size(self, species: int) -> int:
        return len(self.terms)

    def dictionary(self, species: Sequence[str], spacing: Array) -> Dictionary:
        return Dictionary(self.terms, species)


DEFAULT_BLOCKS = (Monomials(1, attenuation=1.0), Monomials(2), Hyperbolic())
