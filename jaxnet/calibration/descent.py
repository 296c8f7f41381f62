"""Levenberg-Marquardt from one guess, learning the noise once the fit is near.

Concentrations start at zero or above until the fit is all but done, since a model may be singular
below. Then they are let go, since a bound on noisy starts would bias the rates.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.calibration.linearisation import PULL, Linearisation, Point, Problem, linearise
from jaxnet.calibration.runs import Samples
from jaxnet.calibration.weights import Weights
from jaxnet.core.arrays import choose, divide
from jaxnet.core.status import Status

_TOLERANCE = 0.02  # of chi-square, for the parameters and a typical run's start together
_NEAR = 0.02  # a step that gains a smaller share of chi-square starts the learning of the noise
_LONGEST_STEP = 2.0  # a longer one could make the model needlessly stiff
_MOST_TRIALS = 16
_QUIET_STEPS = 3
_ROUGH_RTOL = 1e-4  # serves until the fit is near


class Descent(NamedTuple):
    point: Point
    states: Samples
    weights: Weights
    linear: Linearisation  # about the point before
    damping: Float[Array, ""]
    stride: Float[Array, ""]  # the share of a step that is taken
    learning: Bool[Array, ""]
    lowest: Float[Array, "runs species"]
    quiet: Int[Array, ""]  # steps in a row that hardly moved
    steps: Int[Array, ""]
    status: Int[Array, ""]
    blocked: Bool[Array, ""]  # Tsit5 alone could not solve a run, which ends the descent


class _Trial(NamedTuple):
    point: Point
    states: Samples
    damping: Float[Array, ""]
    gain: Float[Array, ""]
    progress: Float[Array, ""]
    accepted: Bool[Array, ""]
    number: Int[Array, ""]
    solved: Bool[Array, ""]  # this one, and all before it


def descend(problem: Problem, logs: Float[Array, "free"], rtol: float, max_steps: Array) -> Descent:
    runs, zero = problem.runs, jnp.zeros((), jnp.int32)
    blank = jnp.zeros_like(runs.values)
    columns = blank.shape[-1] + len(logs) + 1
    own = jnp.zeros((len(runs), blank.shape[-1], columns), blank.dtype)
    shared = jnp.zeros((len(logs) + 1,) * 2, blank.dtype)
    first = Descent(
        point=Point(logs, blank[:, 0]),
        states=blank,
        weights=Weights.guess(runs, rtol),
        linear=Linearisation(blank, blank, blank, blank, own, shared),
        damping=runs.measured.sum(dtype=blank.dtype) / 100,
        stride=jnp.ones((), blank.dtype),
        learning=jnp.array(False),
        lowest=problem.starts.lowest,
        quiet=zero,
        steps=zero,
        status=zero + Status.STEP_LIMIT,
        blocked=jnp.array(False),
    )

    def going(state: Descent) -> Array:
        return (state.status == Status.STEP_LIMIT) & (state.steps < max_steps) & ~state.blocked

    end = jax.lax.while_loop(going, lambda state: _advance(problem, state), first)
    # Heavy damping also makes for quiet steps, as at the edge of where the model can be solved.
    _, left, of_starts = end.linear.step(end.point, jnp.zeros_like(end.damping), end.lowest)
    stuck = ~(left + of_starts / len(runs) < columns) & (end.status == Status.OK)
    return end._replace(status=jnp.where(stuck, Status.INACCURATE, end.status))


def freedom(problem: Problem, linear: Linearisation) -> Samples:
    """What the starts leave of each measurement, less an even share for the parameters."""
    left = jnp.where(problem.runs.measured, jnp.maximum(1 - linear.leverage, 0), 0)
    return left * jnp.maximum(1 - len(problem.parameters.free) / left.sum(), 0)


def _advance(problem: Problem, state: Descent) -> Descent:
    if (rtol := problem.explicit_rtol) is not None:
        rtol = jnp.where(state.learning, rtol, jnp.maximum(rtol, _ROUGH_RTOL))
        problem = problem._replace(explicit_rtol=rtol)
    linear = linearise(problem, state.point, state.weights, state.learning)
    solved = jnp.isfinite(linear.states).all() & jnp.isfinite(linear.shared).all()
    trial = _search(problem, state, linear, solved)
    point, states = choose(trial.accepted, trial[:2], (state.point, linear.states))

    still = trial.progress < _TOLERANCE
    near = trial.gain < _NEAR * jnp.sum((linear.residuals * linear.whitening) ** 2)
    learning = state.learning | near | still
    updated = state.weights.updated(problem.runs, states, freedom(problem, linear))
    weights = choose(learning, updated, state.weights)
    change = jnp.log(weights.deviations(states) / state.weights.deviations(states))
    steady = jnp.abs(change).mean(where=problem.runs.measured) < 0.01

    bounded = jnp.any(point.shifts <= state.lowest)
    released = state.learning & (trial.progress < linear.own.shape[-1])
    quiet = jnp.where(still & state.learning & ~bounded, state.quiet + 1, 0)
    done = (quiet >= _QUIET_STEPS) | (quiet > 0) & steady & (trial.damping < 1)
    status = jnp.select([~solved, done], [Status.DIVERGED, Status.OK], Status.STEP_LIMIT)
    return Descent(
        point,
        states,
        weights,
        linear,
        trial.damping,
        _next_stride(state, linear, states),
        learning,
        jnp.where(released, -jnp.inf, state.lowest),
        quiet,
        state.steps + 1,
        status.astype(jnp.int32),
        ~trial.solved & (rtol is not None),
    )


def _search(problem: Problem, state: Descent, linear: Linearisation, solved: Array) -> _Trial:
    """Raise the damping until a step lowers chi-square, or is too short to matter."""
    runs = len(problem.runs)

    def attempt(last: _Trial) -> _Trial:
        step, of_parameters, of_starts = linear.step(state.point, last.damping, state.lowest)
        short = jnp.maximum(*(jnp.abs(part).max() for part in step)) < _LONGEST_STEP
        point = choose(short, _moved(state, step), state.point)
        states = problem.states(point)
        # As a sum of differences, since a difference of sums would be lost in float32.
        moved = (states - linear.states) * linear.whitening
        gain = jnp.sum(moved * (2 * linear.residuals * linear.whitening - moved))
        gain += PULL * sum(jnp.sum(a**2 - b**2) for a, b in zip(state.point, point, strict=True))
        ratio = divide(gain, (of_parameters + of_starts) * state.stride * (2 - state.stride))
        accepted = short & (ratio > 0.05)
        factor = jnp.select([~accepted, ratio < 0.3, ratio < 0.7], [5.0, 2.0, 0.7], 0.1)
        damping = jnp.maximum(last.damping * factor.astype(gain.dtype), PULL)
        progress = (of_parameters + of_starts / runs) * state.stride
        all_solved = last.solved & jnp.isfinite(states).all()
        return _Trial(point, states, damping, gain, progress, accepted, last.number + 1, all_solved)

    def searching(trial: _Trial) -> Array:
        open_ = ~trial.accepted & (trial.progress >= _TOLERANCE)
        return solved & open_ & (trial.number < _MOST_TRIALS)

    unknown, none = jnp.full_like(state.damping, jnp.inf), jnp.zeros_like(state.steps)
    first = _Trial(
        state.point, linear.states, state.damping, unknown, unknown, none > 0, none, solved
    )
    return jax.lax.while_loop(searching, attempt, first)


def _moved(state: Descent, step: Point) -> Point:
    """A straight step in the rates themselves, which keeps both their sums and their ratios."""
    logs, shifts = (state.stride * part for part in step)
    straight = jnp.maximum(logs, -0.75)
    logs += jnp.log1p(straight) - straight
    return Point(state.point.logs + logs, jnp.maximum(state.point.shifts + shifts, state.lowest))


def _next_stride(state: Descent, linear: Linearisation, states: Samples) -> Float[Array, ""]:
    """The weights follow the states, so with much noise each step can undo the one before."""
    last = (linear.states - state.linear.states) * linear.whitening
    this = (states - linear.states) * linear.whitening
    undone = jnp.sum((last + this) ** 2) < 0.1 * jnp.sum(last**2)
    return jnp.where(undone & state.learning, state.stride / 2, jnp.minimum(1.2 * state.stride, 1))
