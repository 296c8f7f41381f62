"""A solution in the data's units, with NaN for whatever the data do not determine."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnet.core.arrays import divide, root
from jaxnet.core.status import Status
from jaxnet.nca.algebra.wiring import Activities, Weights, Wiring, jitter
from jaxnet.nca.fitting.alternation import Solved
from jaxnet.nca.fitting.convention import conventional
from jaxnet.nca.fitting.rounds import WeightPrior
from jaxnet.nca.fitting.scaling import Scaled
from jaxnet.nca.fitting.shrinkage import shrinkage_of
from jaxnet.nca.identification.probe import Determined, settled
from jaxnet.nca.inputs.pattern import Pattern


@jax.jit(static_argnames="fixed")
def present(
    wiring: Wiring,
    data: Scaled,
    solved: Solved,
    prior: WeightPrior,
    known: Determined,
    errors: tuple[Weights, Activities] | None,
    independent: Any,
    fixed: bool,
) -> dict[str, Any]:
    """The arrays of a `Factorization`. `independent` counts the samples that are."""
    state = solved.state
    genes = settled(wiring, known.activities, data.measured)[0] & (wiring.degrees() <= independent)
    shown = fixed | known.weights[wiring.columns] | genes[wiring.rows] | ~wiring.present
    units = (1, data.size) if fixed else (data.size, 1)

    def masked(weights: Weights, activities: Activities) -> tuple[Array, Array]:
        return (
            wiring.matrix(jnp.where(shown & data.finite, weights * units[0], jnp.nan)),
            jnp.where(known.activities & data.finite, activities * units[1], jnp.nan),
        )

    # The top eigenvalue of a block of pure noise, or its mean one where the weights cannot bend.
    targets = wiring.per_regulator(wiring.present.astype(state.noise.dtype)) * (not fixed)
    chance = state.noise * (root(targets) + state.activities.shape[1] ** 0.5) ** 2
    effect = wiring.per_regulator(state.weights**2) * jnp.sum(state.activities**2, 1)
    # Scaling a silent regulator's activity to 1 would make a signal of rounding errors.
    audible = (effect > jitter(effect.dtype) ** 2 * (1 + chance)) | fixed
    heard = state._replace(activities=audible[:, None] * state.activities)
    # A weight that neither the data nor the prior pin down must not decide an activity's sign.
    pinned = wiring.values * (shown | (prior.centre != 0))
    weights, activities = masked(*conventional(wiring, heard, known.activities, fixed, pinned))
    weight_errors, activity_errors = masked(*errors) if errors else (None, None)
    fitted = wiring.mix(state.weights, state.activities)
    values = jnp.where(data.measured, data.values, 0)
    total, counts = jnp.sum(values**2), data.measured.sum(1, dtype=values.dtype)
    status = jnp.select(
        [~data.finite, ~jnp.isfinite(fitted).all(), ~solved.converged],
        [Status.NOT_FINITE, Status.DIVERGED, Status.STEP_LIMIT],
        Status.OK,
    )
    return {
        "weights": weights,
        "activities": activities,
        "fitted": jnp.where(known.fitted & data.finite, data.offsets + data.size * fitted, jnp.nan),
        "shrinkage": jnp.ones_like(state.noise) if fixed else shrinkage_of(state, prior),
        "noise": data.size * root(state.noise),
        "explained": 1 - divide(jnp.sum((values - fitted) ** 2, where=data.measured), total),
        "baseline": divide(divide(values.sum(1) ** 2, counts).sum(), total),
        "signal": jnp.where(audible, effect / chance, 0),
        "steps": solved.steps,
        "status": status,
        "activity_errors": activity_errors,
        "weight_errors": weight_errors,
    }


def blanked(arrays: dict[str, Any], edges: Pattern) -> dict[str, Any]:
    """With NaN for the weights of these edges, which the fit left out, and for their genes."""
    pairs = edges.rows, edges.columns
    places = {"weights": pairs, "weight_errors": pairs, "fitted": edges.rows}
    names = (name for name in places if arrays[name] is not None)
    return arrays | {name: arrays[name].at[places[name]].set(jnp.nan) for name in names}
