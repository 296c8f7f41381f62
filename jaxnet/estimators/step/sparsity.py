"""The prior odds of each column, learned from what the other targets have chosen.

A source that drives some targets is likelier to drive one more, to the degree that the network
proves to have hubs. So is a law, or a push with the same end.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betaln
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxnet.core.arrays import divide
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.step import terms
from jaxnet.estimators.step.design import Design

# A source's share of the targets has a beta prior. These are its first parameter, which is small
# where there are hubs, and the mean number of drivers that it implies.
_EVENNESS = np.geomspace(0.1, 10, 9)[:, None]
_DRIVERS = np.geomspace(0.25, 8, 11)[None]
_USUAL_DRIVERS, _LOG_SPREAD = 2.0, 0.4
_CERTAIN = 30.0  # log odds


class Sparsity(NamedTuple):
    weights: Float[Array, "target source"]  # the logarithms of the user's, or -inf if impossible
    offered: Bool[Array, "laws species"]
    fitted: Bool[Array, "target"]
    pushes: tuple[int, int]  # windows and runs
    known: bool  # whether the user named the window

    @classmethod
    def of(cls, observed: Observations, design: Design) -> "Sparsity":
        offered, fitted = terms.offered(observed), jnp.any(design.steps.length > 0, axis=1)
        possible = fitted[:, None] & offered[0][None] & ~jnp.eye(len(fitted), dtype=bool)
        weights = jnp.where(possible, 0 if observed.prior is None else observed.prior, -jnp.inf)
        windows, runs, _ = design.pushes.shares.shape
        known = observed.pushed is not None
        return cls(weights.astype(observed.values.dtype), offered, fitted, (windows, runs), known)

    def log_odds(self, slots: Array, links: Array, key: PRNGKeyArray) -> Array:
        """(targets, columns), given the choices in `slots` and the `links` that they make."""
        laws, (windows, runs), dtype = self.offered.size, self.pushes, self.weights.dtype
        uses = jnp.zeros(laws + windows * runs + 1, dtype).at[slots].add(1)
        shares = (uses[:laws].reshape(self.offered.shape).sum(1, keepdims=True) + 2) * self.offered
        of_laws = jnp.log(divide(shares, shares.sum(axis=0, keepdims=True)))
        of_links = of_laws[None] + _source_odds(links, self.weights, key)[:, None]

        # A window that the user names starts at a third, and any other at next to none.
        hits, misses = (3, 6) if self.known else (0.05, 10)
        pushed, trials = uses[laws:-1].reshape(windows, runs).sum(axis=1), self.fitted.sum() * runs
        of_pushes = jnp.repeat(jnp.log((pushed + hits) / (trials - pushed + misses)), runs)
        of_rest = jnp.where(self.fitted[:, None], jnp.pad(of_pushes, (0, 1))[None], -jnp.inf)
        return jnp.concatenate([of_links.reshape(len(slots), laws), of_rest], axis=1)


def _source_odds(links: Bool[Array, "target source"], weights: Array, key: PRNGKeyArray) -> Array:
    """Log odds, given the other links."""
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
