"""How far to trust the pattern's signs and weights, and how far the data's own.

The likelihood alone trusts free weights too much. Real genes also share causes that the pattern
lacks, such as a stress response. An activity can take on the shape of such a cause, and its weights
then move by as much as the genes respond to it, however many samples there are. So the variance
that genes still share in their residuals counts as an error of the free weights, beside the noise.
Only the disagreement with the pattern that exceeds both is held against the pattern.
"""

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxnet.core.arrays import divide, matmul
from jaxnet.nca import alternation
from jaxnet.nca.alternation import Prior, Scalar, Settings, State
from jaxnet.nca.wiring import Expression, Weights, Wiring

_MOST_PULL = 1e3  # times that of the data
_SAMPLES_EXAMINED = 1000


@jax.jit
def vague_prior(wiring: Wiring, precision: float) -> Prior:
    zeros = jnp.zeros_like(wiring.values)
    return Prior(zeros, zeros + precision, zeros, zeros)


@jax.jit
def pattern_weights(wiring: Wiring) -> Weights:
    """On the scale that `State` holds."""
    return divide(wiring.values, wiring.strength(wiring.values, wiring.values != 0)[wiring.columns])


@eqx.filter_jit
def chosen_prior(wiring: Wiring, data: Expression, free: State, settings: Settings) -> Prior:
    """By an analysis of variance between the `free` fit and one with the pattern's weights."""
    genes, samples = data.shape
    known, counts = wiring.values != 0, jnp.sum(~jnp.isnan(data), 1, dtype=data.dtype)
    residuals = alternation.residuals_of(wiring, data, free, settings.robust)
    given = jnp.where(known, pattern_weights(wiring), free.weights)
    ridge = alternation.ridge_of(free, settings)
    misfit = residuals + wiring.mix(free.weights - given, free.activities)
    change = alternation.activity_step(wiring, misfit, given, free.activities, ridge)[0]
    misfit = jnp.where(jnp.isnan(data), 0, misfit - wiring.mix(given, change))
    gain = jnp.sum(misfit**2) - jnp.sum(residuals**2)

    spent = alternation.weights_used(wiring, counts, free, jnp.full_like(given, free.noise))
    # Weights and activity can also bend to the noise together, as the top singular value of a
    # block of noise shows: (sqrt(targets) + sqrt(samples))^2, not their sum.
    together = 2 * jnp.sqrt(wiring.per_regulator(known * counts[wiring.rows])).sum()
    by_chance = free.noise * (spent.sum() * divide(known.sum(), wiring.present.sum()) + together)
    exposure = jnp.sum(known * counts[wiring.rows]) * (1 - free.used / genes)
    shared = free.noise * _shared_variance(residuals[:, :: -(-samples // _SAMPLES_EXAMINED)])
    spread = divide(divide(gain - by_chance, exposure) - shared, free.power)
    error = divide(free.noise / samples + shared, free.power)
    spread = jnp.clip(spread, error / _MOST_PULL + jnp.finfo(data.dtype).eps ** 2, 1).astype(
        data.dtype
    )
    centre, precision = (
        jnp.sqrt(1 - spread) * pattern_weights(wiring),
        jnp.where(known, 1 / spread, 1),
    )
    return Prior(centre, precision, precision * samples * shared, jnp.zeros_like(given))


def given_prior(wiring: Wiring, free: State, shrinkage: float) -> Prior:
    """One that draws a weight this share of the way from the data's value to the pattern's."""
    pull = _evidence(free) * shrinkage / (1 - shrinkage)
    zeros = jnp.zeros_like(wiring.values)
    return Prior(pattern_weights(wiring), zeros, (wiring.values != 0) * pull, zeros)


def shrinkage_of(state: State, prior: Prior) -> Scalar:
    """The inverse of `given_prior`."""
    pull = jnp.max(alternation.penalty_of(state, prior), where=prior.centre != 0, initial=0)
    return divide(pull, pull + _evidence(state))


def _evidence(state: State) -> Scalar:
    """How hard the data pull on a typical weight."""
    return state.activities.shape[1] * state.power


def _shared_variance(residuals: Expression) -> Scalar:
    """The share that lies beyond the largest singular value of independent noise."""
    scaled = divide(residuals, jnp.linalg.norm(residuals, axis=1, keepdims=True))
    genes, samples = jnp.sum(scaled**2), scaled.shape[1]
    scaled = scaled if len(scaled) > samples else scaled.T
    excess = jnp.linalg.eigvalsh(matmul(scaled.T, scaled)) - (1 + jnp.sqrt(genes / samples)) ** 2
    return divide(jnp.maximum(excess, 0).sum(), genes)
