"""Small JAX idioms that every layer shares."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

import equinox.internal as eqxi
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float

from jaxnet.core.errors import InputError, require

T = TypeVar("T")

# On a GPU, float32 products default to TF32, which keeps three digits.
matmul = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)
einsum = partial(jnp.einsum, precision=jax.lax.Precision.HIGHEST)


def transposed_matmul(a: Float[Array, "k m"], b: Float[Array, "k n"]) -> Float[Array, "m n"]:
    """`a.T @ b`, computed as `(b.T @ a).T` without letting XLA fold the transposes into it.

    On a CPU the folded product goes to Eigen, where jaxlib 0.10 can get its first rows wrong if
    another thread or device of the process is computing too.
    """
    barrier = jax.lax.optimization_barrier
    return barrier(matmul(barrier(b.T), a)).T


def is_traced(*trees: Any) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(trees))


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def in_turn(function: Callable[..., T]) -> Callable[..., T]:
    """On a CPU, `vmap` takes its items one by one: each stays in cache, and none waits."""

    # Asking for the device starts the backend, which a decorator must not do on import.
    @wraps(function)
    def placed(*args: Any, **kwargs: Any) -> T:
        return (sequential_vmap(function) if on_cpu() else function)(*args, **kwargs)

    return placed


def map_items(function: Callable[..., T], *batches: Any) -> T:
    """`vmap(in_turn(function))`, but reverse mode can differentiate this."""
    if on_cpu():
        return jax.lax.map(lambda items: function(*items), batches)
    return jax.vmap(function)(*batches)


def as_floats(value: Any, name: str) -> Float[Array, "..."]:
    """`value` as a float32 or float64 array, keeping its own precision where JAX allows it."""
    if isinstance(value, np.ma.MaskedArray):
        value = np.where(np.ma.getmaskarray(value), np.nan, value.data)
    if not isinstance(value, jax.Array):
        try:
            value = jnp.asarray(value) if is_traced(value) else np.asarray(value)
        except ValueError as error:
            raise InputError(f"{name} must be a rectangular array: {error}") from None
    real = jnp.isdtype(value.dtype, ("bool", "integral", "real floating"))
    require(real, f"{name} must hold real numbers, not {value.dtype}.")
    if value.dtype not in (np.float32, np.float64):
        value = value.astype(jnp.result_type(float))
    return value if isinstance(value, jax.Array) else jax.device_put(value)


def require_finite(array: Float[Array, "..."], name: str) -> None:
    """Refuse NaN and infinities. Traced values pass; their result gets `Status.NOT_FINITE`."""
    if not is_traced(array) and not (finite := np.isfinite(np.asarray(array))).all():
        where = tuple(np.argwhere(~finite)[0].tolist())
        raise InputError(f"{name} must be finite, but holds {np.asarray(array)[where]} at {where}.")


def require_positive(setting: Any, name: str, or_zero: bool = False) -> None:
    if not is_traced(setting):
        value = np.asarray(setting, dtype=float)
        valid = np.isfinite(value) & ((value > 0) | (or_zero & (value == 0)))
        require(
            valid.all(), f"{name} must be {'0 or more' if or_zero else 'above 0'}, not {value}."
        )


def require_key(key: Any) -> None:
    require(
        hasattr(key, "dtype") and not jnp.issubdtype(key.dtype, jnp.signedinteger),
        f"key must come from jax.random.key(seed), but is {type(key).__name__}.",
    )


def divide(numerator: Array, denominator: Array) -> Array:
    """The quotient, and zero where the denominator is zero."""
    zero = denominator == 0
    return jnp.where(zero, 0, numerator / jnp.where(zero, 1, denominator))


def norm(array: Array, axis: int) -> Array:
    """The Euclidean norm, without the overflow and underflow of squaring."""
    peak = jax.lax.stop_gradient(jnp.abs(array).max(axis, keepdims=True))
    return peak.squeeze(axis) * root(jnp.sum(divide(array, peak) ** 2, axis=axis))


def root(square: Array) -> Array:
    """The square root, with a derivative of zero at zero."""
    return jnp.where(square == 0, 0, jnp.sqrt(jnp.where(square == 0, 1, square)))


def choose(condition: Bool[Array, ""] | bool, if_true: T, if_false: T) -> T:
    return jax.tree.map(partial(jnp.where, condition), if_true, if_false)


def fall_back(needed: Bool[Array, ""] | bool, compute: Callable[[], T], otherwise: T) -> T:
    """`compute()` if needed, else `otherwise`, without paying for a fallback that is not used.

    Under `vmap`, `lax.cond` always runs both branches; this runs `compute` only if some lane
    needs it. Eagerly, an unused fallback is not even compiled.
    """
    if not is_traced(needed):
        return compute() if needed else otherwise

    return jax.lax.cond(
        eqxi.unvmap_any(needed), lambda: choose(needed, compute(), otherwise), lambda: otherwise
    )
