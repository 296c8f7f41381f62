"""A system of reactions, as a right-hand side, a link matrix and printed equations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import as_floats, matmul, require_finite, require_positive
from jaxnet.core.dictionary import Dictionary
from jaxnet.core.errors import counted, require, shortlist
from jaxnet.core.names import places_of
from jaxnet.core.summary import of_species, summary
from jaxnet.core.terms import Power, Term
from jaxnet.core.trajectories import as_names
from jaxnet.kinetics.reactions import Reaction

_Change = tuple[tuple[int, float], ...]  # (species, amount)
_RATES_SHOWN = 10


class ReactionNetwork(eqx.Module):
    """A system of reactions, to simulate, calibrate or compare a fit with.

    dx/dt = stoichiometry @ (rates * dictionary(x)), with one term per one-way reaction.

    Attributes:
        initial: The model's own start, or None.
        volumes: The size of each species' compartment: concentration times volume is amount.
        assigned: The species that follow from the others by a rule, and have no rate of change.
        rules: Their terms, or None.
    """

    dictionary: Dictionary
    rates: Float[Array, "reactions"]
    initial: Float[Array, "species"] | None
    volumes: tuple[float, ...] = eqx.field(static=True, repr=False)
    assigned: tuple[str, ...] = eqx.field(static=True)
    rules: Dictionary | None
    _changes: tuple[_Change, ...] = eqx.field(static=True, repr=False)

    def __init__(
        self,
        reactions: Iterable[Reaction | Sequence[Reaction]],
        species: Sequence[str] | None = None,
        *,
        initial: Any = None,
        volumes: Sequence[float] | None = None,
        rules: Mapping[str, Term] | None = None,
    ) -> None:
        """`species` sets the order of the state; by default it is the order of first mention."""
        flat = [r for item in reactions for r in ([item] if isinstance(item, Reaction) else item)]
        require(
            all(isinstance(reaction, Reaction) for reaction in flat),
            "Build reactions with mass_action, michaelis_menten, hill or Reaction.",
        )
        mentioned = dict.fromkeys(n for r in flat for n in (*r.change, *sorted(r.term.species)))
        rules = rules or {}
        mentioned |= dict.fromkeys(n for term in rules.values() for n in sorted(term.species))
        used = [name for name in rules if name in mentioned]
        require(not used, f"A rule sets {shortlist(used)}, so no reaction or rule may mention it.")
        mentioned |= dict.fromkeys(rules)
        species = as_names(list(mentioned) if species is None else species)
        require(species, "A network needs at least one species.")
        index = {name: place for place, name in enumerate(species)}
        unknown = [name for name in mentioned if name not in index]
        require(not unknown, f"The reactions mention {unknown}, which `species` does not list.")
        self.dictionary = Dictionary([reaction.term for reaction in flat], species)
        self.rates = as_floats([reaction.rate for reaction in flat], "rates")
        require(self.rates.ndim == 1, "A rate must be one number. Batch them in `simulate`.")
        require_finite(self.rates, "rates")
        self._changes = tuple(tuple((index[n], by) for n, by in r.change.items()) for r in flat)
        self.assigned = tuple(rules)
        self.rules = Dictionary(list(rules.values()), species) if rules else None
        self.initial = None if initial is None else as_floats(initial, "initial")
        self.volumes = (1.0,) * len(species) if volumes is None else tuple(map(float, volumes))
        require_positive(self.volumes, "A volume")
        require(
            len(self.volumes) == len(species)
            and (self.initial is None or self.initial.shape == (len(species),)),
            f"initial and volumes must each have one number for each of {len(species)} species.",
        )

    @classmethod
    def from_coefficients(
        cls, dictionary: Dictionary, coefficients: Float[Array, "species terms"]
    ) -> "ReactionNetwork":
        """dx/dt = coefficients @ dictionary(x), with a reaction for each non-zero coefficient."""
        terms, species, matrix = dictionary.terms, dictionary.species, np.asarray(coefficients)
        reactions = [
            Reaction({species[i]: float(np.sign(matrix[i, j]))}, abs(matrix[i, j]), terms[j])
            for i, j in np.argwhere(matrix)
        ]
        return cls(reactions, species)

    @property
    def species(self) -> tuple[str, ...]:
        """The names, in the order of the state."""
        return self.dictionary.species

    @property
    def stoichiometry(self) -> Float[np.ndarray, "species reactions"]:
        """By how much each one-way reaction alters each species."""
        matrix = np.zeros((len(self.species), len(self._changes)))
        for reaction, change in enumerate(self._changes):
            for species, amount in change:
                matrix[species, reaction] = amount
        return matrix

    @property
    def reaction_names(self) -> tuple[str, ...]:
        """Each rate's own name, such as "A + B -> C", or "-> mRNA [TF]" if TF regulates."""
        names, seen = [], Counter[str]()
        for change, term in zip(self._changes, self.forms, strict=True):
            name = _scheme({self.species[place]: by for place, by in change}, term)
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
        return tuple(names)

    @property
    def forms(self) -> tuple[Term, ...]:
        """The terms with every constant at 1, which are known under tracing too."""
        return self.dictionary.forms

    @property
    def links(self) -> Bool[Array, "target source"]:
        """Whether the source appears in the target's equation."""
        acts = (self.stoichiometry != 0) & (self.rates != 0)[None]
        links = jnp.matmul(acts, self.dictionary.reads)
        return links if self.rules is None else links.at[self.ruled].set(self.rules.reads)

    @property
    def ruled(self) -> Int[np.ndarray, "assigned"]:
        """The places of the `assigned` species."""
        return np.array([self.species.index(name) for name in self.assigned], int)

    def complete(self, x: Float[Array, "*batch species"]) -> Float[Array, "*batch species"]:
        """The states, with each `assigned` species at the value of its rule."""
        return x if self.rules is None else x.at[..., self.ruled].set(self.rules(x.T).T)

    def with_rates(self, rates: Any) -> "ReactionNetwork":
        """The same reactions at other rates."""
        rates = as_floats(rates, "rates")
        require(
            rates.shape == self.rates.shape, f"Expected {len(self.rates)} rates: {rates.shape}."
        )
        return eqx.tree_at(lambda network: network.rates, self, rates)

    def __call__(
        self, x: Float[Array, "species *runs"], rates: Float[Array, "reactions *runs"] | None = None
    ) -> Float[Array, "species *runs"]:
        """The rate of change at `x`, optionally under other `rates`."""
        x = as_floats(x, "x")
        require(
            x.ndim in (1, 2) and len(x) == len(self.species),
            f"The state must have its {len(self.species)} species first, but has shape {x.shape}.",
        )
        rates = (self.rates if rates is None else as_floats(rates, "rates")).astype(x.dtype)
        rates, terms = jnp.expand_dims(rates, range(rates.ndim, x.ndim)), self.dictionary(x)
        # Netting each reaction against its reverse halves the product, which is the main cost.
        forward, reverse = _pair_reverses(self._changes)
        paired = np.expand_dims(forward != reverse, tuple(range(1, x.ndim)))
        back = jnp.where(paired, rates[reverse], 0) * terms[reverse]
        matrix = self.stoichiometry[:, forward].astype(x.dtype)
        return matmul(matrix, rates[forward] * terms[forward] - back)

    def equations(self, species: Sequence[str] | None = None, digits: int = 6) -> str:
        """One line per species, or per species asked for."""
        if species is not None:
            species = [self.species[place] for place in places_of(species, self.species, "species")]
        terms, matrix = self.dictionary.terms, self.stoichiometry * np.asarray(self.rates)
        rows = dict(zip(self.species, matrix, strict=True))
        rules = dict(zip(self.assigned, self.rules.terms, strict=True)) if self.rules else {}
        return "\n".join(
            f"{name} = {rules[name].label(digits)}"
            if name in rules
            else f"d{name}/dt = {_sum(terms, rows[name], digits)}"
            for name in (self.species if species is None else species)
        )

    def __repr__(self) -> str:
        title, count = of_species("ReactionNetwork", self.species), len(self._changes)

        def words() -> str:
            shown = zip(self.reaction_names[:_RATES_SHOWN], self.rates.tolist(), strict=False)
            lines = [f"{name}: {rate:.4g}" for name, rate in shown]
            if count > _RATES_SHOWN:
                lines.append(f"... and {count - _RATES_SHOWN:,} more. See .equations().")
            return "\n  ".join([f"{title}, with {counted(count, 'rate')}", *lines])

        return summary(title, self.rates, 1, words)


def _pair_reverses(changes: Sequence[_Change]) -> np.ndarray:
    """Two rows of indices: a reaction, and the one that undoes it or else itself again."""
    pairs: list[list[int]] = []
    awaited: dict[frozenset[tuple[int, float]], list[int]] = {}
    for reaction, change in enumerate(changes):
        if pair := awaited.pop(frozenset(change), None):
            pair[1] = reaction
        else:
            pairs.append([reaction, reaction])
            awaited[frozenset((species, -amount) for species, amount in change)] = pairs[-1]
    return np.array(pairs, int).reshape(-1, 2).T


def _scheme(change: Mapping[str, float], term: Term) -> str:
    """As `mass_action` takes it, and in brackets whatever else the rate reads."""
    used = {f.species[0]: f.law.exponent for f in term.factors if isinstance(f.law, Power)}
    used |= {name: -by for name, by in change.items() if -by > used.get(name, 0)}
    made = {name: used.get(name, 0) + change.get(name, 0) for name in used | dict(change)}
    left, right = (
        " + ".join(name if n == 1 else f"{n:.4g} {name}" for name, n in side.items() if n)
        for side in (used, made)
    )
    others = ", ".join(sorted(term.species - set(used)))
    return f"{left} -> {right}".strip() + (f" [{others}]" if others else "")


def _sum(terms: Sequence[Term], coefficients: np.ndarray, digits: int) -> str:
    collected: dict[Term, float] = defaultdict(float)
    for place in np.flatnonzero(coefficients).tolist():
        collected[terms[place]] += coefficients[place]
    text = " ".join(
        f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}"
        + (f"*{term.label(digits)}" if term.factors else "")
        for term, value in collected.items()
    )
    return f"-{text[2:]}" if text.startswith("-") else text[2:] or "0"
