"""A derivative from two programs, one for forward mode and one for reverse.

A loop of unknown length is differentiated forward as it stands, but in reverse only with
checkpoints, which rule forward mode out. JAX's own way to pair the two, `linear_call`, has no rule
for `vmap`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from jaxnet.core.derivatives import split_moving

Mode = Literal["forward", "reverse"]
Leaves = Sequence[Array]


def two_way_jvp(
    function: Callable[..., Array], primals: tuple, tangents: tuple, like: Array
) -> Array:
    """The tangent of `function(*primals, mode=...)`, whose result is shaped `like` this.

    `function` may not close over traced values. Among the `tangents`, None stands for zero.
    """
    moving, held = split_moving(primals, tangents)
    held, static = eqx.partition(held, eqx.is_array)
    leaves, structure = jax.tree.flatten((moving, held))
    count, moves = len(jax.tree.leaves(moving)), jax.tree.leaves(tangents)

    def of_moving(point: Leaves, mode: Mode) -> Callable[..., Array]:
        def call(*moved: Array) -> Array:
            parts = jax.tree.unflatten(structure, [*moved, *point[count:]])
            return function(*eqx.combine(*parts, static), mode=mode)

        return call

    def push(point: Leaves, moves: Leaves) -> Array:
        return jax.jvp(of_moving(point, "forward"), tuple(point[:count]), tuple(moves))[1]

    def pull(point: Leaves, cotangent: Array) -> Leaves:
        return jax.vjp(of_moving(point, "reverse"), *point[:count])[1](cotangent)

    return _tangent.bind(
        *leaves, *moves, push=push, pull=pull, split=len(leaves), shape=like.shape, dtype=like.dtype
    )


def _evaluate(*args: Array, push: Callable, split: int, **_: Any) -> Array:
    return push(args[:split], args[split:])


def _differentiate(args: Leaves, tangents: Leaves, **params: Any) -> tuple[Array, Array]:
    tangents = tuple(map(ad.instantiate_zeros, tangents))
    return jax.jvp(lambda *args: _evaluate(*args, **params), tuple(args), tangents)


def _transpose(cotangent: Any, *args: Any, pull: Callable, split: int, **_: Any) -> list:
    pulled = [None] * split + list(pull(args[:split], ad.instantiate_zeros(cotangent)))
    return [c if ad.is_undefined_primal(a) else None for a, c in zip(args, pulled, strict=True)]


def _batch(
    args: Leaves,
    axes: tuple,
    *,
    push: Callable,
    pull: Callable,
    split: int,
    shape: tuple,
    **rest: Any,
) -> tuple[Array, int]:
    size = next(arg.shape[axis] for arg, axis in zip(args, axes, strict=True) if axis is not None)
    moves = [
        jnp.broadcast_to(move, (size, *move.shape)) if axis is None else jnp.moveaxis(move, axis, 0)
        for move, axis in zip(args[split:], axes[split:], strict=True)
    ]
    push, pull = (jax.vmap(way, (tuple(axes[:split]), 0)) for way in (push, pull))
    params = {"push": push, "pull": pull, "split": split, "shape": (size, *shape)} | rest
    return _tangent.bind(*args[:split], *moves, **params), 0


_tangent = Primitive("two_way_tangent")
_tangent.def_impl(_evaluate)
_tangent.def_abstract_eval(lambda *_, shape, dtype, **__: ShapedArray(shape, dtype))
ad.primitive_jvps[_tangent] = _differentiate
ad.primitive_transposes[_tangent] = _transpose
batching.primitive_batchers[_tangent] = _batch
mlir.register_lowering(_tangent, mlir.lower_fun(_evaluate, multiple_results=False))
