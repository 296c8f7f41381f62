"""The regressions that the steps give, and the settings that they learn from their residuals.

If x' = f - decay * x, and f is level over a step of length h, then x rises by (f - decay * x) times
the reach (1 - exp(-decay * h)) / decay, with x taken at the step's start. That is exact for any h.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import divide
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.step import terms
from jaxnet.estimators.step.steps import Pushes, Rows, Steps
from jaxnet.solvers import gibbs

# The laws are rough and the residuals not independent, so a step counts as less than one.
WORTH = 0.62
LAGS = (1e-3, 0.5)  # in steps
_LINK_RIDGE, _PUSH_RIDGE = 2.0, 1 / 16
_SHRINKAGE = 0.5  # the share of a residual that is taken for an error of measurement
_FLOORS = (0.1, 0.4, 1.5, 100.0)  # the variance is as a species' level, in means, plus this


class Settings(NamedTuple):
    decay: Float[Array, "species"]
    lag: Float[Array, ""]
    variances: Rows  # relative to the species' mean
    errors: Rows


class Design(NamedTuple):
    """The columns are each law of each species, then the pushes, then an empty one."""

    steps: Steps
    pushes: Pushes
    halves: Float[Array, "switches species"]
    signed: Bool[Array, "species"]
    decays: Bool[Array, "species"]  # false where a self-link is forbidden

    @classmethod
    def of(cls, observed: Observations) -> "Design":
        steps, prior = Steps.of(observed), observed.prior
        decays = jnp.ones_like(observed.flat) if prior is None else jnp.diag(prior) > -jnp.inf
        return cls(
            steps, Pushes.of(observed, steps), terms.halves(observed), observed.signed, decays
        )

    def first_settings(self) -> Settings:
        ones = jnp.ones_like(self.steps.start)
        return Settings(0.5 * ones[:, 0] * self.decays, LAGS[-1] * ones[0, 0], ones, 0 * ones)

    def table(self, settings: Settings) -> tuple[gibbs.Table, Array, Array]:
        """Also the means and spreads by which the laws' columns were standardised."""
        species, pushes, live = len(self.signed), self.pushes.columns, self.steps.live[None]
        laws = terms.dictionary(tuple(map(str, range(species))), self.halves)
        values = laws(self.steps.drivers(settings.lag, settings.errors))[:-1]
        mean = jnp.nan_to_num(values.mean(axis=1, keepdims=True, where=live))
        spread = jnp.nan_to_num(values.std(axis=1, keepdims=True, where=live))
        spread = jnp.where(spread > 1e-5 * jnp.abs(mean), spread, jnp.inf)
        columns = jnp.concatenate([(values - mean) / spread, pushes, 0 * values[:1]])
        # With many rows, the ridge keeps the noise from counting as finer than the laws are.
        ridges = _LINK_RIDGE + live.sum(dtype=mean.dtype) / 1000, _PUSH_RIDGE
        is_law, place = jnp.arange(len(columns)) < len(values), jnp.arange(len(columns))
        group = jnp.where(is_law, place % species, place - len(values) + species).astype(jnp.int32)
        return gibbs.Table(columns, jnp.where(is_law, *ridges), group), mean[:, 0], spread[:, 0]

    def regressions(self, settings: Settings) -> tuple[Rows, Rows, Float[Array, "species 2 rows"]]:
        """Each species' slopes, their weights, and the columns that it always has."""
        steps, reaches = self.steps, self._reaches(settings)
        weights = reaches**2 / settings.variances
        weights = divide(weights, divide(weights.sum(1), jnp.sum(weights > 0, 1))[:, None])
        fixed = jnp.stack([jnp.ones_like(steps.start), steps.start * self.decays[:, None]], axis=1)
        return divide(steps.end - steps.start, reaches), weights, fixed

    def targets(self, settings: Settings) -> gibbs.Target:
        return jax.vmap(partial(gibbs.Target.of, worth=WORTH))(*self.regressions(settings))

    def learned(self, settings: Settings, misfits: Rows, own: Float[Array, "species"]) -> Settings:
        """From the slopes' residuals, and each species' coefficient in its own equation."""
        usable = self.steps.length > 0
        residuals = misfits * self._reaches(settings)
        levels = jnp.maximum(self.steps.end - residuals, 0) * usable
        levels = divide(levels, divide(levels.sum(1), usable.sum(1))[:, None])
        floors = jnp.array(_FLOORS, levels.dtype)[:, None, None]
        variances = jnp.where(self.signed[None, :, None], 1, levels[None] + floors)
        squares = jnp.sum(residuals[None] ** 2 / variances, axis=2, keepdims=True) + 1e-20
        deviances = jnp.log(variances * squares).sum(axis=(1, 2), where=usable[None])
        return settings._replace(
            decay=decay_of(own, settings.decay),
            variances=variances[jnp.argmin(deviances)],
            errors=_SHRINKAGE * residuals,
        )

    def _reaches(self, settings: Settings) -> Rows:
        return reach(settings.decay[:, None], self.steps.length)


def reach(decay: Array, length: Array | float) -> Array:
    folds = jnp.maximum(decay * length, -2)
    return length * jnp.where(folds == 0, 1, divide(-jnp.expm1(-folds), folds))


def decay_of(own: Array, assumed: Array) -> Array:
    """The decay that keeps as much over a median step as a fit does. Faster than 3 is instant."""
    return -jnp.log(jnp.clip(1 + own * reach(assumed, 1), jnp.exp(-3), jnp.e))
