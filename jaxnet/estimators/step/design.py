"""The regressions that the steps give.

If x' = f - decay * x, and f is level over a step of length h, then x rises by (f - decay * x) times
the reach (1 - exp(-decay * h)) / decay, with x taken at the step's start. That is exact for any h.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import divide, einsum, root
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.step import terms
from jaxnet.estimators.step.steps import Pushes, Rows, Steps
from jaxnet.solvers import gibbs

# The laws are rough and the residuals not independent, so a step counts as less than one.
WORTH = 0.62
LAGS = (1e-3, 0.7)  # in steps
BENT = 3.0  # standard errors, from which a species' own saturation counts
_LINK_RIDGE, _PUSH_RIDGE = 2.0, 1 / 16


class Settings(NamedTuple):
    decay: Float[Array, "species"]
    lag: Float[Array, ""]  # infinite to read drivers at the steps' starts
    variances: Rows  # relative to the species' mean
    errors: Rows  # of the measurements at the steps' ends
    shared: Rows  # noise that all species have in common, or zero
    own: Float[Array, "species 2"]  # as in `Equations`


class Design(NamedTuple):
    """The columns are each law of each species, then the pushes, then an empty one."""

    steps: Steps
    pushes: Pushes
    halves: Float[Array, "switches+1 species"]
    signed: Bool[Array, "species"]
    decays: Bool[Array, "species"]  # whether it may be in its own equation
    bends: Bool[Array, "species"]  # and saturate there

    @classmethod
    def of(cls, observed: Observations) -> "Design":
        steps, prior, signed = Steps.of(observed), observed.prior, observed.signed
        decays = jnp.ones_like(signed) if prior is None else jnp.diag(prior) > -jnp.inf
        pushes, halves = Pushes.of(observed, steps), terms.halves(observed)
        return cls(steps, pushes, halves, signed, decays, decays & ~signed)

    @property
    def own_terms(self) -> Float[Array, "species 3 3"]:
        """A species' own three columns, as sums of 1, x and its saturation, made orthogonal."""
        mean, (one, x, saturation) = self.steps.mean, self._own_values()
        centred, zero, one = x - mean(x)[:, None], 0 * one[:, 0], one[:, 0]
        slope = divide(mean(centred * saturation), mean(centred**2))
        return jnp.stack(
            [
                jnp.stack([one, zero, zero], axis=1),
                jnp.stack([-mean(x), one, zero], axis=1) * self.decays[:, None],
                jnp.stack([slope * mean(x) - mean(saturation), -slope, one], 1)
                * self.bends[:, None],
            ],
            axis=1,
        )

    def table(self, settings: Settings) -> tuple[gibbs.Table, Array, Array]:
        """Also the means and spreads by which the laws' columns were standardised."""
        species, pushes, live = len(self.signed), self.pushes.columns, self.steps.live[None]
        laws = terms.dictionary(tuple(map(str, range(species))), self.halves)
        values = laws(self.steps.drivers(settings.lag, settings.errors, settings.decay))
        values = values[: terms.LAWS * species]
        mean = jnp.nan_to_num(values.mean(axis=1, keepdims=True, where=live))
        spread = root(jnp.nan_to_num(values.var(axis=1, keepdims=True, where=live)))
        spread = jnp.where(spread > 1e-5 * jnp.abs(mean), spread, jnp.inf)
        columns = jnp.concatenate([(values - mean) / spread, pushes, 0 * values[:1]])
        # With many rows, the ridge keeps the noise from counting as finer than the laws are.
        ridges = _LINK_RIDGE + live.sum(dtype=mean.dtype) / 1000, _PUSH_RIDGE
        is_law, place = jnp.arange(len(columns)) < len(values), jnp.arange(len(columns))
        group = jnp.where(is_law, place % species, place - len(values) + species).astype(jnp.int32)
        return gibbs.Table(columns, jnp.where(is_law, *ridges), group), mean[:, 0], spread[:, 0]

    def regressions(self, settings: Settings) -> tuple[Rows, Rows, Array, Float[Array, "species"]]:
        """Each species' slopes, weights, fixed columns, and least sum of squared residuals."""
        steps = self.steps
        reaches = reach(settings.decay[:, None], steps.length)
        precisions = steps.trust / settings.variances
        precisions = divide(precisions, steps.mean(precisions * reaches**2)[:, None])
        own = einsum("sij,jsr->sir", self.own_terms, self._own_values())
        shared = jnp.stack([settings.shared, steps.previous(settings.shared)], axis=1)
        shared *= divide(jnp.sqrt(settings.variances), reaches)[:, None]
        return (
            divide(steps.end - steps.start, reaches),
            precisions * reaches**2,
            jnp.concatenate([own, shared], axis=1),
            steps.finest * precisions.sum(axis=1) + 1e-20,
        )

    def targets(self, settings: Settings) -> gibbs.Target:
        design = self._replace(bends=self.bends & (jnp.abs(settings.own[:, 1]) > BENT))
        return jax.vmap(partial(gibbs.Target.of, worth=WORTH))(*design.regressions(settings))

    def _own_values(self) -> Float[Array, "3 species rows"]:
        x = self.steps.start
        return jnp.stack([jnp.ones_like(x), x, terms.OWN_LAW(x / self.halves[-1][:, None])])


def reach(decay: Array, length: Array) -> Array:
    folds = jnp.maximum(decay * length, -5)
    return length * jnp.where(folds == 0, 1, divide(-jnp.expm1(-folds), folds))
