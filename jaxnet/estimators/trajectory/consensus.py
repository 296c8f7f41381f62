"""Several searches of thin data, weighed together.

With fewer runs than species, a search can end confidently at any of many networks. How often
independent searches agree then says more than any one of them.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnet.core.arrays import einsum, in_turn, map_items
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.trajectory import schedule
from jaxnet.estimators.trajectory.linearisation import Estimate
from jaxnet.estimators.trajectory.response import responsive

_MOST_SEARCHES = 8
_DOUBT, _MANY = 0.3, 8


def search(
    observed: Observations, first: Estimate, key: PRNGKeyArray
) -> tuple[schedule.Progress, Float[Array, "target source"]]:
    """The best search's end, and -log P(no link) over all of them."""
    _, runs, species = observed.values.shape
    held = jax.lax.stop_gradient((observed, first))
    if not observed.thin:
        end = responsive(observed, in_turn(schedule.run)(*held, key))
        return end, end.report.evidence.links

    keys = jax.random.split(key, min(math.ceil(3 * species / runs), _MOST_SEARCHES))
    ends = jax.vmap(in_turn(schedule.run), (None, None, 0))(*held, keys)
    ends = map_items(partial(responsive, observed), ends)
    deviances = jnp.nan_to_num(ends.lowest, nan=jnp.inf)
    # Tempered, since the searches sample the networks that fit far too sparsely for exact weights.
    weights = jnp.exp((deviances.min() - deviances) / (4 * species))
    found = einsum("c,cij->ij", weights, jnp.nan_to_num(-jnp.expm1(-ends.report.evidence.links)))
    # One more voice stands for the networks that no search found. The fewer runs, the louder,
    # unless there are so few species that the searches can miss little.
    varying = jnp.sum(~observed.flat, dtype=found.dtype)
    unfound = _DOUBT * jnp.maximum((varying / runs - 1) * jnp.minimum(varying / _MANY, 1), 1e-3)
    best = jax.tree.map(lambda leaf: leaf[jnp.argmin(deviances)], ends)
    return best, -jnp.log1p(-found / (weights.sum() + unfound))
