"""The Monte Carlo studies behind the paper's Figures 4 and 5."""

import dataclasses
from itertools import combinations_with_replacement
from typing import Any

import jax.numpy as jnp

import jaxnet as jn
from jaxnet.kinetics.egfr import HUB, PRINTED_WINDOW, SHORT_WINDOW

WINDOWS = SHORT_WINDOW, PRINTED_WINDOW
LEVELS = 0.0, 0.05, 0.1, 0.15, 0.2, 0.25
X2 = 1
# The true terms of its equation, as the paper numbers the species.
X2_TERMS = {"x2": (2,), "x3": (3,), "x1 x23": (1, 23), "x2^2": (2, 2)}
MONOMIALS = [term for n in (1, 2) for term in combinations_with_replacement(range(1, 24), n)]
X2_PLACES = {name: MONOMIALS.index(term) for name, term in X2_TERMS.items()}


def at_fpr_5(fit: jn.Fit, model: jn.ReactionNetwork) -> dict[str, Any]:
    strict = jn.score(fit, model.links, fpr=0.05, skip_targets=[HUB])
    return {"tpr_at_5": strict.tpr_at_fpr, "threshold_at_5": strict.threshold_at_fpr}


def quoted(fit: Any, model: jn.ReactionNetwork) -> dict[str, Any]:
    """Also rule E's K, and where each true term of x2 ranks among all its coefficients."""
    sizes = jnp.abs(fit.solution.value[1:, X2])
    ranks = {name: jnp.sum(sizes >= sizes[place]) for name, place in X2_PLACES.items()}
    return at_fpr_5(fit, model) | {"k": fit.k[0]} | {f"rank of {n}": r for n, r in ranks.items()}


def studies(seed: int, repeats: int, slow_repeats: int) -> dict[str, jn.Study]:
    paper = jn.AugmentedBP.paper()
    base = jn.Study(
        seed=seed,
        repeats=repeats,
        method={"paper": paper},
        noise=LEVELS,
        window=WINDOWS,
        dtype="float64",
    )
    # Without random terms the matrix is singular, and no solution can be certified.
    uncertified = dataclasses.replace(paper, solver=jn.ADMMSimplex(tolerance=float("inf")))
    changes: dict[str, dict[str, Any]] = {
        "figure4": {"measure": quoted},
        "figure5a": {"samples": 100},
        "figure5b": {"noise": 0.15, "settings": {"random_terms": range(250, 3001, 250)}},
        "figure5b_zero": {
            "noise": 0.15,
            "method": {"paper": uncertified},
            "settings": {"random_terms": 0},
        },
        "quick_methods": {"method": [jn.AugmentedBP(), jn.StepRegression()], "measure": at_fpr_5},
        "trajectory_fit": {
            "method": jn.TrajectoryFit(),
            "measure": at_fpr_5,
            "repeats": slow_repeats,
            "dtype": "float32",
        },
    }
    return {name: dataclasses.replace(base, **own) for name, own in changes.items()}
