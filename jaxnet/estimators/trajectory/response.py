"""How the end of a search responds to the data, with its network, grid and slack held.

The estimate is a fixed point of the last stage's round, so its derivative needs none of the search.
The evidence follows from the linearisation in which it was weighed.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnet.core.arrays import divide, matmul
from jaxnet.core.derivatives import moving_like, shielded
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.trajectory.grid import Grid
from jaxnet.estimators.trajectory.linearisation import Estimate, Linearisation, Nodes, linearise
from jaxnet.estimators.trajectory.prices import Offer, on_offer
from jaxnet.estimators.trajectory.regression import polish
from jaxnet.estimators.trajectory.rounds import smoothed
from jaxnet.estimators.trajectory.schedule import Progress
from jaxnet.estimators.trajectory.selection import select
from jaxnet.solvers.fixed_point import fixed_point


class _Unknowns(NamedTuple):
    rates: Float[Array, "slots"]
    log_halves: Float[Array, "saturations"]
    units: Float[Array, "species"]
    states: Nodes
    log_noise: Float[Array, "species"]

    @classmethod
    def of(cls, estimate: Estimate) -> "_Unknowns":
        model, _, states, noise, _ = estimate
        return cls(model.rates, model.log_halves, model.units.value, states, jnp.log(noise.level))

    def into(self, estimate: Estimate) -> Estimate:
        units = estimate.model.units._replace(value=self.units)
        model = estimate.model._replace(rates=self.rates, log_halves=self.log_halves, units=units)
        noise = estimate.noise._replace(level=jnp.exp(self.log_noise))
        return estimate._replace(model=model, states=self.states, noise=noise)


def responsive(observed: Observations, end: Progress) -> Progress:
    """`end` as it is, with derivatives in `observed` for its estimate and its evidence."""
    return shielded(_responsive, lambda end: jnp.isfinite(end.lowest))(observed, end)


def _responsive(observed: Observations, end: Progress) -> Progress:
    return moving_like(end, refitted, observed, jax.lax.stop_gradient(observed), end, fixed_point)


def refitted(
    observed: Observations, seen: Observations, end: Progress, solve: Callable
) -> Progress:
    """The `end` that was reached on the data `seen`, moved to suit nearby data.

    `solve(advance, start, parameters)` gives a fixed point.
    """
    # The states are in each species' scale, so what a molecule amounts to moves against it.
    model, start = end.latest.model, _Unknowns.of(end.latest)
    growth = jnp.log(observed.frame.scale / seen.frame.scale)
    expected = model.units.expected - (growth - growth.mean())  # only their ratios count
    latest = end.latest._replace(
        model=model._replace(units=model.units._replace(expected=expected))
    )
    samples, runs, _ = observed.values.shape
    by_sample = Grid.of_samples(samples, runs, observed.values.dtype)
    shift = by_sample.interpolate(observed.values - seen.values, latest.grid)
    latest = latest._replace(states=latest.states + shift)  # which is all that moves imposed ones
    moved = solve(_round, start, (observed, latest, _chi_squares(seen, end.latest)))

    before, key, slots = end.report.search
    change = jax.tree.map(jnp.subtract, moved, start)
    kept = (before.model.slots[:, None] == model.slots[None]).astype(model.rates.dtype)
    change = change._replace(rates=matmul(kept, change.rates))
    linear = _linearised(observed, jax.tree.map(jnp.add, _Unknowns.of(before), change).into(before))
    offered = on_offer(model.species, jnp.asarray(Offer.EVERYTHING), observed.flat, observed.signed)
    _, evidence = select(
        linear, linear.probes(key), offered, jnp.bool(False), observed.prior, slots
    )
    return end._replace(latest=moved.into(latest), report=end.report._replace(evidence=evidence))


def _round(unknowns: _Unknowns, given: tuple[Observations, Estimate, Array]) -> _Unknowns:
    observed, held, chi_squares = given
    linear = _linearised(observed, unknowns.into(held))
    after = smoothed(observed, linear, polish(linear, jnp.bool(False))[0])[0]
    # Each species' noise follows its residuals, so that its chi-square stays as it was.
    growth = divide(_chi_squares(observed, after), chi_squares)
    log_noise = jnp.where(growth > 0, unknowns.log_noise + growth - 1, jnp.log(held.noise.level))

    # A round passes on what it does not fit, which would leave the solve without a solution.
    model, states = after.model, after.states
    in_use = model.halves_in_use
    halves = held.model.log_halves.at[in_use].set(model.log_halves[in_use], mode="drop")
    if observed.imposed is not None:
        states = jnp.where(observed.imposed[None], held.states, states)
    rates = jnp.where(model.slots > 0, model.rates, 0)
    return _Unknowns(rates, halves, model.units.value, states, log_noise)


def _chi_squares(observed: Observations, estimate: Estimate) -> Float[Array, "species"]:
    """Zero for a species whose noise is at its floor, and so does not follow."""
    noise, states = estimate.noise, estimate.grid.at_samples(estimate.states)
    squares = noise.squares(states, estimate.residuals(observed)) / noise.variance(states)
    return squares.sum(axis=(0, 1)) * (noise.level > noise.floor)


def _linearised(observed: Observations, estimate: Estimate) -> Linearisation:
    every_run = jnp.ones_like(observed.held_out)
    return linearise(observed, estimate, every_run, fine=jnp.bool(True), exact=jnp.bool(False))
