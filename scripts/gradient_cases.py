"""Small functions of each differentiable feature, each with a batch of two arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxnet as jn
from jaxnet.estimators.observations import observe
from jaxnet.estimators.preparation import prepare
from jaxnet.estimators.trajectory import response, schedule, units
from jaxnet.estimators.trajectory.noise import Noise
from jaxnet.estimators.trajectory.readout import read_out
from jaxnet.estimators.trajectory.rounds import first_estimate

Case = tuple[Callable, Any]
MODEL = jn.ReactionNetwork(
    [jn.mass_action("A + B <-> C", 0.8, 0.3), jn.michaelis_menten("C -> D", 0.9, 0.7)]
)
_TIMES = np.linspace(0, 3, 12)


def simulation(seed: int) -> Case:
    """In starts, rates and an input. The third run is stiff, and the fourth fails."""
    rng = np.random.default_rng(seed)

    def function(given: dict) -> jax.Array:
        x0 = given["x0"] + np.array([[0], [0], [0], [np.nan]])
        rates = given["rates"][None] * np.array([[1, 1, 1], [1, 2, 1], [1e6, 1e6, 1], [1, 1, 1]])
        solver, inputs = jn.Integrator(rtol=1e-9, max_steps=2000), {"A": given["A"]}
        runs = jn.simulate(MODEL, x0, _TIMES[:4], solver, rates=rates, inputs=inputs, throw=False)
        return jnp.where(runs.status[:, None, None] == jn.Status.OK, runs.values, jnp.nan)

    shapes = {"x0": (2, 4, 4), "rates": (2, 3), "A": (2, 4)}
    return function, {name: rng.uniform(0.5, 2, shape) for name, shape in shapes.items()}


def noise(seed: int) -> Case:
    rng, key = np.random.default_rng(seed), jax.random.key(seed)
    values = rng.uniform(0.5, 2, (2, 3, 12, 4))
    values[:, 0, 3], values[:, 1, :, 2] = np.nan, np.nan

    def function(given: tuple) -> list[jax.Array]:
        data, kinds = jn.Trajectories(_TIMES, given[0]), ("uniform", "gaussian", "multiplicative")
        return [jn.add_noise(data, given[1], kind, key=key).values for kind in kinds]

    return function, (values, np.array([0.1, 0.2]))


def dictionary(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    terms = [
        jn.Term.product("A", "A", "B"),
        jn.Term.power("A", 0.5),
        jn.Term.product("A") * jn.Term.saturation("B", 1.0),
        jn.Term.saturation("B", 1.0, 2.5, represses=True),
        jn.Term.custom("tanh", jnp.tanh, "A"),
    ]
    states = rng.normal(size=(2, 2, 5)) * (np.arange(5) > 0)
    return lambda given: jn.Dictionary(terms, "AB", given[1])(given[0]), (
        states,
        1 + rng.random((2, 2)),
    )


def pursuit(seed: int, rows: int = 8, columns: int = 20) -> Case:
    """One solution fills its basis, one is sparse, one is zero, and one fails."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(2, columns, 4))
    x[:, 2:, 1], x[:, :, 2] = 0, 0

    def function(given: tuple) -> list[jax.Array]:
        y = given[0] @ given[1] + np.array([[0, 0, 0, np.nan]])
        solution = jn.basis_pursuit(given[0], y, throw=False)
        return [
            solution.value,
            solution.dual[:, 0] * (rows < columns),
        ]  # elsewhere it is not unique

    return function, (rng.normal(size=(2, rows, columns)), x)


def measurements(seed: int) -> jn.Trajectories:
    """With gaps, a short run, a replicate, a clamp, and a species that never changes."""
    rng = np.random.default_rng(seed)
    clamped = {"B": [1]}
    clean = jn.simulate(MODEL, rng.uniform(0.2, 2, (10, 4)), _TIMES, clamped=clamped)
    values = np.array(jn.add_noise(clean, 0.04, "gaussian", key=jax.random.key(seed)).values)
    times = np.tile(_TIMES, (10, 1))
    values[rng.random(values.shape) < 0.05] = np.nan
    times[2, 9:], values[2, 9:], times[3, -1] = np.nan, np.nan, times[3, -2]
    values = np.concatenate([values, np.zeros_like(values[..., :1])], axis=2)
    return jn.Trajectories(times, values, [*MODEL.species, "idle"], clamped=clamped)


def reconstruction(method: Any, seed: int) -> Case:
    data, other = measurements(seed), measurements(seed + 1)

    def function(values: jax.Array) -> tuple:
        fit = jn.reconstruct(data.with_values(values), method, key=jax.random.key(0))
        return fit.scores, fit.coefficients, fit.probabilities

    return function, np.stack([data.values, other.values])


def smooth(seed: int) -> Case:
    data, other = measurements(seed), measurements(seed + 1)

    def function(given: tuple) -> jax.Array:
        values, (quadratic, random) = given
        blocks = [jn.Monomials(1), jn.Monomials(2, attenuation=quadratic), jn.Hyperbolic(3)]
        method = jn.AugmentedBP(rows=40, blocks=blocks, random_attenuation=random)
        return jn.smooth_scores(data.with_values(values), method, key=jax.random.key(0))

    return function, (np.stack([data.values, other.values]), np.array([[0.5, 0.1], [0.3, 0.2]]))


def _observed(data: jn.Trajectories) -> Any:
    return observe(data, prepare(data).findings, None)


@jax.jit
def searched(data: jn.Trajectories) -> schedule.Progress:
    observed = _observed(data)
    first = first_estimate(observed, units.guess(observed), Noise.guess(observed))
    return schedule.run(observed, first, jax.random.key(0))


@jax.jit
def refitted(data: jn.Trajectories, seen: jn.Trajectories, end: Any) -> tuple[Any, tuple]:
    """TrajectoryFit's last stage at the structure of `end`, iterated until it is still."""

    def iterate(advance: Callable, start: Any, given: Any) -> Any:
        return jax.lax.fori_loop(0, 150, lambda _, now: advance(now, given), start)

    end = response.refitted(_observed(data), _observed(seen), end, iterate)
    return end, _results(data, end)


def responsive(data: jn.Trajectories, end: Any) -> tuple:
    """The same results, with the derivatives that `reconstruct` gives them."""
    return _results(data, response.responsive(_observed(data), end))


def _results(data: jn.Trajectories, end: Any) -> tuple:
    found = read_out(data, _observed(data), end, end.report.evidence.links)
    return found.scores, found.coefficients, found.denoised


CASES: dict[str, Callable[[int], Case]] = {
    "simulate": simulation,
    "add_noise": noise,
    "Dictionary": dictionary,
    "basis_pursuit": pursuit,
    "basis_pursuit, tall": partial(pursuit, rows=9, columns=4),
    "smooth_scores": smooth,
    "Correlation": partial(reconstruction, jn.Correlation(blocks=[jn.Monomials(1)])),
    "AugmentedBP": partial(reconstruction, jn.AugmentedBP(rows=40)),
    "StepRegression": partial(reconstruction, jn.StepRegression(sweeps=16)),
}
