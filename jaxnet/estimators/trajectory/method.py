"""Sparse selection inside a fit of the model's own trajectories."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jaxnet.core.errors import require
from jaxnet.core.status import Status
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.bayesian import BayesianMethod
from jaxnet.estimators.observations import observe
from jaxnet.estimators.preparation import prepare
from jaxnet.estimators.prior import LogWeights
from jaxnet.estimators.trajectory import consensus, diagnostics, schedule, units
from jaxnet.estimators.trajectory.noise import Noise
from jaxnet.estimators.trajectory.readout import read_out
from jaxnet.estimators.trajectory.result import TrajectoryResult
from jaxnet.estimators.trajectory.rounds import first_estimate
from jaxnet.solvers.subset import SPARE_SLOTS

MAX_SPECIES = 64
MAX_ENTRIES = 100_000_000


class TrajectoryFit(BayesianMethod):
    """Find the fewest reactions, or free terms, whose trajectories pass through the data.

    The noise, the time grid, the saturation constants and the sparsity all come from the data.

    Attributes:
        common_units: Set it if all species are in one molar unit. By default the fit finds each
            species' unit itself, so that the links do not depend on them.
    """

    common_units: bool = eqx.field(default=False, static=True, kw_only=True)

    @staticmethod
    def takes(data: Trajectories) -> bool:
        """Whether the data is within the limits that memory sets."""
        species = len(data.names)
        return species <= MAX_SPECIES and data.values.size * (species + 16) <= MAX_ENTRIES

    def fit(
        self, data: Trajectories, key: PRNGKeyArray, prior: LogWeights | None
    ) -> TrajectoryResult:
        runs, samples, species = data.values.shape
        require(
            self.takes(data),
            f"Too large for TrajectoryFit: {runs} runs of {samples} samples of {species} species. "
            f"The limits are {MAX_SPECIES} species, and {MAX_ENTRIES:,} for runs x samples x "
            "species x (species + 16). Use StepRegression, or fewer species or samples.",
        )
        findings = prepare(data).findings
        sampled = observe(data, findings, prior)
        observed = sampled.with_edges() if data.inputs else sampled
        first_units = units.given(observed) if self.common_units else units.guess(observed)
        first = first_estimate(observed, first_units, Noise.guess(sampled))
        end, scores = consensus.search(observed, first, key)
        found = read_out(data, observed, end, scores)

        converged = (end.report.step < schedule.CONVERGED) & ~end.report.evidence.restless
        roomy = jnp.sum(end.latest.model.slots == 0) >= SPARE_SLOTS
        finite = jnp.isfinite(end.latest.states).all() & jnp.isfinite(found.scores).all()
        finite &= jnp.isfinite(end.lowest)
        faulty = data.faulty
        status = jnp.select(
            [faulty, ~finite, ~roomy, ~converged],
            [Status.NOT_FINITE, Status.DIVERGED, Status.CROWDED, Status.UNSETTLED],
            Status.OK,
        )
        scores = jnp.where(faulty | ~finite, jnp.nan, found.scores)
        probabilities = -jnp.expm1(-scores)
        links = self.call(probabilities)
        return TrajectoryResult(
            method=type(self).__name__,
            scores=scores,
            links=links,
            status=jnp.full(species, status, jnp.int32),
            dictionary=found.dictionary,
            findings=findings.after_fit(links, (observed.gaps > 0) & observed.ruled.any(axis=2)),
            coefficients=found.coefficients,
            probabilities=probabilities,
            coefficient_errors=found.coefficient_errors,
            signs=found.signs,
            denoised=data.with_values(found.denoised),
            noise=found.noise,
            path_error=found.path_error,
            held_out_error=found.held_out_error,
            look_alikes=diagnostics.look_alikes(found.denoised, found.noise),
            slots=found.slots,
        )
