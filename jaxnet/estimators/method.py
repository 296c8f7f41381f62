"""The interface of a method."""

import abc

import equinox as eqx
from jaxtyping import PRNGKeyArray

from jaxnet.core.errors import require_flags
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.fit import Fit
from jaxnet.estimators.prior import LogWeights


class Method(eqx.Module):
    """The base of the methods that `reconstruct` takes. Its fields are a method's settings."""

    def __check_init__(self) -> None:
        require_flags(self)

    @abc.abstractmethod
    def fit(self, data: Trajectories, key: PRNGKeyArray, prior: LogWeights | None) -> Fit:
        """A pure function of arrays. Users call `reconstruct`, which compiles and checks it."""
