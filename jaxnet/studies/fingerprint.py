"""Settings as plain JSON, by which a folder tells its own study from another."""

import dataclasses
import dis
import functools
import hashlib
import inspect
import json
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any

import equinox as eqx
import numpy as np

from jaxnet.core.terms import Custom, Term
from jaxnet.kinetics.network import ReactionNetwork

_DIGITS = 12
_LIBRARIES = ("jax", "jaxnet", "numpy")  # their versions are recorded instead of their code


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(describe(value), sort_keys=True).encode()).hexdigest()[:16]


def describe(value: Any, within: tuple[Any, ...] = ()) -> Any:
    """`within` holds the functions being described, which may call one another."""
    inner = functools.partial(describe, within=within)
    if eqx.is_array(value):
        value = np.asarray(value).tolist()
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if np.isfinite(value) else str(value)
        case list() | tuple():
            return list(map(inner, value))
        case set() | frozenset():
            return sorted(map(digest, value))
        case Mapping():
            return {str(name): inner(item) for name, item in value.items()}
        case Term():
            own = [f.law.function for f in value.factors if isinstance(f.law, Custom)]
            return [value.label(_DIGITS), *map(inner, own)]
        case ReactionNetwork():
            terms = [*value.dictionary.terms, *(value.rules.terms if value.rules else ())]
            parts = value.species, value.stoichiometry, value.rates, terms, value.initial
            return digest(inner(parts))
        case functools.partial():
            return inner((value.func, value.args, value.keywords))
        case CodeType():
            return digest((value.co_code.hex(), value.co_consts, value.co_names))
    if callable(value) and isinstance(function := inspect.unwrap(value), FunctionType):
        return _function(function, within)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: inner(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"type": type(value).__name__} | fields
    return getattr(value, "__name__", type(value).__name__)


def _function(function: FunctionType, within: tuple[Any, ...]) -> str:
    """Its name, and a digest of its code and of the values that it reads from outside."""
    if function in within or (function.__module__ or "").split(".")[0] in _LIBRARIES:
        return function.__name__
    outside = inspect.getclosurevars(function).nonlocals
    read = {n: function.__globals__[n] for n in _names(function.__code__) & {*function.__globals__}}
    parts = function.__code__, function.__defaults__, function.__kwdefaults__, outside, read
    return f"{function.__name__} {digest(describe(parts, (*within, function)))}"


def _names(code: CodeType) -> set[str]:
    """The global names that it loads, in its comprehensions and inner functions too."""
    loaded = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return loaded.union(*(_names(part) for part in code.co_consts if isinstance(part, CodeType)))
