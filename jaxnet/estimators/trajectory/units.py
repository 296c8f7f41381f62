"""What one molecule amounts to in each species' measurements.

A reaction ties its species' changes together only in moles, and the data may be in any units, a
different one for each species. So the fit estimates them, and looks at the given ones last.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import divide, matmul
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.trajectory.model import Model, Units

_UNKNOWN, _KNOWN = 2.0, 2.0**-20  # spreads of the prior
_STRAY = 0.4  # in the logarithm: well on the way to a factor of two


def guess(observed: Observations) -> Units:
    """As many molecules of each species at the start, or at its peak if it starts near zero."""
    start = observed.values[0].mean(axis=0)
    value = jnp.log(jnp.where(start > 0.1, start, 1))
    return Units(value, value, jnp.full_like(value, _UNKNOWN))


def given(observed: Observations) -> Units:
    value = -jnp.log(observed.frame.scale)
    return Units(value - value.mean(), value - value.mean(), jnp.full_like(value, _KNOWN))


def strayed(units: Units) -> Bool[Array, ""]:
    """Whether some are far from the guess, as they are where they stand in for a reaction."""
    return jnp.abs(units.value - guessed_again(units).value).max() > _STRAY


def guessed_again(units: Units) -> Units:
    return units._replace(value=units.expected + jnp.median(units.value - units.expected))


def from_free_terms(model: Model) -> Units:
    """Units in which a term is as large in one equation as in another, as a reaction's would be.

    A later search can then join those free terms. A species that reacts already keeps its unit.
    """
    coefficients, units = model.coefficients[model.chosen.term], model.units
    present = (coefficients != 0) & (model.slots > 0)[:, None]
    logs = jnp.log(jnp.where(present, jnp.abs(coefficients), 1))

    fixed = model.reacting.any(axis=0) | (units.spread == _KNOWN)
    anchor = jnp.where(fixed, 1e4, 1e-2).astype(logs.dtype)
    logs -= units.value[None]

    def refine(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        """One round of least absolute deviations, by reweighted least squares."""
        weights = state[1]
        shares = divide(weights, weights.sum(axis=1, keepdims=True))
        system = jnp.diag(weights.sum(axis=0) + anchor) - matmul(shares.T, weights)
        centred = logs - (shares * logs).sum(axis=1, keepdims=True)
        shift = jnp.linalg.solve(system, (weights * centred).sum(axis=0))
        misfit = centred - shift[None] + matmul(shares, shift)[:, None]
        return shift, present / (0.1 + jnp.abs(misfit))

    shift = jax.lax.fori_loop(0, 20, refine, (0 * anchor, present.astype(logs.dtype)))[0]
    return units._replace(value=units.value + jnp.where(fixed, 0, shift))


def references(model: Model, scale: Float[Array, "species"]) -> Array:
    """For each species, the one of median unit among all that reactions tie it to."""
    moved = model.reacting.astype(scale.dtype)
    tied = (matmul(moved.T, moved) > 0) | jnp.eye(model.species, dtype=bool)
    tied = jax.lax.fori_loop(0, model.species.bit_length(), lambda _, t: jnp.matmul(t, t), tied)
    amounts = model.units.value + jnp.log(scale)
    distances = matmul(tied.astype(scale.dtype), jnp.abs(amounts[:, None] - amounts[None]))
    return jnp.argmin(jnp.where(tied, distances, jnp.inf), axis=1)


def settled(model: Model, scale: Array, covariance: Float[Array, "parameters parameters"]) -> Units:
    """Take the given units as molar ones wherever the estimates allow it."""
    reference, units = references(model, scale), model.units
    molar = (units.value + jnp.log(scale))[reference] - jnp.log(scale)
    of_units = slice(len(model.slots), len(model.slots) + model.species)
    covariance = covariance[of_units, of_units]
    variance = jnp.diag(covariance)
    variance += variance[reference] - 2 * covariance[jnp.arange(model.species), reference]
    agrees = jnp.abs(units.value - molar) < 4 * jnp.sqrt(jnp.abs(variance)) + 0.02
    value = jnp.where(agrees, molar, units.value)
    return Units(value, value, jnp.where(agrees, _KNOWN, units.spread))
