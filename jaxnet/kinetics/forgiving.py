"""A Diffrax solver whose rejected steps cannot spoil a gradient."""

from typing import Any, ClassVar

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp


class Forgiving(diffrax.AbstractAdaptiveSolver):
    """A step that is far too long overflows. Reverse mode would multiply that by zero, to NaN."""

    solver: Any
    term_structure: ClassVar = diffrax.ODETerm

    @property
    def interpolation_cls(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.solver.interpolation_cls

    def order(self, terms: Any) -> int:
        return self.solver.order(terms)

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> Any:
        return self.solver.init(terms, t0, t1, y0, args)

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        return self.solver.func(terms, t0, y0, args)

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: Any, made_jump: Any
    ) -> tuple[Any, ...]:
        return self.solver.step(terms, t0, t1, *_forgiven((y0, args, solver_state)), made_jump)


@eqx.filter_custom_vjp
def _forgiven(inputs: Any) -> Any:
    return inputs


def _without_nan(_: None, cotangents: Any, *__: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.where(jnp.isnan(leaf), 0, leaf), cotangents)


_forgiven.def_fwd(lambda _, inputs: (inputs, None))
_forgiven.def_bwd(_without_nan)
