"""A finished fit, in the data's own order and units."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import einsum, matmul, root
from jaxnet.core.dictionary import Dictionary
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.observations import Frame, Observations
from jaxnet.estimators.trajectory import units
from jaxnet.estimators.trajectory.model import Model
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
    path_error: Float[Array, "species"]
    held_out_error: Float[Array, "species"]
    slots: Slots


def read_out(data: Trajectories, observed: Observations, end: Progress, scores: Array) -> Readout:
    (model, grid, states, noise, _), frame = end.latest, observed.frame
    terms, back = model.terms, jnp.argsort(frame.species)
    renumbered, saturating = terms.renumbered(frame.species), slice(terms.products, None)
    halves = jnp.exp(model.log_halves) * frame.scale[terms.second[saturating]]
    halves = halves[jnp.argsort(renumbered[saturating])]

    rates, changes = _in_given_units(model, frame)
    whole = jnp.abs(changes - changes.round()) < 1e-4 * jnp.abs(changes)
    changes = jnp.where(whole, changes.round(), changes)[:, back]
    held = jax.lax.stop_gradient((model, frame, end.report.covariance))
    rate_errors, coefficient_errors, half_errors = _errors(*held)
    weakest_link = jnp.where(model.chosen.links, scores[None], jnp.inf).min(axis=(1, 2))
    probabilities = -jnp.expm1(-jnp.minimum(end.report.evidence.slots, weakest_link))
    term = renumbered[model.chosen.term]
    table = jnp.zeros((len(terms), model.species), rates.dtype)

    smooth, sampled = grid.at_samples(states), observed.sampled[..., None]
    variance = jnp.mean(noise.variance(smooth), axis=(0, 1), where=observed.measured)
    denoised = jnp.where(sampled, smooth * frame.scale[None, None], jnp.nan)
    denoised = denoised[:: 2 if data.inputs else 1].swapaxes(0, 1)  # without the edges
    denoised = denoised[jnp.argsort(frame.runs)][..., back]
    slopes = model.jacobian(model.factors(smooth)).sum(axis=(0, 1), where=sampled[..., None])
    path_error, held_out_error = jax.lax.stop_gradient(end.errors * frame.scale[None])[:, back]
    exact = observed.flat | ~observed.measured.any(axis=(0, 1))
    return Readout(
        dictionary=terms.dictionary(data.names, halves),
        scores=scores[back][:, back],
        signs=jnp.sign(slopes).astype(jnp.int32)[back][:, back],
        coefficients=table.at[term].add(rates[:, None] * changes).T,
        coefficient_errors=table.at[term].set(coefficient_errors[:, back]).T,
        denoised=jnp.where(observed.flat[back][None, None], data.values, denoised),
        noise=(root(jnp.where(exact, 0, variance)) * frame.scale)[back],
        path_error=path_error,
        held_out_error=held_out_error,
        slots=Slots(term, changes, rates, rate_errors, half_errors, probabilities),
    )


def _errors(model: Model, frame: Frame, covariance: Array) -> tuple[Array, Array, Array]:
    """For each slot: of its rate, of its term's coefficient in each equation, of its log half."""
    term = model.chosen.term

    def quantities(parameters: Array) -> tuple[Array, Array]:
        rates, log_units = jnp.split(parameters, [len(term)])
        varied = model._replace(rates=rates, units=model.units._replace(value=log_units))
        rates, changes = _in_given_units(varied, frame)
        same_term = (term[:, None] == term[None]).astype(rates.dtype)
        return rates, matmul(same_term, rates[:, None] * changes)

    parameters = jnp.concatenate([model.rates, model.units.value])
    own = slice(len(parameters))
    of_rates, of_coefficients = (
        jnp.sqrt(jnp.abs(einsum("...p,pq,...q->...", slopes, covariance[own, own], slopes)))
        for slopes in jax.jacfwd(quantities)(parameters)
    )
    of_halves = jnp.full(len(model.terms), jnp.nan, parameters.dtype).at[model.saturating_terms]
    of_halves = of_halves.set(jnp.sqrt(jnp.diag(covariance)[len(parameters) :]), mode="drop")
    return of_rates, of_coefficients, of_halves[term]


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
