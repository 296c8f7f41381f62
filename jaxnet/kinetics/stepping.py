"""Two ways to integrate dy/dt = field(y) over 0 <= t <= 1."""

from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.status import Status
from jaxnet.kinetics.forgiving import Forgiving
from jaxnet.kinetics.rodas import Rodas
from jaxnet.kinetics.tsit5 import UnrolledTsit5

_FIRST_STEP = 5e-3
_CHECKPOINTS = 64
_SHORTEST_SHARED_STEP = 1e-6


class Accuracy(NamedTuple):
    rtol: float
    atol: Float[Array, "species *runs"]
    max_steps: int
    reverse: bool  # whether it will be differentiated in reverse mode, rather than forward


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
    solution = _solve(
        field,
        UnrolledTsit5(),
        starts,
        accuracy,
        saveat=diffrax.SaveAt(ts=times, controller_state=True),
        stepsize_controller=_SharedSteps(accuracy.rtol, accuracy.atol),
    )
    ys, state = _unpack(solution.ys), _unpack(solution.controller_state)
    done = (solution.result == diffrax.RESULTS.successful) & ~state[1]
    status = jnp.where(done, Status.OK, Status.STEP_LIMIT).astype(jnp.int32)
    return Path(jnp.moveaxis(ys, 2, 0), status, done.astype(times.dtype))


def implicit(
    field: Callable[[Array], Array],
    start: Float[Array, "species"],
    times: Float[Array, "samples"],
    accuracy: Accuracy,
) -> Path:
    """One run with steps of its own, by a method for stiff systems."""
    solution = _solve(
        field,
        Rodas(),
        start,
        accuracy,
        saveat=diffrax.SaveAt(subs=(diffrax.SubSaveAt(ts=times), diffrax.SubSaveAt(t1=True))),
        stepsize_controller=_StopWhenStalled(accuracy.rtol, accuracy.atol),
    )
    status = jnp.select(
        [
            solution.result == diffrax.RESULTS.successful,
            solution.result == diffrax.RESULTS.max_steps_reached,
        ],
        [Status.OK, Status.STEP_LIMIT],
        Status.DIVERGED,
    )
    return Path(_unpack(solution.ys)[0], status.astype(jnp.int32), _unpack(solution.ts)[1][0])


def _solve(
    field: Callable[[Array], Array], solver: Any, y0: Array, accuracy: Accuracy, **options: Any
) -> diffrax.Solution:
    start, end, step = (jnp.asarray(value, y0.dtype) for value in (0, 1, _FIRST_STEP))
    checkpointed = diffrax.RecursiveCheckpointAdjoint(_CHECKPOINTS)
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda _t, y, field: field(y)),
        Forgiving(solver) if accuracy.reverse else solver,
        *(start, end, step, y0, field),
        adjoint=checkpointed if accuracy.reverse else diffrax.ForwardMode(),
        max_steps=accuracy.max_steps,
        throw=False,
        **options,
    )


class _StopWhenStalled(diffrax.PIDController):
    """Gives up once steps are lost in the rounding of t, as they are at a singularity."""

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
        end, inner = _UNIT_ERROR.init(terms, t0, t1, y0, dt0, args, func, error_order)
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


def _unpack(saved: Any) -> Any:
    """Diffrax types what it saves as optional."""
    return saved
