"""Choose the starts of the next runs."""

from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxnet.calibration.calibrate import SOLVER, without_derivatives
from jaxnet.calibration.design.questions import Questions, of_links, of_rates
from jaxnet.calibration.design.search import Brief, search
from jaxnet.calibration.parameters import places_among
from jaxnet.calibration.result import Calibration
from jaxnet.calibration.runs import Aligned, align, by_species
from jaxnet.core.arrays import is_traced, require_key
from jaxnet.core.errors import require, require_count, shortlist
from jaxnet.core.status import Status, raise_on_failure
from jaxnet.core.trajectories import Trajectories, as_times
from jaxnet.estimators.trajectory.result import TrajectoryResult
from jaxnet.kinetics.simulation import Integrator


class Design(eqx.Module):
    """Runs to do next, and what they should achieve if the fit is about right.

    Attributes:
        starts: In the order of `species`. An input is to be held at its start.
        names: The rates in question and, for a reconstruction, the candidate reactions.
        before: Their standard errors from the existing runs: relative ones, and at most 1.
        after: The same with the new runs.
        remaining: The mean of `after / before`, weighted by how doubtful each is.
    """

    starts: Float[Array, "runs species"]
    times: Float[Array, "samples"]
    species: tuple[str, ...] = eqx.field(static=True)
    names: tuple[str, ...] = eqx.field(static=True, repr=False)
    before: Float[Array, "names"]
    after: Float[Array, "names"]
    remaining: Float[Array, ""]
    status: Int[Array, ""]


def design_runs(
    fit: Calibration | TrajectoryResult,
    data: Trajectories,
    runs: int,
    *,
    low: Any,
    high: Any,
    key: PRNGKeyArray,
    times: Any = None,
    focus: Iterable[str | int] | None = None,
    steps: int = 50,
    solver: Integrator = SOLVER,
    throw: bool = True,
) -> Design:
    """Starts for more runs that best settle the rates of a calibration, or the links of a fit.

    Args:
        fit: From `calibrate`, or from `reconstruct` with `TrajectoryFit`.
        data: What it was fitted to. The new runs measure the same species.
        runs: How many to design.
        low: The least start: a number, one per species, or a mapping of names. A species that
            lacks either bound cannot be set, and starts at its median in the existing runs.
        high: The greatest, likewise.
        key: The source of the random starts from which the search begins.
        times: When the new runs are sampled. By default, like the run with the most samples.
        focus: The only rates that matter, by name. By default all do.
        steps: Of the optimiser.
        solver: The settings for `simulate`.
        throw: Whether an eager call raises on failure. Traced calls only set `status`.
    """
    require_count(runs, "runs")
    require_count(steps, "steps")
    require_key(key)
    questions, done = _questions(fit, data)
    names, species = questions.names, questions.parameters.model.species
    chosen = range(len(names)) if focus is None else places_among(names, focus, "focus")
    require(len(chosen), "There is no rate or link to settle.")
    if times is None:
        times = data.run_times[jnp.isnan(data.run_times).sum(axis=1).argmin()]
        times = times if is_traced(times) else times[~np.isnan(times)]
    times = as_times(times)
    require(times.ndim == 1 and len(times) > 1, "times must be one list of two or more.")

    marked = np.isin(range(len(names)), list(chosen))
    low, high = _bounds(low, high, species, questions.starts)
    planned = _planned(done, times, runs)
    brief = Brief(questions, jnp.asarray(marked), done, planned, low, high, solver)
    design = _design(brief, steps, key)
    if throw:
        raise_on_failure(
            design.status,
            lambda *_: "The fitted model cannot be solved from the starts tried; narrow the bounds",
        )
    return design


def _questions(fit: Any, data: Trajectories) -> tuple[Questions, Aligned]:
    require(
        isinstance(fit, Calibration | TrajectoryResult),
        "fit must come from calibrate, or from reconstruct with TrajectoryFit(). For the rates of "
        "another fit, calibrate its model first.",
    )
    fit.require_single()
    require(
        isinstance(fit, Calibration) or not is_traced(fit),
        "The reactions of a reconstruction must be known, so design for it outside jit and vmap.",
    )
    require(
        is_traced(fit) or not np.isin(fit.status, [Status.NOT_FINITE, Status.DIVERGED]).any(),
        "This fit failed, so nothing can be designed from it.",
    )
    model = fit.model
    done = align(model, data)
    fitted = fit.fitted if isinstance(fit, Calibration) else fit.denoised
    require(
        done.values.shape == fitted.values.shape and done.values.dtype == fitted.values.dtype,
        "data must be what the fit was made from, but has other runs, samples or precision.",
    )
    require(done.values.shape[1] > 1, "The existing runs need two or more samples.")
    return of_rates(fit) if isinstance(fit, Calibration) else of_links(fit, model, done), done


def _bounds(low: Any, high: Any, species: tuple[str, ...], starts: Array) -> tuple[Array, Array]:
    usual = jnp.median(starts, axis=0)
    low, high = (
        by_species(bound, name, species, usual * jnp.nan)
        for name, bound in (("low", low), ("high", high))
    )
    fixed = jnp.isnan(high - low)
    if not is_traced(low, high):
        crossed = np.array(species)[np.asarray(low > high)].tolist()
        require(not crossed, f"low is above high for {shortlist(crossed)}.")
        require(not fixed.all(), "No species has both a low and a high bound.")
    return jnp.where(fixed, usual, low), jnp.where(fixed, usual, high)


@eqx.filter_jit
def _planned(done: Aligned, times: Float[Array, "samples"], runs: int) -> Aligned:
    """Inputs keep their starts, as clamps do."""
    shape = runs, len(times), len(done.scale)
    measured = done.measured.any(axis=(0, 1))[None, None] & ~jnp.isnan(times)[None, :, None]
    inputs = jnp.broadcast_to(np.isin(range(shape[2]), done.inputs), shape[::2])
    values, measured = jnp.zeros(shape, done.values.dtype), jnp.broadcast_to(measured, shape)
    clamped = inputs if done.inputs else None
    return Aligned(times, values, measured, clamped, done.scale, done.signed, ())


@eqx.filter_jit
def _design(brief: Brief, steps: int, key: PRNGKeyArray) -> Design:
    brief = without_derivatives(brief)
    shares = jax.random.uniform(key, (len(brief.planned), len(brief.low)), brief.low.dtype)
    best, before = search(brief, shares, steps)
    model = brief.questions.parameters.model
    return Design(
        starts=model.complete(jnp.clip(best.starts, brief.low[None], brief.high[None])),
        times=brief.planned.times,
        species=model.species,
        names=brief.questions.names,
        before=before,
        after=best.errors,
        remaining=best.remaining,
        status=jnp.where(best.remaining < jnp.inf, Status.OK, Status.DIVERGED).astype(jnp.int32),
    )
