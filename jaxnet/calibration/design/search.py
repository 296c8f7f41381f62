"""Projected Adam on the starts of the new runs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.scipy.linalg import solve
from jaxtyping import Array, Bool, Float

from jaxnet.calibration.design.information import information
from jaxnet.calibration.design.questions import Questions
from jaxnet.calibration.runs import Aligned
from jaxnet.core.arrays import choose, divide
from jaxnet.kinetics.simulation import Integrator

_FIRST_RATE = 0.2  # of the range between the bounds

Starts = Float[Array, "runs species"]


class Brief(NamedTuple):
    questions: Questions
    focus: Bool[Array, "questions"]
    done: Aligned
    planned: Aligned
    low: Float[Array, "species"]
    high: Float[Array, "species"]
    solver: Integrator


class Proposal(NamedTuple):
    starts: Starts
    errors: Float[Array, "questions"]
    remaining: Float[Array, ""]  # infinite if a run cannot be solved


def search(brief: Brief, shares: Starts, steps: int) -> tuple[Proposal, Float[Array, "questions"]]:
    """The best starts on the way from `shares` of the bounds' range, and the errors so far."""
    questions, focus, done, planned, low, high, solver = brief
    known, _ = information(questions, done, questions.starts, questions.estimated, solver)
    before = _errors(known)
    doubts = (before if questions.doubts is None else questions.doubts) * focus
    estimated = questions.estimated.any(axis=0)[None] & ~planned.imposed

    def judge(shares: Starts) -> tuple[Array, tuple[Proposal, Array]]:
        starts = low[None] + shares * (high - low)[None]
        added, solved = information(questions, planned, starts, estimated, solver)
        errors = _errors(known + added)
        remaining = divide(jnp.sum(doubts * errors / before), doubts.sum())
        proposal = Proposal(starts, errors, jnp.where(solved.all(), remaining, jnp.inf))
        return remaining, (proposal, solved)

    optimiser = optax.adam(optax.cosine_decay_schedule(_FIRST_RATE, steps, 0.05), 0.7, 0.95, 1e-12)

    def advance(_: int, state: tuple[Any, ...]) -> tuple[Any, ...]:
        shares, safe, moments, best = state
        slopes, (proposal, solved) = jax.grad(judge, has_aux=True)(shares)
        updates, moments = optimiser.update(jnp.nan_to_num(slopes), moments)
        moved = jnp.clip(shares + jnp.asarray(updates, shares.dtype), 0, 1)
        # A run that fails has no gradient, so it retreats towards where it last did not.
        safe = jnp.where(solved[:, None], shares, safe)
        moved = jnp.where(solved[:, None], moved, (shares + safe) / 2)
        return moved, safe, moments, choose(proposal.remaining < best.remaining, proposal, best)

    tried = questions.starts[jnp.arange(len(shares)) % len(done)]
    safe = jnp.clip(divide(tried - low[None], (high - low)[None]), 0, 1)
    none = Proposal(shares * jnp.nan, before * jnp.nan, jnp.full((), jnp.inf, shares.dtype))
    state = shares, safe, optimiser.init(shares), none
    return jax.lax.fori_loop(0, steps, advance, state)[-1], before


def _errors(information: Float[Array, "questions questions"]) -> Float[Array, "questions"]:
    """Under a prior of standard deviation 1, which bounds those that nothing determines."""
    eye = jnp.eye(len(information), dtype=information.dtype)
    sizes = jnp.sqrt(jnp.diag(information) + 1)
    scaled = (information + eye) / jnp.outer(sizes, sizes) + 100 * jnp.finfo(eye.dtype).eps * eye
    return jnp.sqrt(jnp.diag(solve(scaled, eye, assume_a="pos"))) / sizes
