"""Derivatives take two solves: one chooses the steps, and one repeats them under differentiation.

Steps that suit the values need not suit their derivatives. At a steady state, or where a species
is absent, the values allow any step, while a disturbance would need short ones. So the first solve
carries a disturbance along. The second has no rejected steps, whose overflows would spoil a
gradient.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

_SIZE = 10.0  # of the disturbance, in atol / rtol: by default a tenth of each species' scale
_KICK = 0.1  # in atol, at each step, so that no mode dies out and then grows unnoticed


class Probed(diffrax.AbstractAdaptiveSolver):
    """Reports the larger of two errors: the step's own, and that in a disturbance."""

    solver: Any
    rtol: float
    atol: Float[Array, "species *runs"]
    term_structure: ClassVar = diffrax.ODETerm

    @property
    def interpolation_cls(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.solver.interpolation_cls

    def order(self, terms: Any) -> int:
        return self.solver.order(terms)

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> Array:
        return _arbitrary(y0) * _SIZE * self.atol / self.rtol

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        return self.solver.func(terms, t0, y0, args)

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: Array, made_jump: Any
    ) -> tuple[Any, ...]:
        def step(y: Array) -> tuple[Any, ...]:
            state = self.solver.init(terms, t0, t1, y, args)
            y1, error, dense, _, result = self.solver.step(terms, t0, t1, y, args, state, made_jump)
            return (y1, error), (dense, result)

        (y1, error), (probe, its_error), (dense, result) = jax.jvp(
            step, (y0,), (solver_state,), has_aux=True
        )
        allowed = self.atol + self.rtol * jnp.maximum(jnp.abs(y0), jnp.abs(y1))
        its_error *= allowed / (allowed + self.rtol * jnp.abs(probe))
        probe += _KICK * _arbitrary(y0) * self.atol
        return y1, jnp.maximum(jnp.abs(error), jnp.abs(its_error)), dense, probe, result


class Replay(diffrax.AbstractStepSizeController):
    """Takes the steps that end at these times. Unlike Diffrax's `StepTo`, it allows padding."""

    ends: Float[Array, "steps"]

    def wrap(self, direction: Any) -> "Replay":
        return self

    def init(self, *_: Any, **__: Any) -> tuple[Any, Any]:
        return self.ends[0], jnp.int32(1)

    def adapt_step_size(self, t0: Any, t1: Any, *rest: Any, **_: Any) -> tuple[Any, ...]:
        taken = rest[-1]
        return True, t1, self.ends[taken], False, taken + 1, diffrax.RESULTS.successful


def resting_unless(moves: Bool[Array, "*runs"], field: Callable[[Array], Array], y: Array) -> Array:
    return jnp.where(moves[None], field(y), 0)


def _arbitrary(like: Float[Array, "species *runs"]) -> Array:
    """Of about 1, with no pattern that a network's symmetry could share."""
    rng = np.random.default_rng(0)
    values = rng.uniform(0.5, 1.5, len(like)) * rng.choice([-1, 1], len(like))
    return jnp.expand_dims(jnp.asarray(values, like.dtype), range(1, like.ndim))
