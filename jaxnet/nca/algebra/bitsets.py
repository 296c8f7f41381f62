"""Rows of Booleans, 32 to a word."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, UInt32

from jaxnet.nca.algebra.generic import scramble

Words = UInt32[Array, "rows words"]


def pack(rows: Bool[Array, "rows bits"]) -> Words:
    packed = jnp.packbits(jnp.pad(rows, ((0, 0), (0, -rows.shape[1] % 32))), axis=1)
    return jax.lax.bitcast_convert_type(packed.reshape(len(rows), -1, 4), np.uint32)


def count(words: Words) -> Int[Array, " rows"]:
    return jax.lax.population_count(words).sum(1, dtype=np.int32)


def first_copies(words: Words) -> Int[Array, " rows"]:
    """For each row, the first that equals it.

    Sorting by a 64-bit hash brings equal rows together, and neighbours are compared in full.
    """
    places = jnp.arange(len(words), dtype=np.int32)
    *_, order = jax.lax.sort((_hash(words, 0), _hash(words, 1), places), num_keys=3)
    changes = jnp.any(words[order] != words[jnp.roll(order, 1)], axis=1)
    return places.at[order].set(order[jax.lax.cummax(jnp.where(changes, places, 0))])


def is_first(words: Words) -> Bool[Array, " rows"]:
    return first_copies(words) == jnp.arange(len(words))


def _hash(words: Words, seed: int) -> UInt32[Array, " rows"]:
    salts = scramble(2 * jnp.arange(1, words.shape[1] + 1, dtype=np.uint32) + seed)
    return scramble(words ^ salts[None]).sum(1, dtype=np.uint32)
