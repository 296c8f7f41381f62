"""Numbers in general position, for starts and probes where almost any would do.

They are fixed, so they need no key and add no randomness, and they compile in a fraction of the
time that `jax.random` takes.
"""

from math import prod
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt32


def generic(shape: tuple[int, ...], dtype: Any, stream: Any) -> Array:
    """Values from 0.5 to 1.5 in size, of either sign. Each stream gives others."""
    offset = scramble(jnp.asarray(stream + 1).astype(np.uint32))
    bits = scramble(jnp.arange(prod(shape), dtype=np.uint32) + offset).reshape(shape)
    values = bits.astype(dtype) / 2.0**31 - 1
    return values + jnp.where(values < 0, -0.5, 0.5).astype(dtype)


def scramble(words: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """A one-to-one map under which each bit changes about half of the others."""
    for _ in range(3):
        words = (words ^ (words >> 16)) * np.uint32(0x9E3779B1)  # 2^32 over the golden ratio
    return words ^ (words >> 16)
