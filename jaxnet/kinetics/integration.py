"""Many runs at once: by the explicit method where it serves, and else by the stiff one."""

from collections.abc import Callable
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxnet.core.arrays import choose, fall_back, map_items, on_cpu, require_positive
from jaxnet.core.derivatives import held_unless, recomputed
from jaxnet.core.errors import require, require_count, require_flags
from jaxnet.core.status import Status
from jaxnet.core.trajectories import faulty_times
from jaxnet.core.two_way import Mode, two_way_jvp
from jaxnet.kinetics.course import Problem, Stepper, follow
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.stepping import Path, explicit, implicit

_CPU_BATCH = 256  # runs that share steps on a CPU, where they must fit the cache


class Integrator(eqx.Module):
    """Settings for `simulate`, which uses Tsit5, and RODAS for runs that prove stiff.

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
        require_positive(self.floor, "floor")
        require_count(self.max_steps, "max_steps")
        require_flags(self)


def default_rtol(dtype: np.dtype) -> float:
    return 1e-7 if dtype == jnp.float64 else 1e-5


def _integrate(model: ReactionNetwork, runs: Problem, solver: Integrator, count: int) -> Path:
    return _with_retries(model, runs, solver, count)[1]


def _derivative(primals: tuple, tangents: tuple) -> tuple[Path, Path]:
    """The runs that succeeded are solved again with their derivatives. The others have none."""
    attempt, path = _with_retries(*primals)
    statuses = attempt.status, path.status
    change = two_way_jvp(_again, (*primals, *statuses), (*tangents, None, None), like=path.values)
    change = jnp.where(jnp.isnan(path.values), 0, change)
    return path, Path(change, None, None)  # pyright: ignore[reportArgumentType]


integrate = eqx.filter_custom_jvp(_integrate)
integrate.def_jvp(_derivative)


def _with_retries(
    model: ReactionNetwork, runs: Problem, solver: Integrator, count: int
) -> tuple[Path, Path]:
    attempt, pending = _attempt(model, runs, solver, count, None)
    return attempt, fall_back(pending, lambda: _retry(model, runs, solver, attempt, None), attempt)


def _again(
    model: ReactionNetwork,
    runs: Problem,
    solver: Integrator,
    count: int,
    first_status: Array,
    last_status: Array,
    *,
    mode: Mode,
) -> Array:
    """The values of the runs that succeeded, by steps that suit their derivatives too."""
    quick, succeeded = first_status == Status.OK, last_status == Status.OK
    path = _blank(runs, count, jnp.where(succeeded, Status.STEP_LIMIT, Status.OK))
    if not solver.stiff:
        explicitly = partial(_explicit_again, model, runs, solver, quick, path, mode)
        path = fall_back(quick.any(), explicitly, path)
    pending = jnp.any(path.status == Status.STEP_LIMIT)
    path = fall_back(pending, partial(_retry, model, runs, solver, path, mode), path)
    # Values without a derivative must not pass for values with one of zero.
    return path.values * jnp.where(path.status == Status.OK, 1, jnp.nan)[:, None, None]


@eqx.filter_jit
def _explicit_again(
    model: ReactionNetwork,
    runs: Problem,
    solver: Integrator,
    quick: Bool[Array, "runs"],
    others: Path,
    mode: Mode,
) -> Path:
    # Runs share their steps, so a copy of a quick one takes the place of each other one.
    model, runs = held_unless(quick.any(), (model, runs))
    members = jnp.where(quick, jnp.arange(len(quick)), jnp.argmax(quick))
    starts, rates, times = (array[members] if array.ndim == 2 else array for array in runs[:3])
    protocol = jax.tree.map(lambda leaf: leaf[members], runs.protocol)
    path, _ = _attempt(model, Problem(starts, rates, times, protocol), solver, len(quick), mode)
    return jax.vmap(choose)(quick, path, others)


@eqx.filter_jit
def _attempt(
    model: ReactionNetwork, runs: Problem, solver: Integrator, count: int, mode: Mode | None
) -> tuple[Path, Array]:
    """The explicit method's result, and whether it left any run at the step limit."""
    runs = runs._replace(starts=_per_run(runs.starts, count))
    starts, rates, times, protocol = runs
    finite = jnp.isfinite(starts).all(axis=1) & jnp.isfinite(rates).all(axis=-1)
    finite &= ~faulty_times(times)
    if protocol.levels is not None:
        finite &= jnp.isfinite(protocol.levels).all(axis=(1, 2))

    if solver.stiff:
        path = _blank(runs, count, jnp.full(count, Status.STEP_LIMIT))
    else:
        size = 1 if times.ndim == 2 else _CPU_BATCH if on_cpu() else count
        solve = partial(_solve, explicit, model, solver=solver, mode=mode)
        path = _in_batches(recomputed(solve) if size == 1 else solve, runs, size)
    status = jnp.where(finite, path.status, Status.NOT_FINITE)
    return path._replace(status=status), jnp.any(status == Status.STEP_LIMIT)


def _blank(runs: Problem, count: int, status: Array) -> Path:
    shape = count, runs.times.shape[-1], runs.starts.shape[-1]
    values = jnp.full(shape, jnp.nan, runs.starts.dtype)
    return Path(values, status.astype(jnp.int32), _per_run(runs.times, count)[:, 0])


def _in_batches(solve: Callable[[Problem], Path], runs: Problem, size: int) -> Path:
    count = len(runs.starts)
    batches = -(-count // size)
    size = -(-count // batches)
    members = np.minimum(np.arange(batches * size), count - 1).reshape(batches, size)
    starts, protocol = jax.tree.map(lambda leaf: leaf[members], (runs.starts, runs.protocol))
    rates = runs.rates[members] if runs.rates.ndim == 2 else _per_run(runs.rates, batches)
    path = map_items(solve, Problem(starts, rates, _per_run(runs.times, batches), protocol))
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:count], path)


@eqx.filter_jit
def _retry(
    model: ReactionNetwork, runs: Problem, solver: Integrator, attempt: Path, mode: Mode | None
) -> Path:
    @recomputed
    def retry(run: Problem, attempt: Path) -> Path:
        pending = attempt.status == Status.STEP_LIMIT
        own = held_unless(pending, (model, run))
        return fall_back(pending, lambda: _solve(implicit, *own, solver, mode), attempt)

    starts, rates, times = (_per_run(array, len(attempt.status)) for array in runs[:3])
    return map_items(retry, Problem(starts, rates, times, runs.protocol), attempt)


def _solve(
    method: Stepper, model: ReactionNetwork, runs: Problem, solver: Integrator, mode: Mode | None
) -> Path:
    rtol = solver.rtol or default_rtol(runs.starts.dtype)
    return follow(method, model, runs, rtol, solver.floor, solver.max_steps, mode)


def _per_run(array: Array, runs: int) -> Array:
    return jnp.broadcast_to(array, (runs, array.shape[-1]))
