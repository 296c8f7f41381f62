"""The fit of whole trajectories, linearised about an estimate, with the states integrated out.

Over each step of the grid, the rise of the states less the integral of the model is a defect. The
measurements' noise and the model's slack explain it, and it is linear in the rates.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxnet.core.arrays import matmul
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.trajectory.grid import Grid, integrals
from jaxnet.estimators.trajectory.model import BLOCK, Model
from jaxnet.estimators.trajectory.noise import Noise
from jaxnet.estimators.trajectory.slack import Slack
from jaxnet.estimators.trajectory.vocabulary import Factors
from jaxnet.solvers.chain import Blocks, Columns, Whitening, whitening

# A state that is not measured is held near its estimate by this many variances. That damps the
# iteration without moving its end.
_UNMEASURED = 300.0
_FREE = 1e10  # the slack in an equation that does not apply

Nodes = Float[Array, "nodes runs species"]


class Estimate(NamedTuple):
    model: Model
    grid: Grid
    states: Nodes
    noise: Noise
    slack: Slack

    def residuals(self, observed: Observations) -> Float[Array, "samples runs species"]:
        return jnp.where(observed.measured, observed.values - self.grid.at_samples(self.states), 0)


class Linearisation(NamedTuple):
    estimate: Estimate
    training: Bool[Array, "runs"]  # the other runs are smoothed, but teach nothing
    factors: Factors
    steps: Float[Array, "steps runs"]
    ahead: Blocks
    behind: Blocks
    measured: Bool[Array, "nodes runs species"]
    residuals: Nodes
    variances: Nodes
    whitening: Whitening
    white: Float[Array, "steps runs species"]  # the defects that the data leave, whitened
    reach: Array | float = jnp.inf  # candidates act on no longer step

    def integrals(self, terms: Array) -> Float[Array, "terms steps runs"]:
        return (
            integrals(self.factors.values_of(terms), self.steps) * (self.steps <= self.reach)[None]
        )

    def taught(self, columns: Float[Array, "columns steps runs"]) -> Array:
        return columns * self.training[None, None]

    def whitened(self, forcing: Float[Array, "steps runs species"]) -> Array:
        return self.whitening(forcing[..., None])[..., 0]

    def chi_square(self, white: Float[Array, "steps runs species"]) -> Array:
        return jnp.sum(white**2, where=self.training[None, :, None])

    @property
    def excess(self) -> Float[Array, ""]:
        """Chi-square, per degree of freedom."""
        counts = self.measured.sum(axis=0, dtype=self.white.dtype)
        freedom = jnp.maximum(counts - 1, 0).sum(where=self.training[:, None])
        return self.chi_square(self.white) / jnp.maximum(freedom, 1)

    @property
    def deviance(self) -> Float[Array, ""]:
        """-2 log(marginal likelihood), under a flat prior on each run's start."""
        pivots = jnp.diagonal(self.whitening.own, axis1=2, axis2=3)
        held = jnp.log(jnp.where(self.measured, 1, self.variances))
        by_step = (self.white**2 - 2 * jnp.log(pivots) - held[1:]).sum(axis=2)
        by_step -= 2 * jnp.linalg.slogdet(self.ahead).logabsdet
        return jnp.sum(by_step.sum(axis=0) - held[0].sum(axis=1), where=self.training)

    def probes(self, key: PRNGKeyArray) -> Columns:
        """Draws of the pull on the equations that noise and slack alone would give."""
        bits = jax.random.bits(key, self.white.shape, jnp.uint32)[..., None]
        signs = (bits >> jnp.arange(BLOCK, dtype=jnp.uint32)[None, None, None]) & 1
        return self.whitening.transposed(2 * signs.astype(self.white.dtype) - 1)

    def pulls(self, forcing: Float[Array, "steps runs species"]) -> Columns:
        """The pull left on the equations once the model's integrals have risen by `forcing`."""
        return self.whitening.transposed((self.white - self.whitened(forcing))[..., None])

    def on_states(self, pulls: Columns) -> Float[Array, "nodes runs species columns"]:
        arriving, leaving = matmul(self.ahead.mT, pulls), matmul(self.behind.mT, pulls)
        nothing = jnp.zeros_like(pulls[:1])
        return jnp.concatenate([nothing, arriving]) - jnp.concatenate([leaving, nothing])


def linearise(
    observed: Observations, estimate: Estimate, training: Array, *, fine: Array, exact: Array
) -> Linearisation:
    """`fine` uses the noise in full detail, and `exact` allows the model no slack."""
    model, grid, states, noise, slack = estimate
    steps, factors = grid.steps(observed.gaps), model.factors(states)
    jacobian, half = model.jacobian(factors), steps[..., None, None] / 2
    ruled = grid.by_step(observed.ruled)
    half = half * ruled[..., None]
    eye = jnp.eye(model.species, dtype=states.dtype)[None, None]
    ahead, behind = eye - half * jacobian[1:], eye + half * jacobian[:-1]

    residuals, variances = noise.working(
        grid.at_samples(states), estimate.residuals(observed), fine
    )
    first_slack = slack.by_epoch[0] * jnp.diag(slack.covariance)
    loose = _UNMEASURED * (variances.mean(axis=0) + first_slack[None] / 10)
    measured, residuals = grid.at_nodes(observed.measured), grid.at_nodes(residuals)
    variances = jnp.where(measured, grid.at_nodes(variances), loose[None])
    if observed.imposed is not None:
        variances = jnp.where(observed.imposed[None], 1 / _FREE, variances)
    sizes = jnp.where(exact, 0, slack.sizes(grid.intervals, steps))[..., None, None]
    # Steps after a run's end are cut loose from it.
    running = grid.by_step(observed.sampled[1:])[..., None, None]
    own = jnp.where(running, sizes * slack.covariance[None, None], eye)
    own = jnp.where(ruled[..., None] & ruled[..., None, :], own, _FREE * eye)
    whiten = whitening(ahead, behind, variances, own)

    rises = model.combine(integrals(factors.values_of(model.chosen.term), steps))
    defects = (jnp.diff(states, axis=0) - rises)[..., None]
    defects += matmul(ahead, residuals[1:, ..., None]) - matmul(behind, residuals[:-1, ..., None])
    white = whiten(defects)[..., 0]
    return Linearisation(
        estimate,
        training,
        factors,
        steps,
        ahead,
        behind,
        measured,
        residuals,
        variances,
        whiten,
        white,
    )
