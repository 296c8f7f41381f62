"""Batched simulation of a reaction network."""

from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import as_floats, require_finite
from jaxnet.core.derivatives import moving_like
from jaxnet.core.errors import require
from jaxnet.core.experiment import is_ragged, padded
from jaxnet.core.status import raise_on_failure
from jaxnet.core.trajectories import Trajectories, as_times
from jaxnet.kinetics.course import Problem
from jaxnet.kinetics.integration import Integrator, integrate
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.protocol import Protocol, arrange, count_runs
from jaxnet.kinetics.stepping import Path


class Simulation(Trajectories):
    """Trajectories with the outcome of each run.

    Attributes:
        status: A `Status` per run.
        reached: The time up to which each run was solved. Later values are NaN.
    """

    status: Int[Array, "runs"]
    reached: Float[Array, "runs"]

    def __init__(
        self, times: Array, path: Path, names: tuple[str, ...], protocol: Protocol
    ) -> None:
        self.times, self.names = times, names
        self.inputs = tuple(names[place] for place in protocol.inputs)
        self.clamped, self.perturbed = protocol.clamped, None
        self.values, self.status, self.reached = path


def simulate(
    model: ReactionNetwork,
    starts: Any,
    times: Any,
    solver: Integrator | None = None,
    *,
    rates: Any = None,
    inputs: Sequence[str] | Mapping[str, Any] = (),
    clamped: Any = None,
    knocked_out: Any = None,
    throw: bool = True,
) -> Simulation:
    """Integrate `model` from each start, in the precision of `starts`.

    Args:
        model: The network.
        starts: The state at the first time: (runs, species), or (species,) for all runs.
        times: When to sample: (samples,), or (runs, samples) or a list for each run's own.
        solver: Its settings.
        rates: Replaces `model.rates`: (reactions,), or (runs, reactions).
        inputs: Species whose values are given, {"IPTG": series}, in place of their starts and
            equations. A series is (samples,) or (runs, samples), and each value holds until the
            next. Given as a list of names, they keep their starts.
        clamped: Species that keep their starts in some runs: {"A": [0, 3]}, or a mask
            (runs, species).
        knocked_out: Likewise, at zero.
        throw: Whether an eager call raises if a run fails. Traced calls only set `status`.
    """
    require(isinstance(model, ReactionNetwork), "model must be a ReactionNetwork, like fit.model.")
    require(isinstance(solver, Integrator | None), "solver must be a jaxnet.Integrator.")
    if is_ragged(times):
        times = padded(times, "times", list(map(len, times)))
    starts, times = as_floats(starts, "starts"), as_times(times)
    rates = model.rates if rates is None else as_floats(rates, "rates")
    for name, array, width in (
        ("starts", starts, len(model.species)),
        ("rates", rates, len(model.rates)),
    ):
        require(
            array.ndim in (1, 2) and array.shape[-1] == width and all(array.shape[:-1]),
            f"{name} must have shape ({width},) or (runs, {width}), not {array.shape}.",
        )
    counts = {len(array) for array in (starts, times, rates) if array.ndim == 2}
    counts |= count_runs(inputs, clamped, knocked_out)
    require(len(counts) <= 1, f"The arguments disagree on the number of runs: {sorted(counts)}.")
    count = max(counts, default=1)
    protocol, starts = arrange(model, starts, times, count, inputs, clamped, knocked_out)
    if throw:
        if protocol.levels is not None:
            for column, place in enumerate(protocol.inputs):
                require_finite(protocol.levels[..., column], f"The input {model.species[place]}")
        require_finite(starts, "starts")
        require_finite(rates, "rates")

    path = integrate(model, Problem(starts, rates, times, protocol), solver or Integrator(), count)
    if throw:
        raise_on_failure(
            path.status, lambda run, why: f"At t = {path.reached[run]:.4g}, run {run} {why}"
        )
    if model.assigned:
        path = path._replace(values=_complete(model, path.values))
    return Simulation(times, path, model.species, protocol)


@eqx.filter_jit
def _complete(model: ReactionNetwork, values: Array) -> Array:
    complete = jnp.where(jnp.isnan(values), jnp.nan, model.complete(values))
    return moving_like(complete, _complete_nearby, model, values, jnp.isfinite(complete))


def _complete_nearby(model: ReactionNetwork, values: Array, defined: Array) -> Array:
    """A rule that is 0/0 in a sample would give NaN to the gradients of the species it reads."""
    values = jnp.where(jnp.isnan(values), 0, values)
    peaks = jax.lax.stop_gradient(jnp.abs(values).max(axis=1, keepdims=True))
    nudges = 1e-6 * jnp.where(peaks > 0, peaks, 1) * ~defined.all(axis=2, keepdims=True)
    return jnp.where(defined, model.complete(values + nudges), 0)
