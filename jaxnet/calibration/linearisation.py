"""The fit as a linear least-squares problem about an estimate, with the starts eliminated.

Runs are independent, so one tangent per species and one per parameter give the whole Jacobian.
It is kept as triangular factors, which are small and, unlike normal equations, leave float32 enough
digits for rates that are nearly confounded.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxnet.calibration.orthogonal import eliminate, triangle
from jaxnet.calibration.parameters import Parameters
from jaxnet.calibration.runs import Aligned, Samples, Starts
from jaxnet.calibration.weights import Weights
from jaxnet.core.arrays import matmul, on_cpu
from jaxnet.core.two_way import Mode
from jaxnet.kinetics.simulation import Integrator

# The precision of a faint pull towards the guess, which keeps in place what the data leaves free.
PULL = 1 / 5**2
_HELD = 1e14  # the damping of a start that presses against its bound
_CPU_ENTRIES, _ENTRIES = 1_000_000, 100_000_000  # of the Jacobian, at one time


class Point(NamedTuple):
    logs: Float[Array, "free"]
    shifts: Float[Array, "runs species"]


class Problem(NamedTuple):
    parameters: Parameters
    runs: Aligned
    starts: Starts
    solver: Integrator
    explicit_rtol: Float[Array, ""] | None = None  # if Tsit5 alone is to solve the runs

    def states(self, point: Point, mode: Mode | None = None) -> Samples:
        """`mode` is that in which they will be differentiated."""
        model, starts = self.parameters.at(point.logs), self.starts.at(point.shifts)
        if self.explicit_rtol is None:
            return self.runs.follow(model, starts, self.solver)
        return self.runs.follow_explicitly(model, starts, self.solver, self.explicit_rtol, mode)

    def take(self, members: Array) -> "Problem":
        starts = jax.tree.map(lambda rows: rows[members], self.starts)
        return self._replace(runs=self.runs.take(members), starts=starts)


class Linearisation(NamedTuple):
    """The factors' columns are the parameters and the residual, after a run's start in `own`."""

    states: Samples
    residuals: Samples
    whitening: Samples
    leverage: Samples  # of each measurement on its run's start
    own: Float[Array, "runs species columns"]
    shared: Float[Array, "free+1 free+1"]  # what no start can explain

    def step(self, point: Point, damping: Array, lowest: Array) -> tuple[Point, Array, Array]:
        """The damped step, and the fall in chi-square that the parameters and starts promise."""
        runs, species = point.shifts.shape
        downhill = jnp.sum(self.own[..., :species] * self.own[..., -1:], axis=1)
        stiffness = jnp.where((point.shifts <= lowest) & (downhill < 0), _HELD, damping / runs)
        pulls = jax.vmap(_pulls, (0, 0, None))(point.shifts, stiffness, self.own.shape[-1])
        _, own, rest = eliminate(jnp.concatenate([self.own, pulls], axis=1), species)
        rows = self.shared, rest.reshape(-1, len(self.shared))
        shared = triangle(jnp.concatenate([*rows, _pulls(point.logs, damping, len(self.shared))]))
        logs = solve_triangular(shared[:-1, :-1], shared[:-1, -1])
        left = own[..., -1] - matmul(own[..., species:-1], logs)
        shifts = solve_triangular(own[..., :species], left[..., None])[..., 0]
        return Point(logs, shifts), jnp.sum(shared[:-1, -1] ** 2), jnp.sum(own[..., -1] ** 2)

    @property
    def sizes(self) -> Float[Array, "free"]:
        """Each parameter's effect if nothing else moves."""
        of_starts = jnp.sum(self.own[..., -len(self.shared) :] ** 2, axis=(0, 1))
        return jnp.sqrt(of_starts + jnp.sum(self.shared**2, axis=0))[:-1]


def linearise(problem: Problem, point: Point, weights: Weights, learned: Array) -> Linearisation:
    runs, samples, species = problem.runs.values.shape
    entries = runs * samples * species * (species + len(point.logs))
    groups = min(runs, -(-entries // (_CPU_ENTRIES if on_cpu() else _ENTRIES)))
    size = -(-runs // groups)

    def of_group(places: Array) -> Linearisation:
        members = jnp.minimum(places, runs - 1)
        own = Point(point.logs, point.shifts[members])
        return _linearise(problem.take(members), own, weights, learned, places < runs)

    *by_run, shared = jax.lax.map(of_group, np.arange(-(-runs // size) * size).reshape(-1, size))
    joined = [part.reshape(-1, *part.shape[2:])[:runs] for part in by_run]
    return Linearisation(*joined, shared=triangle(shared.reshape(-1, shared.shape[-1])))


def _linearise(
    problem: Problem, point: Point, weights: Weights, learned: Array, real: Bool[Array, "runs"]
) -> Linearisation:
    runs, species = point.shifts.shape

    def moved(change: Array) -> tuple[Samples, Samples]:
        shifts, logs = jnp.split(change, [species])
        states = problem.states(Point(point.logs + logs, point.shifts + shifts[None]), "forward")
        return states, states

    still = jnp.zeros(species + len(point.logs), point.logs.dtype)
    slopes, states = jax.jacfwd(moved, has_aux=True)(still)
    residuals, whitening = weights.working(problem.runs, states, learned)
    table = jnp.concatenate([slopes, residuals[..., None]], axis=-1)
    table *= (whitening * real[:, None, None])[..., None]
    basis, own, rest = eliminate(table.reshape(runs, -1, len(still) + 1), species)
    leverage = jnp.sum(basis**2, axis=-1).reshape(states.shape)
    shared = triangle(rest.reshape(-1, rest.shape[-1]))
    return Linearisation(states, residuals, whitening, leverage, own, shared)


def _pulls(offsets: Float[Array, "unknowns"], damping: Array, columns: int) -> Array:
    """Rows for the first unknowns, which stand for the pull and the damping together."""
    ridge = jnp.broadcast_to(jnp.sqrt(PULL + damping), offsets.shape)
    rows = ridge[:, None] * jnp.eye(len(offsets), columns, dtype=offsets.dtype)
    return rows.at[:, -1].set(-PULL * offsets / ridge)
