"""What a fit leaves open, as parameters whose errors new runs should shrink."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.calibration.parameters import Parameters
from jaxnet.calibration.result import Calibration
from jaxnet.calibration.runs import Aligned, Samples
from jaxnet.calibration.weights import Weights
from jaxnet.core.arrays import divide, matmul
from jaxnet.core.terms import Term
from jaxnet.estimators.trajectory.result import TrajectoryResult
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.reactions import Reaction

_MOST_LINKS = 500


class Questions(NamedTuple):
    """The fitted parameters, then candidate reactions at rate zero.

    A parameter counts in its logarithm, and a candidate in units of the rate that it has here.
    """

    parameters: Parameters
    candidates: ReactionNetwork | None
    doubts: Float[Array, "questions"] | None  # None: as large as the errors
    starts: Float[Array, "runs species"]
    estimated: Bool[Array, "runs species"]
    weights: Weights
    noise: Float[Array, "species"]

    @property
    def names(self) -> tuple[str, ...]:
        own = tuple(self.parameters.names[place] for place in self.parameters.free)
        return own if self.candidates is None else own + self.candidates.reaction_names

    def forcing(self, x: Float[Array, "species"]) -> Float[Array, "species questions"]:
        """How each alters the rates of change."""
        zeros = jnp.zeros(len(self.parameters.free), x.dtype)
        own = jax.jacfwd(lambda logs: self.parameters.at(logs)(x))(zeros)
        if self.candidates is None:
            return own
        fluxes = self.candidates.rates.astype(x.dtype) * self.candidates.dictionary(x)
        return jnp.hstack([own, self.candidates.stoichiometry.astype(x.dtype) * fluxes[None]])


def of_rates(fit: Calibration) -> Questions:
    return Questions(fit.parameters, None, None, fit.starts, fit.estimated, fit.weights, fit.noise)


def of_links(fit: TrajectoryResult, model: ReactionNetwork, runs: Aligned) -> Questions:
    """Whether each fitted reaction is real, whether it runs backwards, and each missing link."""
    dtype = runs.values.dtype
    reverses, (links, chances) = _reverses(model), _missing_links(fit, model)
    own = [reaction.probability for reaction in fit.reactions]
    chances = np.array([*own, *[0.5] * len(reverses), *chances], dtype)
    candidates = None
    if reverses or links:
        candidates = _at_telling_rates(ReactionNetwork(reverses + links, model.species), runs)
    model = jax.tree.map(lambda numbers: numbers.astype(dtype), model)
    states = jnp.nan_to_num(fit.denoised.values).astype(dtype)
    return Questions(
        Parameters(model, model.reaction_names, tuple(range(len(own)))),
        candidates,
        jnp.sqrt(chances * (1 - chances)),
        states[:, 0],
        ~runs.imposed,
        _learn_noise(runs, states),
        fit.noise.astype(dtype),
    )


def _reverses(model: ReactionNetwork) -> list[Reaction]:
    """By mass action, for each reaction that has none."""
    changes, found = model.stoichiometry.T, {}
    present = {tuple(np.sign(change)) for change in changes}
    for change in changes:
        if change.min() < 0 < change.max() and tuple(-np.sign(change)) not in present:
            amounts = zip(model.species, change.tolist(), strict=True)
            back = {name: -by for name, by in amounts if by}
            used = [name for name, by in back.items() if by < 0 for _ in range(1 + (by == -2))]
            found[tuple(np.sign(change))] = Reaction(back, 1.0, Term.product(*used))
    return list(found.values())


def _missing_links(fit: TrajectoryResult, model: ReactionNetwork) -> tuple[list[Reaction], list]:
    """A linear term stands for whatever law a link may have."""
    assert fit.probabilities is not None
    chances, species = np.where(model.links, 0, fit.probabilities), model.species
    likeliest = np.argsort(-chances, axis=None, stable=True)[:_MOST_LINKS]
    pairs = [divmod(place, len(species)) for place in likeliest if chances.flat[place] > 0]
    terms = [Reaction({species[i]: 1.0}, 1.0, Term.product(species[j])) for i, j in pairs]
    return terms, [chances[pair] for pair in pairs]


def _at_telling_rates(candidates: ReactionNetwork, runs: Aligned) -> ReactionNetwork:
    """Rates at which each would change its species by about their own size in a run."""
    window = jnp.nanmax(runs.times - runs.times[..., :1])
    effects = matmul(1 / runs.scale, np.abs(candidates.stoichiometry).astype(runs.scale.dtype))
    return candidates.with_rates(1 / (effects * candidates.dictionary(runs.scale) * window))


@eqx.filter_jit
def _learn_noise(runs: Aligned, states: Samples) -> Weights:
    counts = runs.measured.sum(axis=1, keepdims=True, dtype=states.dtype)
    freedom = runs.measured * divide(counts - 1, counts)
    first = Weights.guess(runs, 1e-5)
    return jax.lax.fori_loop(0, 4, lambda _, last: last.updated(runs, states, freedom), first)
