"""What derivatives cost, and how true they are."""

from collections.abc import Callable
from itertools import product
from typing import Any

import gradient_cases
import jax
import jax.numpy as jnp
import numpy as np
from differences import MODES, ORDERS, difference, error, mismatches
from reporting import header, row, timed
from systems import KINDS, egfr_trial, experiment

import jaxnet as jn


def _costs(name: str, loss: Callable, x: Any, repeats: int = 3) -> None:
    """The value alone, and with its gradient, in turn so that both meet the same machine."""
    programs = jax.jit(loss), jax.jit(jax.value_and_grad(loss))
    first = [timed(program, x)[0] for program in programs]
    warm = np.min([[timed(program, x)[0] for program in programs] for _ in range(repeats)], axis=0)
    row(name, *(1000 * warm), warm[1] / warm[0], *first)


def _squares(z: Any, y: Any, iterations: int = 200) -> jax.Array:
    return jnp.sum(jn.basis_pursuit(z, y, jn.ADMMSimplex(iterations)).value ** 2)


def gradient_cost(seeds: range) -> None:
    rng, (data, key) = np.random.default_rng(seeds[0]), egfr_trial(seeds[0])
    z, design = jax.jit(jn.AugmentedBP.paper().problem)(data, key)
    wide = rng.normal(size=(200, 1500))
    problems = {
        "the paper's 23 problems": (z, design.changes),
        "the same in float32": (z.astype(np.float32), design.changes.astype(np.float32)),
        "40 x 200, one problem": (wide[:40, :200], rng.normal(size=40)),
        "200 x 1,500, 50 sparse ones": (wide, wide[:, :20] @ rng.normal(size=(20, 50))),
    }
    header("Gradient of", "value, ms", "with gradient", "ratio", "first call, s", "with gradient")
    for name, problem in problems.items():
        _costs(f"`basis_pursuit`, {name}", lambda both: _squares(*both), jax.device_put(problem), 5)

    model, starts = jn.egfr(), rng.uniform(0, 40, (1000, 23))
    _costs(
        "`simulate`, 1,000 EGFR runs",
        lambda both: jn.simulate(model, both[0], data.times, rates=both[1]).values.sum(),
        (starts, model.rates),
    )
    _, small = experiment(KINDS["cascade"], seeds[0], 0.1)
    for name, on, rank in (
        ("`smooth_scores`, EGFR", data, lambda d: jn.smooth_scores(d, key=key)),
        (
            "`AugmentedBP`, EGFR",
            data,
            lambda d: jn.reconstruct(d, jn.AugmentedBP(), key=key).scores,
        ),
        (
            "`StepRegression`, 12 species",
            small,
            lambda d: jn.reconstruct(d, jn.StepRegression(), key=key).scores,
        ),
        (
            "`TrajectoryFit`, EGFR",
            data,
            lambda d: jn.reconstruct(d, jn.TrajectoryFit(), key=key).scores,
        ),
    ):
        _costs(name, lambda v, on=on, rank=rank: rank(on.with_values(v)).sum(), on.values, 1)
        jax.clear_caches()

    header("ADMM iterations", "working memory of the gradient, MiB")
    for iterations in 20, 2000:
        gradient = jax.jit(jax.grad(_squares, (0, 1)), static_argnums=2)
        memory = gradient.lower(z, design.changes, iterations).compile().memory_analysis()
        row(str(iterations), memory.temp_size_in_bytes / 2**20)


def gradient_accuracy(seeds: range) -> None:
    header("Function", "ways", "largest relative error")
    for name, case in gradient_cases.CASES.items():
        errors = {}
        for mode in MODES:
            errors |= mismatches(*case(seeds[0]), product([mode], ORDERS))
            jax.clear_caches()
        row(name, len(errors), np.max(list(errors.values())))


def gradient_of_search(seeds: range) -> None:
    """TrajectoryFit, in a random direction, beside three references."""
    search, refit = gradient_cases.searched, gradient_cases.refitted

    def in_values(results: Callable, data: Any, direction: Any, step: float) -> tuple:
        return difference(lambda v: results(data.with_values(v)), data.values, direction, step)

    @jax.jit
    def derivative(data: Any, end: Any, direction: Any) -> tuple:
        def results(values: jax.Array) -> tuple:
            return gradient_cases.responsive(data.with_values(values), end)

        return jax.jvp(results, (data.values,), (direction,))[1]

    @jax.jit
    def asymmetry(data: Any, end: Any, direction: Any, change: tuple) -> jax.Array:
        """Reverse mode against forward mode, for each result."""
        pull = jax.vjp(lambda v: gradient_cases.responsive(data.with_values(v), end), data.values)[
            1
        ]

        def of_result(place: jax.Array) -> jax.Array:
            own = tuple(part * (place == i) for i, part in enumerate(change))
            return jnp.vdot(pull(own)[0], direction) / sum(jnp.vdot(part, part) for part in own)

        return jnp.abs(jax.lax.map(of_result, jnp.arange(len(change))) - 1)

    def whole(data: Any) -> tuple:
        return jax.jit(gradient_cases.responsive)(data, search(data))

    def errors(found: Any, expected: Any) -> list[float]:
        return [error(*pair) for pair in zip(found, expected, strict=True)]

    tables: dict[str, list] = {}
    for seed, kind in product(seeds[:3], KINDS.values()):
        _, noisy = experiment(kind, seed, 0.1, size=6, runs=20)
        data = jn.Trajectories(noisy.times, noisy.values)
        end, direction = search(data), np.random.default_rng(seed).normal(size=data.values.shape)
        still = refit(data, data, end)[0]
        held = in_values(
            lambda d, data=data, still=still: refit(d, data, still)[1], data, direction, 1e-6
        )
        fine, coarse = (in_values(whole, data, direction, step) for step in (1e-6, 3e-3))
        reported = derivative(data, end, direction)
        comparisons = {
            "at the held structure's optimum": errors(derivative(data, still, direction), held),
            "where the search stops": errors(reported, held),
            "reverse against forward": asymmetry(data, end, direction, reported),
            "against the whole search, step 1e-6": errors(reported, fine),
            "the whole search, step 0.003 against 1e-6": errors(coarse, fine),
        }
        for name, values in comparisons.items():
            tables.setdefault(name, []).append(values)
    header("Relative error: median (largest)", "scores", "coefficients", "denoised")
    for name, table in tables.items():
        row(name, *map("{:.2g} ({:.2g})".format, np.median(table, axis=0), np.max(table, axis=0)))
