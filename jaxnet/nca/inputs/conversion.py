"""Whatever a user gives as a pattern, in the form that the algorithms take."""

import os
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import InputError, require
from jaxnet.nca.inputs.pattern import Pattern, from_matrix, require_matrix

MAX_DENSE = 2**28


def as_pattern(pattern: Any) -> Pattern:
    """Make a `Pattern` of an array, a scipy.sparse matrix or a DataFrame.

    The DataFrame may be a matrix or a list of edges.
    """
    if isinstance(pattern, Pattern):
        return pattern
    if hasattr(pattern, "columns"):
        from jaxnet.nca.inputs.tables import from_table  # pandas loads only for those who use it

        return from_table(pattern)
    if isinstance(pattern, str | os.PathLike):
        raise InputError("The pattern is a path. Read it with jaxnet.io.read_network.")
    if is_traced(pattern):
        pattern = jnp.asarray(pattern)
        require_matrix(pattern)
        columns, rows = np.indices(pattern.shape[::-1]).reshape(2, -1)
        return Pattern.from_edges(pattern.shape, rows, columns, pattern.T.ravel().astype(float))
    return from_matrix(pattern)


def as_edges(pattern: Any) -> Bool[Array, "genes regulators"]:
    """The dense 0/1 matrix."""
    pattern = as_pattern(pattern)
    require(
        np.prod(pattern.shape) <= MAX_DENSE,
        f"This needs the dense pattern, and {pattern.shape} is over {MAX_DENSE:,} entries.",
    )
    return jnp.asarray(replace(pattern, values=pattern.values != 0).matrix())
