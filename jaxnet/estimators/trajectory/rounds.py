"""One round: choose or refit the network, smooth the states, and learn the variances and grid."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnet.core.arrays import choose
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.trajectory import units
from jaxnet.estimators.trajectory.grid import Grid
from jaxnet.estimators.trajectory.linearisation import Estimate, Linearisation
from jaxnet.estimators.trajectory.model import Model, Units
from jaxnet.estimators.trajectory.noise import Noise
from jaxnet.estimators.trajectory.prices import Offer, on_offer
from jaxnet.estimators.trajectory.regression import Update, polish
from jaxnet.estimators.trajectory.selection import Evidence, select
from jaxnet.estimators.trajectory.slack import Slack
from jaxnet.solvers.chain import Columns

# The slack is set to this share of what the residuals ask for, which hurries the search on.
_COOLING, _FINAL_COOLING = 0.25, 0.9
_MOST_EXTRA_NODES = 128  # placing each takes a pass over the run


class Search(NamedTuple):
    """What it takes to weigh a search's choice again."""

    before: Estimate
    key: PRNGKeyArray
    slots: Int[Array, "slots"]


class Report(NamedTuple):
    """What the latest search and the latest polish found."""

    evidence: Evidence
    search: Search
    covariance: Float[Array, "parameters parameters"]
    step: Float[Array, ""]  # its chi-square

    @classmethod
    def blank(cls, estimate: Estimate, key: PRNGKeyArray) -> "Report":
        model = estimate.model
        species, dtype = model.species, model.rates.dtype
        links = jnp.zeros((species, species), dtype)
        evidence = Evidence(links, jnp.zeros_like(model.rates), *jnp.zeros(2, dtype))
        parameters = len(model.slots) + species + len(model.halves_in_use)
        search, step = Search(estimate, key, model.slots), jnp.array(jnp.inf, dtype)
        return cls(evidence, search, jnp.eye(parameters, dtype=dtype), step)


def first_estimate(observed: Observations, first_units: Units, noise: Noise) -> Estimate:
    samples, runs, _ = observed.values.shape
    dtype = observed.values.dtype
    plain = Grid.of_samples(samples, runs, dtype)
    early = jnp.arange(1, samples, dtype=dtype)[:, None] ** -0.7
    need = jnp.where(observed.gaps > 0, early, 1e-3 * early)
    grid = plain.refined(need, extra=min(8 + samples // 4, _MOST_EXTRA_NODES))
    states = plain.interpolate(observed.values, grid)
    return Estimate(Model.empty(first_units), grid, states, noise, Slack.guess(observed))


def advance(
    observed: Observations,
    linear: Linearisation,
    report: Report,
    key: PRNGKeyArray,
    *,
    offer: Array,
    hold_units: Array,
    final: Array,
) -> tuple[Estimate, Report]:
    before, probes = linear.estimate, linear.probes(key)

    def searched() -> tuple[Update, Report]:
        offered = on_offer(before.model.species, offer, observed.flat, observed.signed)
        (model, forcing), evidence = select(linear, probes, offered, hold_units, observed.prior)
        model = model._replace(units=units.from_free_terms(model))
        return Update(model, forcing), report._replace(
            evidence=evidence, search=Search(before, key, model.slots)
        )

    def polished() -> tuple[Update, Report]:
        update, covariance, step = polish(linear, hold_units)
        return update, report._replace(covariance=covariance, step=step)

    update, report = jax.lax.cond(offer == Offer.NOTHING, polished, searched)
    after, pulls = smoothed(observed, linear, update)
    model, grid, states, *_ = after

    freedom = linear.variances * jnp.mean(linear.on_states(probes) ** 2, axis=-1)
    used = observed.measured & linear.training[None, :, None]
    noise = before.noise.updated(
        grid.at_samples(states),
        after.residuals(observed),
        grid.at_samples(freedom),
        used,
        observed.thin,
    )
    cooling = jnp.where(final, _FINAL_COOLING, _COOLING).astype(states.dtype)
    steps = linear.steps * linear.training[None]
    slack = before.slack.updated(grid.intervals, steps, pulls, probes, cooling, observed.thin)
    after = after._replace(noise=noise, slack=slack)
    return choose(final | (model.slots[0] == 0), after, _regridded(after, linear.steps)), report


def smoothed(
    observed: Observations, linear: Linearisation, update: Update
) -> tuple[Estimate, Columns]:
    """The updated model with the states that suit it, and the pull left on its equations."""
    before, pulls = linear.estimate, linear.pulls(update.forcing)
    shift = linear.residuals - linear.variances * linear.on_states(pulls)[..., 0]
    states = before.states + jnp.clip(shift, -1, 1)
    deviations = jnp.sqrt(before.noise.variance(before.grid.at_samples(states)))
    signed = observed.signed | jnp.any(observed.values < -5 * deviations, axis=(0, 1))
    states = jnp.where(signed[None, None], states, jnp.maximum(states, 0))
    if observed.imposed is not None:
        states = jnp.where(observed.imposed[None], before.states, states)
    return before._replace(model=update.model, states=states), pulls


def _regridded(estimate: Estimate, steps: Array) -> Estimate:
    """Nodes go where the model's paths bend, so that each step is about as far from straight."""
    model, grid, states, *_ = estimate
    slopes = model.combine(model.factors(states).values_of(model.chosen.term))
    bends = jnp.linalg.norm(jnp.diff(slopes, axis=0), axis=-1)
    least = jnp.diff(grid.positions, axis=0) * jnp.where(steps > 0, 1e-2, 1e-5).astype(steps.dtype)
    finer = grid.refined(jnp.sqrt(steps * bends) + least, len(states) - len(grid.sample_nodes))
    return estimate._replace(grid=finer, states=grid.interpolate(states, finer))
