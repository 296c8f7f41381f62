"""The benchmark's data: EGFR, and random networks of three kinds."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxnet as jn


def binding(rng: np.random.Generator, size: int) -> jn.ReactionNetwork:
    """Each complex forms reversibly from two earlier species."""
    reactions = []
    for made in range(size // 2, size):
        a, b = rng.choice(made, 2, replace=False)
        reactions.append(jn.mass_action(f"x{a} + x{b} <-> x{made}", *rng.uniform(0.2, 1.5, 2)))
    return jn.ReactionNetwork(reactions, [f"x{i}" for i in range(size)])


def cascade(rng: np.random.Generator, size: int) -> jn.ReactionNetwork:
    """Each protein is activated by an earlier active one, and relaxes back."""
    reactions = [jn.mass_action("on0 -> off0", rng.uniform(0.3, 1))]
    for level in range(1, size // 2):
        kcat, km, back = rng.uniform([0.8, 0.3, 0.3], [2, 1.5, 1])
        enzyme = f"on{rng.integers(level)}"
        reactions.append(jn.michaelis_menten(f"off{level} -> on{level}", kcat, km, enzyme))
        reactions.append(jn.michaelis_menten(f"on{level} -> off{level}", 2 * back, km))
    species = [f"{state}{level}" for level in range(size // 2) for state in ("on", "off")]
    return jn.ReactionNetwork(reactions, species)


def lotka_volterra(rng: np.random.Generator, size: int) -> jn.ReactionNetwork:
    """Logistic growth, and as many predator-prey pairs as species."""
    reactions = [jn.mass_action(f"x{i} <-> 2 x{i}", *rng.uniform(0.4, 1, 2)) for i in range(size)]
    for _ in range(size):
        prey, predator = rng.choice(size, 2, replace=False)
        scheme = f"x{prey} + x{predator} -> 2 x{predator}"
        reactions.append(jn.mass_action(scheme, rng.uniform(0.3, 1)))
    return jn.ReactionNetwork(reactions, [f"x{i}" for i in range(size)])


def competition(rng: np.random.Generator, size: int) -> jn.ReactionNetwork:
    """General Lotka-Volterra: two one-way effects per species, which no reaction could give."""
    reactions = [jn.mass_action(f"x{i} <-> 2 x{i}", *rng.uniform(0.4, 1, 2)) for i in range(size)]
    pairs = np.argwhere(~np.eye(size, dtype=bool))
    for target, source in rng.choice(pairs, 2 * size, replace=False):
        change = {f"x{target}": float(rng.choice([-1, 1], p=[0.7, 0.3]))}
        term = jn.Term.product(f"x{target}", f"x{source}")
        reactions.append([jn.Reaction(change, rng.uniform(0.2, 0.5), term)])
    return jn.ReactionNetwork(reactions, [f"x{i}" for i in range(size)])


def regulation(rng: np.random.Generator, size: int) -> jn.ReactionNetwork:
    """Genes with one or two regulators, whose Hill laws TrajectoryFit can only approximate."""
    reactions = [jn.mass_action(f"x{i} ->", rng.uniform(0.5, 1.5)) for i in range(size)]
    for gene in range(size):
        others = np.delete(np.arange(size), gene)
        for regulator in rng.choice(others, rng.integers(1, 3), replace=False):
            vmax, half, n = rng.uniform([0.6, 0.5, 1], [1.5, 1.5, 4])
            law = vmax, f"x{regulator}", half, round(n)
            reactions.append(jn.hill(f"-> x{gene}", *law, represses=rng.random() < 0.5))
    return jn.ReactionNetwork(reactions, [f"x{i}" for i in range(size)])


KINDS = {"binding": binding, "cascade": cascade, "lotka-volterra": lotka_volterra}
MORE_KINDS = {"competition": competition, "regulation": regulation}


def experiment(
    kind: Callable[[np.random.Generator, int], jn.ReactionNetwork],
    seed: int,
    noise: float,
    size: int = 12,
    runs: int = 40,
) -> tuple[jn.ReactionNetwork, jn.Trajectories]:
    rng = np.random.default_rng(seed)
    model = kind(rng, size)
    clean = jn.simulate(model, rng.uniform(0, 2, (runs, len(model.species))), np.linspace(0, 3, 25))
    return model, jn.add_noise(clean, noise, key=jax.random.key(seed))


def egfr_trial(seed: int, **settings: Any) -> tuple[jn.Trajectories, Any]:
    """Data, and an independent key with which to reconstruct it."""
    data_key, fit_key = jax.random.split(jax.random.key(seed))
    return jn.egfr_data(key=data_key, **settings), fit_key
