"""The candidates: each is a term, and the molecules used and made at the rate that it gives."""

import enum
from functools import cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.estimators.trajectory.vocabulary import MASS_ACTION, MICHAELIS_MENTEN, vocabulary


class Kind(enum.IntEnum):
    NOTHING = 0  # an empty slot
    # Free terms change one species, here A.
    INFLOW = enum.auto()  # +1
    DECAY = enum.auto()  # -A
    GROWTH = enum.auto()  # +A
    CROWDING = enum.auto()  # -A^2
    PER_CAPITA = enum.auto()  # +-A*B
    SATURATED_SINK = enum.auto()  # -A/(K + A)
    ACTIVATION = enum.auto()  # +B
    REGULATION = enum.auto()  # +Hill(B)
    INHIBITION = enum.auto()  # -B, -1
    OTHER_TERM = enum.auto()
    # Reactions change several.
    CONVERSION = enum.auto()  # A -> B
    BINDING = enum.auto()  # A + B -> C
    DISSOCIATION = enum.auto()  # C -> A + B
    CATALYSIS = enum.auto()  # E + A -> E + B
    SATURATED_CONVERSION = enum.auto()  # A -> B at A/(K + A)
    ENZYME = enum.auto()  # A -> B at E*A/(K + A)
    PREDATION = enum.auto()  # A + B -> 2 B
    OTHER_REACTION = enum.auto()


class Menu(eqx.Module):
    """Candidate 0 is nothing. Catalysts are in the term alone; the last index means no molecule."""

    term: Int[Array, "candidates"]
    molecules: Int[Array, "candidates 4"]  # two used, then two made
    kind: Int[Array, "candidates"]
    reverse: Int[Array, "candidates"]  # 0 if there is none
    species: int = eqx.field(static=True)

    def __len__(self) -> int:
        return len(self.term)

    def __getitem__(self, places: Array) -> "Menu":
        return jax.tree.map(lambda column: jnp.asarray(column)[places], self)

    @property
    def is_reaction(self) -> Bool[Array, "candidates"]:
        return self.kind >= Kind.CONVERSION

    @property
    def links(self) -> Bool[Array, "candidates target source"]:
        sources = jnp.asarray(vocabulary(self.species).reads)[self.term]
        return (self.stoichiometry(jnp.int8) != 0)[:, :, None] & sources[:, None]

    def stoichiometry(self, dtype: Any) -> Float[Array, "candidates species"]:
        counts = jax.nn.one_hot(self.molecules, self.species, dtype=dtype)
        return counts[:, 2:].sum(axis=1) - counts[:, :2].sum(axis=1)

    def entries(self, table: Float[Array, "terms species *rest"]) -> list[Array]:
        """The table's entry for each of a candidate's molecules, negated for those it uses."""
        padded = jnp.concatenate([table, jnp.zeros_like(table[:, :1])], axis=1)
        rows, start = padded.reshape(-1, *table.shape[2:]), self.term * (self.species + 1)
        found = [rows[start + column] for column in self.molecules.T]
        return [-found[0], -found[1], found[2], found[3]]

    def project(self, table: Float[Array, "terms species *rest"]) -> Array:
        """Any quantity that is linear in the coefficients, for each candidate at rate 1."""
        first, *others = self.entries(table)
        return sum(others, first)


@cache
def menu(species: int) -> Menu:
    parts = [_rows(0, [species] * 4, Kind.NOTHING), _free_terms(species), _saturated(species)]
    table = np.concatenate([*parts, _mass_action(species, start=sum(map(len, parts)))])
    columns: list[Any] = [table[:, 0], table[:, 1:5].astype(np.int8), table[:, 5], table[:, 6]]
    return Menu(*columns, species=species)


def _rows(term: Any, molecules: list, kind: Any, reverse: Any = 0, keep: Any = True) -> np.ndarray:
    *columns, keep = np.broadcast_arrays(term, *molecules, kind, reverse, keep)
    return np.stack([column[keep].astype(np.int32) for column in columns], axis=-1)


def _first_match(kinds: dict[Kind, Any], otherwise: Kind) -> np.ndarray:
    return np.select(list(kinds.values()), list(kinds), otherwise)


def _free_terms(none: int) -> np.ndarray:
    terms = vocabulary(none)
    term, target, sign = np.ix_(range(len(terms)), range(none), [-1, 1])
    law, first, second, gain = terms.law[term], terms.first[term], terms.second[term], sign > 0
    product, alone = law == MASS_ACTION, first == none
    linear = product & (second == none) & ~alone
    own = (first == target) | (second == target) & (law <= MICHAELIS_MENTEN)
    kinds = {
        Kind.INFLOW: product & alone & gain,
        Kind.DECAY: linear & own & ~gain,
        Kind.GROWTH: linear & own,
        Kind.CROWDING: product & own & (first == second) & ~gain,
        Kind.PER_CAPITA: product & own & (first != second),
        Kind.SATURATED_SINK: alone & own & ~gain,
        Kind.ACTIVATION: linear & gain,
        Kind.REGULATION: ~product & alone & gain,
        Kind.INHIBITION: linear | product & alone,
    }
    molecules = [np.where(gain, none, target), none, np.where(gain, target, none), none]
    keep = product | own | alone & gain
    return _rows(term, molecules, _first_match(kinds, Kind.OTHER_TERM), keep=keep)


def _saturated(none: int) -> np.ndarray:
    terms = vocabulary(none)
    term, made = np.ix_(np.flatnonzero(terms.law == MICHAELIS_MENTEN), np.arange(none))
    enzyme, substrate = terms.first[term], terms.second[term]
    kind = np.where(enzyme == none, Kind.SATURATED_CONVERSION, Kind.ENZYME)
    return _rows(term, [substrate, none, made, none], kind, keep=made != substrate)


def _mass_action(none: int, start: int) -> np.ndarray:
    """Up to two molecules into up to two: a square table, whose transpose holds the reverses."""
    terms = vocabulary(none)
    left, right = np.ix_(range(terms.products), range(terms.products))
    a, b, c, d = (factor[side] for side in (left, right) for factor in (terms.first, terms.second))
    inputs, outputs = (a < none) * 1 + (b < none), (c < none) * 1 + (d < none)
    net = list(np.broadcast_arrays(a, b, c, d))
    for used, made in (0, 2), (0, 3), (1, 2), (1, 3):
        catalyst = net[used] == net[made]
        net[used], net[made] = (np.where(catalyst, none, net[side]) for side in (used, made))
    moved = np.stack(net) < none
    keep = np.min(net, axis=0) < np.max(net, axis=0, where=moved, initial=0)
    catalysed = (inputs == 2) & (outputs == 2) & (moved.sum(axis=0) == 2)
    kinds = {
        Kind.CONVERSION: (inputs == 1) & (outputs == 1),
        Kind.BINDING: (inputs == 2) & (outputs == 1),
        Kind.DISSOCIATION: (inputs == 1) & (outputs == 2),
        Kind.PREDATION: catalysed & (c == d),
        Kind.CATALYSIS: catalysed & (a != b),
    }
    place = start + np.cumsum(keep).reshape(keep.shape) - 1
    return _rows(left, net, _first_match(kinds, Kind.OTHER_REACTION), place.T, keep)
