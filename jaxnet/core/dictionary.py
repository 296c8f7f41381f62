"""Many terms, evaluated together."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import as_floats
from jaxnet.core.errors import require
from jaxnet.core.terms import Hill, Law, Power, Term


class Dictionary(eqx.Module):
    """An ordered list of terms over named species.

    Their half-saturation constants are an array, so they can be traced, and changing them
    compiles nothing.
    """

    halves: Float[Array, "saturations"]
    _forms: "_Forms" = eqx.field(static=True)

    def __init__(
        self, terms: Sequence[Term], species: Sequence[str], halves: Array | None = None
    ) -> None:
        """`halves`, if given, replaces the terms' own half-saturation constants, in order."""
        unknown = set().union(*(term.species for term in terms)) - set(species)
        require(not unknown, f"Unknown species {sorted(unknown)}; the known are {list(species)}.")
        own = [f.half for term in terms for f in term.factors if isinstance(f.law, Hill)]
        self.halves = as_floats(own, "half-saturation constants") if halves is None else halves
        self._forms = _Forms(tuple(species), _with_halves(terms, [1.0] * len(own)))

    @classmethod
    def join(cls, parts: Sequence["Dictionary"]) -> "Dictionary":
        terms = [term for part in parts for term in part._forms.terms]
        return cls(terms, parts[0].species, jnp.concatenate([part.halves for part in parts]))

    @property
    def species(self) -> tuple[str, ...]:
        return self._forms.species

    @property
    def terms(self) -> tuple[Term, ...]:
        return _with_halves(self._forms.terms, self.halves.tolist())

    @property
    def reads(self) -> Bool[np.ndarray, "terms species"]:
        return self._forms.reads

    @property
    def needs_concentrations(self) -> Bool[np.ndarray, "terms species"]:
        return self._forms.mask(term.needs_concentrations for term in self._forms.terms)

    def __len__(self) -> int:
        return len(self._forms.terms)

    def __call__(self, x: Float[Array, "species *batch"]) -> Float[Array, "terms *batch"]:
        """Every term's value. The batch axes come last, where they vectorise best."""
        groups, places = self._forms.plan
        halves = self.halves.astype(x.dtype).reshape(-1, *[1] * (x.ndim - 1))
        table = [jnp.ones_like(x[:1]), x]
        for law, group in groups.items():
            inputs = [x[column] for column in np.array(group.species).T]
            if isinstance(law, Hill):
                inputs = [inputs[0] / halves[np.array(group.halves)]]
            table.append(law(*inputs).astype(x.dtype))
        rows = jnp.concatenate(table)
        return reduce(operator.mul, (rows[column] for column in places.T))


@dataclass
class _Group:
    """The factors that share a law, and so are computed by one array operation."""

    species: list[list[int]] = field(default_factory=list)
    halves: list[int] = field(default_factory=list)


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
        saturations = 0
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
                    groups[law].halves.append(saturations)
                    saturations += 1

        sizes = [1, len(self.species), *(len(group.species) for group in groups.values())]
        starts = dict(zip([None, *groups], np.cumsum(sizes[:-1]), strict=True))
        places = np.zeros((len(products), max([1, *map(len, products)])), np.int32)
        for row, product in zip(places, products, strict=True):
            row[: len(product)] = [starts[law] + place for law, place in product]
        return groups, places


def _with_halves(terms: Sequence[Term], halves: Sequence[float]) -> tuple[Term, ...]:
    supply = iter(halves)
    return tuple(
        Term(
            tuple(f._replace(half=next(supply)) if isinstance(f.law, Hill) else f for f in factors)
        )
        for factors in (term.factors for term in terms)
    )
