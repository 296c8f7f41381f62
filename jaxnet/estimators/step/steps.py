"""The data as rows of a regression: one for each step from a sample to the next."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import divide
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.preparation import neighbours, pool_replicates

_MOST_ENDS, _MOST_PUSHES, _MOST_ENTRIES = 32, 512, 2**19
_FINEST = 0.003  # of a species' spread

Rows = Float[Array, "species rows"]


class Steps(NamedTuple):
    """Time counts in median steps. A species' step starts at its last measurement."""

    start: Rows
    end: Rows
    length: Rows  # 0 where the step says nothing about the species' equation
    trust: Rows  # less across a gap, since the drivers are those of the last part alone
    values: Float[Array, "runs samples species"]  # with every gap filled
    times: Float[Array, "runs samples"]
    held: Bool[Array, "runs species"]  # changes at the samples alone
    unit: Float[Array, ""]  # a median step, in the data's time

    @classmethod
    def of(cls, observed: Observations) -> "Steps":
        gaps, values = observed.gaps.T, observed.values.swapaxes(0, 1)
        median = jnp.nan_to_num(jnp.nanmedian(jnp.where(gaps > 0, gaps, jnp.nan)), nan=1)
        times = jnp.cumulative_sum(gaps / median, axis=1, include_initial=True)
        known = pool_replicates(times, jnp.where(observed.measured.swapaxes(0, 1), values, jnp.nan))
        before = neighbours(known)[0][:, :-1]
        start, end = jnp.take_along_axis(known, before, axis=1), known[:, 1:]
        length = times[:, 1:, None] - jnp.take_along_axis(times[..., None], before, axis=1)
        usable = ~jnp.isnan(start + end) & ~observed.flat[None, None]
        start, end, length = (_as_rows(jnp.where(usable, part, 0)) for part in (start, end, length))
        held = jnp.zeros_like(usable[:, 0]) if observed.imposed is None else observed.imposed
        values = jnp.where(jnp.isnan(known), values, known)
        trust = divide(jnp.diff(times).reshape(1, -1), length) ** 2
        return cls(start, end, length, trust, values, times, held, median * observed.frame.tick)

    @property
    def live(self) -> Bool[Array, "rows"]:
        return jnp.diff(self.times).ravel() > 0

    @property
    def finest(self) -> Float[Array, "species"]:
        """The variance below which residuals are the method's own error, and no evidence."""
        return _FINEST**2 * jnp.nan_to_num(self.end.var(axis=1, where=self.length > 0))

    def mean(self, rows: Rows) -> Float[Array, "species"]:
        """Over the steps that bear on each species' equation, or zero if none does."""
        usable = self.length > 0
        return divide(jnp.sum(rows * usable, axis=1), usable.sum(axis=1))

    def previous(self, rows: Rows) -> Rows:
        """Those of the step before, or zero at a run's start."""
        by_run = rows.reshape(len(rows), len(self.times), -1)
        return jnp.pad(by_run[..., :-1], ((0, 0), (0, 0), (1, 0))).reshape(rows.shape)

    def drivers(self, lag: Array, errors: Rows, decays: Float[Array, "species"]) -> Rows:
        """Each species' mean over each step, as a follower that relaxes to it in `lag` sees it.

        That is how a protein follows its mRNA. `errors` are taken off the steps' ends first.
        """
        runs, _, species = self.values.shape
        decay = jnp.nan_to_num(jnp.nanmedian(jnp.where(decays > 0, decays, jnp.nan)))
        errors = jnp.pad(errors.T.reshape(runs, -1, species), ((0, 0), (1, 0), (0, 0)))
        values = (self.values - errors).swapaxes(0, 1)

        def follow(level: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
            start, end, length = step
            ratio = jnp.maximum(length[:, None] / lag, 1e-2)
            kept = -jnp.expm1(-ratio) / ratio  # the mean of exp(-t / lag) over the step
            mean = (start + end) / 2 + (level - start) * kept - (end - start) * (1 - kept) / ratio
            last = end + (level - start) * jnp.exp(-ratio) - (end - start) * kept
            # A target that decays has forgotten the step's beginning by its end.
            folds = decay * length[:, None]
            mean += (last - level) * folds * jax.lax.rsqrt(36 + folds**2) / 2
            return last, jnp.where(self.held | jnp.isinf(lag), start, mean)

        steps = values[:-1], values[1:], jnp.diff(self.times).T
        _, means = jax.lax.scan(follow, values[0], steps)
        return _as_rows(means.swapaxes(0, 1))


class Pushes(NamedTuple):
    """Constant forces, each on one run. Where no window is known, they last until some time."""

    shares: Float[Array, "windows runs steps"]  # of each step that the window covers
    ends: Float[Array, "windows"]  # from a run's start; NaN for a known window

    @classmethod
    def of(cls, observed: Observations, steps: Steps) -> "Pushes":
        times = steps.times
        if observed.pushed is not None:
            return cls(observed.pushed.T[None], jnp.full(1, jnp.nan, times.dtype))
        most = min(_MOST_PUSHES, _MOST_ENTRIES // times.size)
        most *= observed.inputs is None  # a push would compete with the input behind it
        count = min(times.shape[1] - 1, _MOST_ENDS, most // len(times))
        sorted_times = jnp.sort(jnp.where(steps.live, times[:, 1:].ravel(), jnp.inf))
        ends = sorted_times[jnp.arange(1, count + 1) * steps.live.sum() // max(count, 1) - 1]
        covered = jnp.diff(jnp.minimum(times[None], ends[:, None, None]))
        return cls(divide(covered, jnp.diff(times)[None]), ends)

    @property
    def columns(self) -> Float[Array, "windows*runs rows"]:
        windows, runs, steps = self.shares.shape
        own_run = jnp.eye(runs, dtype=self.shares.dtype)[None, :, :, None] if windows else 1
        return (self.shares[:, None] * own_run).reshape(windows * runs, runs * steps)


def _as_rows(values: Float[Array, "runs steps species"]) -> Rows:
    return values.reshape(-1, values.shape[-1]).T
