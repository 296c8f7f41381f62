"""Tools for derivative rules that work in both modes, and that no failed item can poison."""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

T = TypeVar("T")


def linearized(function: Callable[..., T], primals: tuple, tangents: tuple) -> tuple[T, Callable]:
    """The result, and the map from such `tangents` to its own. None stands for zero."""
    moves = jax.tree.map(lambda leaf: leaf is not None, tangents, is_leaf=_is_none)
    moving, held = eqx.partition(primals, moves, is_leaf=_is_none)
    return jax.linearize(lambda moving: function(*eqx.combine(moving, held)), moving)


def shielded(
    function: Callable[..., T], succeeded: Callable[[T], Bool[Array, ""]]
) -> Callable[..., T]:
    """`function`, with a derivative of zero where it has failed or gives NaN.

    Reverse mode would multiply a failed item's NaNs by zero, and add them to its batch's gradient.
    """

    def rule(primals: tuple, tangents: tuple) -> tuple[T, Any]:
        result, linear = linearized(function, primals, tangents)
        ok = succeeded(result)
        change = linear(jax.tree.map(lambda tangent: jnp.where(ok, tangent, 0), tangents))

        def masked(value: Array, tangent: Array) -> Array | None:
            if not eqx.is_inexact_array(value):
                return None
            return jnp.where(ok & jnp.isfinite(value), tangent, 0)

        return result, jax.tree.map(masked, result, change)

    wrapped = eqx.filter_custom_jvp(function)
    wrapped.def_jvp(rule)
    return wrapped


def _is_none(leaf: Any) -> bool:
    return leaf is None
