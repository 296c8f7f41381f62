"""RODAS, the L-stable Rosenbrock method of order 4(3) of Hairer and Wanner, as a Diffrax solver.

Diffrax's own stiff solvers run a Newton iteration whose convergence test fails on rounding
noise near a steady state, above all in float32. A Rosenbrock step has no such iteration.
"""

from typing import Any, ClassVar

import diffrax
import jax
import jax.numpy as jnp
from jax.scipy.linalg import lu_factor, lu_solve
from jaxtyping import Array

_GAMMA = 0.25
_A5 = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950)
_A = (
    (),
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _A5,
    (*_A5, 1.0),
)
_C = (
    (),
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
    (
        8.083246795921522,
        -7.981132988064893,
        -31.52159432874371,
        16.31930543123136,
        -6.058818238834054,
    ),
)
_DENSE = (
    (
        10.12623508344586,
        -7.487995877610167,
        -34.80091861555747,
        -7.992771707568823,
        1.025137723295662,
    ),
    (
        -0.6762803392801253,
        6.087714651680015,
        16.43084320892478,
        24.76722511418386,
        -6.594389125716872,
    ),
)


class _Cubic(diffrax.AbstractLocalInterpolation):
    t0: Any
    t1: Any
    y0: Array
    y1: Array
    bends: Array

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> Array:
        if t1 is not None:
            return self.evaluate(t1) - self.evaluate(t0)
        share = (t0 - self.t0) / jnp.where(self.t1 == self.t0, 1, self.t1 - self.t0)
        bend = (1 - share) * (self.bends[0] + share * self.bends[1])
        return (1 - share) * self.y0 + share * (self.y1 + bend)


class Rodas(diffrax.AbstractAdaptiveSolver):
    """For a vector field that does not depend on time, and a state that is one vector."""

    term_structure: ClassVar = diffrax.ODETerm
    interpolation_cls: ClassVar = _Cubic

    def order(self, terms: Any) -> int:
        return 4

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> None:
        return None

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Array:
        return terms.vf(t0, y0, args)

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: None, made_jump: Any
    ) -> tuple[Any, ...]:
        def change(y: Array) -> Array:
            return (t1 - t0) * self.func(terms, t0, y, args)

        factors = lu_factor(jnp.eye(len(y0), dtype=y0.dtype) / _GAMMA - jax.jacfwd(change)(y0))
        stages: list[Array] = []

        def combine(weights: tuple[float, ...]) -> Any:
            return sum(weight * stage for weight, stage in zip(weights, stages, strict=False))

        for a, c in zip(_A, _C, strict=True):
            stages.append(lu_solve(factors, change(y0 + combine(a)) + combine(c)))
        error = stages[-1]
        y1 = y0 + combine(_A[-1]) + error
        dense = {"y0": y0, "y1": y1, "bends": jnp.stack([combine(row) for row in _DENSE])}
        return y1, error, dense, None, diffrax.RESULTS.successful
