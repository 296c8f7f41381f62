"""What `calibrate` returns, and how it reads."""

from collections.abc import Sequence
from itertools import compress

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.sparse.csgraph import connected_components

from jaxnet.calibration.parameters import Parameters
from jaxnet.calibration.weights import Weights
from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import require_single, shortlist
from jaxnet.core.status import Status
from jaxnet.core.trajectories import Trajectories
from jaxnet.kinetics.network import ReactionNetwork

TIE = 4.0  # of deviance: the data does not choose between fits that differ by less


class Calibration(eqx.Module):
    """A fitted model. What is listed by `names` has the rates first, then any fitted constants.

    Attributes:
        log_errors: Standard errors of the logarithms, so relative ones. 0 for what was fixed, and
            infinite for what the data cannot tell however precise it is.
        reach: Half a 95% interval, in standard errors.
        covariance: Of the logarithms. It means nothing where `log_errors` is infinite.
        confounded: Whether two can change together with no effect on what was measured.
        ambiguous: Whether another try fits as well, with a clearly different value.
        starts: Each run's state at its first time, in the model's order of species.
        estimated: Which of those were fitted, and not given.
        fitted: The model's trajectories, for all its species. NaN where a rule is undefined.
        noise: Each species' root mean square noise, or 0 if it was not measured.
        streaky: Whether a species' residuals show a pattern.
        deviances: -2 log(likelihood) of each try, less the lowest. Infinite if it diverged.
        steps: The Gauss-Newton steps of the chosen try.
    """

    parameters: Parameters
    log_errors: Float[Array, "names"]
    reach: Float[Array, ""]
    covariance: Float[Array, "names names"]
    confounded: Bool[Array, "names names"]
    ambiguous: Bool[Array, "names"]
    starts: Float[Array, "runs species"]
    estimated: Bool[Array, "runs species"]
    fitted: Trajectories
    noise: Float[Array, "species"]
    weights: Weights
    streaky: Bool[Array, "species"]
    deviances: Float[Array, "tries"]
    steps: Int[Array, ""]
    status: Int[Array, ""]

    @property
    def model(self) -> ReactionNetwork:
        return self.parameters.model

    @property
    def rates(self) -> Float[Array, "reactions"]:
        return self.model.rates

    @property
    def names(self) -> tuple[str, ...]:
        return self.parameters.names

    @property
    def values(self) -> Float[Array, "names"]:
        return self.parameters.values

    @property
    def errors(self) -> Float[Array, "names"]:
        """Standard errors, in the units of `values`."""
        return jnp.abs(self.values) * self.log_errors

    @property
    def intervals(self) -> Float[Array, "names 2"]:
        """95% intervals. Each end is the farther of those for the value and for its logarithm."""
        factors = jnp.maximum(1 - self._margins, 0), jnp.exp(self._margins)
        ends = [self.values * factor for factor in factors]
        return jnp.stack([jnp.minimum(*ends), jnp.maximum(*ends)], axis=-1)

    @property
    def determined(self) -> Bool[Array, "names"]:
        """Whether the interval stops short of zero, and no other try contradicts it."""
        return (self._margins < 1) & ~self.ambiguous

    @property
    def undetermined(self) -> list[str]:
        self.require_single()
        return list(compress(self.names, ~np.asarray(self.determined)))

    @property
    def notes(self) -> list[str]:
        """What the data could not tell."""
        self.require_single()
        if self.status != Status.OK:
            return [f"The fit {FAILURES[Status(int(self.status))]}."]
        confounded, species = np.asarray(self.confounded), self.model.species
        count, groups = connected_components(confounded)
        members = [groups == group for group in range(count) if np.sum(groups == group) > 1]
        notes = [
            _remark("Only a combination of these is determined", self.names, m) for m in members
        ]
        vague = ~np.asarray(self.determined | self.ambiguous) & ~confounded.any(axis=1)
        unseen, estimated = np.asarray(self.noise == 0), np.asarray(self.estimated).any(axis=0)
        unseen = unseen & ~np.isin(species, self.model.assigned + self.fitted.inputs)
        notes += [
            _remark(
                "These have no effect on what was measured, or none that a start could not have",
                self.names,
                confounded.sum(axis=1) == 1,
            ),
            _remark("The data is too thin or too noisy to determine", self.names, vague),
            _remark("Another try fits as well with other values of", self.names, self.ambiguous),
            _remark(
                "Not measured, and the starts are taken as known", species, unseen & ~estimated
            ),
            _remark("Not measured, so each run's start was estimated", species, unseen & estimated),
            _remark(
                "The intervals may not hold. The model misses something, or more `tries` would "
                "find a better fit, since the residuals show a pattern for",
                species,
                self.streaky,
            ),
        ]
        if len(self.deviances) > 1 and np.sum(np.asarray(self.deviances) < TIE) == 1:
            notes.append("Only one try found this fit, so more may find a better one.")
        return [note for note in notes if note]

    def require_single(self) -> None:
        require_single(self.status.ndim == 0, "fits")

    @property
    def _margins(self) -> Float[Array, "names"]:
        return jnp.where(self.log_errors == 0, 0, self.reach[..., None] * self.log_errors)

    def __repr__(self) -> str:
        if is_traced(self) or np.shape(self.status) != () or self.status is None:
            return f"Calibration of {len(self.names)} parameters, traced or in a batch"
        width = max(map(len, self.names))
        lines = [f"{'':{width}}  {'value':>10}  {'error':>9}  95% interval"]
        columns = self.values, self.errors, self.intervals, self.determined
        rows = zip(self.names, *(column.tolist() for column in columns), strict=True)
        for place, (name, value, error, (low, high), determined) in enumerate(rows):
            verdict = f"{low:.4g} to {high:.4g}" if determined else "not determined"
            rest = f"{error:9.2g}  {verdict}" if place in self.parameters.free else f"{'fixed':>9}"
            lines.append(f"{name:{width}}  {value:10.4g}  {rest}")
        return "\n".join([*lines, *self.notes])


FAILURES = {
    Status.NOT_FINITE: "was given an infinity, times that fall, or a rate that is not above 0",
    Status.DIVERGED: "cannot begin: the model diverges, or needs more steps than its solver "
    "allows, from these rates and starts. Give a better guess, or more `tries`",
    Status.STEP_LIMIT: "did not converge. Give a better guess, more `tries` or more `max_steps`",
    Status.INACCURATE: "got stuck short of an optimum. Give a better guess or more `tries`, or use "
    "float64",
}


def _remark(remark: str, names: Sequence[str], flags: Array | np.ndarray) -> str:
    chosen = list(compress(names, flags.tolist()))
    return f"{remark}: {shortlist(chosen)}." if chosen else ""
