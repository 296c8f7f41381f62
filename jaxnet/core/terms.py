"""A term of a rate law: its value, its printed form, its formula and the species that it reads.

Saturation and fractional powers are defined for concentrations. Below zero, where noise can
push a measurement, they continue as odd functions, so that they stay finite and add no bias.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxnet.core import formulas
from jaxnet.core.arrays import require_positive
from jaxnet.core.errors import InputError, require
from jaxnet.core.formulas import Expression, call


@dataclass(frozen=True)
class Power:
    exponent: float

    def __call__(self, x: Array) -> Array:
        return formulas.power(x, self.exponent)

    def expression(self, x: Expression) -> Expression:
        return call("power", x, float(self.exponent))

    def label(self, name: str) -> str:
        return name if self.exponent == 1 else f"{name}^{self.exponent:.12g}"


@dataclass(frozen=True)
class Hill:
    """Takes a concentration in units of its half-saturation constant."""

    exponent: float
    represses: bool

    def __call__(self, x: Array) -> Array:
        bound = jnp.abs(x) if self.exponent == 1 else formulas.magnitude(x, self.exponent)
        bound = jnp.minimum(bound, 1e30)  # a steep power may overflow
        if self.represses:
            return 1 / (1 + bound)
        return (x if self.exponent == 1 else jnp.sign(x) * bound) / (1 + bound)

    def expression(self, x: Expression, half: Expression) -> Expression:
        n, ratio = float(self.exponent), call("divide", x, half)
        bound = call("power", call("abs", ratio), n)
        if self.represses:
            top = 1.0
        elif n % 2:
            top = call("power", ratio, n)
        else:
            top = call("times", ratio, call("power", call("abs", ratio), n - 1))
        return call("divide", top, call("plus", 1.0, bound))

    def label(self, name: str, half: str) -> str:
        name, half = map(Power(self.exponent).label, (name, half))
        return f"{half if self.represses else name}/({half} + {name})"


@dataclass(frozen=True)
class Custom:
    name: str
    function: Callable[..., Array]

    def __call__(self, *x: Array) -> Array:
        return self.function(*x)

    def expression(self, *x: Expression) -> Expression:
        raise InputError(f"The custom term {self.name} is Python code, and has no formula")

    def label(self, *names: str) -> str:
        return f"{self.name}({', '.join(names)})"


@dataclass(frozen=True)
class Formula:
    """Any expression in the variables "0", "1", ..., which stand for its factor's species."""

    tree: Expression

    def __call__(self, *x: Array, constants: Sequence[Array]) -> Array:
        """`constants` stand in for its own, so that formulas of one shape are computed together."""
        supply = iter(constants)
        return formulas.evaluate(
            self.tree, lambda leaf: x[int(leaf)] if isinstance(leaf, str) else next(supply)
        )

    @property
    def constants(self) -> list[float]:
        """Its numbers, other than exponents."""
        leaves: list[Expression] = []
        formulas.map_leaves(self.tree, lambda leaf: leaves.append(leaf) or leaf)
        return [leaf for leaf in leaves if isinstance(leaf, float)]

    def with_constants(self, supply: Iterator[float]) -> "Formula":
        return Formula(
            formulas.map_leaves(
                self.tree, lambda leaf: leaf if isinstance(leaf, str) else next(supply)
            )
        )

    def expression(self, *x: Expression) -> Expression:
        return formulas.substitute(self.tree, {str(place): own for place, own in enumerate(x)})


Law = Power | Hill | Custom | Formula


class Factor(NamedTuple):
    law: Law
    species: tuple[str, ...]
    half: Any = None  # the half-saturation constant of a Hill law

    def label(self, digits: int) -> str:
        if isinstance(self.law, Formula):
            return formulas.show(self.law.expression(*self.species), digits)
        half = [f"{float(self.half):.{digits}g}"] if isinstance(self.law, Hill) else []
        return self.law.label(*self.species, *half)


@dataclass(frozen=True)
class Term:
    """A term of a rate law, as a product of factors.

    `Term()` is the constant 1, and `*` joins terms.

    Example: `Term.product("E") * Term.saturation("S", 50)` is E*S/(50 + S).
    """

    factors: tuple[Factor, ...] = ()

    @classmethod
    def product(cls, *species: str) -> "Term":
        """Mass action: `product("A", "A", "B")` is A^2*B."""
        return cls(tuple(Factor(Power(n), (name,)) for name, n in Counter(species).items()))

    @classmethod
    def power(cls, species: str, exponent: float) -> "Term":
        """One species raised to any exponent."""
        return cls((Factor(Power(exponent), (species,)),)) if exponent else cls()

    @classmethod
    def saturation(cls, species: str, half: Any, n: float = 1, represses: bool = False) -> "Term":
        """x^n/(half^n + x^n), or half^n/(half^n + x^n) if the species represses."""
        require_positive(half, f"The half-saturation constant of {species}")
        require_positive(n, f"The Hill coefficient of {species}")
        return cls((Factor(Hill(n, represses), (species,), half),))

    @classmethod
    def custom(cls, name: str, function: Callable[..., Array], *species: str) -> "Term":
        """Any elementwise JAX function of the given species, printed as `name(A, B)`."""
        require(species, f"The custom term {name} must read at least one species.")
        return cls((Factor(Custom(name, function), species),))

    @classmethod
    def formula(cls, expression: Expression) -> "Term":
        """An expression whose variables are species. A product of powers gets the faster law."""
        exponents: Counter[str] = Counter()
        for part in () if expression == 1 else formulas.operands_of("times", expression):
            match part:
                case str(name):
                    exponents[name] += 1
                case formulas.Call("power", (str(name), float(n))) if n > 0 and n % 1 == 0:
                    exponents[name] += int(n)
                case _:
                    species = formulas.variables(expression)
                    places = {name: str(place) for place, name in enumerate(species)}
                    return cls((Factor(Formula(formulas.substitute(expression, places)), species),))
        return cls(tuple(Factor(Power(n), (name,)) for name, n in exponents.items()))

    @property
    def species(self) -> set[str]:
        """The species that it reads."""
        return {name for factor in self.factors for name in factor.species}

    @property
    def needs_concentrations(self) -> set[str]:
        """The species for which this term means nothing below zero."""
        return {
            factor.species[0]
            for factor in self.factors
            if isinstance(law := factor.law, Hill) or (isinstance(law, Power) and law.exponent % 1)
        }

    def label(self, digits: int = 6) -> str:
        """As text, with constants to this many digits."""
        return "*".join(factor.label(digits) for factor in self.factors) or "1"

    def __mul__(self, other: "Term") -> "Term":
        return Term(self.factors + other.factors)

    def __repr__(self) -> str:
        return self.label()
