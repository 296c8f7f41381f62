"""The stages of a fit. They share one loop, so that a round is compiled once."""

import enum
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxnet.core.arrays import choose
from jaxnet.estimators.observations import Observations
from jaxnet.estimators.trajectory import units
from jaxnet.estimators.trajectory.linearisation import Estimate, linearise
from jaxnet.estimators.trajectory.prices import Offer, cost
from jaxnet.estimators.trajectory.rounds import Report, advance

CONVERGED = 1.0  # the chi-square of a step of one standard error
_PROGRESS = 15.0  # in deviance: about the price of one candidate
_RESTS = 3
_OPENING_REACH = 20.0  # ticks


class Job(enum.IntEnum):
    WARM_UP = 0  # learn the variances, with no network
    RACE = enum.auto()  # search from that empty network
    IMPROVE = enum.auto()  # search on from the best so far
    RESCALE = enum.auto()  # the same from the first guess at the units, if they have strayed
    PREDICT = enum.auto()  # run the best without slack, through the held-out runs
    # The rest use all runs, and the noise in full detail.
    WIDEN = enum.auto()  # refit the best, while the slack returns to what the data ask for
    FINISH = enum.auto()  # search on until nothing changes
    RETRACE = enum.auto()  # run that network without slack, to see how well it does alone
    GAUGE = enum.auto()  # find the units' errors
    SETTLE = enum.auto()  # refit in the given units, where they are molar


class Stage(NamedTuple):
    job: Any
    offer: Any
    rounds: Any  # at most
    patience: Any = 99  # rounds without progress
    hold_units: Any = 0  # rounds: the first reactions are too poor to judge units by


_STAGES = [
    Stage(Job.WARM_UP, Offer.NOTHING, 1),
    Stage(Job.RACE, Offer.ELEMENTARY, 10, patience=1, hold_units=4),
    Stage(Job.RACE, Offer.FREE_TERMS, 8, patience=1, hold_units=8),
    Stage(Job.IMPROVE, Offer.EVERYTHING, 20, patience=2),
    Stage(Job.RESCALE, Offer.EVERYTHING, 16, patience=2, hold_units=5),
    Stage(Job.PREDICT, Offer.NOTHING, 2),
    Stage(Job.WIDEN, Offer.NOTHING, 2),
    Stage(Job.FINISH, Offer.EVERYTHING, 20, patience=3),
    Stage(Job.RETRACE, Offer.NOTHING, 2),
    Stage(Job.GAUGE, Offer.NOTHING, 4),
    Stage(Job.SETTLE, Offer.NOTHING, 40),
]
_RETREAT = [stage.job for stage in _STAGES].index(Job.WIDEN)  # once, with the noise blunted


class Counters(NamedTuple):
    """They start afresh with each stage."""

    rounds: Int[Array, ""]
    stalled: Int[Array, ""]
    rests: Int[Array, ""]
    deviance: Float[Array, ""]  # the lowest yet
    excess: Float[Array, ""]  # at the last search

    @classmethod
    def fresh(cls, dtype: Any) -> "Counters":
        return cls(*jnp.zeros(3, jnp.int32), *jnp.full(2, jnp.inf, dtype))


class Progress(NamedTuple):
    stage: Int[Array, ""]
    counters: Counters
    latest: Estimate
    empty: Estimate
    best: Estimate
    lowest: Float[Array, ""]  # the best's deviance, and at the end the final network's
    pace: Float[Array, "rounds"]  # the deviance of the first racer, by round
    report: Report
    errors: Float[Array, "2 species"]  # without slack: the path error, and the held-out error
    key: PRNGKeyArray


def run(observed: Observations, estimate: Estimate, key: PRNGKeyArray) -> Progress:
    dtype = estimate.states.dtype
    start = Progress(
        stage=jnp.int32(0),
        counters=Counters.fresh(dtype),
        latest=estimate,
        empty=estimate,
        best=estimate,
        lowest=jnp.array(jnp.inf, dtype),
        pace=jnp.zeros(max(stage.rounds for stage in _STAGES), dtype),
        report=Report.blank(estimate, key),
        errors=jnp.zeros((2, estimate.model.species), dtype),
        key=key,
    )
    return jax.lax.while_loop(lambda now: now.stage < len(_STAGES), partial(_step, observed), start)


def _step(observed: Observations, now: Progress) -> Progress:
    """Judge the latest estimate, then play another round or begin the next stage."""
    stage, estimate, count = _stage(now.stage), now.latest, now.counters
    final, searches = stage.job >= Job.WIDEN, stage.offer != Offer.NOTHING
    training = ~observed.held_out | final
    exact = (stage.job == Job.PREDICT) | (stage.job == Job.RETRACE)
    linear = linearise(observed, estimate, training, fine=final, exact=exact)

    deviance = linear.deviance + cost(estimate.model, observed.prior)
    competes = stage.job <= Job.RESCALE
    best, lowest = choose(
        competes & (deviance < now.lowest), (estimate, deviance), (now.best, now.lowest)
    )
    to_come = jnp.arange(len(now.pace)) >= count.rounds
    pace = jnp.where((stage.offer == Offer.ELEMENTARY) & to_come, deviance, now.pace)
    count = count._replace(
        stalled=jnp.where(deviance < count.deviance - _PROGRESS, 0, count.stalled),
        deviance=jnp.minimum(count.deviance, deviance),
    )
    now = now._replace(counters=count, best=best, lowest=lowest, pace=pace)

    # After a step that went beyond its linearisation, a search would only patch the damage.
    damaged = jnp.where(
        count.rests == 0,
        linear.excess > 1.015 * count.excess + 0.005,
        now.report.step > 20 * _PROGRESS,
    )
    rest = searches & damaged & (count.rests < _RESTS)
    done = _is_done(observed, stage, now, deviance) & ~rest | ~jnp.isfinite(deviance)

    def play() -> Progress:
        key, probe_key = jax.random.split(now.key)
        # A square passes for any fast decay, so first order gets the first try. It gets it on the
        # short steps: over long ones, noise in a spent species would rule the decay out.
        opening = (stage.offer == Offer.ELEMENTARY) & (count.rounds < 2)
        offer = jnp.where(opening, Offer.DISTINCT, stage.offer)
        latest, report = advance(
            observed,
            linear._replace(reach=jnp.where(opening, _OPENING_REACH, jnp.inf)),
            now.report,
            probe_key,
            offer=jnp.where(rest, Offer.NOTHING, offer),
            hold_units=count.rounds < stage.hold_units,
            final=final,
        )
        played = Counters(
            count.rounds + 1, count.stalled + 1, 0 * count.rests, count.deviance, linear.excess
        )
        counters = choose(rest, count._replace(rests=count.rests + 1), played)
        return now._replace(counters=counters, latest=latest, report=report, key=key)

    return jax.lax.cond(done, lambda: _next_stage(observed, now), play)


def _stage(index: Array) -> Stage:
    return Stage(*(jnp.asarray(np.array(column))[index] for column in zip(*_STAGES, strict=True)))


def _is_done(
    observed: Observations, stage: Stage, now: Progress, deviance: Array
) -> Bool[Array, ""]:
    count, evidence, pace = now.counters, now.report.evidence, now.pace
    lead = 0.8 * (pace[0] - pace[count.rounds]) - 20 * _PROGRESS
    outpaced = (stage.offer == Offer.FREE_TERMS) & (count.rounds >= 2) & (pace[0] - deviance < lead)
    finished = (evidence.gain < _PROGRESS / 3) | _is_patching(observed, now)
    converged = (stage.job >= Job.GAUGE) & (now.report.step < CONVERGED)
    over = (count.stalled >= stage.patience) | outpaced
    over |= (count.rounds > 0) & ((stage.job == Job.FINISH) & finished | converged)
    units_held = (stage.job == Job.RESCALE) & (count.rounds <= stage.hold_units)
    last_try = (stage.job == Job.FINISH) & now.latest.noise.is_blunted & evidence.restless
    return over & ~units_held & ~last_try | (count.rounds >= stage.rounds)


def _is_patching(observed: Observations, now: Progress) -> Bool[Array, ""]:
    """On precise data, the right laws settle in a few searches. Wrong ones take ever more terms."""
    noise, species = now.best.noise, len(observed.flat)
    precise = jnp.mean(noise.level < noise.coarse, where=~observed.flat) > 0.5
    return precise & ~noise.is_blunted & (now.counters.rounds > 2 + species // 8)


def _next_stage(observed: Observations, now: Progress) -> Progress:
    ended, latest, best = _stage(now.stage).job, now.latest, now.best
    retreats = (ended == Job.FINISH) & (now.report.evidence.restless | _is_patching(observed, now))
    retreats |= (ended == Job.SETTLE) & ~(now.report.step < CONVERGED)
    retreats &= ~best.noise.is_blunted
    skips = (ended == Job.IMPROVE) & ~units.strayed(best.model.units)
    following = jnp.where(retreats, _RETREAT, now.stage + 1 + skips)
    job = _stage(following).job

    best = best._replace(noise=choose(retreats, best.noise.blunted(), best.noise))
    empty = choose(ended == Job.WARM_UP, latest, now.empty)
    resumes = (job <= Job.WIDEN) | (ended == Job.RETRACE)
    start = choose(job == Job.RACE, empty, choose(resumes, best, latest))
    settled = units.settled(latest.model, observed.frame.scale, now.report.covariance)
    own = choose(job == Job.RESCALE, units.guessed_again(start.model.units), start.model.units)
    model = start.model._replace(units=choose(ended == Job.GAUGE, settled, own))

    tested = observed.measured & jnp.concatenate([observed.ruled[:1], observed.ruled])
    misses, held_out = (
        jnp.abs(latest.residuals(observed)),
        tested & observed.held_out[None, :, None],
    )
    errors = jnp.stack(
        [misses.mean((0, 1), where=tested), (misses**2).mean((0, 1), where=held_out) ** 0.5]
    )
    return now._replace(
        stage=following,
        counters=Counters.fresh(errors.dtype),
        latest=start._replace(model=model),
        empty=empty,
        best=choose(job == Job.RETRACE, latest, best),
        lowest=jnp.where(ended == Job.GAUGE, now.counters.deviance, now.lowest),
        errors=jnp.where(ended == jnp.array([[Job.RETRACE], [Job.PREDICT]]), errors, now.errors),
    )
