"""What is known of the links before the data is seen."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnet.core.arrays import as_floats, is_traced
from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.names import places_of, require_order
from jaxnet.core.trajectories import Trajectories

Link = tuple[str, str]
# The logarithm of each link's weight: -inf if it is forbidden, and inf if it is required.
LogWeights = Float[Array, "target source"]


@dataclass(frozen=True, kw_only=True)
class Prior:
    """What is known of the links beforehand. Links are named (source, target).

    Attributes:
        required: Links that are called whatever the data says.
        forbidden: Links that no fit may use.
        weights: Factors on links' prior odds: 10 for a likely link, 0.1 for a doubtful one.
        regulators: If given, only these species and the inputs may drive others.
    """

    required: Collection[Link] = ()
    forbidden: Collection[Link] = ()
    weights: Mapping[Link, float] = field(default_factory=dict)
    regulators: Collection[str] | None = None

    def __post_init__(self) -> None:
        require(
            isinstance(self.weights, Mapping)
            and all(isinstance(weight, Real) for weight in self.weights.values()),
            "weights must map links to numbers, like {('A', 'B'): 10}.",
        )
        for what in ["required", "forbidden"] + ["regulators"] * (self.regulators is not None):
            given = getattr(self, what)
            if isinstance(given, str) or not isinstance(given, Iterable):
                raise InputError(f"{what} must be a list, not {given!r}.")
            object.__setattr__(self, what, tuple(given))  # an iterator would serve only once

    def matrix(self, data: Trajectories) -> Float[np.ndarray, "target source"]:
        """Each link's weight: 1 if nothing is known, 0 if forbidden, inf if required."""
        names, own = data.names, np.eye(len(data.names), dtype=bool)
        weights = np.ones(own.shape)
        if self.regulators is not None:
            allowed = data.is_input
            allowed[places_of(self.regulators, names, "regulators")] = True
            weights[~allowed & ~own] = 0
        for what, links, values in (
            ("weights", self.weights, list(self.weights.values())),
            ("forbidden", self.forbidden, 0),
            ("required", self.required, np.inf),
        ):
            pairs = all(np.shape(link) == (2,) for link in links)
            require(pairs, f"{what} must list (source, target) pairs, like [('A', 'B')].")
            source, target = (places_of([link[i] for link in links], names, what) for i in (0, 1))
            ruled_out = (weights[target, source] == 0) & np.isposinf(values)
            ruled_out |= np.isposinf(weights[target, source]) & np.equal(values, 0)
            clashes = [f"{a} -> {b}" for (a, b), bad in zip(links, ruled_out, strict=True) if bad]
            require(
                not clashes,
                f"Required, but also forbidden or not from a regulator: {shortlist(clashes)}.",
            )
            weights[target, source] *= values
        return weights


def log_weights(prior: Any, data: Trajectories) -> LogWeights | None:
    """From a `Prior` or a matrix of weights."""
    if prior is None:
        return None
    given = not isinstance(prior, Prior)
    require_order(prior, data.names, "prior")
    weights = as_floats(prior if given else prior.matrix(data), "prior")
    shape = (len(data.names),) * 2
    require(weights.shape == shape, f"prior must be a Prior, or a matrix of shape {shape}.")
    if not is_traced(weights):
        require(np.all(np.asarray(weights) >= 0), "The prior's weights must be 0 or more.")
        require(
            not given or np.diag(weights).any(),
            "The prior's diagonal is 0, which would forbid every species' own decay. Set it to 1.",
        )
        driven = np.isinf(np.asarray(weights))[data.is_input]
        require(not driven.any(), "A link into an input is required, but nothing drives an input.")
    logs = jnp.where(weights == 0, -jnp.inf, jnp.log(jnp.where(weights == 0, 1, weights)))
    return logs.astype(data.values.dtype)
