"""The data in the model's order of species, with what is known of each run's start."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import as_floats, is_traced
from jaxnet.core.errors import require, shortlist
from jaxnet.core.experiment import held
from jaxnet.core.names import distinct, places_of
from jaxnet.core.status import Status
from jaxnet.core.trajectories import Trajectories, require_trajectories
from jaxnet.core.two_way import Mode
from jaxnet.estimators.preparation import prepare
from jaxnet.kinetics import course
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.protocol import arrange
from jaxnet.kinetics.simulation import Integrator, simulate
from jaxnet.kinetics.stepping import explicit

Samples = Float[Array, "runs samples species"]


class Aligned(eqx.Module):
    """Measured or planned runs, with a column for each of the model's species."""

    times: Float[Array, "*runs samples"]
    values: Samples  # NaN where nothing is known
    measured: Bool[Array, "runs samples species"]  # inputs and clamps are exact, and do not count
    clamped: Bool[Array, "runs species"] | None
    scale: Float[Array, "species"]  # a run's typical peak
    signed: Bool[Array, "species"]  # not a concentration
    inputs: tuple[int, ...] = eqx.field(static=True)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, members: Int[Array, "members"]) -> "Aligned":
        return dataclasses.replace(
            self,
            times=self.times if self.times.ndim == 1 else self.times[members],
            values=self.values[members],
            measured=self.measured[members],
            clamped=None if self.clamped is None else self.clamped[members],
        )

    @property
    def imposed(self) -> Bool[Array, "runs species"]:
        shape = len(self), len(self.scale)
        inputs = jnp.broadcast_to(np.isin(range(len(self.scale)), self.inputs), shape)
        return inputs if self.clamped is None else inputs | self.clamped

    @property
    def peaks(self) -> Float[Array, "runs species"]:
        return jnp.abs(jnp.nan_to_num(self.values)).max(axis=1)

    def follow(self, model: ReactionNetwork, starts: Array, solver: Integrator) -> Samples:
        """The model's states: NaN once a run has failed, and otherwise 0 where not defined."""
        experiment = {"inputs": self._levels(model), "clamped": self.clamped}
        path = simulate(model, starts, self.times, solver, **experiment, throw=False)
        # A rule may be 0/0 at the start.
        idle = (path.status == Status.OK)[:, None, None] & ~jnp.isfinite(path.values)
        return jnp.where(idle | jnp.isnan(path.run_times)[..., None], 0, path.values)

    def follow_explicitly(
        self,
        model: ReactionNetwork,
        starts: Array,
        solver: Integrator,
        rtol: Any,
        mode: Mode | None,
    ) -> Samples:
        """The same by Tsit5 alone, for runs that share their times and a model without rules."""
        experiment = self._levels(model), self.clamped, None
        protocol, starts = arrange(model, starts, self.times, len(self), *experiment)
        runs = course.Problem(starts, model.rates, self.times, protocol)
        path = course.follow(explicit, model, runs, rtol, solver.floor, solver.max_steps, mode)
        return jnp.where(jnp.isnan(self.times)[None, :, None], 0, path.values)

    def _levels(self, model: ReactionNetwork) -> dict[str, Array]:
        return {model.species[place]: self.values[..., place] for place in self.inputs}


class Starts(eqx.Module):
    """A start is its `guess`, shifted in steps of `unit`, or by a factor if nothing measures it."""

    guess: Float[Array, "runs species"]
    unit: Float[Array, "runs species"]  # 0 for a start that is known
    by_factor: Bool[Array, "runs species"]
    lowest: Float[Array, "runs species"]  # the shift that takes a concentration to zero

    def at(self, shifts: Float[Array, "runs species"]) -> Float[Array, "runs species"]:
        return self.guess + self.unit * jnp.where(self.by_factor, jnp.expm1(shifts), shifts)


def align(model: ReactionNetwork, data: Trajectories) -> Aligned:
    require_trajectories(data)
    require(
        data.perturbed is None,
        "The model cannot follow a perturbation whose targets are unknown. Describe it as an "
        "input, or keep only the samples before or after it.",
    )
    places = np.array(places_of(data.names, model.species, "The data's names"))
    distinct(tuple(model.species[place] for place in places), "The data's names")
    if not is_traced(data.clamped):
        imposed = data.is_input | (data.clamped is not None and np.any(data.clamped, axis=0))
        ruled = [model.species[place] for place in places[imposed] if place in model.ruled]
        require(not ruled, f"A rule sets {shortlist(ruled)}, so no experiment can.")
    inputs = tuple(sorted(places[data.is_input].tolist()))
    return _aligned(data.with_values(data.values), places, len(model.species), inputs)


@eqx.filter_jit
def _aligned(
    data: Trajectories, places: np.ndarray, count: int, inputs: tuple[int, ...]
) -> Aligned:
    def widened(array: Array, fill: Any) -> Array:
        return jnp.full((*array.shape[:-1], count), fill, array.dtype).at[..., places].set(array)

    values = jnp.where(jnp.isnan(data.run_times)[..., None], jnp.nan, data.levels)
    measured = widened(~jnp.isnan(values) & ~data.imposed[:, None], False)
    values = widened(values, jnp.nan)
    scale = jnp.nanmean(jnp.nanmax(jnp.abs(values), axis=1), axis=0)
    usual = jnp.nan_to_num(jnp.exp(jnp.log(scale).mean(where=scale > 0)), nan=1)
    clamped = None if data.clamped is None else widened(data.clamped, False)
    scale = jnp.where(scale > 0, scale, usual)
    # `prepare` says nothing of a constant, which is no concentration either if it is negative.
    signed = widened(prepare(data).findings.signed, False) | (jnp.nanmax(values, (0, 1)) < 0)
    return Aligned(data.times, values, measured, clamped, scale, signed, inputs)


def by_species(
    given: Any, what: str, species: Sequence[str], default: Float[Array, "*runs species"]
) -> Float[Array, "*runs species"]:
    """From None, a number, an array, or a mapping that changes `default` for some species."""

    def spread(value: Any, name: str, shape: tuple[int, ...]) -> Array:
        array = as_floats(value, name).astype(default.dtype)
        forms = [shape[skipped:] for skipped in range(len(shape) + 1)]
        require(array.shape in forms, f"{name} has shape {array.shape}, not one of {forms}.")
        require(is_traced(array) or not np.isinf(array).any(), f"{name} must be finite.")
        return jnp.broadcast_to(array, shape)

    if not isinstance(given, Mapping):
        return default if given is None else spread(given, what, default.shape)
    for place, (name, value) in zip(places_of(given, species, what), given.items(), strict=True):
        default = default.at[..., place].set(spread(value, f"{what} of {name}", default.shape[:-1]))
    return default


def first_starts(model: ReactionNetwork, runs: Aligned, given: Any) -> Starts:
    known = jnp.full(runs.imposed.shape, jnp.nan, runs.values.dtype)
    if model.initial is not None:
        known = jnp.where(runs.measured.any(axis=(0, 1))[None], known, model.initial[None])
    return _starts(model, runs, by_species(given, "starts", model.species, known))


@eqx.filter_jit
def _starts(model: ReactionNetwork, runs: Aligned, known: Array) -> Starts:
    known = jnp.where(runs.imposed, held(runs.values)[:, 0], known).at[:, model.ruled].set(0)
    values = jnp.where(runs.measured, runs.values, jnp.nan)
    first, scale = held(values)[:, 0], runs.scale
    signed, usual = runs.signed, scale / 2
    if model.initial is not None:
        signed |= model.initial < 0
        usual = jnp.where(jnp.abs(model.initial) > 0, model.initial, usual)
    usual = jnp.where(runs.measured.any(axis=(0, 1)), jnp.nanmean(first, axis=0), usual)

    unseen = jnp.isnan(first)
    guess = jnp.where(unseen, usual[None], first)
    unit = jnp.maximum(jnp.where(unseen, jnp.abs(guess), runs.peaks), 0.1 * scale[None])
    # Noise can make a first sample negative, from where a model may diverge.
    guess = jnp.where(signed[None], guess, jnp.maximum(guess, 0.01 * unit))
    free = jnp.isnan(known)
    by_factor = unseen & ~signed[None]
    unit = jnp.where(by_factor, guess, unit)
    lowest = jnp.where(unseen | signed[None], -jnp.inf, -guess / unit)
    return Starts(jnp.where(free, guess, known), jnp.where(free, unit, 0), by_factor, lowest)
