"""What an experimenter imposes on simulated runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import require
from jaxnet.core.experiment import as_clamps, as_input, held
from jaxnet.core.names import distinct, places_of
from jaxnet.kinetics.network import ReactionNetwork


class Protocol(eqx.Module):
    """Which species do not follow their equations, and what they do instead.

    Attributes:
        inputs: The places of the inputs among the species, in rising order.
        levels: Their values from each sample to the next, or None if they keep their starts.
        clamped: Whether a species keeps its start, or None.
    """

    inputs: tuple[int, ...] = eqx.field(static=True)
    levels: Float[Array, "*runs samples inputs"] | None
    clamped: Bool[Array, "*runs species"] | None

    def imposed(self, count: int) -> Bool[Array, "*runs species"] | None:
        if not self.inputs:
            return self.clamped
        inputs = jnp.asarray(np.isin(range(count), self.inputs))
        if self.clamped is None:
            return inputs
        return self.clamped | jnp.broadcast_to(inputs, self.clamped.shape)


_HANDS_OFF = Protocol((), None, None)


def count_runs(inputs: Any, *masks: Any) -> set[int]:
    """The numbers of runs that these arguments of `simulate` imply."""
    series = inputs.values() if isinstance(inputs, Mapping) else ()
    return {len(given) for given in (*series, *masks) if _has_rows(given)}


def arrange(
    model: ReactionNetwork,
    starts: Float[Array, "*runs species"],
    times: Float[Array, "*runs samples"],
    runs: int,
    inputs: Sequence[str] | Mapping[str, Any],
    clamped: Any,
    knocked_out: Any,
) -> tuple[Protocol, Float[Array, "*runs species"]]:
    """The protocol, and the starts under it."""
    if model.assigned:
        starts = starts.at[..., model.ruled].set(0)
    if not len(inputs) and clamped is None and knocked_out is None:
        return _HANDS_OFF, starts
    species, places = model.species, places_of(inputs, model.species, "inputs")
    distinct(tuple(species[place] for place in places), "Inputs")
    order = np.array(sorted(places), int)
    starts, levels = jnp.broadcast_to(starts, (runs, len(species))), None
    if isinstance(inputs, Mapping) and inputs:
        run_times = jnp.broadcast_to(times, (runs, times.shape[-1]))
        series = [held(as_input(given, name, run_times)) for name, given in inputs.items()]
        levels = jnp.stack([series[i] for i in np.argsort(places)], axis=-1).astype(starts.dtype)
        starts = starts.at[:, order].set(levels[:, 0])

    fixed, absent = as_clamps(clamped, knocked_out, species, runs)
    if absent is not None:
        starts = jnp.where(absent, 0, starts)
    if levels is not None and fixed is not None:
        levels = jnp.where(fixed[:, None, order], starts[:, None, order], levels)
    for place, name in zip(model.ruled, model.assigned, strict=True):
        clamp = fixed is not None and not is_traced(fixed) and np.asarray(fixed)[:, place].any()
        require(place not in places and not clamp, f"A rule sets {name}, so no experiment can.")
    return Protocol(tuple(order.tolist()), levels, fixed), starts


def _has_rows(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return bool(given) and np.ndim(given[0]) == 1
    return getattr(given, "ndim", 0) == 2
