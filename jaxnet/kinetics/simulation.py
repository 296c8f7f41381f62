"""Batched simulation of a reaction network."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import as_floats, divide, fall_back, on_cpu, require_finite
from jaxnet.core.errors import require
from jaxnet.core.status import Status, raise_on_failure
from jaxnet.core.trajectories import Trajectories, as_times, faulty_times
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.stepping import Accuracy, Path, explicit, implicit

_CPU_BATCH = 256  # runs that share steps on a CPU, where they must fit the cache


class Integrator(eqx.Module):
    """Tsit5 for every run that it suits, and RODAS for those that prove stiff.

    Attributes:
        rtol: The relative error allowed per step: by default 1e-5 in float32, 1e-7 in float64.
        floor: Below this fraction of a species' starting value, its error is held absolute
            rather than relative. A species that starts at zero counts as starting at a thousandth
            of the smallest other start.
        max_steps: The limit for each of the two methods.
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

    def __init__(self, times: Array, path: Path, names: tuple[str, ...]) -> None:
        self.times, self.names = times, names
        self.inputs, self.clamped, self.perturbed = (), None, None
        self.values, self.status, self.reached = path


def simulate(
    model: ReactionNetwork,
    x0: Any,
    times: Any,
    solver: Integrator | None = None,
    *,
    rates: Any = None,
    throw: bool = True,
) -> Simulation:
    """Integrate `model` from each start, in the precision of `x0`.

    Args:
        model: The network.
        x0: The state at the first time: (runs, species), or (species,) for all runs.
        times: When to sample: (samples,), or (runs, samples) for times of each run's own.
        solver: Its settings.
        rates: Replaces `model.rates`: (reactions,), or (runs, reactions).
        throw: Whether an eager call raises if a run fails. Traced calls only set `status`.
    """
    x0, times = as_floats(x0, "x0"), as_times(times)
    rates = model.rates if rates is None else as_floats(rates, "rates")
    for name, array, width in ("x0", x0, len(model.species)), ("rates", rates, len(model.rates)):
        require(
            array.ndim in (1, 2) and array.shape[-1] == width and all(array.shape[:-1]),
            f"{name} must have shape ({width},) or (runs, {width}), not {array.shape}.",
        )
        if throw:
            require_finite(array, name)
    runs = {len(array) for array in (x0, times, rates) if array.ndim == 2}
    require(len(runs) <= 1, f"x0, times and rates disagree on the number of runs: {sorted(runs)}.")

    solver = solver or Integrator()
    inputs = model, x0, times, rates, solver
    attempt, pending = _attempt(*inputs, max(runs, default=1))
    path = fall_back(pending, lambda: _retry(*inputs, attempt), attempt)
    if throw:
        raise_on_failure(
            path.status, lambda run, why: f"At t = {path.reached[run]:.4g}, run {run} {why}"
        )
    return Simulation(times, path, model.species)


@eqx.filter_jit
def _attempt(
    model: ReactionNetwork, x0: Array, times: Array, rates: Array, solver: Integrator, runs: int
) -> tuple[Path, Array]:
    """The explicit method's result, and whether it left any run at the step limit."""
    x0 = _per_run(x0, runs)
    finite = jnp.isfinite(x0).all(axis=1) & jnp.isfinite(rates).all(axis=-1)
    finite &= ~faulty_times(times)

    def solve(x0: Array, rates: Array, times: Array) -> Path:
        return _rescaled(explicit, model, x0.T, rates.T, times, solver)

    if solver.stiff:
        values = jnp.full((runs, times.shape[-1], x0.shape[1]), jnp.nan, x0.dtype)
        status = jnp.full(runs, Status.STEP_LIMIT, jnp.int32)
        path = Path(values, status, _per_run(times, runs)[:, 0])
    else:
        size = 1 if times.ndim == 2 else _CPU_BATCH if on_cpu() else runs
        path = _in_batches(solve, x0, rates, times, size)
    status = jnp.where(finite, path.status, Status.NOT_FINITE)
    return path._replace(status=status), jnp.any(status == Status.STEP_LIMIT)


def _in_batches(
    solve: Callable[..., Path], x0: Array, rates: Array, times: Array, size: int
) -> Path:
    runs = len(x0)
    count = -(-runs // size)
    size = -(-runs // count)
    members = np.minimum(np.arange(count * size), runs - 1).reshape(count, size)
    rates = rates[members] if rates.ndim == 2 else _per_run(rates, count)
    path = _map(solve, x0[members], rates, _per_run(times, count))
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:runs], path)


@eqx.filter_jit
def _retry(
    model: ReactionNetwork, x0: Array, times: Array, rates: Array, solver: Integrator, attempt: Path
) -> Path:
    def retry(x0: Array, rates: Array, times: Array, attempt: Path) -> Path:
        pending = attempt.status == Status.STEP_LIMIT
        return fall_back(
            pending, lambda: _rescaled(implicit, model, x0, rates, times, solver), attempt
        )

    return _map(retry, *(_per_run(a, len(attempt.status)) for a in (x0, rates, times)), attempt)


def _rescaled(
    method: Callable[..., Path],
    model: ReactionNetwork,
    x0: Float[Array, "species *runs"],
    rates: Float[Array, "reactions *runs"],
    times: Float[Array, "samples"],
    solver: Integrator,
) -> Path:
    """Solve on a time axis from 0 to 1, with tolerances that follow each species' scale."""
    start, span = times[0], jnp.nanmax(times) - times[0]
    fractions = jnp.nan_to_num(divide(times - start, span), nan=1).clip(0, 1).astype(x0.dtype)
    rates = rates.astype(x0.dtype) * span.astype(x0.dtype)
    scale = jax.lax.stop_gradient(_scale(x0, model(x0, rates)))
    rtol = solver.rtol or (1e-7 if x0.dtype == jnp.float64 else 1e-5)
    accuracy = Accuracy(rtol, rtol * solver.floor * scale, solver.max_steps)
    path = method(lambda x: model(x, rates), x0, fractions, accuracy)
    due = jnp.broadcast_to(jnp.where(jnp.isnan(times), jnp.inf, fractions), path.values.shape[:-1])
    solved = (due <= path.reached[..., None])[..., None] & jnp.isfinite(path.values)
    values = jnp.where(solved, path.values, jnp.nan)
    return Path(values, path.status, start + span * path.reached.astype(times.dtype))


def _scale(x0: Array, drift: Array) -> Array:
    """Each start's size. At zero, well below the other starts, or else below the first drifts."""
    scale = jnp.ones_like(x0)
    for sizes in (jnp.abs(drift), jnp.abs(x0)):
        least = jnp.where(sizes > 0, sizes, jnp.inf).min(axis=0, keepdims=True)
        scale = jnp.where(least < jnp.inf, least, scale)
    return jnp.where(x0 == 0, 1e-3 * scale, jnp.abs(x0))


def _per_run(array: Array, runs: int) -> Array:
    return jnp.broadcast_to(array, (runs, array.shape[-1]))


def _map(function: Callable[..., Path], *batches: Any) -> Path:
    """In turn on a CPU, so that no item waits for the slowest; all at once elsewhere."""
    if on_cpu():
        return jax.lax.map(lambda items: function(*items), batches)
    return jax.vmap(function)(*batches)
