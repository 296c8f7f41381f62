"""The arrays of a finished fit, and how they move with what it was given.

The search runs without derivatives. Under differentiation its course is retraced, with each
alternation replaced by the point at which it came to rest.
"""

from typing import Any, NamedTuple

import equinox as eqx
from jaxtyping import Array

from jaxnet.core.arrays import is_traced
from jaxnet.core.derivatives import frozen, moving_like, shielded
from jaxnet.core.status import Status
from jaxnet.nca.algebra.wiring import Expression, Wiring
from jaxnet.nca.fitting.bootstrap import standard_errors
from jaxnet.nca.fitting.estimation import Estimate, Plan, retrace
from jaxnet.nca.fitting.presentation import present
from jaxnet.nca.fitting.rounds import Settings
from jaxnet.nca.fitting.scaling import Scaled, scale
from jaxnet.nca.identification.probe import Determined

Arrays = dict[str, Any]


class Given(NamedTuple):
    """What there are derivatives in."""

    expression: Expression
    wiring: Wiring
    settings: Settings


class Course(NamedTuple):
    """What a fit chose and found. `keys` are those of its bootstrap."""

    center: bool
    plan: Plan
    found: Estimate
    known: Determined
    independent: Any
    keys: Array | None


def results(given: Given, data: Scaled, course: Course) -> Arrays:
    arrays = _arrays(frozen(given), data, course)
    return moving_like(arrays, _response, given, course) if is_traced(given) else arrays


def _arrays(given: Given, data: Scaled, course: Course) -> Arrays:
    (_, wiring, settings), (solved, prior, _) = given, course.found
    problem = wiring, data.values, solved.state, prior, course.known.activities, settings
    errors = None if course.keys is None else standard_errors(*problem, course.keys)
    facts = course.known, errors, course.independent, settings.fixed
    return present(wiring, data, solved, prior, *facts)


def _retraced(given: Given, course: Course) -> Arrays:
    expression, wiring, settings = given
    data = scale(wiring, expression, course.center, settings.robust)
    found = retrace(wiring, data.values, course.found, settings, course.plan)
    return _arrays(given, data, course._replace(found=found))


_response = eqx.filter_jit(shielded(_retraced, lambda arrays: arrays["status"] == Status.OK))
