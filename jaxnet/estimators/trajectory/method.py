"""Sparse selection inside a fit of the model's own trajectories."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import require
from jaxnet.core.status import Status
from jaxnet.core.trajectories import Trajectories, faulty_times
from jaxnet.estimators.method import Method
from jaxnet.estimators.preparation import prepare
from jaxnet.estimators.trajectory import consensus, diagnostics, schedule, units
from jaxnet.estimators.trajectory.observations import observe
from jaxnet.estimators.trajectory.readout import read_out
from jaxnet.estimators.trajectory.result import TrajectoryResult
from jaxnet.estimators.trajectory.rounds import first_estimate
from jaxnet.solvers.subset import SPARE_SLOTS

MAX_SPECIES = 64
MAX_ENTRIES = 100_000_000


class TrajectoryFit(Method):
    """Find the fewest reactions, or free terms, whose trajectories pass through the data.

    The noise, the time grid, the saturation constants and the sparsity all come from the data.

    Attributes:
        false_discovery_rate: The share of the called links that may be expected to be false.
        common_units: Set it if all species are in one molar unit. By default the fit finds each
            species' unit itself, so that the links do not depend on them.
    """

    false_discovery_rate: Any = eqx.field(default=0.1, kw_only=True)
    common_units: bool = eqx.field(default=False, static=True, kw_only=True)

    def __check_init__(self) -> None:
        rate = self.false_discovery_rate
        require(
            is_traced(rate) or 0 < rate < 1,
            f"false_discovery_rate must lie between 0 and 1, not {rate}.",
        )

    @staticmethod
    def takes(data: Trajectories) -> bool:
        """Whether the data is within the limits that memory sets."""
        species = len(data.names)
        return species <= MAX_SPECIES and data.values.size * (species + 16) <= MAX_ENTRIES

    def fit(self, data: Trajectories, key: PRNGKeyArray) -> TrajectoryResult:
        runs, samples, species = data.values.shape
        require(
            self.takes(data),
            f"Too large for TrajectoryFit: {runs} runs of {samples} samples of {species} species. "
            f"The limits are {MAX_SPECIES} species, and {MAX_ENTRIES:,} for runs x samples x "
            "species x (species + 16). Use AugmentedBP, or fewer species or samples.",
        )
        # Otherwise XLA spends seconds folding sorts of data that a caller's `jit` closes over.
        data = jax.lax.optimization_barrier(data)
        findings = prepare(data).findings
        observed = observe(data, findings)
        first_units = units.given(observed) if self.common_units else units.guess(observed)
        end, scores = consensus.search(observed, first_estimate(observed, first_units), key)
        found = read_out(data, observed, end, scores)

        converged = end.report.step < schedule.CONVERGED
        roomy = jnp.sum(end.latest.model.slots == 0) >= SPARE_SLOTS
        finite = jnp.isfinite(end.latest.states).all() & jnp.isfinite(found.scores).all()
        finite &= jnp.isfinite(end.lowest)
        faulty = jnp.isinf(data.values).any() | faulty_times(data.times).any()
        status = jnp.select(
            [faulty, ~finite, ~roomy, ~converged],
            [Status.NOT_FINITE, Status.DIVERGED, Status.CROWDED, Status.UNSETTLED],
            Status.OK,
        )
        scores = jnp.where(faulty | ~finite, jnp.nan, found.scores)
        probabilities = -jnp.expm1(-scores)
        links = called(probabilities, jnp.asarray(self.false_discovery_rate, scores.dtype))
        lengths = jnp.sum(observed.gaps > 0, axis=0)
        return TrajectoryResult(
            method=type(self).__name__,
            scores=scores,
            links=links,
            status=jnp.full(species, status, jnp.int32),
            dictionary=found.dictionary,
            findings=findings._replace(
                trendless=findings.trendless & ~links.any(axis=1),
                unusable=None,
                steps=lengths.sum(),
                runs=jnp.sum(lengths > 0),
            ),
            coefficients=found.coefficients,
            probabilities=probabilities,
            coefficient_errors=found.coefficient_errors,
            signs=found.signs,
            denoised=Trajectories(data.times, found.denoised, data.names),
            noise=found.noise,
            held_out_error=found.held_out_error,
            look_alikes=diagnostics.look_alikes(found.denoised, found.noise),
            slots=found.slots,
        )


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
