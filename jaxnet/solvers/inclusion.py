"""How sure a choice of columns is, from the choices one move away."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import matmul
from jaxnet.solvers.subset import Problem, fit, moves


def log_absence(
    problem: Problem, slots: Int[Array, "slots"], features: Float[Array, "columns features"]
) -> Float[Array, "features"]:
    """The log probability that no chosen column has a feature, given as 0 or 1 for each column.

    A choice has the posterior weight exp(gain / 2). Each chosen column, with its partner, is
    weighed against all that could take its place while the rest stay, and each other column
    against its absence. These are then taken as independent.
    """
    to_nothing, to_column, to_partners, mate = moves(problem, slots, fit(problem, slots))
    paired, with_partner = mate < len(slots) - 1, jnp.maximum(features, features[problem.partner])
    # Two partners are listed twice, once under each.
    gains = [
        to_nothing[..., None],
        to_column,
        to_partners - 2 * jnp.log(2.0).astype(to_column.dtype),
    ]
    logs = jnp.concatenate(gains, axis=-1) / 2
    peak = jnp.maximum(logs.max(axis=(0, 2)), 0)
    peak = jnp.where(paired, jnp.maximum(peak, peak[mate]), peak)
    weights, stay = jnp.exp(logs - peak[None, :, None]), jnp.exp(-peak)

    def weight_without(has: Array, has_with_partner: Array) -> Array:
        lacking = jnp.concatenate([jnp.ones_like(has[:1]), 1 - has, 1 - has_with_partner])
        (one_out, both_out), kept = matmul(weights, lacking), 1 - has[slots]
        one_out *= kept[mate]
        others = jnp.where(paired[:, None], one_out[mate] + both_out, 0)
        return stay[:, None] * kept * kept[mate] + one_out + others

    never = jnp.zeros_like(features[:, :1])
    absent = weight_without(features, with_partner) / weight_without(never, never)
    share = (slots > 0).astype(absent.dtype) / (1 + paired)
    replaced = matmul(share, jnp.log(jnp.clip(absent, 1e-12, 1)))
    added = jax.nn.softplus(logs[0, -1, 1:])
    return replaced - matmul(added, jnp.concatenate([features, with_partner]))
