"""The Fisher information of runs, differentiable in their starts.

The states come from `simulate`. Their sensitivities follow linear equations, which are stepped here
on a fixed grid, so a gradient needs no second derivative of the adaptive solver.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnet.calibration.design.questions import Questions
from jaxnet.calibration.linearisation import PULL
from jaxnet.calibration.orthogonal import eliminate
from jaxnet.calibration.runs import Aligned, Samples
from jaxnet.core.arrays import divide, matmul, transposed_matmul
from jaxnet.kinetics.simulation import Integrator

_FEWEST_STEPS = 48
# Of a species' usual noise. Neither the noise nor the model is known far below the data's levels.
_LEAST_NOISE = 0.1
_GAMMA = 1 - 0.5**0.5  # of the L-stable two-stage method, which damps fast modes as they should be


def information(
    questions: Questions,
    runs: Aligned,
    starts: Float[Array, "runs species"],
    estimated: Bool[Array, "runs species"],
    solver: Integrator,
) -> tuple[Float[Array, "questions questions"], Bool[Array, "runs"]]:
    """What the runs tell once the `estimated` starts are fitted too, and which could be solved."""
    parts = -(-_FEWEST_STEPS // (runs.values.shape[1] - 1))
    fine = _subdivided(runs, 2 * parts)
    states = fine.follow(questions.parameters.model, starts, solver)
    solved = jnp.isfinite(states).all(axis=(1, 2))
    states = jnp.where(solved[:, None, None], states, runs.scale[None, None])
    times = jnp.broadcast_to(fine.times, states.shape[:2])[:, ::2]
    steps = jnp.nan_to_num(jnp.diff(times)).astype(states.dtype) * solved[:, None]

    sampled = states[:, :: 2 * parts]
    deviations = jnp.hypot(
        questions.weights.deviations(sampled), _LEAST_NOISE * questions.noise[None, None]
    )
    whitening = divide(runs.measured * runs.scale[None, None], deviations)

    def add(total: Array, run: tuple[Array, ...]) -> tuple[Array, None]:
        middles, steps, moving, estimated, sampled, whitening = run
        slopes = _sensitivities(questions, middles, steps, moving, estimated, runs.scale)[::parts]
        slopes = _with_rules(questions, sampled, slopes, runs.scale) * whitening[..., None]
        species, columns = slopes.shape[1:]
        pull = PULL**0.5 * jnp.eye(species, columns, dtype=slopes.dtype)
        rest = eliminate(jnp.concatenate([slopes.reshape(-1, columns), pull]), species)[2]
        return total + transposed_matmul(rest, rest), None

    nothing = jnp.zeros((len(questions.names),) * 2, states.dtype)
    by_run = states[:, 1::2], steps, ~runs.imposed, estimated, sampled, whitening
    return jax.lax.scan(add, nothing, by_run)[0] * questions.weights.noise.efficiency, solved


def _subdivided(runs: Aligned, parts: int) -> Aligned:
    """With each interval between samples cut into equal parts."""
    count = (runs.values.shape[1] - 1) * parts + 1
    sample, part = divmod(jnp.arange(count), parts)
    gaps = jnp.diff(runs.times, append=runs.times[..., -1:])[..., sample]
    shares = jnp.broadcast_to(part.astype(gaps.dtype) / parts, gaps.shape)
    times = runs.times[..., sample] + jnp.where(shares > 0, shares * gaps, 0)
    return dataclasses.replace(runs, times=times, values=runs.values[:, sample])


def _sensitivities(
    questions: Questions,
    middles: Float[Array, "steps species"],
    steps: Float[Array, "steps"],
    moving: Bool[Array, "species"],
    estimated: Bool[Array, "species"],
    scale: Float[Array, "species"],
) -> Float[Array, "nodes species columns"]:
    """Of one run, to its start and then to the questions, with states in units of `scale`."""
    species = len(scale)
    eye = jnp.eye(species, dtype=scale.dtype)[None]
    rows = steps[:, None, None] * (moving / scale)[None, :, None]
    jacobians = jax.vmap(jax.jacfwd(questions.parameters.model))(middles) * scale[None, None]
    once = jnp.linalg.inv(eye - _GAMMA * rows * jacobians)
    twice = matmul(once, once)
    carried = ((1 - _GAMMA) * twice - (1 - 2 * _GAMMA) * once) / _GAMMA
    forcing = rows * jax.vmap(questions.forcing)(middles)
    added = matmul(_GAMMA * once + (1 - _GAMMA) * twice, forcing)
    added = jnp.pad(added, ((0, 0), (0, 0), (species, 0)))

    def advance(slopes: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        slopes = matmul(step[0], slopes) + step[1]
        return slopes, slopes

    first = estimated[:, None] * jnp.eye(*added.shape[1:], dtype=scale.dtype)
    return jnp.concatenate([first[None], jax.lax.scan(advance, first, (carried, added))[1]])


def _with_rules(questions: Questions, states: Samples, slopes: Array, scale: Array) -> Array:
    model = questions.parameters.model
    if not model.assigned:
        return slopes
    rules = jax.vmap(jax.jacfwd(model.complete))(states + 1e-6 * scale[None])  # off any 0/0
    return matmul(rules * (scale[None] / scale[:, None])[None], slopes)
