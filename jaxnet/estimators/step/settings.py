"""What the early rounds learn from the residuals, for the later ones to assume."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import divide, root
from jaxnet.estimators.step import terms
from jaxnet.estimators.step.design import LAGS, Design, Settings, reach
from jaxnet.estimators.step.equations import Equations, refit
from jaxnet.estimators.step.steps import Rows, Steps

# Round 0 has no search. Round 1 reads drivers at the steps' starts, so that noise which the species
# share is left in the residuals. Round 2 assumes a lag, and from its end on the evidence decides.
ROUNDS = 5
_LAG_PRICE = 0.55  # per link: the evidence that a lag gains just because the search assumed it
_LAG_FAVOUR = 4.0  # log odds: where the data cannot tell, assuming a lag loses less
_SHRINKAGE = 0.65  # the share of a residual that is taken for an error of measurement
_FLOORS = (0.1, 0.4, 1.5, 100.0)  # the variance is as a species' level, in means, plus this
_DECAYS = (-2.0, 4.0)  # per median step: a faster decay cannot be told from an instant one
_LEAST_SHARED, _SIGNIFICANCE = 0.05, 4.0  # a correlation, and standard errors


def first(design: Design) -> Settings:
    zeros = jnp.zeros_like(design.steps.start)
    return Settings(zeros[:, 0], jnp.inf + zeros[0, 0], 1 + zeros, zeros, zeros, zeros[:, :2])


def learned(
    design: Design, now: Settings, slots: Int[Array, "target slots"], done: Array
) -> Settings:
    """After round number `done`."""
    steps, lags = design.steps, jnp.array(LAGS, now.lag.dtype)
    raw = now._replace(errors=jnp.zeros_like(now.errors))
    tried = jnp.where(done < 2, jnp.inf, lags)
    both = jax.lax.map(lambda lag: refit(design, raw._replace(lag=lag), slots), tried)
    prompt, lagged = both.evidence.sum(axis=1)
    links = jnp.sum(slots < terms.LAWS * len(slots), dtype=lags.dtype)
    better = jnp.where((done > 2) & (lagged + _LAG_FAVOUR < prompt + _LAG_PRICE * links), 0, 1)
    found: Equations = jax.tree.map(lambda leaf: leaf[better], both)

    residuals = found.misfits * reach(now.decay[:, None], steps.length)
    variances = _variances(steps, residuals, design.signed)
    shared = jnp.where(done == 1, _shared_noise(steps, residuals, variances), now.shared)
    return Settings(
        decay=_decays(steps, found.forcing, variances) * design.decays,
        lag=jnp.where(done == 0, jnp.inf, lags[better]),
        variances=variances,
        # Beside shared noise, a source's residual would carry its target's into the driver.
        errors=_SHRINKAGE * residuals * ((done > 0) & ~shared.any()),
        shared=shared,
        own=found.own,
    )


def _variances(steps: Steps, residuals: Rows, signed: Bool[Array, "species"]) -> Rows:
    usable = steps.length > 0
    levels = jnp.maximum(steps.end - residuals, 0) * usable
    levels = divide(levels, steps.mean(levels)[:, None])
    floors = jnp.array(_FLOORS, levels.dtype)[:, None, None]
    variances = jnp.where(signed[None, :, None], 1, levels[None] + floors)
    squares = jnp.sum(residuals[None] ** 2 / variances, axis=2, keepdims=True) + 1e-20
    return variances[jnp.argmin(jnp.log(variances * squares).sum((1, 2), where=usable[None]))]


def _decays(steps: Steps, forcing: Rows, variances: Rows) -> Float[Array, "species"]:
    """Least squares, with the level and the size of the forcing free.

    Ever finer grids find the minimum, and a parabola then makes it a smooth function of the data.
    """
    weights, slowest = steps.trust / variances, 0.1 / jnp.maximum(steps.length.max(), 1)

    def total(*factors: Array) -> Array:
        return jnp.sum(weights * factors[0] * factors[1], axis=1, keepdims=True)

    def without(column: Array, other: Array) -> Array:
        return column - other * divide(total(column, other), total(other, other))

    def misfit(place: Array) -> Array:
        decay = slowest * jnp.sinh(place)[:, None]
        level = reach(decay, steps.length)
        rise = without(steps.end - steps.start + decay * level * steps.start, level)
        shape = without(level * forcing, level)
        rise = without(rise, shape * (total(shape, shape) > 1e-8 * total(rise, rise)))
        return total(rise, rise)[:, 0]

    def refine(_: int, ends: Array) -> Array:
        places = jnp.linspace(ends[0], ends[1], 17)
        best = jnp.argmin(jax.lax.map(misfit, places), axis=0)
        return jnp.take_along_axis(places, jnp.stack([best - 1, best + 1]).clip(0, 16), axis=0)

    ends = (
        jnp.arcsinh(jnp.array(_DECAYS, slowest.dtype) / slowest)[:, None] + 0 * forcing[None, :, 0]
    )
    low, high = jax.lax.fori_loop(0, 3, refine, ends)
    left, middle, right = jax.lax.map(misfit, jnp.linspace(low, high, 3))
    lean = divide(left - right, 2 * jnp.maximum(left - 2 * middle + right, 0)).clip(-1, 1)
    decays = slowest * jnp.sinh((low + high + lean * (high - low)) / 2)
    return jnp.where(weights.any(axis=1), decays, 0)


def _shared_noise(steps: Steps, residuals: Rows, variances: Rows) -> Rows:
    """For each species, the others' mean residual, if residuals rise and fall together."""
    usable = (steps.length > 0).astype(residuals.dtype)
    z = residuals * jax.lax.rsqrt(variances)
    spread = root(steps.mean(z**2) + steps.finest)
    z = divide(z, spread[:, None])
    others, count = z.sum(axis=0, keepdims=True) - z, usable.sum(axis=0, keepdims=True) - usable
    pairs = jnp.vdot(usable, count)
    correlation = divide(jnp.vdot(z, others), pairs)
    shared = correlation > jnp.maximum(_LEAST_SHARED, _SIGNIFICANCE * jnp.sqrt(2 / pairs))
    return divide(others, count) * shared
