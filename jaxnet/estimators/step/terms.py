"""The laws by which a source may act: a straight line, or one of a few switches."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.dictionary import Dictionary
from jaxnet.core.terms import Hill, Term
from jaxnet.estimators.observations import Observations

# A switch's Hill coefficient, and its half-saturation constant in means and peaks of the source.
_SWITCHES = np.array([(2, 0.5, 0), (2, 0, 0.25), (2, 0, 0.9), (4, 0.5, 0), (4, 1, 0), (4, 2, 0)])
LAWS = 1 + len(_SWITCHES)
# In its own equation, a species may also saturate gently, with its peak as the constant.
OWN_LAW = Hill(1, represses=False)
_SATURATIONS = np.vstack([_SWITCHES, (OWN_LAW.exponent, 0, 1)])


def halves(observed: Observations) -> Float[Array, "switches+1 species"]:
    sizes, sampled = jnp.abs(observed.values), observed.sampled[..., None]
    mean, peak = sizes.mean((0, 1), where=sampled), sizes.max((0, 1), where=sampled, initial=0)
    in_means, in_peaks = jnp.asarray(_SATURATIONS[:, 1:].T[..., None], sizes.dtype)
    return in_means * mean[None] + in_peaks * peak[None]


def dictionary(names: tuple[str, ...], halves: Float[Array, "switches+1 species"]) -> Dictionary:
    """Law l of species j is term l * species + j. The own laws and the constant come last."""
    switches = [Term.saturation(name, 1.0, int(n)) for n in _SATURATIONS[:, 0] for name in names]
    return Dictionary([*map(Term.product, names), *switches, Term()], names, halves.ravel())


def offered(observed: Observations) -> Bool[Array, "laws species"]:
    """Only concentrations saturate, and two levels cannot tell a switch from a line."""
    values, sampled = observed.values, observed.sampled[..., None]
    low = values.min(axis=(0, 1), keepdims=True, where=sampled, initial=jnp.inf)
    high = values.max(axis=(0, 1), keepdims=True, where=sampled, initial=-jnp.inf)
    graded = jnp.any((low < values) & (values < high) & sampled, axis=(0, 1))
    return ((jnp.arange(LAWS) == 0)[:, None] | (graded & ~observed.signed)[None]) & ~observed.flat[
        None
    ]
