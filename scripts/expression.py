"""Gene networks in the manner of the DREAM4 challenge, as its publications describe them.

Proteins, which are not measured, regulate through Hill laws. The dynamics are noisy, the samples
coarse, and in each run a third of the genes is pushed for the first half of the time.
"""

from typing import NamedTuple

import numpy as np

TIMES, WINDOW = np.linspace(0, 1000, 21), (0, 500)
_TICK = 2.0


class Expression(NamedTuple):
    values: np.ndarray  # (runs, samples, genes)
    links: np.ndarray  # [target, source]
    pushed: np.ndarray  # (runs, genes)


def wiring(rng: np.random.Generator, genes: int, hubs: bool) -> np.ndarray:
    """About two regulators per gene, mostly from above it. With `hubs`, a few drive most."""
    reach = rng.pareto(1.5, genes) + 0.15 * (rng.random(genes) < 0.5) if hubs else np.ones(genes)
    reach = np.sort(reach**1.5 * (rng.random(genes) < (0.45 if genes > 20 and hubs else 1)))[::-1]
    links = np.zeros((genes, genes), bool)
    for gene in range(genes):
        weights = np.minimum(reach + 1e-6, 10) * np.where(np.arange(genes) < gene, 1, 0.15)
        weights[gene] = 0
        count = min(rng.poisson(1.1) + (rng.random() < 0.85), genes // 2, gene + 1)
        links[gene, rng.choice(genes, count, replace=False, p=weights / weights.sum())] = True
    order = rng.permutation(genes)
    return links[order][:, order]


def expression(
    seed: int, genes: int, runs: int | None = None, *, hubs: bool = True, proteins: bool = True
) -> Expression:
    rng = np.random.default_rng([seed, genes])
    runs = runs or (5 if genes <= 20 else 10)
    links = wiring(rng, genes, hubs)
    target, source = np.nonzero(links)
    half, steepness = rng.uniform(0.01, 1, len(target)), 1 + np.abs(rng.normal(0.8, 2, len(target)))
    # Regulators act in modules, each of which raises or lowers the gene when all its parts allow.
    modules, module = np.unique(3 * target + rng.integers(0, 3, len(target)), return_inverse=True)
    blocks = (rng.random(len(target)) < 0.3) & (np.diff(module, prepend=-1) == 0)
    effect = rng.uniform(0.25, 1, len(modules)) * rng.choice([-1, 1], len(modules), p=[0.45, 0.55])
    up, down = (np.bincount(modules // 3, effect * sign > 0, genes) > 0 for sign in (1, -1))
    low, middle = np.abs(rng.normal(0, 0.05, genes)), rng.normal(0.5, 0.08, genes)
    basal = np.select([up & down, up], [middle, low], 1 - low)
    decay = np.log(2) / rng.normal(27.5, 7.5, (2, 1, genes)).clip(5, 50)
    pushed = rng.random((runs, genes)) < 1 / 3
    push = pushed * (rng.random((runs, genes)) - basal)

    def activation(protein: np.ndarray, push: np.ndarray | float) -> np.ndarray:
        bound = 1 - 1 / (1 + (protein[:, source] / half) ** steepness)
        active, total = np.ones((runs, len(modules))), np.zeros((runs, genes))
        np.multiply.at(active, (slice(None), module), np.where(blocks, 1 - bound, bound))
        np.add.at(total, (slice(None), modules // 3), effect * active)
        return (basal + push + total).clip(0.005, 1)

    state, samples = np.full((2, runs, genes), 0.5), []
    for time in np.arange(-600, TIMES[-1] + 1, _TICK):
        if time in TIMES:
            samples.append(state[0])
        made = activation(state[int(proteins)], push * (WINDOW[0] <= time < WINDOW[1]))
        made, lost = decay * np.stack([made, state[0]]), decay * state
        kicks = 0.05 * np.sqrt((made + lost) * _TICK) * rng.normal(size=state.shape)
        state = np.abs(state + (made - lost) * _TICK + kicks)
    clean = np.stack(samples, axis=1)
    spread = np.sqrt(0.001 + 0.69 / (1 + clean / 0.01))
    return Expression(clean * np.exp(spread * rng.normal(size=clean.shape)), links, pushed)
