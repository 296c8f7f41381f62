"""Keeping derivatives away from where they mean nothing."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxnet.core.arrays import is_traced

T = TypeVar("T")


def frozen(tree: T) -> T:
    """Without a derivative. Under an eager `jax.grad` that leaves plain arrays."""
    return jax.tree.map(lambda leaf: jax.lax.stop_gradient(leaf) if is_traced(leaf) else leaf, tree)


def zeros_held(array: Array) -> Array:
    """The same values, with no derivative where they are zero."""
    return jnp.where(array == 0, 0, array)


def root(array: Array) -> Array:
    """The square root, with a derivative of zero rather than infinity at zero."""
    return jnp.where(array == 0, 0, jnp.sqrt(jnp.where(array == 0, 1, array)))
