"""A finished fit, in the data's own order and units."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import einsum, matmul
from jaxnet.core.dictionary import Dictionary
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.trajectory import units
from jaxnet.estimators.trajectory.model import Model
from jaxnet.estimators.trajectory.observations import Frame, Observations
from jaxnet.estimators.trajectory.schedule import Progress
from jaxnet.estimators.trajectory.vocabulary import MASS_ACTION


class Slots(NamedTuple):
    """The chosen candidates, padded with empty ones. `reactions` lists them readably."""

    terms: Int[Array, "slots"]
    changes: Float[Array, "slots species"]
    rates: Float[Array, "slots"]
    rate_errors: Float[Array, "slots"]
    log_half_errors: Float[Array, "slots"]
    probabilities: Float[Array, "slots"]


class Readout(NamedTuple):
    dictionary: Dictionary
    scores: Float[Array, "target source"]
    signs: Int[Array, "target source"]
    coefficients: Float[Array, "target terms"]
    coefficient_errors: Float[Array, "target terms"]
    denoised: Float[Array, "runs samples species"]
    noise: Float[Array, "species"]
    held_out_error: Float[Array, "species"]
    slots: Slots


def read_out(data: Trajectories, observed: Observations, end: Progress, scores: Array) -> Readout:
    (model, grid, states, noise, _), frame, report = end.latest, observed.frame, end.report
    terms, back = model.terms, jnp.argsort(frame.species)
    renumbered = terms.renumbered(frame.species)
    term = renumbered[model.chosen.term]

    halves = jnp.exp(model.log_halves) * frame.scale[terms.second[terms.products :]]
    halves = jnp.zeros_like(halves).at[renumbered[terms.products :] - terms.products].set(halves)

    def quantities(parameters: Array) -> tuple[Array, Array]:
        """The rates, and the coefficients of each slot's term."""
        rates, log_units = jnp.split(parameters, [len(term)])
        varied = model._replace(rates=rates, units=model.units._replace(value=log_units))
        rates, changes = _in_given_units(varied, frame)
        same_term = (term[:, None] == term[None]).astype(rates.dtype)
        return rates, matmul(same_term, rates[:, None] * changes)[:, back]

    parameters = jnp.concatenate([model.rates, model.units.value])
    covariance = report.covariance[: len(parameters), : len(parameters)]
    rate_errors, coefficient_errors = (
        jnp.sqrt(jnp.abs(einsum("...p,pq,...q->...", slopes, covariance, slopes)))
        for slopes in jax.jacfwd(quantities)(parameters)
    )
    half_errors = jnp.sqrt(jnp.diag(report.covariance)[len(parameters) :])
    half_errors = (
        jnp.full(len(terms), jnp.nan).at[model.saturating_terms].set(half_errors, mode="drop")
    )
    rates, changes = _in_given_units(model, frame)
    changes = jnp.where(
        jnp.abs(changes - changes.round()) < 1e-4 * jnp.abs(changes), changes.round(), changes
    )
    table = jnp.zeros((len(terms), model.species), rates.dtype)

    smooth = grid.at_samples(states)
    variance = jnp.mean(noise.variance(smooth), axis=(0, 1), where=observed.measured)
    denoised = jnp.where(observed.sampled[..., None], smooth * frame.scale[None, None], jnp.nan)
    denoised = denoised.swapaxes(0, 1)[jnp.argsort(frame.runs)][..., back]
    slopes = grid.at_samples(model.jacobian(model.factors(states)).reshape(*states.shape[:2], -1))
    slopes = slopes.sum(axis=(0, 1), where=observed.sampled[..., None]).reshape(model.species, -1)
    weakest_link = jnp.where(model.chosen.links, scores[None], jnp.inf).min(axis=(1, 2))
    return Readout(
        dictionary=terms.dictionary(data.names, halves),
        scores=scores[back][:, back],
        signs=jnp.sign(slopes).astype(jnp.int32)[back][:, back],
        coefficients=table.at[term].add(rates[:, None] * changes[:, back]).T,
        coefficient_errors=table.at[term].set(coefficient_errors).T,
        denoised=jnp.where(observed.flat[back][None, None], data.values, denoised),
        noise=jnp.where(observed.flat, 0, jnp.sqrt(variance) * frame.scale)[back],
        held_out_error=(end.held_out_error * frame.scale)[back],
        slots=Slots(
            term,
            changes[:, back],
            rates,
            rate_errors,
            half_errors[model.chosen.term].astype(rates.dtype),
            -jnp.expm1(-jnp.minimum(report.evidence.slots, weakest_link)),
        ),
    )


def _in_given_units(model: Model, frame: Frame) -> tuple[Array, Array]:
    """Rates and changes. A reaction's changes are counted in the unit of its reference species."""
    chosen, terms, scale = model.chosen, model.terms, jnp.append(frame.scale, 1)
    term_scale = scale[terms.first] * jnp.where(terms.law == MASS_ACTION, scale[terms.second], 1)
    molecule = jnp.exp(model.units.value) * frame.scale
    reference = molecule[units.references(model, frame.scale)]
    member = chosen.molecules.min(axis=1)
    unit = jnp.where(chosen.is_reaction, reference[member], frame.scale[member])
    rates = model.rates * unit / term_scale[chosen.term] / frame.tick
    return rates, model.changes(chosen) * frame.scale[None] / unit[:, None]
