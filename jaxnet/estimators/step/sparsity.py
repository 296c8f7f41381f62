"""The prior odds of each column, learned from what the other targets have chosen.

A source that drives some targets is likelier to drive one more, to the degree that the network
proves to have hubs. So is a law, or a push with the same end.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betaln
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxnet.core.arrays import divide

# A source's share of the targets has a beta prior. These are its first parameter, which is small
# where there are hubs, and the mean number of drivers that it implies.
_EVENNESS = np.geomspace(0.1, 10, 9)[:, None]
_DRIVERS = np.geomspace(0.25, 8, 11)[None]
_USUAL_DRIVERS, _LOG_SPREAD = 2.0, 0.4
_CERTAIN = 30.0  # log odds


def source_odds(
    links: Bool[Array, "target source"], weights: Float[Array, "target source"], key: PRNGKeyArray
) -> Float[Array, "target source"]:
    """Log odds, given the other links and the logarithms of the user's `weights`."""
    dtype, open_ = weights.dtype, jnp.isfinite(weights)
    trials, hits = (part.astype(dtype) for part in (open_, links & open_))
    tried, hit = trials.sum(axis=0), hits.sum(axis=0)
    evenness, drivers = (jnp.asarray(a, dtype) for a in np.broadcast_arrays(_EVENNESS, _DRIVERS))
    choices = divide(trials.sum(), jnp.sum(open_.any(axis=1), dtype=dtype))
    a, b = evenness.ravel()[:, None], (evenness * (choices + 1) / drivers).ravel()[:, None]
    fits = (betaln(a + hit[None], b + (tried - hit)[None]) - betaln(a, b)).sum(axis=1)
    fits -= (jnp.log(drivers.ravel() / _USUAL_DRIVERS) / _LOG_SPREAD) ** 2 / 2
    drawn = jnp.argmax(fits + jax.random.gumbel(key, fits.shape, jnp.float32).astype(dtype))
    others, misses = hit[None] - hits, (tried - hit)[None] - (trials - hits)
    odds = jnp.log((a[drawn, 0] + others) / (b[drawn, 0] + misses)) + weights
    return jnp.minimum(odds, _CERTAIN)


def law_shares(uses: Float[Array, "laws"], offered: Bool[Array, "laws species"]) -> Array:
    """The log probability of each law, given that its source is chosen."""
    weights = (uses[:, None] + 2) * offered
    return jnp.log(divide(weights, weights.sum(axis=0, keepdims=True)))


def push_odds(uses: Float[Array, "windows"], trials: Array, known: bool) -> Float[Array, "windows"]:
    """Log odds. A window that the user names starts at a third, and any other at next to none."""
    hits, misses = (3, 6) if known else (0.05, 10)
    return jnp.log((uses + hits) / (trials - uses + misses))
