"""The numbers of a model that are fitted, as logarithms of factors on its own."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import require, shortlist
from jaxnet.core.terms import Formula, Hill
from jaxnet.kinetics.network import ReactionNetwork


class Parameters(eqx.Module):
    """`names` lists the rates, then any other constants on offer. `free` has places in it."""

    model: ReactionNetwork
    names: tuple[str, ...] = eqx.field(static=True)
    free: tuple[int, ...] = eqx.field(static=True)

    @property
    def values(self) -> Float[Array, "names"]:
        return jnp.concatenate(_numbers(self.model), axis=-1)[..., : len(self.names)]

    def at(self, logs: Float[Array, "free"]) -> ReactionNetwork:
        parts = _numbers(self.model)
        numbers = jnp.concatenate(parts)
        numbers *= jnp.exp(jnp.zeros_like(numbers).at[np.array(self.free, int)].set(logs))
        changed = jnp.split(numbers, np.cumsum([len(part) for part in parts[:-1]]))
        return eqx.tree_at(_numbers, self.model, changed)


def choose_parameters(
    model: ReactionNetwork, fixed: Iterable[str | int], constants: bool, dtype: Any
) -> Parameters:
    names = model.reaction_names + (_constant_names(model) if constants else ())
    held = places_among(names, fixed, "fixed")
    free = tuple(place for place in range(len(names)) if place not in held)
    require(free, "The model has no rate that is not fixed, so there is nothing to fit.")
    if not is_traced(model.rates):
        rates = np.asarray(model.rates)
        wrong = [names[i] for i in free if i < len(rates) and not 0 < rates[i] < np.inf]
        require(
            not wrong,
            f"A rate to be fitted must start above 0, unlike that of {shortlist(wrong)}. Give a "
            "guess with model.with_rates, or list it in `fixed`.",
        )
    return Parameters(jax.tree.map(lambda numbers: numbers.astype(dtype), model), names, free)


def _numbers(model: ReactionNetwork) -> list[Array]:
    return [model.rates, model.dictionary.halves, model.dictionary.constants]


def _constant_names(model: ReactionNetwork) -> tuple[str, ...]:
    halves, others = [], []
    for reaction, term in zip(model.reaction_names, model.forms, strict=True):
        halves += [
            f"K({factor.species[0]}) of {reaction}"
            for factor in term.factors
            if isinstance(factor.law, Hill)
        ]
        count = sum(len(f.law.constants) for f in term.factors if isinstance(f.law, Formula))
        others += [f"constant {number + 1} of {reaction}" for number in range(count)]
    return (*halves, *others)


def places_among(names: Sequence[str], wanted: Iterable[str | int], what: str) -> set[int]:
    listed = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    require(listed, f"{what} must be a list of names or places, not {wanted!r}.")
    index: dict[str | int, int] = {place: place for place in range(len(names))}
    index |= {name.replace(" ", ""): place for place, name in enumerate(names)}
    places = set()
    for item in wanted.tolist() if isinstance(wanted, jax.Array) else wanted:
        is_place = isinstance(item, Integral) and not isinstance(item, bool)
        key = int(item) if is_place else str(item).replace(" ", "")
        require(
            key in index,
            f"{what}: {item!r} is neither a place below {len(names)} nor a name. The names are "
            f"{shortlist(names)}; see model.reaction_names.",
        )
        places.add(index[key])
    return places
