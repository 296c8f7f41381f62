"""Many terms, evaluated together."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import count, repeat

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import as_floats
from jaxnet.core.errors import require
from jaxnet.core.terms import Factor, Formula, Hill, Law, Power, Term


class Dictionary(eqx.Module):
    """An ordered list of terms over named species.

    Their half-saturation constants are an array, and so are the constants in their formulas. These
    can be traced, and changing them compiles nothing.
    """

    halves: Float[Array, "saturations"]
    constants: Float[Array, "constants"]
    _forms: "_Forms" = eqx.field(static=True)

    def __init__(
        self,
        terms: Sequence[Term],
        species: Sequence[str],
        halves: Array | None = None,
        constants: Array | None = None,
    ) -> None:
        """`halves` and `constants`, if given, replace the terms' own, in order."""
        unknown = set().union(*(term.species for term in terms)) - set(species)
        require(not unknown, f"Unknown species {sorted(unknown)}; the known are {list(species)}.")
        own = [f.half for term in terms for f in term.factors if isinstance(f.law, Hill)]
        self.halves = as_floats(own, "half-saturation constants") if halves is None else halves
        laws = [factor.law for term in terms for factor in term.factors]
        own = [number for law in laws if isinstance(law, Formula) for number in law.constants]
        self.constants = as_floats(own, "constants") if constants is None else constants
        self._forms = _Forms(tuple(species), _with_numbers(terms, repeat(1.0), repeat(1.0)))

    @classmethod
    def join(cls, parts: Sequence["Dictionary"]) -> "Dictionary":
        """The terms of several dictionaries over the same species, in order."""
        terms = [term for part in parts for term in part.forms]
        halves = jnp.concatenate([part.halves for part in parts])
        constants = jnp.concatenate([part.constants for part in parts])
        return cls(terms, parts[0].species, halves, constants)

    @property
    def species(self) -> tuple[str, ...]:
        return self._forms.species

    @property
    def terms(self) -> tuple[Term, ...]:
        """The terms with their constants, which must not be traced."""
        return _with_numbers(self.forms, self.halves.tolist(), self.constants.tolist())

    @property
    def forms(self) -> tuple[Term, ...]:
        """The terms with every constant at 1, which are known under tracing too."""
        return self._forms.terms

    @property
    def reads(self) -> Bool[np.ndarray, "terms species"]:
        """Whether a term depends on a species."""
        return self._forms.reads

    @property
    def needs_concentrations(self) -> Bool[np.ndarray, "terms species"]:
        """Whether a term means nothing where a species is below zero."""
        return self._forms.mask(term.needs_concentrations for term in self.forms)

    def __len__(self) -> int:
        return len(self.forms)

    def __call__(self, x: Float[Array, "species *batch"]) -> Float[Array, "terms *batch"]:
        """Every term's value. The batch axes come last, where they vectorise best."""
        groups, places = self._forms.plan
        halves, constants = (
            jnp.expand_dims(numbers.astype(x.dtype), range(1, x.ndim))
            for numbers in (self.halves, self.constants)
        )
        table = [jnp.ones_like(x[:1]), x]
        for law, group in groups.items():
            inputs = [x[column] for column in np.array(group.species).T]
            if isinstance(law, Hill):
                inputs = [inputs[0] / halves[np.array(group.halves)]]
            if isinstance(law, Formula):
                own = [constants[column] for column in np.array(group.constants).T]
                shape = len(group.species), *x.shape[1:]
                table.append(jnp.broadcast_to(law(*inputs, constants=own), shape))
            else:
                table.append(law(*inputs).astype(x.dtype))
        rows = jnp.concatenate(table)
        return reduce(operator.mul, (rows[column] for column in places.T))


@dataclass
class _Group:
    """The factors that share a law, and so are computed by one array operation."""

    species: list[list[int]] = field(default_factory=list)
    halves: list[int] = field(default_factory=list)
    constants: list[list[int]] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class _Forms:
    """The static side of a dictionary, with what is derived from it cached."""

    species: tuple[str, ...]
    terms: tuple[Term, ...]

    def __repr__(self) -> str:
        return f"<{len(self.terms)} terms of {len(self.species)} species>"

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.species)}

    @cached_property
    def reads(self) -> np.ndarray:
        return self.mask(term.species for term in self.terms)

    def mask(self, species_by_term: Iterable[set[str]]) -> np.ndarray:
        mask = np.zeros((len(self.terms), len(self.species)), bool)
        for row, names in zip(mask, species_by_term, strict=True):
            row[[self.index[name] for name in names]] = True
        return mask

    @cached_property
    def plan(self) -> tuple[dict[Law, _Group], np.ndarray]:
        """The groups, and for each term the rows to multiply, of the table [1, x, groups...]."""
        groups: dict[Law, _Group] = defaultdict(_Group)
        products: list[list[tuple[Law | None, int]]] = []
        halves, constants = count(), count()
        for term in self.terms:
            products.append(product := [])
            for law, names, _ in term.factors:
                species = [self.index[name] for name in names]
                if isinstance(law, Power) and law.exponent in (1, 2, 3):
                    product += [(None, species[0])] * int(law.exponent)
                    continue
                product.append((law, len(groups[law].species)))
                groups[law].species.append(species)
                if isinstance(law, Hill):
                    groups[law].halves.append(next(halves))
                if isinstance(law, Formula):
                    groups[law].constants.append([next(constants) for _ in law.constants])

        sizes = [1, len(self.species), *(len(group.species) for group in groups.values())]
        starts = dict(zip([None, *groups], np.cumsum(sizes[:-1]), strict=True))
        places = np.zeros((len(products), max([1, *map(len, products)])), np.int32)
        for row, product in zip(places, products, strict=True):
            row[: len(product)] = [starts[law] + place for law, place in product]
        return groups, places


def _with_numbers(
    terms: Sequence[Term], halves: Iterable[float], constants: Iterable[float]
) -> tuple[Term, ...]:
    halves, constants = iter(halves), iter(constants)

    def filled(factor: Factor) -> Factor:
        if isinstance(factor.law, Formula):
            return factor._replace(law=factor.law.with_constants(constants))
        return factor._replace(half=next(halves)) if isinstance(factor.law, Hill) else factor

    return tuple(Term(tuple(map(filled, term.factors))) for term in terms)
