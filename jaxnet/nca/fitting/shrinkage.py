"""How far to trust the pattern's signs and weights, and how far the data's own.

The likelihood alone trusts free weights too much. Real genes also share causes that the pattern
lacks, such as a stress response. An activity can take on the shape of such a cause, and its weights
then move by as much as the genes respond to it, however many samples there are. So the variance
that genes still share in their residuals counts as an error of the free weights, beside the noise.
Only the disagreement with the pattern that exceeds both is held against the pattern.
"""

import jax
import jax.numpy as jnp

from jaxnet.core.arrays import divide, matmul, root
from jaxnet.nca.algebra.wiring import Activities, Expression, Weights, Wiring, jitter
from jaxnet.nca.fitting.rounds import (
    Scalar,
    Settings,
    State,
    WeightPrior,
    residuals_of,
    solve_activities,
    weights_used,
)

_MOST_PULL = 1e3  # times that of the data
_SAMPLES_EXAMINED = 1000


@jax.jit
def vague_prior(wiring: Wiring, settings: Settings) -> WeightPrior:
    """Weights of the order of 1. A ridge of zero switches this prior off too."""
    zeros = jnp.zeros_like(wiring.values)
    return WeightPrior(
        zeros, zeros + (True if settings.ridge is None else settings.ridge > 0), zeros, zeros
    )


@jax.jit
def chosen_prior(wiring: Wiring, data: Expression, free: State, settings: Settings) -> WeightPrior:
    """Centred on the pattern, and as wide as the data are from it. `free` is oriented like it."""
    samples, expected = data.shape[1], wiring.given()
    residuals = residuals_of(wiring, data, free, settings.robust)
    shared = free.noise * _shared_variance(residuals[:, :: -(-samples // _SAMPLES_EXAMINED)])
    shared *= free.noise > jitter(data.dtype) ** 2  # rounding errors are no cause
    spread = divide(_disagreement(wiring, data, residuals, free, shared, settings), free.power)
    error = divide(free.noise / samples + shared, free.power)
    spread = jnp.clip(spread, error / _MOST_PULL + float(jnp.finfo(data.dtype).eps) ** 2, 1)
    precision = jnp.where(expected != 0, 1 / spread, 1)
    pull = precision * samples * shared
    return WeightPrior(root(1 - spread) * expected, precision, pull, jnp.zeros_like(pull))


@jax.jit
def given_prior(wiring: Wiring, free: State, shrinkage: float) -> WeightPrior:
    """One that draws a weight this share of the way from the data's value to the pattern's."""
    pull = _evidence(free) * shrinkage / (1 - shrinkage)
    zeros = jnp.zeros_like(wiring.values)
    return WeightPrior(wiring.given(), zeros, (wiring.values != 0) * pull, zeros)


def shrinkage_of(state: State, prior: WeightPrior) -> Scalar:
    """The inverse of `given_prior`."""
    pull = jnp.max(prior.penalty(state.noise), where=prior.centre != 0, initial=0)
    return divide(pull, pull + _evidence(state))


def _evidence(state: State) -> Scalar:
    """How hard the data pull on a typical weight."""
    return state.activities.shape[1] * state.power


def _disagreement(
    wiring: Wiring,
    data: Expression,
    residuals: Expression,
    free: State,
    shared: Scalar,
    settings: Settings,
) -> Scalar:
    """Per edge and sample, what free weights explain beyond the pattern's, and beyond chance."""
    known, counts = wiring.values != 0, jnp.sum(~jnp.isnan(data), 1, dtype=data.dtype)
    weights, ridge = jnp.where(known, wiring.given(), free.weights), free.ridge(settings)
    misfit = residuals + wiring.mix(free.weights - weights, free.activities)
    slope = wiring.collect(weights, misfit) - ridge * free.activities
    change = solve_activities(wiring, weights, slope, ridge)[0]
    misfit = jnp.where(jnp.isnan(data), 0, wiring.mix(-weights, change, onto=misfit))
    gain = jnp.sum(misfit**2) - jnp.sum(residuals**2)

    spent = weights_used(wiring, counts, free.power, jnp.full_like(weights, free.noise)).sum()
    spent *= jnp.mean(known, dtype=data.dtype, where=wiring.present)
    exposure = wiring.per_regulator(known * counts[wiring.rows])
    # Weights and activity also bend to the noise together, the more the weaker the regulator. For
    # a silent one that is the cross term in (sqrt(targets) + sqrt(samples))^2, the top eigenvalue.
    together = jnp.minimum(2 * jnp.sqrt(exposure), 4 * divide(free.noise, free.power)).sum()
    exposure = exposure.sum() * (1 - free.used / len(data))
    by_gain = divide(gain - free.noise * (spent + together), exposure) - shared

    # With few samples, a free fit absorbs hidden causes and leaves no trace of them. So its gain
    # has to show in the pattern's own fit too, unless it is more than all the noise that is left.
    seen = jnp.sum(known * _alignment(wiring, misfit, free.activities + change))
    return jnp.minimum(
        by_gain, divide(jnp.maximum(seen, gain - free.noise * counts.sum()), exposure)
    )


def _alignment(wiring: Wiring, residuals: Expression, activities: Activities) -> Weights:
    """Per edge, how much more of a gene's residuals its regulator explains than others would."""
    (regulators, samples), sizes = activities.shape, root(jnp.sum(activities**2, 1))
    directions = divide(activities, sizes[:, None])
    own = wiring.correlate(residuals, directions) ** 2
    others = jnp.sum(matmul(residuals, directions.T) ** 2, 1) - wiring.per_gene(own)
    # An arbitrary direction counts as one more, for genes that have every regulator.
    chance = (others + jnp.sum(residuals**2, 1) / samples) / (regulators - wiring.degrees() + 1)
    return own - chance[wiring.rows]


def _shared_variance(residuals: Expression) -> Scalar:
    """The share that lies beyond the largest singular value of independent noise."""
    scaled = divide(residuals, root(jnp.sum(residuals**2, 1, keepdims=True)))
    genes, samples = jnp.sum(scaled**2), scaled.shape[1]
    scaled = scaled if len(scaled) > samples else scaled.T
    excess = jnp.linalg.eigvalsh(matmul(scaled.T, scaled)) - (1 + root(genes / samples)) ** 2
    return divide(jnp.maximum(excess, 0).sum(), genes)
