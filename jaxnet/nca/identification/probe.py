"""What few samples, gaps or fixed weights leave determined.

Matching settles this only for complete data with as many samples as regulators. Otherwise, take
a point (W, S) in general position, move S arbitrarily, and remove by conjugate gradients the part
of that move which no change of the weights can hide from the data. What is left changes just
those quantities that the data cannot determine. A solve that is cut short leaves too much, so what
is only barely determined counts as undetermined.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import eval_context
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool

from jaxnet.core.arrays import divide, is_traced
from jaxnet.nca.algebra.generic import generic
from jaxnet.nca.algebra.wiring import Activities, Expression, Weights, Wiring
from jaxnet.nca.inputs.pattern import Pattern

_MAX_STEPS = 500
_DAMPING = 1e-3
_LOOSEST = 1e-2  # share of the move that may be left in a determined quantity


class Determined(NamedTuple):
    activities: Bool[Array, "regulators samples"]
    weights: Bool[Array, " regulators"]
    fitted: Bool[Array, "genes samples"]


def probe(pattern: Pattern, measured: Any, fixed: bool) -> Determined:
    """`measured` is a mask, genes x samples. With `fixed` the weights are the pattern's own."""
    if is_traced(pattern.values, measured):
        return _probe(Wiring(pattern, jnp.result_type(float)), measured, fixed)
    # A gene with more weights than measurements tells nothing, and costs the most.
    measured = np.asarray(measured)
    degrees = np.bincount(pattern.rows, minlength=len(measured))
    lost = (degrees > measured.sum(1)) & (not fixed)
    # Nothing here is traced, so float64 cannot leak into a caller's transformation.
    with eval_context(), jax.enable_x64(True):
        wiring = Wiring(pattern.keep(~lost[pattern.rows]), np.dtype(float))
        activities, weights, fitted = jax.device_get(_probe(wiring, measured, fixed))
    spoilt = np.bincount(pattern.columns, lost[pattern.rows], len(weights)) > 0
    return Determined(activities, weights & ~spoilt, measured | (fitted & ~lost[:, None]))


def settled(wiring: Wiring, steady: Array, measured: Array) -> tuple[Array, Array]:
    """The genes whose weights follow from these determined activities, and their fitted values."""
    dtype = wiring.values.dtype
    known = wiring.mix(wiring.present.astype(dtype), (~steady).astype(dtype)) == 0
    genes = jnp.sum(known & measured, 1) >= wiring.degrees()
    return genes, known & genes[:, None]


@jax.jit(static_argnames="fixed")
def _probe(wiring: Wiring, measured: Bool[Array, "genes samples"], fixed: bool) -> Determined:
    dtype = wiring.values.dtype
    activities, move = (generic((wiring.shape[1], measured.shape[1]), dtype, i) for i in (0, 1))
    counts = measured.sum(1, dtype=dtype)
    if fixed:
        weights, spare = wiring.given(), counts
    else:
        weights = wiring.present * generic(wiring.rows.shape, dtype, 2)
        spare = counts - wiring.degrees()
    telling = measured & (spare > 0)[:, None]
    absorb = _absorber(wiring, activities, measured, spare >= 0) if not fixed else None

    def exposed(change: Expression) -> Expression:
        """What the weights cannot hide of a change in the data."""
        return telling * (
            change - wiring.mix(absorb(telling * change), activities) if absorb else change
        )

    gram = wiring.gram(weights * jnp.sqrt(jnp.maximum(spare, 0) / measured.shape[1])[wiring.rows])
    factor = cho_factor(gram + _DAMPING * jnp.eye(len(gram), dtype=dtype), lower=True)
    left, error = _least_squares(
        lambda move: exposed(wiring.mix(weights, move)),
        lambda change: wiring.collect(weights, exposed(change)),
        lambda gradient: cho_solve(factor, gradient),
        move,
    )

    still = jnp.minimum(jnp.sqrt(error), _LOOSEST)
    visible = wiring.collect(weights**2, telling.astype(dtype)) > 0
    change = wiring.mix(weights, left)
    if not absorb:
        steady = visible & (jnp.abs(left) < still)
        return Determined(steady, jnp.diag(gram) > 0, measured | (jnp.abs(change) < still))
    steady = _rescaled_only(jnp.where(visible, left / activities, jnp.nan), still)
    genes, fitted = settled(wiring, steady, measured)
    shift = -absorb(measured * change)
    scale = divide(wiring.per_regulator(shift * weights), wiring.per_regulator(weights**2))
    loose = (jnp.abs(shift - scale[wiring.columns] * weights) > still) | (spare < 0)[wiring.rows]
    change += wiring.mix(shift, activities)
    return Determined(
        steady,
        wiring.per_regulator((loose & wiring.present & ~genes[wiring.rows]).astype(dtype)) == 0,
        measured | fitted | ((jnp.abs(change) < still) & (spare >= 0)[:, None]),
    )


def _absorber(
    wiring: Wiring, activities: Activities, measured: Array, genes: Array
) -> Callable[[Expression], Weights]:
    """The change in these genes' weights that comes closest to a change in the data."""
    blocks = wiring.measured_blocks(activities, measured)
    rounding = jnp.full_like(wiring.values, 4 * jnp.finfo(activities.dtype).eps * measured.shape[1])
    solve = wiring.solver(blocks, rounding, wiring.present & genes[wiring.rows])
    return lambda change: solve(wiring.correlate(change, activities))


def _rescaled_only(ratios: Array, still: Array) -> Array:
    """The samples that change by the factor which most of a regulator's samples share."""
    agree = jnp.abs(ratios - jnp.nanmedian(ratios, 1, keepdims=True)) < still
    count = agree.sum(1, keepdims=True)
    return agree & (count > 1) & (2 * count > jnp.sum(~jnp.isnan(ratios), 1, keepdims=True))


def _least_squares(
    forward: Callable[[Array], Array],
    backward: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    start: Array,
) -> tuple[Array, Array]:
    """The point with forward(point) = 0 that CGLS reaches, and the size of its last correction.

    The system is singular, so rounding makes late steps stray, and the best point is kept.
    """
    accuracy = max(100 * float(jnp.finfo(start.dtype).eps), 1e-10)

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        steps, best, error, point, residual, direction, previous = carry
        gradient = backward(residual)
        scaled = precondition(gradient)
        largest = jnp.abs(scaled).max()
        best, error = jnp.where(largest < error, point, best), jnp.fmin(largest, error)
        slope = jnp.sum(gradient * scaled)
        direction = scaled + divide(slope, previous) * direction
        change = forward(direction)
        length = divide(slope, jnp.sum(change**2))
        point, residual = point - length * direction, residual - length * change
        return steps + 1, best, error, point, residual, direction, slope

    zero = jnp.zeros((), start.dtype)
    first = 0, start, zero + jnp.inf, start, forward(start), start, zero
    _, best, error, *_ = jax.lax.while_loop(
        lambda carry: (carry[0] < _MAX_STEPS) & (carry[2] > accuracy), step, first
    )
    return best, jnp.maximum(error, accuracy)
