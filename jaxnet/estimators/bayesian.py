"""What the methods that give probabilities share: how links are called, and their result."""

from itertools import compress
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import require, shortlist
from jaxnet.estimators.fit import Fit
from jaxnet.estimators.method import Method


class BayesianMethod(Method):
    """A method that calls links by their probabilities.

    Attributes:
        false_discovery_rate: The share of the called links that may be expected to be false.
    """

    false_discovery_rate: Any = eqx.field(default=0.1, kw_only=True)

    def __check_init__(self) -> None:
        rate = self.false_discovery_rate
        require(
            is_traced(rate) or 0 < rate < 1,
            f"false_discovery_rate must lie between 0 and 1, not {rate}.",
        )

    def call(self, probabilities: Float[Array, "n n"]) -> Bool[Array, "n n"]:
        return called(probabilities, jnp.asarray(self.false_discovery_rate, probabilities.dtype))


class BayesianFit(Fit):
    """A fit with probabilities and errors.

    Attributes:
        coefficient_errors: Standard errors, given the chosen network.
        noise: The root mean square of what the fit leaves unexplained in each species.
    """

    coefficient_errors: Float[Array, "target terms"] = eqx.field(kw_only=True)
    noise: Float[Array, "species"] = eqx.field(kw_only=True)

    @property
    def notes(self) -> list[str]:
        notes, links = super().notes, np.asarray(self.links)
        bare = ~np.asarray(self.coefficients).any(axis=1) & np.asarray(self.noise > 0)
        if names := list(compress(self.species, bare & ~np.asarray(self.findings.trendless))):
            notes.append(f"These vary, but no equation was found for them: {shortlist(names)}.")
        if np.sum(np.asarray(self.probabilities), where=~links) > links.sum():
            notes.append(
                "The data is too thin to settle the network. More runs, from more varied starts, "
                "would help most."
            )
        return notes


def called(probabilities: Float[Array, "n n"], rate: Array) -> Bool[Array, "n n"]:
    """The most links, each likelier than not, among which at most `rate` are expected to be false.

    Self-links are judged apart, since they are easy and would pay for doubtful other ones.
    """

    def among(pairs: Array) -> Array:
        likely = jnp.where(pairs & (probabilities > 0.5), probabilities, 0).ravel()
        falling = jnp.sort(likely, descending=True)
        false_share = jnp.cumsum(1 - falling) / jnp.arange(1, len(falling) + 1, dtype=rate.dtype)
        first_left_out = jnp.max(falling, where=false_share > rate, initial=0)
        return (likely > first_left_out).reshape(pairs.shape)

    own = jnp.eye(len(probabilities), dtype=bool)
    return jax.vmap(among)(jnp.stack([own, ~own])).any(axis=0)
