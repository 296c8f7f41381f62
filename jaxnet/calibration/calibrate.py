"""Fit the rate constants of a given network to data."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxnet.calibration.descent import descend, freedom
from jaxnet.calibration.linearisation import Point, Problem
from jaxnet.calibration.parameters import choose_parameters
from jaxnet.calibration.result import FAILURES, TIE, Calibration
from jaxnet.calibration.runs import Samples, align, first_starts
from jaxnet.calibration.uncertainty import Uncertainty, reach, streaky, uncertainty
from jaxnet.calibration.weights import Weights
from jaxnet.core.arrays import divide, in_turn, is_traced, map_items, require_key
from jaxnet.core.errors import InputError, require, require_count
from jaxnet.core.status import Status, raise_on_failure
from jaxnet.core.trajectories import Trajectories
from jaxnet.kinetics.integration import Integrator, default_rtol
from jaxnet.kinetics.network import ReactionNetwork

# Tangents make each step dear, so a stiff run should go to the stiff method early.
SOLVER = Integrator(max_steps=4096)

Guesses = Float[Array, "tries free"]


def calibrate(
    model: ReactionNetwork,
    data: Trajectories,
    *,
    fixed: Iterable[str | int] = (),
    constants: bool = False,
    starts: Any = None,
    tries: int = 1,
    spread: float = 10.0,
    key: PRNGKeyArray | None = None,
    solver: Integrator = SOLVER,
    max_steps: int = 200,
    throw: bool = True,
) -> Calibration:
    """Fit the model's rates, each run's start and the noise, in the precision of the data.

    Args:
        model: The network. Its rates are the first guess.
        data: Measurements of any of its species, matched by name.
        fixed: Rates to keep as they are, by their `model.reaction_names` or their places.
        constants: Whether to fit Km and the other constants in the rate laws too.
        starts: States at each run's first time that are known: {"E": 0.5, "S": one_per_run}, or an
            array as for `simulate`. NaN means to estimate. By default all are estimated, except
            that a species which is never measured starts at `model.initial`, if there is one.
        tries: How many guesses to fit from: the model's own, and random ones.
        spread: The factor by which a random guess may differ from the model's own.
        key: The source of randomness, needed for more than one try.
        solver: The settings for `simulate`.
        max_steps: The limit on Gauss-Newton steps in one try.
        throw: Whether an eager call raises on failure. Traced calls only set `status`.
    """
    require(isinstance(model, ReactionNetwork), "model must be a ReactionNetwork, like fit.model.")
    require(isinstance(solver, Integrator), "solver must be a jaxnet.Integrator.")
    require_count(tries, "tries")
    require_count(max_steps, "max_steps")
    runs = align(model, data)
    require(is_traced(runs) or runs.measured.any(), "The data holds no measurement.")
    parameters = choose_parameters(model, fixed, constants, data.values.dtype)
    problem = Problem(parameters, runs, first_starts(parameters.model, runs, starts), solver)

    guesses = jnp.zeros((tries, len(parameters.free)), data.values.dtype)
    if tries > 1:
        require(key is not None, "More than one try needs a key, such as jax.random.key(0).")
        require(is_traced(spread) or 1 < spread < np.inf, f"spread must be above 1, not {spread}.")
        require_key(key)
        assert key is not None
        draws = jax.random.uniform(key, guesses[1:].shape, guesses.dtype, -1, 1)
        guesses = guesses.at[1:].set(draws * jnp.log(jnp.asarray(spread, guesses.dtype)))
    limit = jnp.asarray(max_steps, jnp.int32)
    result = _explicitly(problem, guesses, limit) or _calibrate(problem, guesses, limit)[0]
    if throw:
        raise_on_failure(
            result.status, lambda *_: f"The fit {FAILURES[Status(int(result.status))]}"
        )
    return result


class _Try(NamedTuple):
    point: Point
    states: Samples
    weights: Weights
    uncertainty: Uncertainty
    reach: Float[Array, ""]
    deviance: Float[Array, ""]
    steps: Int[Array, ""]
    status: Int[Array, ""]
    blocked: Bool[Array, ""]


def _explicitly(problem: Problem, guesses: Guesses, limit: Array) -> Calibration | None:
    """The fit by Tsit5 alone if that serves, since the stiff method is most of the compilation."""
    solver, model = problem.solver, problem.parameters.model
    if (
        solver.stiff
        or model.assigned
        or problem.runs.times.ndim == 2
        or is_traced(problem, guesses)
    ):
        return None
    rtol = jnp.asarray(solver.rtol or default_rtol(guesses.dtype), guesses.dtype)
    problem = problem._replace(explicit_rtol=rtol)
    if not _can_begin(problem, guesses):
        return None
    result, blocked = _calibrate(problem, guesses, limit)
    return None if blocked else result


@eqx.filter_jit
def _can_begin(problem: Problem, guesses: Guesses) -> Bool[Array, ""]:
    shifts = jnp.zeros_like(problem.starts.guess)

    def solved(logs: Array) -> Array:
        return jnp.isfinite(problem.states(Point(logs, shifts))).all()

    return map_items(solved, guesses).all()


@eqx.filter_jit
def _calibrate(
    problem: Problem, guesses: Guesses, limit: Array
) -> tuple[Calibration, Bool[Array, ""]]:
    """The best of the tries, and whether any was blocked."""
    problem = without_derivatives(problem)
    tries = jax.vmap(in_turn(_try), (None, 0, None))(problem, guesses, limit)
    # One that has not converged still wins if it is clearly better, and is reported as it is.
    chosen = jnp.argmin(tries.deviance + TIE * (tries.status != Status.OK))
    best: _Try = jax.tree.map(lambda leaf: leaf[chosen], tries)
    parameters, runs = problem.parameters, problem.runs
    covariance, confounded = best.uncertainty
    errors = jnp.where(jnp.diag(confounded), jnp.inf, jnp.sqrt(jnp.diag(covariance)))
    patterned = streaky(runs, best.weights.scores(runs, best.states))
    # Far from the truth, rates cease to matter: all is over at once, or nothing happens at all.
    stranded = (best.status == Status.OK) & patterned.any() & jnp.all(best.reach * errors >= 1)
    status = jnp.where(stranded, Status.INACCURATE, best.status)
    status = jnp.where(_faulty(problem), Status.NOT_FINITE, status)
    lost = (status == Status.NOT_FINITE) | (status == Status.DIVERGED)

    deviances = jnp.nan_to_num(tries.deviance - tries.deviance.min(), nan=jnp.inf, posinf=jnp.inf)
    apart = jnp.abs(tries.point.logs - best.point.logs[None]) > 1.5 * best.reach * errors[None]
    model = parameters.at(jnp.where(lost, jnp.nan, best.point.logs))
    free = np.array(parameters.free)

    def among_all(values: Array) -> Array:
        shape = (len(parameters.names),) * values.ndim
        return jnp.zeros(shape, values.dtype).at[np.ix_(*[free] * values.ndim)].set(values)

    fitted = Trajectories(
        runs.times,
        model.complete(best.states),  # in which an undefined rule is no longer 0
        model.species,
        inputs=[model.species[place] for place in runs.inputs],
        clamped=runs.clamped,
    )
    relative = (best.weights.deviations(best.states) / runs.scale[None, None]) ** 2
    counts = runs.measured.sum(axis=(0, 1), dtype=relative.dtype)
    result = Calibration(
        parameters=dataclasses.replace(parameters, model=model),
        log_errors=among_all(jnp.where(lost, jnp.nan, errors)),
        reach=best.reach,
        covariance=among_all(covariance),
        confounded=among_all(confounded),
        ambiguous=among_all(jnp.any(apart & (deviances < TIE)[:, None], axis=0)),
        starts=model.complete(problem.starts.at(best.point.shifts)),
        estimated=problem.starts.unit > 0,
        fitted=fitted.with_values(
            jnp.where(jnp.isnan(fitted.run_times)[..., None], jnp.nan, fitted.values)
        ),
        noise=runs.scale * jnp.sqrt(divide(relative.sum((0, 1), where=runs.measured), counts)),
        weights=best.weights,
        streaky=patterned,
        deviances=deviances,
        steps=best.steps,
        status=status,
    )
    return result, tries.blocked.any()


def _try(problem: Problem, guess: Float[Array, "free"], limit: Array) -> _Try:
    rtol = max(problem.solver.rtol or 0, default_rtol(guess.dtype))
    end = descend(problem, guess, rtol, limit)
    deviance = end.weights.deviance(problem.runs, end.states)
    return _Try(
        end.point,
        end.states,
        end.weights,
        uncertainty(end.linear, 10 * rtol),
        reach(problem.runs, freedom(problem, end.linear)),
        jnp.where(jnp.isnan(deviance) | (end.status == Status.DIVERGED), jnp.inf, deviance),
        end.steps,
        end.status,
        end.blocked,
    )


def _faulty(problem: Problem) -> Bool[Array, ""]:
    """What an eager call would have refused."""
    parameters, runs = problem.parameters, problem.runs
    rates = parameters.model.rates
    positive = jnp.all(rates > 0, where=np.isin(range(len(rates)), parameters.free))
    return ~positive | ~runs.measured.any() | Trajectories(runs.times, runs.values).faulty


@jax.custom_jvp
def without_derivatives(tree: Any) -> Any:
    return tree


@without_derivatives.defjvp
def _refuse(*_: Any) -> Any:
    raise InputError(
        "calibrate and design_runs have no derivatives. Pass their arguments through "
        "jax.lax.stop_gradient, or differentiate a loss through simulate."
    )
