"""Link scores for a loss: smooth in the data and in the settings, also for absent links."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnet.core.arrays import divide, matmul, require_positive, root
from jaxnet.core.derivatives import shielded
from jaxnet.core.errors import require
from jaxnet.core.status import Status, raise_on_failure
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.augmented import AugmentedBP
from jaxnet.estimators.prior import LogWeights, log_weights
from jaxnet.estimators.reconstruct import as_arrays, checked
from jaxnet.solvers.smooth_pursuit import smooth_pursuit


def smooth_scores(
    data: Trajectories,
    method: AugmentedBP | None = None,
    *,
    key: PRNGKeyArray,
    softness: Any = 0.01,
    prior: Any = None,
    throw: bool = True,
) -> Float[Array, "target source"]:
    """`AugmentedBP`'s ranking with its corners rounded, for use in a loss.

    A link's score is the share of its target's coefficients, by their Euclidean norm, that lies
    on terms that read its source. So it lies between 0 and 1. It is 0 only for what the fit
    leaves out, such as a target with no trend.

    Args:
        data: The measurements.
        method: Its settings. The threshold, `sigma` and the solver play no part.
        key: The source of randomness. It gives the same random terms as in `reconstruct`.
        softness: The size below which a coefficient no longer counts by its magnitude, for terms
            and changes of norm 1. More is smoother. Near 0.005 it is closest to basis pursuit.
        prior: As for `reconstruct`, except that a required link is only favoured.
        throw: Whether an eager call raises on failure. Otherwise a failed target scores NaN.
    """
    method = AugmentedBP() if method is None else method
    require(
        isinstance(method, AugmentedBP),
        f"smooth_scores takes an AugmentedBP, not {type(method).__name__}. In a loss on another "
        "method's fit, use its scores, probabilities or coefficients.",
    )
    require_positive(softness, "softness")
    data = checked(data, key)
    scores = _compiled(*as_arrays((method, softness)), data, key, log_weights(prior, data))
    if throw:
        failed = jnp.isnan(scores).any(axis=1)
        raise_on_failure(
            failed * Status.DIVERGED,
            lambda target, _: (
                f"The scores of {data.names[target]} did not converge. Raise the "
                "softness, and check that every term is finite on the data"
            ),
        )
    return scores


def _scores(
    method: AugmentedBP,
    softness: Array,
    data: Trajectories,
    key: PRNGKeyArray,
    prior: LogWeights | None,
) -> Array:
    def solve(z: Array, changes: Array) -> Array:
        return smooth_pursuit(z, changes / softness.astype(z.dtype))[0].T

    value, design = method.pursue(solve, data, key, prior)
    weights = value[1 : 1 + len(design.dictionary)].T
    squares = jnp.nan_to_num(weights) ** 2
    by_source = matmul(squares, design.dictionary.reads.astype(squares.dtype))
    shares = root(divide(by_source, squares.sum(axis=1, keepdims=True)))
    return jnp.where(jnp.isnan(weights[:, :1]), jnp.nan, shares)


_compiled = eqx.filter_jit(shielded(_scores, lambda scores: jnp.isfinite(scores).any()))
