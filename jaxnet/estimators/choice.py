"""Pick the method that predicts the data better.

If a network explains the data, its trajectories miss each measurement by the noise alone. A
prediction from the sample before carries that sample's noise as well, and so does worse. Where the
dynamics are noisy, or pushed from outside, it is the other way round.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnet.core.arrays import choose, is_traced
from jaxnet.core.dictionary import Dictionary
from jaxnet.core.status import Status
from jaxnet.core.trajectories import Trajectories
from jaxnet.estimators.augmented import AugmentedBP
from jaxnet.estimators.fit import Fit
from jaxnet.estimators.method import Method
from jaxnet.estimators.reasons import Choice, Ground
from jaxnet.estimators.step.method import StepRegression
from jaxnet.estimators.trajectory.method import TrajectoryFit

# Whole trajectories must win by this much, since they also fit each run's start.
_MARGIN = 0.95
# Of a species' spread. On smooth data, indirect links predict a step as well as true ones.
_FINEST = 0.03
_MOST_PERTURBED = 1 / 3  # of the steps
_FEW_SPECIES = 24  # with more species than this and than runs, TrajectoryFit is slow and unsure


def best_fit(data: Trajectories, fit_with: Callable[[Method], Any]) -> Fit:
    runs, _, species = data.values.shape
    stepwise, whole = StepRegression(), TrajectoryFit()
    if not stepwise.takes(data):
        if whole.takes(data):
            return _chosen(fit_with(whole), Ground.TOO_LONG)
        return _chosen(fit_with(AugmentedBP()), Ground.TOO_LARGE)
    steps = fit_with(stepwise)
    if not whole.takes(data) or species > max(runs, _FEW_SPECIES):
        return _chosen(steps, Ground.TOO_WIDE)
    perturbed = jnp.mean(data.pushed > 0, where=jnp.diff(data.run_times) > 0) > _MOST_PERTURBED
    if not is_traced(perturbed) and perturbed:
        return _chosen(steps, Ground.PERTURBED)

    paths = fit_with(whole)
    ratio = _error_ratio(data, paths.path_error, steps.step_error)
    ground = jnp.select(
        [perturbed, (paths.status != Status.OK).any(), ratio < _MARGIN],
        [Ground.PERTURBED, Ground.PATHS_FAILED, Ground.PATHS_BETTER],
        Ground.STEPS_BETTER,
    )
    if is_traced(ground):
        return _chosen(_either(ground == Ground.PATHS_BETTER, paths, steps), ground, ratio)
    return _chosen(paths if ground == Ground.PATHS_BETTER else steps, ground, ratio)


def _error_ratio(data: Trajectories, of_paths: Array, of_steps: Array) -> Float[Array, ""]:
    """The geometric mean over the species that both methods fit."""
    finest = _FINEST * jnp.nanstd(data.values, axis=(0, 1))
    ratios = jnp.clip(of_paths / jnp.maximum(of_steps, finest), 0.25, 4)
    return jnp.exp(jnp.mean(jnp.log(ratios), where=(of_steps > 0) & ~jnp.isnan(ratios)))


def _either(first: Array, one: Fit, other: Fit) -> Fit:
    """What two kinds of fit have in common, since a traced choice cannot pick a type."""
    dictionary = Dictionary.join([one.dictionary, other.dictionary])

    def common(fit: Any, padding: tuple[int, int]) -> Fit:
        shared = {field.name: getattr(fit, field.name) for field in dataclasses.fields(Fit)}
        coefficients = jnp.pad(fit.coefficients, ((0, 0), padding))
        own = {"method": "auto", "dictionary": dictionary, "coefficients": coefficients}
        return Fit(**shared | own)

    return choose(
        first, common(one, (0, len(other.dictionary))), common(other, (len(one.dictionary), 0))
    )


def _chosen(fit: Fit, ground: Any, ratio: Any = jnp.nan) -> Fit:
    choice = Choice(jnp.asarray(ground, jnp.int32), jnp.asarray(ratio, fit.scores.dtype))
    return dataclasses.replace(fit, choice=choice)
