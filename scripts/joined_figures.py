"""Derivatives of the NCA fit, and EGFR seen only through mixed readouts."""

import resource
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from differences import difference, error
from mixtures import likeness, mixture, wiring
from reporting import header, row, timed

import jaxnet as jn

TIGHT = {"tolerance": 1e-10, "max_steps": 50_000}
RESULTS = "weights", "activities", "fitted", "noise", "shrinkage"

# What is special about the data, and the options of the fit.
CASES = {
    "0/1 pattern": ({}, {}),
    "Noise of 1": ({"noise": 1}, {}),
    "Noise of 0.001": ({"noise": 1e-3}, {}),
    "Gaps": ({"gaps": 0.1}, {}),
    "Not identifiable": ({"confounded": True}, {}),
    "Signs": ({"signed": True}, {}),
    "`keep_signs`": ({}, {"keep_signs": True, "shrinkage": 0}),
    "Fixed weights": ({"signed": True}, {"shrinkage": 1}),
    "`robust`, `center`": ({}, {"robust": True, "center": True}),
    "Plain least squares": ({}, {"ridge": 0, "shrinkage": 0}),
    "4 samples": ({"samples": 4}, {}),
}


def problem(
    seed: int,
    samples: int = 12,
    noise: float = 0.2,
    gaps: float = 0.0,
    confounded: bool = False,
    signed: bool = False,
) -> tuple[np.ndarray, ...]:
    """Expression, its pattern, and a direction in which to change it."""
    edges, random = wiring(seed, 40, 5, 2), np.random.default_rng(seed)
    edges[:, 0] |= confounded & edges[:, 1]
    weights, _, expression = mixture(edges, samples, noise, seed)
    expression[random.random(expression.shape) < gaps] = np.nan
    return expression, np.sign(weights) if signed else edges, random.normal(size=expression.shape)


def results(expression: Any, pattern: Any, **options: Any) -> jax.Array:
    fit = jn.nca.fit(expression, pattern, **options)
    return jnp.nan_to_num(jnp.concatenate([getattr(fit, name).ravel() for name in RESULTS]))


def errors(expression: Any, pattern: Any, direction: Any, options: dict[str, Any]) -> list[float]:
    usual = partial(results, pattern=pattern, **options)
    tight = partial(usual, **TIGHT)
    truth = difference(tight, expression, direction)
    forward, forward_usual = (jax.jvp(f, (expression,), (direction,))[1] for f in (tight, usual))
    reverse = np.sum(jax.vjp(tight, expression)[1](truth)[0] * direction)
    with jax.enable_x64(False):
        single = np.asarray(
            jax.jvp(usual, (jnp.float32(expression),), (jnp.float32(direction),))[1]
        )
    rest = forward_usual, single, difference(usual, expression, direction)
    return [error(forward, truth), error(reverse, truth @ truth), *(error(x, truth) for x in rest)]


def nca_gradients(seeds: range) -> None:
    usual = "Forward, default", "In float32", "Difference, default"
    header("Case", "Forward, tight", "Reverse, tight", *usual)
    for name, (data, options) in CASES.items():
        found = [errors(*problem(seed, **data), options) for seed in seeds[:5]]
        row(name, *(f"{worst:.0e}" for worst in np.max(found, 0)))


def nca_gradient_cost(seeds: range) -> None:
    header("Genes x regulators x samples", "Call", "First, s", "Warm, s", "Peak so far, GB")
    for genes, regulators, samples in (40, 5, 12), (2000, 100, 200), (20_000, 1000, 500):
        edges = wiring(seeds[0], genes, regulators)
        truth = mixture(edges, samples, 0.3, seeds[0])
        with jax.enable_x64(False):
            pattern, expression = jn.nca.as_pattern(edges), jnp.asarray(truth.expression)
            loss = partial(activity_loss, pattern=pattern, truth=truth.activities)
            for name, call in ("Fit", jax.jit(loss)), ("Gradient", jax.jit(jax.grad(loss))):
                first, *warm = (timed(call, expression)[0] for _ in range(3))
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
                row(f"{genes:,} x {regulators:,} x {samples}", name, first, min(warm), peak)


def activity_loss(expression: Any, pattern: Any, truth: np.ndarray) -> jax.Array:
    return jnp.sum(jnp.nan_to_num(jn.nca.fit(expression, pattern).activities) * truth)


def readout_weights(seed: int, readouts: int, species: int) -> np.ndarray:
    """Each readout mixes two or three species, in the first identifiable pattern drawn."""
    random = np.random.default_rng(seed)
    while True:
        edges = random.random((readouts, species)).argsort(1) < random.integers(2, 4, (readouts, 1))
        if jn.nca.identify(edges).identifiable:
            return edges * random.uniform(0.5, 1.5, edges.shape)


def observe(seed: int, readouts: int, noise: float) -> tuple[Any, ...]:
    """EGFR without noise; with it; the weights of the readouts; and those, with the same noise."""
    start_key, noise_key = jax.random.split(jax.random.key(seed))
    clean = jn.egfr_data(key=start_key, noise=0.0)
    weights = readout_weights(seed, readouts, len(clean.names))
    mixed = jn.Trajectories(clean.times, clean.values @ weights.T)
    direct, mixed = (jn.add_noise(data, noise, key=noise_key) for data in (clean, mixed))
    return clean, direct, weights, as_samples(mixed)


def as_samples(data: jn.Trajectories) -> jax.Array:
    return data.values.reshape(-1, len(data.names)).T


def joined(seeds: range) -> None:
    model, key = jn.egfr(), jax.random.key(seeds.stop)

    def recovery(method: Any, seed: int, readouts: int, noise: float) -> list[float]:
        clean, direct, weights, expression = observe(seed, readouts, noise)
        hidden = jn.nca.fit(expression, weights != 0).trajectories(clean.times, model.species)
        correlations = [likeness(as_samples(x), as_samples(clean)) for x in (hidden, direct)]
        fits = (jn.reconstruct(x, method, key=key, throw=False) for x in (hidden, direct))
        areas = [jn.score(fit, model.links).aupr for fit in fits]
        return [correlations[0].mean(), correlations[0].min(), correlations[1].mean(), *areas]

    def rows(method: Any, seeds: range, settings: list[tuple[int, float]]) -> None:
        for setting in settings:
            found = np.mean([recovery(method, seed, *setting) for seed in seeds], 0)
            row(type(method).__name__, len(seeds), *setting, *found)

    header("Seed", "Derivative", "Error, tight", "Error, default")
    for seed in seeds[:3]:
        row(str(seed), *through_both(seed, key))
    titles = "Method", "Seeds", "Readouts", "Noise", "Mean r", "Least r", "Mean r, direct"
    header(*titles, "AUPR", "AUPR, direct")
    rows(jn.AugmentedBP(), seeds[:5], [(46, 0.05), (92, 0.05), (46, 0.15), (92, 0.15)])
    rows(jn.TrajectoryFit(), seeds[:2], [(92, 0.15)])


def through_both(seed: int, key: jax.Array) -> list[float]:
    """The slope of the true links' total score, in a random direction of the readouts."""
    clean, _, weights, expression = observe(seed, 92, 0.05)

    def total(expression: jax.Array, **options: Any) -> jax.Array:
        hidden = jn.nca.fit(expression, weights != 0, **options).trajectories(clean.times)
        return jnp.sum(jn.smooth_scores(hidden, key=key) * jn.egfr().links)

    direction = np.random.default_rng(seed).normal(size=expression.shape)
    tight = partial(total, **TIGHT)
    truth = difference(tight, expression, direction, 1e-5)
    slopes = (np.sum(jax.grad(f)(expression) * direction) for f in (tight, total))
    return [float(truth), *(error(slope, truth) for slope in slopes)]
