"""Two ways to integrate dy/dt = field(y) over 0 <= t <= 1."""

from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.status import Status
from jaxnet.core.two_way import Mode
from jaxnet.kinetics.replay import Probed, Replay, resting_unless
from jaxnet.kinetics.rodas import Rodas
from jaxnet.kinetics.tsit5 import UnrolledTsit5

_FIRST_STEP = 5e-3
_SHORTEST_SHARED_STEP = 1e-6
_AT_END = diffrax.SubSaveAt(t1=True)
_ADJOINTS = {"forward": diffrax.ForwardMode(), "reverse": diffrax.RecursiveCheckpointAdjoint(64)}


class Accuracy(NamedTuple):
    rtol: float
    atol: Float[Array, "species *runs"]
    max_steps: int
    mode: Mode | None  # in which the solve will be differentiated


class Path(NamedTuple):
    values: Float[Array, "*runs samples species"]
    status: Int[Array, "*runs"]
    reached: Float[Array, "*runs"]


def explicit(
    field: Callable[[Array], Array],
    starts: Float[Array, "species runs"],
    times: Float[Array, "samples"],
    accuracy: Accuracy,
) -> Path:
    """All runs as one system with shared steps, which vectorises far better than `vmap`."""

    def outcome(solution: Any) -> tuple[Array, Array]:
        done = (solution.result == diffrax.RESULTS.successful) & ~solution.controller_state[1]
        return jnp.where(done, Status.OK, Status.STEP_LIMIT), done.astype(times.dtype)

    path = _solve(field, starts, times, accuracy, UnrolledTsit5(), _SharedSteps, outcome)
    return path._replace(values=jnp.moveaxis(path.values, 2, 0))


def implicit(
    field: Callable[[Array], Array],
    start: Float[Array, "species"],
    times: Float[Array, "samples"],
    accuracy: Accuracy,
) -> Path:
    """One run with steps of its own, by a method for stiff systems."""

    def outcome(solution: Any) -> tuple[Array, Array]:
        ends = diffrax.RESULTS.successful, diffrax.RESULTS.max_steps_reached
        ended = [solution.result == end for end in ends]
        return jnp.select(ended, [Status.OK, Status.STEP_LIMIT], Status.DIVERGED), solution.ts[1][0]

    return _solve(field, start, times, accuracy, Rodas(), _StopWhenStalled, outcome)


def _solve(
    field: Callable[[Array], Array],
    y0: Array,
    times: Array,
    accuracy: Accuracy,
    solver: Any,
    control: Any,
    outcome: Callable[[Any], tuple[Array, Array]],
) -> Path:
    rtol, atol, max_steps, mode = accuracy
    start, end = (jnp.asarray(value, y0.dtype) for value in (0, 1))

    def solve(field: Any, y0: Array, solver: Any, control: Any, saved: Any, adjoint: Any) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda _t, y, field: field(y)),
            # The controllers set the first step, since Diffrax checks a given one on the host.
            *(solver, start, end, None, y0, field),
            saveat=diffrax.SaveAt(subs=(saved, _AT_END), controller_state=True),
            stepsize_controller=control,
            adjoint=adjoint,
            max_steps=max_steps,
            throw=False,
        )

    plain = _ADJOINTS["forward"]
    if mode is None:
        solution = solve(field, y0, solver, control(rtol, atol), _AT_END, _Sampled(times, plain))
        status, reached = outcome(solution)
        return Path(solution.ys[0], status.astype(jnp.int32), reached)

    held, steps = jax.lax.stop_gradient((field, y0)), diffrax.SubSaveAt(steps=True, fn=_nothing)
    plan = solve(*held, Probed(solver, rtol, atol), control(rtol, atol), steps, plain)
    status, _ = outcome(plan)
    done = status == Status.OK
    replay = Replay(jnp.where(done.any(), jnp.minimum(plan.ts[0], end), end))
    field = jax.tree_util.Partial(resting_unless, done, field)
    values = solve(field, y0, solver, replay, _AT_END, _Sampled(times, _ADJOINTS[mode])).ys[0]
    return Path(values, status.astype(jnp.int32), done.astype(times.dtype))


def _nothing(*_: Any) -> None:
    return None


class _Sampled(diffrax.AbstractAdjoint):
    """Turns a solve's first output, of one sample, into samples at these times.

    Diffrax would check times given in `SaveAt` by a host callback. JAX can neither export a
    program that has one, nor keep it in its compilation cache.
    """

    times: Float[Array, "samples"]
    adjoint: diffrax.AbstractAdjoint

    def loop(self, *, saveat: Any, init_state: Any, **rest: Any) -> Any:
        saveat = eqx.tree_at(lambda at: at.subs[0], saveat, diffrax.SubSaveAt(ts=self.times))
        init_state = eqx.tree_at(
            lambda state: (state.save_state[0].ts, state.save_state[0].ys),
            init_state,
            replace_fn=lambda one: jnp.repeat(one, len(self.times), axis=0),
        )
        return self.adjoint.loop(saveat=saveat, init_state=init_state, **rest)


class _StopWhenStalled(diffrax.PIDController):
    """Gives up once steps are lost in the rounding of t, as they are at a singularity."""

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, dt0: Any, *rest: Any, **more: Any) -> Any:
        return super().init(terms, t0, t1, y0, jnp.full_like(t0, _FIRST_STEP), *rest, **more)

    def adapt_step_size(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        keep, start, end, jump, state, result = super().adapt_step_size(*args, **kwargs)
        stalled = (end - start <= 4 * jnp.finfo(jnp.result_type(start)).eps * start) & (end < 1)
        result = diffrax.RESULTS.where(stalled, diffrax.RESULTS.dt_min_reached, result)
        return keep, start, end, jump, state, result


class _SharedSteps(diffrax.AbstractStepSizeController):
    """Steps that meet the tolerance in every run, not just on average.

    A run that fails it even at the shortest step is stiff or diverging. It is dropped, so that
    it neither slows the others nor stops them. The state is (inner state, dropped).
    """

    rtol: float
    atol: Float[Array, "species runs"]

    def wrap(self, direction: Any) -> "_SharedSteps":
        return self

    def init(
        self,
        terms: Any,
        t0: Any,
        t1: Any,
        y0: Any,
        dt0: Any,
        args: Any,
        func: Any,
        error_order: Any,
    ) -> tuple[Any, Any]:
        first_step = jnp.full_like(t0, _FIRST_STEP)
        end, inner = _UNIT_ERROR.init(terms, t0, t1, y0, first_step, args, func, error_order)
        return end, (inner, jnp.zeros(y0.shape[1], bool))

    def adapt_step_size(
        self,
        t0: Any,
        t1: Any,
        y0: Any,
        y1_candidate: Any,
        args: Any,
        y_error: Any,
        error_order: Any,
        controller_state: tuple[Any, Bool[Array, "runs"]],
    ) -> tuple[Any, ...]:
        inner, dropped = controller_state
        allowed = self.atol + self.rtol * jnp.maximum(jnp.abs(y0), jnp.abs(y1_candidate))
        # The mean over species, as a product: XLA's CPU reduction over a leading axis is slow.
        errors = jnp.full(len(y0), 1 / len(y0), y0.dtype) @ (y_error / allowed) ** 2
        errors = jnp.where(jnp.isnan(errors), jnp.inf, errors)
        dropped |= (errors > 1) & (t1 - t0 < _SHORTEST_SHARED_STEP)
        worst = jnp.sqrt(jnp.where(dropped, 0, errors).max() + 1e-20)
        zero = jnp.zeros_like(worst)
        *step, inner, result = _UNIT_ERROR.adapt_step_size(
            t0, t1, zero, zero, args, worst, error_order, inner
        )
        return *step, (inner, dropped), result


_UNIT_ERROR = diffrax.PIDController(rtol=0, atol=1)
