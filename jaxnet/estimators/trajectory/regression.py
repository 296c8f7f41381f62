"""A Gauss-Newton step for some candidates' rates, with the units and half-saturation constants."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import divide, einsum, matmul
from jaxnet.estimators.trajectory.grid import integrals
from jaxnet.estimators.trajectory.linearisation import Linearisation
from jaxnet.estimators.trajectory.menu import menu
from jaxnet.estimators.trajectory.model import USUAL_LOG_HALF, Model
from jaxnet.solvers.subset import inverse_root, rounding

# How far a linearisation is trusted. These damp a step without moving the point it converges to.
RATE_STEP, _UNIT_STEP, _HALF_STEP = 2.0, 0.12, 0.7
_HALF_SPREAD = 1.5  # of the prior on a constant's logarithm


class Update(NamedTuple):
    model: Model
    forcing: Float[Array, "steps runs species"]  # the rise in its integrals, to first order


class Regression(NamedTuple):
    """The parameters are the candidates' rates, then the shapes: log units and log halves."""

    model: Model
    sizes: Float[Array, "parameters steps runs"]
    directions: Float[Array, "parameters species"]
    gram: Float[Array, "parameters parameters"]
    pull: Float[Array, "parameters"]
    damping: Float[Array, "shapes"]
    elasticities: Float[Array, "halves"]  # of each term in its half

    def of_rates(self) -> tuple[Array, Array]:
        """The Gram matrix and the pull, when the shapes follow the rates."""
        _, shared, pull = self._of_shapes()
        rates = slice(shared.shape[1])
        gram = self.gram[rates, rates] - matmul(shared.T, shared)
        return gram, self.pull[rates] - matmul(pull, shared)

    def update(self, rate_steps: Array, slots: Int[Array, "slots"], rates: Array) -> Update:
        """After these steps in the candidates' rates, the `slots` are left with these `rates`."""
        model, (root, shared, pull) = self.model, self._of_shapes()
        shape_steps = jnp.clip(matmul(pull - matmul(shared, rate_steps), root), -1.5, 1.5)
        unit_steps, half_steps = jnp.split(shape_steps, [model.species])
        moved = Model(
            slots,
            rates,
            model.log_halves.at[model.halves_in_use].add(half_steps, mode="drop"),
            model.units._replace(value=model.units.value + unit_steps),
        )
        # A rate multiplies its units. Where their steps offset each other, they must do so exactly.
        reacts = moved.reacting.astype(rates.dtype)
        shift = divide(matmul(reacts, unit_steps), reacts.sum(axis=1))
        before = matmul((slots[:, None] == model.slots[None]).astype(rates.dtype), model.rates)
        rates = jnp.maximum(rates + before * shift, rates / 4) * jnp.exp(-shift)
        rates *= jnp.exp(matmul(self.compensation(moved), half_steps))

        steps = jnp.concatenate([rate_steps, shape_steps])
        forcing = einsum("pkr,pi->kri", self.sizes, self.directions * steps[:, None])
        return Update(moved._replace(rates=rates), forcing)

    def compensation(self, model: Model) -> Float[Array, "slots halves"]:
        """The step in each log rate that keeps its flux as it was when a log half steps by 1."""
        saturates = model.chosen.term[:, None] == self.model.saturating_terms[None]
        return -self.elasticities[None] * saturates

    def _of_shapes(self) -> tuple[Array, Array, Array]:
        rates = len(self.pull) - len(self.damping)
        root = inverse_root(self.gram[rates:, rates:] + jnp.diag(self.damping))
        return root, matmul(root, self.gram[rates:, :rates]), matmul(root, self.pull[rates:])


def regression(
    linear: Linearisation, candidates: Array, rates: Array, hold_units: Array, caution: float = 1
) -> Regression:
    """At full `caution`, no unit moves far enough to stand in for a reaction that is dropped."""
    model, states = linear.estimate.model, linear.estimate.states
    listed, saturating, dtype = menu(model.species)[candidates], model.saturating_terms, rates.dtype

    by_unit = einsum(
        "skr,si->ikr", linear.integrals(model.chosen.term), model.effects * model.reacting
    )
    # A law reads x / half, so its slope in log(half) is -x times its slope in x.
    read = jnp.moveaxis(states, -1, 0)[jnp.asarray(model.terms.second)[saturating]]
    by_half = integrals(-read * linear.factors.slopes_of(saturating)[1], linear.steps)
    plain = linear.integrals(saturating)
    elasticities = divide((by_half * plain).sum(axis=(1, 2)), (plain**2).sum(axis=(1, 2)))
    # At constant flux, a half changes only its law's shape, and cannot stand in for the law.
    by_half -= elasticities[:, None, None] * plain

    sizes = jnp.concatenate([linear.integrals(listed.term), by_unit, by_half])
    of_halves = model.coefficients.at[saturating].get(mode="fill", fill_value=0)
    directions = jnp.concatenate(
        [model.changes(listed), jnp.eye(model.species, dtype=dtype), of_halves]
    )
    gram, pull = linear.whitening.normal_equations(
        jnp.moveaxis(linear.taught(sizes), 0, -1), directions.T, linear.white
    )

    units = model.units
    log_halves = model.log_halves.at[model.halves_in_use].get(
        mode="fill", fill_value=USUAL_LOG_HALF
    )
    spreads = [RATE_STEP + rates, units.spread, jnp.full_like(log_halves, _HALF_SPREAD)]
    offsets = [jnp.zeros_like(rates), units.expected - units.value, USUAL_LOG_HALF - log_halves]
    prior = jnp.concatenate(spreads) ** -2
    gram += jnp.diag(prior + rounding(jnp.diag(gram)))
    pull += prior * jnp.concatenate(offsets)
    damping = [
        jnp.full_like(units.value, jnp.where(hold_units, 1e10, caution / _UNIT_STEP**2)),
        jnp.full_like(log_halves, caution / _HALF_STEP**2),
    ]
    return Regression(model, sizes, directions, gram, pull, jnp.concatenate(damping), elasticities)


def polish(linear: Linearisation, hold_units: Array) -> tuple[Update, Array, Array]:
    """A step within the chosen network, the parameters' covariance, and the step's chi-square."""
    model = linear.estimate.model
    problem = regression(linear, model.slots, model.rates, hold_units, caution=0.2)
    gram, pull = problem.of_rates()
    # A rate that would fall to zero or below is held at a third, and the others allow for that.
    lowest = -2 / 3 * model.rates
    held = 1e4 * jnp.diag(gram) * (jnp.linalg.solve(gram, pull) < lowest)
    step = jnp.maximum(jnp.linalg.solve(gram + jnp.diag(held), pull + held * lowest), lowest)
    update = problem.update(step, model.slots, model.rates + step)
    root, halves = inverse_root(problem.gram), len(problem.elasticities)
    carried = matmul(root[:, -halves:], problem.compensation(model).T) * model.rates[None]
    root = root.at[:, : len(model.rates)].add(carried)
    return update, matmul(root.T, root), linear.chi_square(linear.whitened(update.forcing))
