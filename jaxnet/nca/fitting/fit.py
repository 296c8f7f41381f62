"""Recover the regulators' activities and weights."""

from dataclasses import replace
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxnet.core.arrays import fall_back, is_traced, require_key, require_positive
from jaxnet.core.derivatives import frozen
from jaxnet.core.errors import require, require_count
from jaxnet.core.status import raise_on_failure
from jaxnet.nca.algebra.wiring import Weights, Wiring
from jaxnet.nca.fitting.estimation import Plan, estimate
from jaxnet.nca.fitting.factorization import Factorization
from jaxnet.nca.fitting.fastnca import fast_nca
from jaxnet.nca.fitting.presentation import blanked
from jaxnet.nca.fitting.results import Course, Given, results
from jaxnet.nca.fitting.rounds import Settings
from jaxnet.nca.fitting.scaling import Scaled, scale
from jaxnet.nca.identification.probe import Determined, probe
from jaxnet.nca.identification.structure import Structure, structure
from jaxnet.nca.identification.verdict import Verdict, conclude, determined
from jaxnet.nca.inputs.dataset import Dataset, align

_FIX_WEIGHTS = "fix the weights at the pattern's values, with a shrinkage of 1"


def fit(
    expression: Any,
    pattern: Any,
    *,
    shrinkage: float | None = None,
    keep_signs: bool = False,
    robust: bool = False,
    center: bool = False,
    ridge: float | Array | None = None,
    bootstrap: int = 0,
    key: Array | None = None,
    tolerance: float = 5e-3,
    max_steps: int = 5000,
    throw: bool = True,
) -> Factorization:
    """Factorise the expression as weights x activities, with weights only on the pattern's edges.

    The results have derivatives in the expression, the pattern's values and `ridge`.

    Args:
        expression: Genes x samples, as log ratios, with NaN where nothing was measured. An array,
            a scipy.sparse matrix, or a DataFrame, whose genes are matched to the pattern's by name.
        pattern: As for `identify`. Values other than 0 and 1 are signs or weights.
        shrinkage: How far to draw the weights to the pattern's: 0 leaves them free and 1 fixes
            them. By default the data choose, if the pattern has signs or weights.
        keep_signs: Allow no weight the opposite sign of the pattern's, where 1 is positive.
        robust: Use Huber's loss, which bounds the influence of outliers.
        center: Subtract each gene's mean first.
        ridge: The penalty on the activities. The default, noise over signal, vanishes with the
            noise. With `ridge=0` and `shrinkage=0` the fit is plain least squares.
        bootstrap: How many refits to base standard errors on. They need a `key`.
        tolerance: Stop when a round moves the estimates by less, in standard errors.
        max_steps: The limit on rounds of alternation.
        throw: Raise if the fit fails, rather than only setting its status.
    """
    require(
        shrinkage is None or (isinstance(shrinkage, Real) and 0 <= float(shrinkage) <= 1),
        f"shrinkage must lie in [0, 1], not {shrinkage}.",
    )
    require_positive(0 if ridge is None else ridge, "ridge", or_zero=True)
    require_positive(tolerance, "tolerance", or_zero=True)
    require_count(max_steps, "max_steps")
    if bootstrap:
        require_count(bootstrap, "bootstrap", least=10)
        require_key(key)
    dataset, center, robust = align(expression, pattern), bool(center), bool(robust)
    samples, signed = dataset.expression.shape[1] - center, dataset.pattern.signed
    fixed = shrinkage == 1 or (samples == 1 and shrinkage is None and _may_be(signed))
    require(samples, "Too few samples: centering a single one leaves nothing.")
    require(fixed or samples > 1, f"Too few samples for free weights. Add more, or {_FIX_WEIGHTS}.")
    if fixed:
        dataset = dataset._replace(pattern=dataset.pattern.known())
        require(len(dataset.pattern.rows), "Fixed weights need edges whose sign is known.")

    dtype = dataset.expression.dtype
    numbers = (_number(x, dtype) for x in (ridge, frozen(tolerance), max_steps))
    settings = Settings(*numbers, robust=robust, fixed=fixed)
    given = Given(dataset.expression, Wiring(dataset.pattern, dtype), settings)
    expression, wiring, settings = frozen(given)
    dataset = dataset._replace(
        pattern=replace(dataset.pattern, values=frozen(dataset.pattern.values))
    )
    wired, data = structure(dataset.pattern), scale(wiring, expression, center, robust)
    require(
        _may_be(data.size > 0),
        f"The network's genes are {'constant' if center else 'zero'} or missing in every sample.",
    )
    start, independent = _start(wiring, wired, data, samples, fixed)
    verdict, known = _judge(dataset, wired, data, independent, fixed)

    rough = data.gaps | robust | (independent < wired.ranks[0])
    plan = Plan(shrinkage, keep_signs, signed, rough, verdict.activities)
    found = estimate(wiring, data, start, settings, plan)
    keys = jax.random.split(key, bootstrap) if bootstrap and key is not None else None
    course = Course(center, plan, found, known, np.asarray(independent), keys)
    arrays = results(given, data, course)
    if shrinkage is not None:
        arrays["shrinkage"] = jax.device_put(np.asarray(shrinkage, dtype))
    if dataset.blank:
        arrays = blanked(arrays, dataset.blank)
    if throw:
        raise_on_failure(arrays["status"], lambda _, explanation: f"The fit {explanation}")
    return Factorization(**arrays, verdict=verdict, samples=dataset.samples, centered=center)


def _number(value: Any, dtype: np.dtype) -> Any:
    return None if value is None else (jnp if is_traced(value) else np).asarray(value, dtype)


def _may_be(flag: Any) -> bool:
    return is_traced(flag) or bool(flag)


def _start(
    wiring: Wiring, wired: Structure, data: Scaled, samples: int, fixed: bool
) -> tuple[Weights, int]:
    """The first weights, and how many samples count, as some may be mixtures of the others."""
    if fixed:
        return wiring.values, samples
    weights, full_rank = fast_nca(wiring, data.filled, wired.ranks[0], wired.weights)
    if _may_be(full_rank):
        return weights, samples
    rounding = 30 * np.finfo(data.filled.dtype).eps
    rank = int(np.linalg.matrix_rank(np.asarray(data.filled, float), rtol=rounding))
    return weights, rank if rank < min(samples, wired.ranks[0]) else samples


def _judge(
    dataset: Dataset, wired: Structure, data: Scaled, independent: int, fixed: bool
) -> tuple[Verdict, Determined]:
    pattern, (genes, samples) = dataset.pattern, data.measured.shape
    # The test of the gaps covers that of few samples, unless some samples repeat others.
    covered = not is_traced(data.gaps) and bool(data.gaps) and independent == samples
    activities, weights = determined(pattern, wired, None if covered else independent, fixed)
    shapes = (len(weights), samples), len(weights), (genes, samples)
    everything = Determined._make(np.ones(shape, bool) for shape in shapes)
    found = fall_back(data.gaps, lambda: probe(pattern, data.measured, fixed), everything)
    known = Determined(
        found.activities & activities[:, None], found.weights & weights, found.fitted
    )
    activities = known.activities.any(1)
    require(
        fixed or _may_be(activities.any() | ~wired.activities.any()),
        f"Too few samples ({independent} independent) to determine any activity of this network. "
        f"Add more, or {_FIX_WEIGHTS}.",
    )
    facts = activities, known.weights, independent, fixed, dataset.unmeasured
    return conclude(pattern, wired, *facts), known
