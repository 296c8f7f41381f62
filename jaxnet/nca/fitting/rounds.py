"""One round of alternating least squares for D = W S + noise, with a normal prior on each factor.

The activities' prior makes a round a step of expectation-maximisation: a ridge on S, and the
uncertainty of S added to S S'. Without it, noise drives weakly separated regulators to ever larger
weights that cancel. It vanishes with the noise, which leaves plain least squares.

Gaps and outliers take no separate algebra. A round fits the residuals, which are zero in a gap and
clipped under Huber's loss. The data have a mean square of 1.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float

from jaxnet.core.arrays import divide, matmul, root
from jaxnet.core.derivatives import frozen
from jaxnet.nca.algebra.wiring import Activities, Expression, Gram, Weights, Wiring, jitter

Scalar = Float[Array, ""]

# At the priors' full strength, an overestimate of the noise can keep itself up on small networks.
_PRIOR_STRENGTH = 0.5
_LEAST_SIGNAL = 0.3  # share of the data's variance
_LEAST_WEIGHT = 0.3  # where the weights of a silent regulator settle, rather than dying out
# Huber's usual threshold, and the variance of a standard normal that is clipped there.
_HUBER, _CLIPPED_VARIANCE = 1.345, 0.7102


class Settings(eqx.Module):
    """See `fit`."""

    ridge: Any
    tolerance: Any
    max_steps: Any
    robust: bool = eqx.field(static=True)
    fixed: bool = eqx.field(static=True)


class WeightPrior(NamedTuple):
    """An edge costs (weight - centre)^2 times `penalty`."""

    centre: Weights
    precision: Weights
    pull: Weights
    signs: Weights  # that the weights must keep; 0 for either

    def penalty(self, noise: Scalar) -> Weights:
        return _PRIOR_STRENGTH * self.precision * noise + self.pull


class State(NamedTuple):
    """The priors keep the weights of the order of 1."""

    weights: Weights
    activities: Activities
    noise: Scalar  # the variance of a measurement
    power: Scalar  # the variance of an activity
    used: Scalar  # how many activities per sample are fitted, in effect

    def ridge(self, settings: Settings) -> Scalar:
        if settings.ridge is None:
            return _PRIOR_STRENGTH * divide(self.noise, self.power)
        return settings.ridge


def begin(wiring: Wiring, data: Expression, weights: Weights) -> State:
    """The least-squares activities for these weights. `data` has no gaps."""
    weights = wiring.normalized(weights)
    slope = wiring.collect(weights, data)
    activities, _, used = solve_activities(wiring, weights, slope, 0.0)
    freedom = jnp.maximum((len(data) - used) * data.shape[1] - wiring.present.sum(), data.size / 2)
    noise = (jnp.sum(data**2) - jnp.sum(activities * slope)) / freedom.astype(data.dtype)
    noise = jnp.maximum(noise, jnp.finfo(data.dtype).eps)
    return State(weights, activities, noise, jnp.ones_like(used), used)


def one_round(
    wiring: Wiring,
    data: Expression,
    counts: Array,
    old: State,
    prior: WeightPrior,
    settings: Settings,
    resting: bool = False,
) -> tuple[State, Weights | Activities]:
    """Also the way downhill from `old`: in the weights, or in the activities if those are fixed.

    `counts` holds how often each gene was measured. A `resting` round is one to differentiate, and
    takes the scales as settled, since the alternation does not wait for them.
    """
    samples, load = data.shape[1], matmul(wiring.degrees(), counts)
    old = old._replace(power=jnp.maximum(1 - old.noise, _LEAST_SIGNAL) * divide(counts.sum(), load))
    ridge, penalty = old.ridge(settings), prior.penalty(old.noise)

    residuals = residuals_of(wiring, data, old, settings.robust)
    slope = wiring.collect(old.weights, residuals) - ridge * old.activities
    change, covariance, used = solve_activities(wiring, old.weights, slope, ridge)
    activities = old.activities + change

    left = jnp.sum(residuals**2) - jnp.sum(change * (slope + ridge * (activities + old.activities)))
    noise = _next_noise(wiring, counts, left, old._replace(used=used), penalty, settings)
    new = old._replace(activities=activities, noise=noise, used=used)
    if settings.fixed:
        return new, slope

    doubt = samples * ridge * old.power * covariance
    gram = matmul(activities, activities.T) + doubt
    outward = jnp.minimum(penalty, _PRIOR_STRENGTH * old.noise) * wiring.normalized(old.weights)
    force = penalty * prior.centre + _LEAST_WEIGHT * outward
    # The residuals are those of the old activities, so take off what the change explains.
    explained = wiring.times(wiring.blocks(matmul(activities, change.T) + doubt), old.weights)
    downhill = wiring.correlate(residuals, activities) - explained + force - penalty * old.weights
    weights = _solve_weights(wiring, old.weights, downhill, gram, penalty, prior.signs)

    # Only the priors care how weights and activity share their scale, and alternation would take
    # long to find out. So it gets a Newton step of its own, in the logarithm.
    of_activity, of_weights = ridge * jnp.diag(gram), wiring.per_regulator(penalty * weights**2)
    growth = of_activity - samples * ridge * old.power
    growth += wiring.per_regulator(force * weights) - of_weights
    stiffness = 2 * (of_activity + of_weights)
    if resting:  # the step's slope alone, unless the priors are lost in rounding
        step = divide(growth, stiffness * (old.noise > jitter(gram.dtype)))
        scales = jnp.exp(step - frozen(step))
    else:
        scales = jnp.exp(jnp.clip(divide(growth, stiffness), -0.5, 0.5))
    weights, activities = scales[wiring.columns] * weights, activities / scales[:, None]
    return new._replace(weights=weights, activities=activities), downhill


def residuals_of(wiring: Wiring, data: Expression, state: State, robust: bool) -> Expression:
    residuals = wiring.mix(-state.weights, state.activities, onto=data)
    residuals = jnp.where(jnp.isnan(data), 0, residuals)
    limit = _HUBER * root(state.noise)
    return jnp.clip(residuals, -limit, limit) if robust else residuals


def solve_activities(
    wiring: Wiring, weights: Weights, slope: Activities, ridge: Any
) -> tuple[Activities, Gram, Scalar]:
    """The best change, the covariance per unit of noise, and how many are fitted in effect.

    Solving for the change lets a faint damping settle what the data leave open, without bias.
    """
    gram = wiring.gram(weights)
    diagonal = ridge + jitter(gram.dtype) * jnp.maximum(jnp.diag(gram), 1)
    factor = cho_factor(gram + jnp.diag(diagonal), lower=True)
    covariance = cho_solve(factor, jnp.eye(len(gram), dtype=gram.dtype))
    return cho_solve(factor, slope), covariance, jnp.sum(1 - diagonal * jnp.diag(covariance))


def weights_used(wiring: Wiring, counts: Array, power: Scalar, penalty: Weights) -> Array:
    """How many weights each gene fits in effect, given its count of measurements."""
    degrees = wiring.degrees()
    evidence = (power * jnp.maximum(counts, degrees))[wiring.rows]
    shares = wiring.per_gene(wiring.present * divide(evidence, evidence + penalty))
    return shares * jnp.minimum(divide(counts, degrees), 1)


def _next_noise(
    wiring: Wiring,
    counts: Array,
    squares: Scalar,
    state: State,
    penalty: Weights,
    settings: Settings,
) -> Scalar:
    """The residuals' sum of squares over their degrees of freedom."""
    genes, degrees = jnp.sum(counts > 0, dtype=counts.dtype), wiring.degrees()
    spent = 0 if settings.fixed else weights_used(wiring, counts, state.power, penalty)
    freedom = jnp.sum(counts - spent) * (1 - divide(state.used, genes))
    # The freedom that the priors lend grows with the noise, which would make the estimate swing
    # back and forth for ever. So that share votes for the old value.
    firm = jnp.maximum(counts - (0 if settings.fixed else degrees), 0).sum()
    firm *= jnp.maximum(1 - wiring.shape[1] / genes, 0)
    lent = jnp.maximum(freedom - firm, 0)
    squares /= _CLIPPED_VARIANCE if settings.robust else 1
    return jnp.clip((squares + lent * state.noise) / (jnp.maximum(freedom, 1) + lent), 0, 1)


def _solve_weights(
    wiring: Wiring, old: Weights, downhill: Weights, gram: Gram, penalty: Weights, signs: Weights
) -> Weights:
    """Projected Newton: a weight at zero stays there while the data push it past."""
    penalty += jitter(gram.dtype) * (jnp.diag(gram)[wiring.columns] + jitter(gram.dtype))
    held = (signs * old <= 0) & (signs * downhill < 0)
    weights = old + wiring.solver(wiring.blocks(gram), penalty, wiring.present & ~held)(downhill)
    return jnp.where(signs * weights < 0, 0, weights)
