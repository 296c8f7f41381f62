"""One trial as a pure function: simulate, add noise, reconstruct, score."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxnet.core.errors import InputError
from jaxnet.estimators.fit import Fit
from jaxnet.estimators.method import Method
from jaxnet.estimators.reconstruct import reconstruct
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.noise import NoiseKind, add_noise
from jaxnet.kinetics.sampling import Plan
from jaxnet.kinetics.simulation import Simulation, simulate
from jaxnet.metrics import Scores, score

Measure = Callable[[Fit, ReactionNetwork], Mapping[str, Any]]
SCORES = Scores._fields[:-1]
_LABELS = "model", "method", "noise_kind", "runs", "samples", "starts", "spread", "window", "noise"
_TAKEN = {*_LABELS, "cell", "repeat", "status", *SCORES}


class Setup(eqx.Module):
    """What the trials of one program share. Setups that differ only in arrays compile once."""

    model: ReactionNetwork
    method: Method | None
    seed: Any
    fpr: Any
    noise_kind: NoiseKind = eqx.field(static=True)
    runs: int = eqx.field(static=True)
    samples: int = eqx.field(static=True)
    skip_targets: tuple[str, ...] = eqx.field(static=True)
    measure: Measure | None = eqx.field(static=True)
    own_code: str = eqx.field(static=True)  # a digest of the user's functions, if there are any


class Conditions(NamedTuple):
    """What may differ from trial to trial within a program."""

    plan: Plan
    noise: Any


class Trial(NamedTuple):
    """One trial of a study, from `Study.trial`.

    `reconstruct(data, method, key=key)` repeats its fit.
    """

    model: ReactionNetwork
    data: Simulation
    method: Method | None
    key: PRNGKeyArray


class Marks(NamedTuple):
    simulation: Int[Array, ""]  # a `Status`, as is the next
    fit: Int[Array, ""]
    scores: tuple[Array, ...]
    own: dict[str, Array]


def draw(setup: Setup, conditions: Conditions, repeat: Any) -> Trial:
    """The keys come from the seed and the repeat alone, so all cells see the same draws."""
    root = jax.random.key(setup.seed, impl="threefry2x32")
    start_key, noise_key, fit_key = jax.random.split(jax.random.fold_in(root, repeat), 3)
    starts = conditions.plan.starts(setup.runs, key=start_key)
    times = jnp.linspace(0, conditions.plan.window, setup.samples)
    clean = simulate(setup.model, starts, times, throw=False)
    data = add_noise(clean, conditions.noise, setup.noise_kind, key=noise_key)
    return Trial(setup.model, data, setup.method, fit_key)


def mark(setup: Setup, conditions: Conditions, repeat: Any) -> Marks:
    model, data, method, key = draw(setup, conditions, repeat)
    fit = reconstruct(data, method, key=key, throw=False)
    *scores, _ = score(fit, model.links, fpr=setup.fpr, skip_targets=setup.skip_targets)
    own = {} if setup.measure is None else _measured(setup.measure, fit, model)
    return Marks(data.status.max(), fit.status.max(), tuple(scores), own)


def _measured(measure: Measure, fit: Fit, model: ReactionNetwork) -> dict[str, Array]:
    """It raises no `InputError`, which a study would record as a method's refusal of the data."""
    try:
        measured = measure(fit, model)
    except InputError as error:
        raise ValueError(f"The measure failed: {error}") from error
    if not isinstance(measured, Mapping) or any(
        not isinstance(name, str) or jnp.ndim(value) for name, value in measured.items()
    ):
        raise TypeError(f"measure must return {{name: one number}}, not {measured}.")
    if taken := _TAKEN & measured.keys():
        raise TypeError(f"The table already has the column {min(taken)}, so a measure cannot.")
    return {name: jnp.asarray(value, fit.scores.dtype) for name, value in measured.items()}
