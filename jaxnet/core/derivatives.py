"""Tools for derivative rules that work in both modes, and that no failed item can poison."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxnet.core.arrays import is_traced

T = TypeVar("T")


def recomputed(function: Callable[..., T]) -> Callable[..., T]:
    """Reverse mode keeps only its arguments, and computes the rest again when it gets there."""
    return eqx.filter_checkpoint(function, prevent_cse=False)  # only needed outside a loop


def where_known(function: Callable[..., Array], *arrays: Array) -> Array:
    """An elementwise `function`, and NaN where an argument is NaN, with no NaN in its gradient."""
    unknown = reduce(operator.or_, map(jnp.isnan, arrays))
    known = (jnp.where(jnp.isnan(array), 1, array) for array in arrays)
    return jnp.where(unknown, jnp.nan, function(*known))


def frozen(tree: T) -> T:
    """Without a derivative. Under an eager `jax.grad` that leaves plain arrays."""
    return jax.tree.map(lambda leaf: jax.lax.stop_gradient(leaf) if is_traced(leaf) else leaf, tree)


def zeros_held(array: Array) -> Array:
    """The same values, with no derivative where they are zero."""
    return jnp.where(array == 0, 0, array)


def held_unless(moves: Bool[Array, ""], tree: T) -> T:
    """The same values. Unless it `moves`, no derivative passes, not even a NaN."""

    def gate(leaf: Any) -> Any:
        if not eqx.is_inexact_array(leaf):
            return leaf
        return jnp.where(moves, leaf, jax.lax.stop_gradient(leaf))

    return jax.tree.map(gate, tree)


def split_moving(primals: tuple, tangents: tuple) -> tuple[Any, Any]:
    """The leaves that have a tangent, and those whose tangent is None."""
    moves = jax.tree.map(lambda leaf: leaf is not None, tangents, is_leaf=_is_none)
    return eqx.partition(primals, moves, is_leaf=_is_none)


def _linearized(function: Callable[..., T], primals: tuple, tangents: tuple) -> tuple[T, Callable]:
    """The result, and the map from such `tangents` to its own."""
    moving, held = split_moving(primals, tangents)
    return jax.linearize(lambda moving: function(*eqx.combine(moving, held)), moving)


def shielded(
    function: Callable[..., T], succeeded: Callable[[T], Bool[Array, ""]]
) -> Callable[..., T]:
    """`function`, with a derivative of zero where it has failed or gives NaN.

    Reverse mode would multiply a failed item's NaNs by zero, and add them to its batch's gradient.
    """

    def rule(primals: tuple, tangents: tuple) -> tuple[T, Any]:
        result, linear = _linearized(function, primals, tangents)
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


@eqx.filter_custom_jvp
def moving_like(value: T, function: Callable[..., T], *args: Any) -> T:
    """`value`, with the derivative of `function(*args)`, which is traced only for that purpose."""
    return value


@moving_like.def_jvp
def _moving_like(primals: tuple, tangents: tuple) -> tuple[Any, Any]:
    _, function, *args = primals
    return moving_like(*primals), eqx.filter_jvp(function, tuple(args), tangents[2:])[1]


def _is_none(leaf: Any) -> bool:
    return leaf is None
