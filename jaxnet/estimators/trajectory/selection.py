"""Choose the network anew within one linearisation, and weigh each link."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import matmul
from jaxnet.estimators.prior import LogWeights
from jaxnet.estimators.trajectory.linearisation import Linearisation
from jaxnet.estimators.trajectory.menu import Menu, menu
from jaxnet.estimators.trajectory.prices import BARRED, Prices, detours
from jaxnet.estimators.trajectory.regression import Update, regression
from jaxnet.estimators.trajectory.screening import screen
from jaxnet.estimators.trajectory.vocabulary import vocabulary
from jaxnet.solvers import subset
from jaxnet.solvers.chain import Columns
from jaxnet.solvers.inclusion import log_absence

# A rate that is barely told from zero fills far less of its possible range than the prices assume.
# The search gains from keeping such rates, but they are seldom real.
_SURCHARGE = 4.0
_FEW = 10


class Evidence(NamedTuple):
    """-log P(absent), which unlike a probability does not round to certainty."""

    links: Float[Array, "target source"]
    slots: Float[Array, "slots"]
    gain: Float[Array, ""]  # in deviance, over the network before
    omitted: Float[Array, ""]  # the odds of all the candidates that the pool had no room for

    @property
    def restless(self) -> Bool[Array, ""]:
        """Whether so many candidates still want in that every link would seem likely."""
        return ~(self.omitted < max(len(self.links), _FEW))


def select(
    linear: Linearisation,
    probes: Columns,
    offered: Bool[Array, "candidates"],
    hold_units: Array,
    prior: LogWeights | None,
    settled: Int[Array, "slots"] | None = None,
) -> tuple[Update, Evidence]:
    """If the `settled` candidates are given, they are weighed without a search."""
    model = linear.estimate.model
    whole, dtype = menu(model.species), model.rates.dtype
    prices = Prices.learned(model)
    base = jnp.where(offered, prices.of(whole, prior), BARRED)
    pool, gains = screen(linear, probes, prices, base)

    place = jnp.zeros(len(whole), jnp.int32).at[pool].set(jnp.arange(len(pool), dtype=jnp.int32))
    listed, price, start = whole[pool], base[pool], place[model.slots]
    partner, rates = place[listed.reverse], jnp.zeros_like(price).at[start].set(model.rates)
    linearised = regression(linear, pool, rates, hold_units)
    discount = prices.discount(price, price[partner])
    problem = subset.Problem(*linearised.of_rates(), rates, price, partner, discount)
    if settled is None:
        slots = subset.search(problem, start, detours(listed, rates > 0, dtype))
        slots = jnp.sort(slots, descending=True)
    else:
        slots = place[settled]
    fitted = jax.vmap(subset.fit, (None, 0))(problem, jnp.stack([start, slots]))
    weights, gain = fitted.weights[1], fitted.gain[1] - fitted.gain[0]
    steps = jnp.zeros_like(rates).at[slots].set(weights) - rates

    features = [
        listed.links.reshape(len(pool), -1).astype(dtype),
        jax.nn.one_hot(slots, len(pool), dtype=dtype, axis=0),
    ]
    strict = problem._replace(price=price + _SURCHARGE)
    evidence = -log_absence(strict, slots, jnp.concatenate(features, axis=1))
    of_links, of_slots = jnp.split(evidence, [model.species**2])
    outside = (
        jnp.where(base < BARRED, jnp.exp(jnp.minimum(gains - _SURCHARGE, 0) / 2), 0).at[pool].set(0)
    )
    of_links = of_links.reshape(model.species, -1) + _by_link(whole, outside)
    evidence = Evidence(of_links, of_slots, gain, outside.sum())
    return linearised.update(steps, pool[slots], weights), evidence


def _by_link(whole: Menu, odds: Float[Array, "candidates"]) -> Float[Array, "target source"]:
    terms = vocabulary(whole.species)
    table = jnp.zeros((len(terms), whole.species + 1), odds.dtype)
    cells = table.at[whole.term[:, None], whole.molecules]
    table = cells.add(odds[:, None], mode="promise_in_bounds")  # or a gradient checks every index
    return matmul(table[:, :-1].T, terms.reads.astype(odds.dtype))
