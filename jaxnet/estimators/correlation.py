"""The paper's baseline: correlate each species' changes with each term's integral."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxnet.core.arrays import divide, norm, require_positive, transposed_matmul
from jaxnet.core.status import Status
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.fit import Fit
from jaxnet.estimators.integral_method import IntegralMethod, link_scores
from jaxnet.estimators.prior import LogWeights


class Correlation(IntegralMethod):
    """Rank links by correlation, as the paper's baseline does.

    A link scores the largest absolute correlation among the terms that read its source.

    Attributes:
        cutoff: Links above it are called. The paper finds that no cutoff separates them well.
    """

    cutoff: float = eqx.field(default=0.5, kw_only=True)

    def __check_init__(self) -> None:
        require_positive(self.cutoff, "cutoff", or_zero=True)

    def fit(self, data: Trajectories, key: PRNGKeyArray, prior: LogWeights | None) -> Fit:
        design = self.design(data, prior)

        def correlate(changes: Array, live: Array, favour: Array) -> Array:
            def standardised(columns: Array) -> Array:
                mean = columns.mean(0, keepdims=True, where=live[:, None])
                centred = jnp.where(live[:, None], columns - mean, 0)
                return divide(centred, norm(centred, axis=0)[None])

            products = transposed_matmul(standardised(design.integrals), standardised(changes))
            return products * favour[:, None]

        correlations = design.by_target(correlate).T
        scores = link_scores(design.dictionary, jnp.abs(correlations))
        finite = jnp.isfinite(correlations).all(axis=1)
        return Fit(
            method=type(self).__name__,
            scores=scores,
            links=scores > jnp.asarray(self.cutoff, scores.dtype),
            status=jnp.where(finite, Status.OK, Status.NOT_FINITE).astype(jnp.int32),
            dictionary=design.dictionary,
            findings=design.findings,
        )
