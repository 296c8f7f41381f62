"""The course of one group of runs: in their own units, and from one input level to the next."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import divide
from jaxnet.core.experiment import held
from jaxnet.core.status import Status
from jaxnet.core.two_way import Mode
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.protocol import Protocol
from jaxnet.kinetics.stepping import Accuracy, Path

Stepper = Callable[[Callable[[Array], Array], Array, Array, Accuracy], Path]


class Problem(NamedTuple):
    """The runs to solve: all that may differ from one to the next."""

    starts: Float[Array, "*runs species"]
    rates: Float[Array, "*runs reactions"]
    times: Float[Array, "*runs samples"]
    protocol: Protocol


def follow(
    method: Stepper,
    model: ReactionNetwork,
    runs: Problem,
    rtol: float,
    floor: float,
    max_steps: int,
    mode: Mode | None,
) -> Path:
    """Solve runs that share their times, with tolerances that follow each species' scale."""
    starts, rates, times, protocol = runs
    starts, rates = starts.T, rates.T.astype(starts.dtype)
    inputs, levels = np.array(protocol.inputs, int), protocol.levels
    imposed = protocol.imposed(len(starts))
    if imposed is not None:
        imposed = jnp.broadcast_to(imposed, runs.starts.shape)

    def field(span: Array, resting: Array | None = imposed) -> Callable[[Array], Array]:
        return jax.tree_util.Partial(_slopes, model, rates * span.astype(starts.dtype), resting)

    # A system may rest at zero until an input comes on, so its scale is taken with inputs on.
    driven = starts if levels is None else starts.at[inputs].set(jnp.abs(levels).max(axis=-2).T)
    drift = field(jnp.nanmax(times) - times[0])(driven)
    scale = jax.lax.stop_gradient(_scale(_unless(imposed, starts), drift))
    accuracy = Accuracy(rtol, rtol * floor * scale, max_steps, mode)

    def solve(start: Array, times: Array, failed: Array | None = None) -> Path:
        resting = imposed if failed is None or imposed is None else failed[..., None] | imposed
        return _on_unit_interval(method, partial(field, resting=resting), start, times, accuracy)

    if levels is None:
        path = solve(starts, times)
    else:
        path = _stepwise(solve, starts, times, inputs, levels)
    if imposed is None:
        return path
    # The stiff method's linear solves leave rounding errors in what should not move at all.
    exact = jnp.broadcast_to(runs.starts[..., None, :], path.values.shape)
    exact = exact if levels is None else exact.at[..., inputs].set(levels)
    replace = imposed[..., None, :] & ~jnp.isnan(path.values)
    return path._replace(values=jnp.where(replace, exact, path.values))


def _on_unit_interval(
    method: Stepper,
    field: Callable[[Array], Callable[[Array], Array]],
    starts: Float[Array, "species *runs"],
    times: Float[Array, "samples"],
    accuracy: Accuracy,
) -> Path:
    start, span = times[0], jnp.nanmax(times) - times[0]
    fractions = jnp.where(jnp.isnan(times), 1, divide(jnp.nan_to_num(times) - start, span))
    fractions = jnp.nan_to_num(fractions, nan=1).clip(0, 1).astype(starts.dtype)
    path = method(field(span), starts, fractions, accuracy)
    due = jnp.broadcast_to(jnp.where(jnp.isnan(times), jnp.inf, fractions), path.values.shape[:-1])
    solved = (due <= path.reached[..., None])[..., None] & jnp.isfinite(path.values)
    values = jnp.where(solved, path.values, jnp.nan)
    return Path(values, path.status, start + span * path.reached.astype(times.dtype))


def _stepwise(
    solve: Callable[[Array, Array, Array], Path],
    starts: Float[Array, "species *runs"],
    times: Float[Array, "samples"],
    inputs: np.ndarray,
    levels: Float[Array, "*runs samples inputs"],
) -> Path:
    """Start afresh at each sample, so that no step straddles the jump of an input."""

    def advance(last: Path, interval: tuple[Array, Array]) -> tuple[Path, Array]:
        ends, level = interval
        # A run that has failed rests, or it would use up the steps of every later interval.
        alive = last.status == Status.OK
        start = jnp.where(alive[..., None], last.values.at[..., inputs].set(level), 1)
        path = solve(start.T, ends, ~alive)
        state = jnp.where(alive[..., None], path.values[..., 1, :], jnp.nan)
        status = jnp.where(alive, path.status, last.status)
        return Path(state, status, jnp.where(alive, path.reached, last.reached)), state

    clock, shape = held(times[None])[0], starts.shape[1:]
    first = Path(starts.T, jnp.full(shape, Status.OK, jnp.int32), jnp.broadcast_to(times[0], shape))
    intervals = jnp.stack([clock[:-1], clock[1:]], axis=1), jnp.moveaxis(levels, -2, 0)[:-1]
    last, states = jax.lax.scan(advance, first, intervals)
    values = jnp.moveaxis(jnp.concatenate([first.values[None], states]), 0, -2)
    padding = jnp.broadcast_to(jnp.isnan(times)[:, None], values.shape)
    return last._replace(values=jnp.where(padding, jnp.nan, values))


def _slopes(model: ReactionNetwork, rates: Array, resting: Array | None, x: Array) -> Array:
    return _unless(resting, model(x, rates))


def _unless(
    imposed: Bool[Array, "*runs species"] | None, values: Float[Array, "species *runs"]
) -> Array:
    return values if imposed is None else jnp.where(imposed.T, 0, values)


def _scale(starts: Array, drift: Array) -> Array:
    """Each start's size. At zero, well below the other starts, or else below the first drifts."""
    scale = jnp.ones_like(starts)
    for sizes in (jnp.abs(drift), jnp.abs(starts)):
        least = jnp.where(sizes > 0, sizes, jnp.inf).min(axis=0, keepdims=True)
        scale = jnp.where(least < jnp.inf, least, scale)
    return jnp.where(starts == 0, 1e-3 * scale, jnp.abs(starts))
