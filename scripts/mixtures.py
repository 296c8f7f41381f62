"""Generated networks and expression data for Network Component Analysis."""

from typing import NamedTuple

import numpy as np


class Mixture(NamedTuple):
    weights: np.ndarray
    activities: np.ndarray
    expression: np.ndarray


def wiring(seed: int, genes: int, regulators: int, degree: float = 3) -> np.ndarray:
    """Every gene has a regulator, and `degree` of them on average."""
    random = np.random.default_rng([seed, 0])
    edges = np.zeros((genes, regulators), bool)
    for row, count in zip(edges, 1 + random.poisson(degree - 1, genes), strict=True):
        row[random.choice(regulators, min(count, regulators), replace=False)] = True
    return edges


def mixture(
    edges: np.ndarray, samples: int, noise: float = 0.0, seed: int = 0, hidden: float = 0.0
) -> Mixture:
    """Weights are 0.5 to 1.5 with either sign. `noise` is relative to the signal's deviation, and
    so is `hidden`, the part of five causes that the pattern lacks and that act on every gene.
    """
    random = np.random.default_rng([seed, 1])
    weights = edges * random.choice([-1, 1], edges.shape) * random.uniform(0.5, 1.5, edges.shape)
    activities = random.normal(size=(edges.shape[1], samples))
    signal = weights @ activities
    causes = random.normal(size=(len(edges), 5)) @ random.normal(size=(5, samples)) / np.sqrt(5)
    errors = noise * random.normal(size=signal.shape) + hidden * causes
    return Mixture(weights, activities, signal + signal.std() * errors)


def likeness(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """|r| of each row with the truth's."""
    found, truth = (np.asarray(x, float) - np.mean(x, 1, keepdims=True) for x in (found, truth))
    norms = np.linalg.norm(found, axis=1) * np.linalg.norm(truth, axis=1)
    return np.abs(np.sum(found * truth, axis=1)) / norms
