"""From trajectories to a network."""

import dataclasses
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxnet.core.arrays import is_traced, require_key
from jaxnet.core.derivatives import shielded
from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.status import raise_on_failure, usable
from jaxnet.core.trajectories import Trajectories, require_trajectories
from jaxnet.estimators.choice import best_fit
from jaxnet.estimators.fit import Fit
from jaxnet.estimators.method import Method
from jaxnet.estimators.prior import LogWeights, log_weights

T = TypeVar("T")

_FEWEST_STEPS = 4


def reconstruct(
    data: Trajectories,
    method: Method | None = None,
    *,
    key: PRNGKeyArray,
    prior: Any = None,
    throw: bool = True,
) -> Fit:
    """Find who drives whom, and by what kinetics.

    Args:
        data: The measurements.
        method: By default the one of `TrajectoryFit` and `StepRegression` that predicts the data
            better. `fit.reason` says which, and why.
        key: The source of randomness.
        prior: A `Prior`, or a matrix [target, source] of the weights that one gives.
        throw: Whether an eager call raises on failure. Traced calls only set `status`.
    """
    data = checked(data, key)
    require(
        isinstance(method, Method | None),
        f"method must be an object like TrajectoryFit(): {method!r}.",
    )
    weights = log_weights(prior, data)

    def fit_with(method: Method) -> Fit:
        return _compiled(as_arrays(method), data, key, weights)

    fit = best_fit(data, fit_with) if method is None else fit_with(method)
    if throw and not is_traced(fit.status):
        _raise_on_failure(fit)
    return fit


def checked(data: Trajectories, key: PRNGKeyArray) -> Trajectories:
    """Plain data, so that simulations, tables and arrays share one compiled program."""
    require_trajectories(data)
    require_key(key)
    runs, samples, _ = data.values.shape
    _require_steps(runs * (samples - 1), f"{runs} runs of {samples} samples")
    return data.with_values(data.values)


def as_arrays(settings: T) -> T:
    """As arrays, settings such as an attenuation can change without compiling again."""
    return jax.tree.map(lambda leaf: leaf if eqx.is_array(leaf) else np.float64(leaf), settings)


def _fit(method: Method, data: Trajectories, key: PRNGKeyArray, prior: LogWeights | None) -> Fit:
    # Otherwise XLA spends seconds folding sorts of data that a caller's `jit` closes over.
    fit = method.fit(jax.lax.optimization_barrier(data), key, prior)
    return fit if prior is None else _with_certainties(fit, prior)


def _succeeded(fit: Fit) -> jax.Array:
    return usable(fit.status).any()


_compiled = eqx.filter_jit(shielded(_fit, _succeeded))


def _with_certainties(fit: Fit, prior: LogWeights) -> Fit:
    required, forbidden = ((prior == end) & ~jnp.isnan(fit.scores) for end in (jnp.inf, -jnp.inf))

    def settled(values: Any, highest: Any) -> Any:
        return None if values is None else jnp.select([required, forbidden], [highest, 0], values)

    return dataclasses.replace(
        fit,
        scores=settled(fit.scores, jnp.nanmax(fit.scores)),
        links=fit.links | required,
        probabilities=settled(fit.probabilities, 1),
    )


def _require_steps(steps: int, source: str) -> None:
    require(
        steps >= _FEWEST_STEPS,
        f"Too few samples: {source} give {steps} steps from one time to the next, and at least "
        f"{_FEWEST_STEPS} are needed.",
    )


def _raise_on_failure(fit: Fit) -> None:
    _require_steps(
        int(fit.findings.steps),
        "without repeated times, missing values and what the method leaves out, the runs",
    )
    if fit.findings.undefined is not None and np.any(fit.findings.undefined):
        terms = fit.dictionary.terms
        labels = [terms[place].label() for place in np.flatnonzero(fit.findings.undefined)]
        raise InputError(f"These terms are infinite or undefined on the data: {shortlist(labels)}.")
    if np.ptp(np.asarray(fit.status)) == 0:
        raise_on_failure(fit.status[:1], lambda _, why: f"The fit {why}")
    raise_on_failure(fit.status, lambda target, why: f"The fit of {fit.species[target]} {why}")
