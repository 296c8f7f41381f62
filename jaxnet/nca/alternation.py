"""Alternating least squares for D = W S + noise, with a normal prior on each factor.

The activities' prior makes each round a step of expectation-maximisation: a ridge on S, and the
uncertainty of S added to S S'. Without it, noise drives weakly separated regulators to ever larger
weights that cancel. It vanishes with the noise, which leaves plain least squares.

Gaps and outliers take no separate algebra. Each round fits the residuals, which are zero in a gap
and clipped under Huber's loss.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import divide, matmul
from jaxnet.nca.wiring import Activities, Expression, Weights, Wiring, jitter

# At the priors' full strength, an overestimate of the noise can keep itself up on small networks.
_PRIOR_STRENGTH = 0.5
_LEAST_SIGNAL = 0.3  # share of the data's variance
Scalar = Float[Array, ""]

# Huber's usual threshold, and the variance of a standard normal that is clipped there.
_HUBER, _CLIPPED_VARIANCE = 1.345, 0.7102


class Settings(eqx.Module):
    """See `fit`."""

    ridge: Any
    tolerance: Any
    max_steps: Any
    robust: bool = eqx.field(static=True)
    fixed: bool = eqx.field(static=True)


class Prior(NamedTuple):
    """An edge costs (weight - centre)^2 x (precision x the noise's variance + pull)."""

    centre: Weights
    precision: Weights
    pull: Weights
    signs: Weights  # that the weights must keep; 0 for either


class State(NamedTuple):
    """The scale is held where each regulator's weights have a root mean square of 1."""

    weights: Weights
    activities: Activities
    noise: Scalar  # the variance of a measurement
    power: Scalar  # the variance of an activity
    used: Scalar  # how many activities per sample are fitted, in effect


class Solved(NamedTuple):
    state: State
    steps: Int[Array, ""]
    converged: Bool[Array, ""]


@jax.jit
def begin(wiring: Wiring, data: Expression, weights: Weights) -> State:
    """The least-squares activities for these weights. `data` has no gaps."""
    weights = divide(weights, wiring.strength(weights, wiring.present)[wiring.columns])
    activities, _, used = activity_step(wiring, data, weights, 0.0, 0.0)
    return State(weights, activities, jnp.ones_like(used), jnp.ones_like(used), used)


@eqx.filter_jit
def alternate(
    wiring: Wiring, data: Expression, start: State, prior: Prior, watched: Array, settings: Settings
) -> Solved:
    """Run until the noise level and the `watched` activities have settled.

    Nesterov's momentum, dropped whenever it points uphill, takes about the square root of the
    rounds that plain alternation needs.
    """
    rounding = max(8 * float(jnp.finfo(data.dtype).eps), 1e-12) ** 2

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        state, velocity, streak, steps, _ = carry
        push = (streak / (streak + 3)).astype(data.dtype)
        ahead = state._replace(
            weights=state.weights + push * velocity[0],
            activities=state.activities + push * velocity[1],
        )
        new = _round(wiring, data, ahead, prior, settings)
        correction, velocity = _minus(new, ahead), _minus(new, state)
        # Moves are measured by what they do to the fitted values.
        squares, loads = jnp.sum(new.activities**2, 1), wiring.per_regulator(new.weights**2)
        agreement = matmul(wiring.per_regulator(correction[0] * velocity[0]), squares)
        agreement += matmul(jnp.sum(correction[1] * velocity[1], 1), loads)
        stretch = divide(jnp.sum(velocity[1] * new.activities, 1), squares)[:, None]
        turn = velocity[1] - (0 if settings.fixed else stretch) * new.activities
        allowed = settings.tolerance**2 * new.noise + rounding * (1 + loads)
        moving = jnp.any(watched & (loads * jnp.mean(turn**2, 1) > allowed))
        moving |= jnp.abs(new.noise - state.noise) > settings.tolerance * new.noise + rounding
        return new, velocity, jnp.where(agreement > 0, streak + 1, 0), steps + 1, moving

    state, _, _, steps, moving = jax.lax.while_loop(
        lambda carry: carry[4] & (carry[3] < settings.max_steps),
        step,
        (start, _minus(start, start), 0, 0, True),
    )
    return Solved(state, steps, ~moving)


def residuals_of(wiring: Wiring, data: Expression, state: State, robust: bool) -> Expression:
    residuals = jnp.where(jnp.isnan(data), 0, data - wiring.mix(state.weights, state.activities))
    limit = _HUBER * jnp.sqrt(state.noise)
    return jnp.clip(residuals, -limit, limit) if robust else residuals


def activity_step(
    wiring: Wiring, residuals: Expression, weights: Weights, activities: Any, ridge: Any
) -> tuple[Activities, Array, Scalar]:
    """The best change, the covariance per unit of noise, and how many are fitted in effect.

    Solving for the change lets a faint damping settle what the data leave open, without bias.
    """
    gram = wiring.gram(weights)
    diagonal = ridge + jitter(gram.dtype) * jnp.maximum(jnp.diag(gram), 1)
    factor = cho_factor(gram + jnp.diag(diagonal), lower=True)
    change = cho_solve(factor, wiring.collect(weights, residuals) - ridge * activities)
    covariance = cho_solve(factor, jnp.eye(len(gram), dtype=gram.dtype))
    return change, covariance, jnp.sum(1 - diagonal * jnp.diag(covariance))


def ridge_of(state: State, settings: Settings) -> Scalar:
    if settings.ridge is None:
        return _PRIOR_STRENGTH * divide(state.noise, state.power)
    return jnp.asarray(settings.ridge, state.noise.dtype)


def weights_used(wiring: Wiring, counts: Array, state: State, penalty: Weights) -> Array:
    """How many weights each gene fits in effect, given its count of measurements."""
    degrees = wiring.degrees()
    evidence = (state.power * jnp.maximum(counts, degrees))[wiring.rows]
    shares = wiring.per_gene(wiring.present * divide(evidence, evidence + penalty))
    return shares * jnp.minimum(divide(counts, degrees), 1)


def penalty_of(state: State, prior: Prior) -> Weights:
    return _PRIOR_STRENGTH * prior.precision * state.noise + prior.pull


def _round(wiring: Wiring, data: Expression, old: State, prior: Prior, settings: Settings) -> State:
    samples, counts = data.shape[1], jnp.sum(~jnp.isnan(data), 1, dtype=data.dtype)
    residuals = residuals_of(wiring, data, old, settings.robust)
    spent = 0 if settings.fixed else weights_used(wiring, counts, old, penalty_of(old, prior))
    freedom = jnp.sum(counts - spent) * (1 - old.used / jnp.maximum(jnp.sum(counts > 0), 1))
    noise = jnp.sum(residuals**2) / jnp.maximum(freedom, 1).astype(data.dtype)
    noise = jnp.minimum(noise / (_CLIPPED_VARIANCE if settings.robust else 1), 1)
    # From the data's variance. Taken from the activities, it could feed on its own decline.
    load = matmul(old.weights**2, counts[wiring.rows])
    power = jnp.maximum(1 - noise, _LEAST_SIGNAL) * divide(counts.sum(), load)
    old = old._replace(noise=noise, power=power)

    ridge = ridge_of(old, settings)
    change, covariance, used = activity_step(wiring, residuals, old.weights, old.activities, ridge)
    activities, doubt = old.activities + change, samples * ridge * old.power * covariance
    weights, scales = old.weights, jnp.ones(len(doubt), data.dtype)
    if not settings.fixed:
        # The residuals are those of the old activities, so take off what the change explains.
        explained = wiring.times(wiring.blocks(matmul(activities, change.T) + doubt), weights)
        downhill = wiring.correlate(residuals, activities) - explained
        gram = matmul(activities, activities.T) + doubt
        weights = _fit_weights(wiring, downhill, gram, old, prior)
        scales = wiring.strength(weights, wiring.present)
        sizes = scales[wiring.columns]
        weights = jnp.where(sizes > 0, divide(weights, sizes), old.weights)
    return State(weights, scales[:, None] * activities, old.noise, power, used)


def _fit_weights(
    wiring: Wiring, downhill: Weights, gram: Array, old: State, prior: Prior
) -> Weights:
    penalty = penalty_of(old, prior)
    downhill += penalty * (prior.centre - old.weights)
    penalty += jitter(gram.dtype) * (jnp.diag(gram)[wiring.columns] + jitter(gram.dtype))
    # Projected Newton: a weight at zero stays there while the data push it past.
    held = (prior.signs * old.weights <= 0) & (prior.signs * downhill < 0)
    change = wiring.solver(wiring.blocks(gram), penalty, wiring.present & ~held)(downhill)
    weights = old.weights + change
    return jnp.where(prior.signs * weights < 0, 0, weights)


def _minus(one: State, other: State) -> tuple[Weights, Activities]:
    return one.weights - other.weights, one.activities - other.activities
