"""Diffrax's Tsit5 with its stages written out.

Diffrax loops over the stages and keeps them in one buffer, which compiles quickly. Written out,
each stage's sum fuses with the vector field, and a batch of small systems runs much faster.
"""

from typing import Any, ClassVar

import diffrax
import jax.numpy as jnp
from jaxtyping import Array

_TABLEAU = diffrax.Tsit5.tableau


class UnrolledTsit5(diffrax.AbstractAdaptiveSolver):
    """For a vector field that does not depend on time. Its state is the slope at `y0`."""

    term_structure: ClassVar = diffrax.ODETerm
    interpolation_cls: ClassVar = diffrax.Tsit5.interpolation_cls

    def order(self, terms: Any) -> int:
        return 5

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> Array:
        return self.func(terms, t0, y0, args)

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Array:
        return terms.vf(t0, y0, args)

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: Array, made_jump: Any
    ) -> tuple[Any, ...]:
        slopes, y1 = [solver_state], y0

        def change(weights: Any) -> Array:
            return (t1 - t0) * sum(w * k for w, k in zip(weights.tolist(), slopes, strict=True))

        for weights in _TABLEAU.a_lower:  # the last stage is the solution
            y1 = y0 + change(weights)
            slopes.append(self.func(terms, t0, y1, args))
        dense = {"y0": y0, "y1": y1, "k": (t1 - t0) * jnp.stack(slopes)}
        return y1, change(_TABLEAU.b_error), dense, slopes[-1], diffrax.RESULTS.successful
