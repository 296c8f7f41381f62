"""Bayesian selection of the drivers of each change from one sample to the next."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxnet.core.errors import require, require_count
from jaxnet.core.status import Status
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.bayesian import BayesianMethod
from jaxnet.estimators.observations import observe
from jaxnet.estimators.preparation import prepare
from jaxnet.estimators.prior import LogWeights
from jaxnet.estimators.step import chain, terms
from jaxnet.estimators.step.design import Design
from jaxnet.estimators.step.readout import read_out
from jaxnet.estimators.step.result import StepResult

MAX_SPECIES = 5_000
MAX_ENTRIES = 10_000_000
# However well a source predicts, it may stand in for something that was not measured.
_TRUST = 0.95
_BEND_PRICE = 6.0  # in chi-square
_SURE = 30.0  # the highest score that data gives


class StepRegression(BayesianMethod):
    """Explain each step of each species by its own decay, a few drivers, and pushes from outside.

    It suits coarse samples, noise in the dynamics, perturbations, and thousands of species.

    Attributes:
        sweeps: The length of the Markov chain. By default 320 for small data, down to 24 for large.
    """

    sweeps: int | None = eqx.field(default=None, static=True, kw_only=True)

    def __check_init__(self) -> None:
        require_count(self.sweeps, "sweeps")

    @staticmethod
    def takes(data: Trajectories) -> bool:
        """Whether the data is within the limits that memory sets."""
        runs, samples, species = data.values.shape
        width = species + 32 + (0 if data.perturbed is None else runs // terms.LAWS)
        return species <= MAX_SPECIES and runs * samples * width <= MAX_ENTRIES

    def fit(self, data: Trajectories, key: PRNGKeyArray, prior: LogWeights | None) -> StepResult:
        runs, samples, species = data.values.shape
        require(
            self.takes(data),
            f"Too large for StepRegression: {runs} runs of {samples} samples of {species} species. "
            f"The limits are {MAX_SPECIES:,} species, and {MAX_ENTRIES:,} for runs x samples x "
            "(species + 32), where seven perturbed runs count as a species. Keep the species that "
            "vary most, or fewer samples.",
        )
        findings = prepare(data).findings
        observed = observe(data, findings, prior)
        design, frame = Design.of(observed), observed.frame
        sweeps = self.sweeps or min(max(500_000 // data.values.size, 24), 320)
        posterior = chain.run(observed, design, -(-sweeps // chain.SWEEPS_PER_ROUND), key)

        own, back = jnp.eye(species, dtype=bool), jnp.argsort(frame.species)
        of_self = _own_scores(design, posterior.settings.own)
        of_others = -jnp.log(jnp.maximum(posterior.absence, math.exp(-_SURE - 1)))
        scores = jnp.where(own, of_self.sum(axis=1)[None], of_others)
        faulty = data.faulty | jnp.isnan(scores).any()
        scores = jnp.where(faulty, jnp.nan, jnp.clip(scores, 0, _SURE))
        probabilities = -jnp.expm1(-scores) * jnp.where(own, 1, _TRUST)
        links = self.call(probabilities)
        decays = jnp.diag(links)
        design = design._replace(decays=decays, bends=decays & (of_self[:, 1] > jnp.log(2)))
        found = read_out(design, posterior, links, frame)
        scores, probabilities, links = (m[back][:, back] for m in (scores, probabilities, links))
        return StepResult(
            method=type(self).__name__,
            scores=scores,
            links=links,
            status=jnp.full(species, jnp.where(faulty, Status.NOT_FINITE, Status.OK), jnp.int32),
            dictionary=terms.dictionary(data.names, (design.halves * frame.scale[None])[:, back]),
            findings=findings.after_fit(links & ~own, usable=observed.gaps > 0),
            probabilities=probabilities,
            **found._asdict(),
        )


def _own_scores(design: Design, z: Float[Array, "species 2"]) -> Array:
    """-log P(absent) of a species' own slope and bend, by Schwarz's criterion. Bends are rare."""
    rows = jnp.sum(design.steps.length > 0, axis=1, keepdims=True, dtype=z.dtype)
    prices = jnp.log1p(rows) + jnp.array([[0, _BEND_PRICE]], z.dtype)
    return jax.nn.softplus((z**2 - prices) / 2) * (z != 0)
