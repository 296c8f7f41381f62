"""The paper's open problem: learn each block's attenuation, and try it on other networks."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from reporting import header, row
from systems import KINDS, MORE_KINDS, egfr_trial, experiment

import jaxnet as jn

ROWS, STEPS = 200, 240
_KINDS = KINDS | MORE_KINDS
_NOISES = (0.05, 0.1, 0.2)
_SHARPNESS = 3.0


def method(attenuations: Any, rows: int = ROWS) -> jn.AugmentedBP:
    """Only ratios matter, so the linear block stays at 1."""
    quadratic, hyperbolic, random = attenuations
    blocks = [
        jn.Monomials(1, attenuation=1.0),
        jn.Monomials(2, attenuation=quadratic),
        jn.Hyperbolic(attenuation=hyperbolic),
    ]
    return jn.AugmentedBP(rows=rows, blocks=blocks, random_attenuation=random)


def ranking_loss(scores: jax.Array, links: jax.Array) -> jax.Array:
    """One less the average precision, with each comparison made soft."""
    logs, true = jnp.log(scores.ravel() + 1e-6), links.ravel()
    above = jax.nn.sigmoid(_SHARPNESS * (logs[None] - logs[:, None]))
    precision = (0.5 + above @ true) / (0.5 + above.sum(axis=1))
    return 1 - precision.mean(where=true)


def networks(seeds: Sequence[int]) -> list[tuple[str, jn.Trajectories, jax.Array]]:
    """One of each kind for each seed."""
    cases = []
    for seed in seeds:
        for name, kind in _KINDS.items():
            model, data = experiment(kind, seed, _NOISES[seed % len(_NOISES)])
            cases.append((name, jn.Trajectories(data.times, data.values), model.links))
    return cases


def learn(cases: list) -> np.ndarray:
    optimiser = optax.adam(optax.cosine_decay_schedule(0.1, STEPS))

    @jax.jit
    def step(logs: Any, state: Any, data: Any, links: Any, key: Any) -> tuple:
        def loss(logs: jax.Array) -> jax.Array:
            return ranking_loss(jn.smooth_scores(data, method(jnp.exp(logs)), key=key), links)

        updates, state = optimiser.update(jax.grad(loss)(logs), state)
        return logs + updates, state

    logs = jnp.log(jnp.full(3, 0.5))
    state = optimiser.init(logs)
    for number in range(STEPS):
        logs, state = step(logs, state, *cases[number % len(cases)][1:], jax.random.key(number))
    return np.exp(logs)


def attenuations(seeds: range) -> None:
    learned = learn(networks(range(6)))
    print(f"\nLearned: quadratic, hyperbolic, random = {learned.round(3)}")
    settings = {
        "learned": lambda rows: learned * [1, 1, (rows / ROWS) ** 0.5],
        "0.5 for all": lambda rows: (0.5, 0.5, 0.5),
        "the paper's": lambda rows: (0.5, 0.5, 1.0),
        "the default": lambda rows: (0.5, 0.5, 0.25 * (rows / 500) ** 0.5),
    }

    def areas(data: Any, links: Any, key: Any, rows: int) -> list[float]:
        fits = (jn.reconstruct(data, method(s(rows), rows), key=key) for s in settings.values())
        return [float(jn.score(fit, links).aupr) for fit in fits]

    results: dict[str, list] = {}
    for number, (name, data, links) in enumerate(networks(seeds[:9])):
        results.setdefault(name, []).append(areas(data, links, jax.random.key(number), ROWS))
    results["all of those"] = [trial for trials in results.values() for trial in trials]
    trials = (egfr_trial(seed) for seed in seeds[:9])
    results["EGFR"] = [areas(data, jn.egfr().links, key, 500) for data, key in trials]

    header("AUPR", *settings, "learned less 0.5 for all", "learned less the default")
    for name, table in results.items():
        table = np.array(table)
        gains = table[:, :1] - table[:, [1, 3]]
        errors = gains.std(axis=0, ddof=1) / len(gains) ** 0.5
        row(name, *table.mean(axis=0), *map("{:+.3f} ± {:.3f}".format, gains.mean(axis=0), errors))
