"""A study's arguments as users give them, made into checked lists."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, get_args

import jax
import numpy as np

from jaxnet.core.errors import require
from jaxnet.kinetics.noise import NoiseKind

_MOST_NOISE = 4  # so that 5, 10 or 15 are not taken for fractions
_FLOATS = "float32", "float64", np.float32, np.float64


def plain(value: Any) -> Any:
    """Arrays as numbers and lists. 0.1 in float32 stays 0.1, and 3 x 0.05 becomes 0.15."""
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    if not hasattr(value, "__array__") or isinstance(value, type) or _is_key(value):
        return value
    array = np.asarray(value)
    if array.ndim:
        return list(map(plain, array))
    if array.dtype.kind == "f":
        return float(f"{array.item():.{6 if array.dtype == np.float32 else 12}g}")
    return array.item()


def listed(values: Any, name: str) -> list[Any]:
    values = plain(values)
    values = list(values) if isinstance(values, list | tuple | range) else [values]
    require(values, f"{name} lists nothing to try.")
    return values


def labelled(items: Any, name: str, label: Callable[[Any], str]) -> dict[str, Any]:
    """`label` also refuses an item that cannot be one."""
    given = isinstance(items, Mapping)
    values = listed(list(items.values()) if given else items, name)
    labels = list(map(label, values))
    labels = list(map(str, items)) if given else labels
    require(
        len(set(labels)) == len(labels),
        f"{name} lists {labels}, which a table cannot tell apart. Leave out what is repeated, or "
        "give a dict from labels.",
    )
    return dict(zip(labels, values, strict=True))


def ranges(starts: Any) -> dict[str, Any]:
    """A tuple is one range, and so is a list of two numbers."""
    starts = plain(starts)
    several = isinstance(starts, Mapping) or (
        isinstance(starts, list) and not all(isinstance(end, Real) for end in starts)
    )
    return labelled(starts if several else [starts], "starts", range_name)


def range_name(starts: Any) -> str:
    if starts is None:
        return "initial"
    valid = isinstance(starts, list | tuple) and len(starts) == 2
    require(valid, f"A range of starts is (low, high), not {starts!r}.")
    numbers = all(isinstance(end, Real) for end in starts)
    return f"{starts[0]:g} to {starts[1]:g}" if numbers else "by species"


def checked(name: str, value: Any) -> Any:
    wanted, holds = _RULES[name]
    require(holds(value := plain(value)), f"{name} must be {wanted}, not {value!r}.")
    return value


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.numpy.issubdtype(value.dtype, jax.dtypes.prng_key)


def _is_whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and least <= int(value) < 2**32


def _is_within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high


_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "seed": ("a whole number from 0 to 2**32 - 1", lambda v: _is_whole(v, 0)),
    "repeat": ("a whole number, 0 or more", lambda v: _is_whole(v, 0)),
    "repeats": ("a whole number, 1 or more", lambda v: _is_whole(v, 1)),
    "runs": ("a whole number, 1 or more", lambda v: _is_whole(v, 1)),
    "samples": ("a whole number, 2 or more", lambda v: _is_whole(v, 2)),
    "noise": (
        f"a fraction from 0 to {_MOST_NOISE}, where 0.15 is 15%",
        lambda v: _is_within(v, 0, _MOST_NOISE),
    ),
    "noise_kind": (f"one of {get_args(NoiseKind)}", lambda v: v in get_args(NoiseKind)),
    "window": ("a number above 0", lambda v: v is None or _is_within(v, 1e-30, 1e30)),
    "spread": ("a number from 0 to 1", lambda v: v is None or _is_within(v, 0, 1)),
    "fpr": ("a number from 0 to 1", lambda v: _is_within(v, 0, 1)),
    "dtype": ('"float32" or "float64"', lambda v: v in _FLOATS),
    "skip_targets": ("a list of names", lambda v: v is None or isinstance(v, list | tuple)),
    "measure": ("a function of the fit and the model", lambda v: v is None or callable(v)),
    "settings": (
        "a dict such as {'rows': [100, 500]}",
        lambda v: isinstance(v, Mapping) and all(isinstance(name, str) for name in v),
    ),
}
