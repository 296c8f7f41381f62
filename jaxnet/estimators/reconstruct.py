"""From trajectories to a network."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxnet.core.arrays import is_traced, require_key
from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.status import raise_on_failure
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.augmented import AugmentedBP
from jaxnet.estimators.fit import Fit
from jaxnet.estimators.method import Method
from jaxnet.estimators.trajectory.method import TrajectoryFit

_FEWEST_STEPS = 4


def reconstruct(
    data: Trajectories, method: Method | None = None, *, key: PRNGKeyArray, throw: bool = True
) -> Fit:
    """Find who drives whom, and by what kinetics.

    Args:
        data: The measurements.
        method: By default `TrajectoryFit()`, or `AugmentedBP()` for data past its size limits.
            `fit.method` names the one used.
        key: The source of randomness.
        throw: Whether an eager call raises on failure. Traced calls only set `status`.
    """
    require(isinstance(data, Trajectories), "data must be jaxnet.Trajectories(times, values).")
    require_key(key)
    runs, samples, _ = data.values.shape
    _require_steps(runs * (samples - 1), f"{runs} runs of {samples} samples")
    method = method or (TrajectoryFit() if TrajectoryFit.takes(data) else AugmentedBP())
    require(
        isinstance(method, Method), f"method must be an object like TrajectoryFit(): {method!r}."
    )

    # As arrays, settings such as an attenuation can change without compiling again.
    settings = jax.tree.map(lambda leaf: leaf if eqx.is_array(leaf) else np.float64(leaf), method)
    fit = _fit(settings, data.times, data.values, data.names, key)
    if throw and not is_traced(fit.status):
        _raise_on_failure(fit)
    return fit


@eqx.filter_jit
def _fit(
    method: Method, times: jax.Array, values: jax.Array, names: tuple[str, ...], key: PRNGKeyArray
) -> Fit:
    # Taken apart, so that a `Simulation` and plain data share one compiled program.
    return method.fit(Trajectories(times, values, names), key)


def _require_steps(steps: int, source: str) -> None:
    require(
        steps >= _FEWEST_STEPS,
        f"Too few samples: {source} give {steps} steps from one time to the next, and at least "
        f"{_FEWEST_STEPS} are needed.",
    )


def _raise_on_failure(fit: Fit) -> None:
    _require_steps(int(fit.findings.steps), "without repeated times and missing values, the runs")
    if fit.findings.undefined is not None and np.any(fit.findings.undefined):
        terms = fit.dictionary.terms
        labels = [terms[place].label() for place in np.flatnonzero(fit.findings.undefined)]
        raise InputError(f"These terms are infinite or undefined on the data: {shortlist(labels)}.")
    if np.ptp(np.asarray(fit.status)) == 0:
        raise_on_failure(fit.status[:1], lambda _, why: f"The fit {why}")
    raise_on_failure(fit.status, lambda target, why: f"The fit of {fit.species[target]} {why}")
