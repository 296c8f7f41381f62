"""Results in a few words, for `repr`."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxnet.core.arrays import is_traced
from jaxnet.core.errors import shortlist


def summary(title: str, leaf: Any, ndim: int, words: Callable[[], str]) -> str:
    """`words()` for one concrete result, whose `leaf` has `ndim` axes, and else just the title.

    A pytree may also hold tracers, a batch, or stand-ins such as shapes and zero gradients.
    """
    if is_traced(leaf):
        return f"{title}, traced"
    if not isinstance(leaf, jax.Array | np.ndarray) or leaf.dtype == jax.dtypes.float0:
        return f"{title}, without values"
    if leaf.ndim > ndim:
        return f"{title}, in a batch of shape {leaf.shape[: leaf.ndim - ndim]}"
    return words() if leaf.ndim == ndim else title


def of_species(what: str, names: Sequence[str]) -> str:
    return f"{what} of {len(names):,} species ({shortlist(names)})"
