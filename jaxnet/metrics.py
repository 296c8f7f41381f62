"""Scores of a reconstructed network against the true one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import as_floats, divide, is_traced, require_finite
from jaxnet.core.errors import require
from jaxnet.core.names import places_of, require_order


class Ranking(NamedTuple):
    """What `score` needs of a fit, for links that come from elsewhere."""

    scores: Any
    links: Any = None
    species: Sequence[str] = ()


class Curve(NamedTuple):
    """The outcome of calling the links at or above each threshold, from none of them to all.

    `fpr` against `tpr` is the ROC curve, and `tpr` against `precision` the precision-recall
    curve. Its length is fixed, so tied scores repeat a point.
    """

    threshold: Float[Array, "points"]
    tpr: Float[Array, "points"]
    fpr: Float[Array, "points"]
    precision: Float[Array, "points"]


class Scores(NamedTuple):
    """How well a ranking, and the links called from it, match the truth.

    A rate with nothing to count, such as the precision of no calls, is NaN.
    """

    aupr: Float[Array, ""]  # average precision
    auroc: Float[Array, ""]
    chance: Float[Array, ""]  # the share of pairs that are links: a random ranking's precision
    tpr_at_fpr: Float[Array, ""]  # the best TPR within the FPR asked for
    threshold_at_fpr: Float[Array, ""]  # the lowest score called there
    tpr: Float[Array, ""]  # this and the next two judge the links called
    fpr: Float[Array, ""]
    precision: Float[Array, ""]
    curve: Curve

    def __repr__(self) -> str:
        numbers = zip(self._fields[:-1], self, strict=False)
        with np.printoptions(precision=3):
            return f"Scores({', '.join(f'{name}={_show(value)}' for name, value in numbers)})"


def score(
    fit: Any,
    truth: Any,
    *,
    fpr: float = 0.1,
    self_links: bool | None = None,
    skip_targets: Sequence[str] = (),
) -> Scores:
    """Compare a ranking, and the links called from it, with the truth.

    Args:
        fit: A `Fit`, a `Ranking`, or a matrix of scores indexed [target, source].
        truth: Non-zero where there is a link, in the same order.
        fpr: The false positive rate for `tpr_at_fpr`.
        self_links: Whether the diagonal counts. By default it does if the truth has a link there.
        skip_targets: Species whose drivers are left out, as the paper leaves out its hub's.
    """
    fit = fit if hasattr(fit, "scores") else Ranking(fit)
    if len(fit.species):
        require_order(truth, fit.species, "truth")
    scores, truth = as_floats(fit.scores, "scores"), as_floats(truth, "truth")
    require(
        scores.ndim == 2 and scores.shape == scores.shape[::-1] == truth.shape,
        f"scores and truth must be square and alike, not {scores.shape} and {truth.shape}.",
    )
    require_finite(truth, "truth")
    require(is_traced(fpr) or 0 <= fpr <= 1, f"fpr must lie between 0 and 1, not {fpr}.")
    targets = np.ones(len(scores), bool)
    targets[places_of(skip_targets, fit.species, "skip_targets")] = False
    links = None if fit.links is None else jnp.asarray(fit.links, bool)
    return _score(scores, links, truth, targets, self_links, fpr)


@jax.jit
def _score(
    scores: Array, links: Array | None, truth: Array, targets: Array, self_links: Any, fpr: float
) -> Scores:
    truth, diagonal = truth != 0, jnp.eye(len(truth), dtype=bool)
    self_links = jnp.any(truth & diagonal) if self_links is None else self_links
    counted = targets[:, None] & (~diagonal | self_links)
    true, false = (truth & counted).ravel(), (~truth & counted).ravel()
    curve = _curve(scores.ravel(), true, false)
    best = jnp.sum(curve.fpr <= fpr * (1 + 1e-6)) - 1

    def share(part: Array, whole: Array) -> Array:
        return (part & whole).sum(dtype=scores.dtype) / whole.sum(dtype=scores.dtype)

    called = jnp.zeros_like(true) if links is None else (links & counted).ravel()
    result = Scores(
        # Rounding can take a perfect ranking's areas past 1.
        aupr=jnp.minimum(jnp.sum(jnp.diff(curve.tpr) * curve.precision[1:]), 1),
        auroc=jnp.minimum(jnp.trapezoid(curve.tpr, curve.fpr), 1),
        chance=share(true, true | false),
        tpr_at_fpr=curve.tpr[best],
        threshold_at_fpr=curve.threshold[best],
        tpr=share(called, true) * (jnp.nan if links is None else 1),
        fpr=share(called, false) * (jnp.nan if links is None else 1),
        precision=share(true, called),
        curve=curve,
    )
    failed = jnp.any(jnp.isnan(scores) & counted)
    return jax.tree.map(lambda value: jnp.where(failed, jnp.nan, value), result)


def _curve(scores: Array, true: Bool[Array, "pairs"], false: Bool[Array, "pairs"]) -> Curve:
    falling = -jnp.where(true | false, scores, -jnp.inf)
    order = jnp.argsort(falling)
    ends = jnp.pad(jnp.searchsorted(falling[order], falling[order], side="right"), (1, 0))
    hits, alarms = (
        jnp.pad(jnp.cumsum(kind[order]), (1, 0))[ends].astype(scores.dtype)
        for kind in (true, false)
    )
    return Curve(
        threshold=jnp.pad(-falling[order], (1, 0), constant_values=jnp.inf),
        tpr=hits / hits[-1],
        fpr=alarms / alarms[-1],
        precision=1 - divide(alarms, hits + alarms),
    )


def _show(value: Any) -> str:
    return str(value) if is_traced(value) else np.array2string(np.asarray(value))
