"""Step D: choose K, so that a link is called where a coefficient exceeds K x sigma.

As K rises, the count of links drops at each distinct score: a jump. False links make the jumps
dense at small K, and both rules look for the place where they thin out.
"""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import as_floats, divide, require_positive
from jaxnet.core.errors import require, require_count, require_flags

_LARGEST_K = 3.5  # the end of the paper's scan; the few scores beyond it would swamp any mean
_SMALL_NETWORK_K = 0.4  # what the paper's rule E finds at 15 to 20% noise


class Threshold(eqx.Module):
    @abc.abstractmethod
    def __call__(self, scores: Float[Array, "target source"]) -> Float[Array, "target"]:
        """K for each target. The links are `scores > K[:, None]`."""


class FixedK(Threshold):
    """A given threshold K for `AugmentedBP`: one for all targets, or one each."""

    k: Any

    def __check_init__(self) -> None:
        require_positive(self.k, "k", or_zero=True)

    def __call__(self, scores: Array) -> Array:
        k = as_floats(self.k, "k").astype(scores.dtype)
        require(k.shape in ((), scores.shape[:1]), f"Give one k or {len(scores)}, not {k.shape}.")
        return jnp.broadcast_to(k, len(scores))


class _JumpRule(Threshold):
    window: int = eqx.field(default=20, static=True)
    per_node: bool = eqx.field(default=False, static=True)

    def __check_init__(self) -> None:
        require_count(self.window, "window")
        require_flags(self)

    @abc.abstractmethod
    def _change_point(self, widths: Float[Array, "gaps"], count: Int[Array, ""]) -> Array:
        """How many of the first `count` gaps between jumps come before the change."""

    def __call__(self, scores: Array) -> Array:
        shared = self._k(scores.ravel(), jnp.asarray(_SMALL_NETWORK_K, scores.dtype))
        if self.per_node:
            return jax.vmap(self._k, (0, None))(scores, shared)
        return jnp.full(len(scores), shared)

    def _k(self, scores: Array, otherwise: Array) -> Array:
        if len(scores) <= 2 * self.window:
            return otherwise
        in_scan = jnp.where((scores > 0) & (scores < _LARGEST_K), scores, jnp.inf)
        jumps = jnp.unique(in_scan, size=len(scores), fill_value=jnp.inf)
        real = jumps[1:] < jnp.inf
        change = self._change_point(jnp.where(real, jnp.diff(jumps), 0), real.sum())
        return jnp.where(real.sum() >= 2 * self.window, jumps[change], otherwise)


class RuleE(_JumpRule):
    """The paper's rule for the threshold of `AugmentedBP`.

    It takes the jump with the least ratio of mean gap before it to mean gap after.

    Attributes:
        window: The paper's I, the gaps in each mean. With fewer than 2I gaps, K is 0.4.
        per_node: Apply the rule to each target alone, where it has 2I gaps of its own.
    """

    def _change_point(self, widths: Array, count: Array) -> Array:
        (before, left), (after, right) = _sides(widths, count, self.window)
        whole = (left == self.window) & (right == self.window)
        return jnp.argmin(jnp.where(whole, divide(before, after), jnp.inf))


class WaveletMaxima(_JumpRule):
    """The default threshold of `AugmentedBP`, by Haar wavelets on the logarithm of the gaps.

    The paper proposes this variant. It takes the largest maximum at the coarsest scale, where
    chance clusters of jumps average out, and follows it through finer scales to place it. `window`
    and `per_node` say, as for `RuleE`, how many gaps it needs and where it takes them from.
    """

    def _change_point(self, widths: Array, count: Array) -> Array:
        # The offset keeps two near-equal scores from counting as a huge change.
        signal = jnp.log(widths + 0.1 * widths.sum() / count.astype(widths.dtype))
        places = jnp.arange(len(widths) + 1)
        change, reach = count // 2, count
        for share in (2, 4, 8):
            scale = jnp.maximum(count // share, 1)
            (before, left), (after, right) = _sides(signal, count, scale)
            # Near the ends the wavelet is cut short; this keeps its norm the same.
            response = (after - before) * jnp.sqrt(divide(left * right, left + right))
            near = (jnp.abs(places - change) <= reach) & (left > 0) & (right > 0)
            change, reach = jnp.argmax(jnp.where(near, response, -jnp.inf)), scale // 4
        return change


def _sides(signal: Array, count: Array, window: Any) -> list[tuple[Array, Array]]:
    """For each place, the mean and number of up to `window` entries before it, and after it."""
    sums, places = jnp.cumulative_sum(signal, include_initial=True), jnp.arange(len(signal) + 1)
    start, middle, end = (jnp.clip(places + shift, 0, count) for shift in (-window, 0, window))
    return [
        (divide(sums[b] - sums[a], size := (b - a).astype(signal.dtype)), size)
        for a, b in ((start, middle), (middle, end))
    ]
