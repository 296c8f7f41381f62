"""Batched simulation of a reaction network."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import as_floats, fall_back, on_cpu, require_finite
from jaxnet.core.errors import require
from jaxnet.core.experiment import is_ragged, padded
from jaxnet.core.status import Status, raise_on_failure
from jaxnet.core.trajectories import Trajectories, as_times, faulty_times
from jaxnet.kinetics.course import Method, Runs, follow
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.protocol import Protocol, arrange, count_runs
from jaxnet.kinetics.stepping import Path, explicit, implicit

_CPU_BATCH = 256  # runs that share steps on a CPU, where they must fit the cache


class Integrator(eqx.Module):
    """Tsit5 for every run that it suits, and RODAS for those that prove stiff.

    Attributes:
        rtol: The relative error allowed per step: by default 1e-5 in float32, 1e-7 in float64.
        floor: Below this fraction of a species' starting value, its error is held absolute
            rather than relative. A species that starts at zero counts as starting at a thousandth
            of the smallest other start.
        max_steps: The limit for each of the two methods; with input series, between two samples.
        stiff: True skips the attempt with Tsit5.
    """

    rtol: float | None = eqx.field(default=None, static=True)
    floor: float = eqx.field(default=0.01, static=True)
    max_steps: int = eqx.field(default=16384, static=True)
    stiff: bool = eqx.field(default=False, static=True)

    def __check_init__(self) -> None:
        require(self.rtol is None or 0 < self.rtol < 1, "rtol must lie between 0 and 1.")
        require(self.floor > 0 and self.max_steps > 0, "floor and max_steps must be positive.")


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
    x0: Any,
    times: Any,
    solver: Integrator | None = None,
    *,
    rates: Any = None,
    inputs: Sequence[str] | Mapping[str, Any] = (),
    clamped: Any = None,
    knocked_out: Any = None,
    throw: bool = True,
) -> Simulation:
    """Integrate `model` from each start, in the precision of `x0`.

    Args:
        model: The network.
        x0: The state at the first time: (runs, species), or (species,) for all runs.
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
    if is_ragged(times):
        times = padded(times, "times", list(map(len, times)))
    x0, times = as_floats(x0, "x0"), as_times(times)
    rates = model.rates if rates is None else as_floats(rates, "rates")
    for name, array, width in ("x0", x0, len(model.species)), ("rates", rates, len(model.rates)):
        require(
            array.ndim in (1, 2) and array.shape[-1] == width and all(array.shape[:-1]),
            f"{name} must have shape ({width},) or (runs, {width}), not {array.shape}.",
        )
    counts = {len(array) for array in (x0, times, rates) if array.ndim == 2}
    counts |= count_runs(inputs, clamped, knocked_out)
    require(len(counts) <= 1, f"The arguments disagree on the number of runs: {sorted(counts)}.")
    count = max(counts, default=1)
    protocol, x0 = arrange(model, x0, times, count, inputs, clamped, knocked_out)
    if throw:
        if protocol.levels is not None:
            for column, place in enumerate(protocol.inputs):
                require_finite(protocol.levels[..., column], f"The input {model.species[place]}")
        require_finite(x0, "x0")
        require_finite(rates, "rates")

    runs, solver = Runs(x0, rates, times, protocol), solver or Integrator()
    attempt, pending = _attempt(model, runs, solver, count)
    path = fall_back(pending, lambda: _retry(model, runs, solver, attempt), attempt)
    if throw:
        raise_on_failure(
            path.status, lambda run, why: f"At t = {path.reached[run]:.4g}, run {run} {why}"
        )
    if model.assigned:
        path = path._replace(values=_complete(model, path.values))
    return Simulation(times, path, model.species, protocol)


@eqx.filter_jit
def _attempt(
    model: ReactionNetwork, runs: Runs, solver: Integrator, count: int
) -> tuple[Path, Array]:
    """The explicit method's result, and whether it left any run at the step limit."""
    runs = runs._replace(x0=_per_run(runs.x0, count))
    x0, rates, times, protocol = runs
    finite = jnp.isfinite(x0).all(axis=1) & jnp.isfinite(rates).all(axis=-1)
    finite &= ~faulty_times(times)
    if protocol.levels is not None:
        finite &= jnp.isfinite(protocol.levels).all(axis=(1, 2))

    if solver.stiff:
        values = jnp.full((count, times.shape[-1], x0.shape[1]), jnp.nan, x0.dtype)
        status = jnp.full(count, Status.STEP_LIMIT, jnp.int32)
        path = Path(values, status, _per_run(times, count)[:, 0])
    else:
        size = 1 if times.ndim == 2 else _CPU_BATCH if on_cpu() else count
        path = _in_batches(lambda batch: _solve(explicit, model, batch, solver), runs, size)
    status = jnp.where(finite, path.status, Status.NOT_FINITE)
    return path._replace(status=status), jnp.any(status == Status.STEP_LIMIT)


def _in_batches(solve: Callable[[Runs], Path], runs: Runs, size: int) -> Path:
    count = len(runs.x0)
    batches = -(-count // size)
    size = -(-count // batches)
    members = np.minimum(np.arange(batches * size), count - 1).reshape(batches, size)
    x0, protocol = jax.tree.map(lambda leaf: leaf[members], (runs.x0, runs.protocol))
    rates = runs.rates[members] if runs.rates.ndim == 2 else _per_run(runs.rates, batches)
    path = _map(solve, Runs(x0, rates, _per_run(runs.times, batches), protocol))
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:count], path)


@eqx.filter_jit
def _retry(model: ReactionNetwork, runs: Runs, solver: Integrator, attempt: Path) -> Path:
    def retry(run: Runs, attempt: Path) -> Path:
        pending = attempt.status == Status.STEP_LIMIT
        return fall_back(pending, lambda: _solve(implicit, model, run, solver), attempt)

    x0, rates, times = (_per_run(array, len(attempt.status)) for array in runs[:3])
    return _map(retry, Runs(x0, rates, times, runs.protocol), attempt)


@eqx.filter_jit
def _complete(model: ReactionNetwork, values: Array) -> Array:
    return jnp.where(jnp.isnan(values), jnp.nan, model.complete(values))


def _solve(method: Method, model: ReactionNetwork, runs: Runs, solver: Integrator) -> Path:
    rtol = solver.rtol or (1e-7 if runs.x0.dtype == jnp.float64 else 1e-5)
    return follow(method, model, runs, rtol, solver.floor, solver.max_steps)


def _per_run(array: Array, runs: int) -> Array:
    return jnp.broadcast_to(array, (runs, array.shape[-1]))


def _map(function: Callable[..., Path], *batches: Any) -> Path:
    """In turn on a CPU, so that no item waits for the slowest; all at once elsewhere."""
    if on_cpu():
        return jax.lax.map(lambda items: function(*items), batches)
    return jax.vmap(function)(*batches)
