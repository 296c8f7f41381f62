"""Settings as plain JSON, by which a folder tells its own study from another."""

import dataclasses
import dis
import functools
import hashlib
import inspect
import json
import sysconfig
from collections.abc import Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import equinox as eqx
import numpy as np

from jaxnet.core.terms import Custom, Term
from jaxnet.kinetics.network import ReactionNetwork

_DIGITS = 12
_LIBRARIES = "builtins", "equinox", "jax", "jaxlib", "jaxnet", "numpy"  # known by name alone
_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


def describe(value: Any) -> Any:
    return _Describer()(value)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(describe(value), sort_keys=True).encode()).hexdigest()[:16]


def own_code(value: Any) -> str:
    """A digest of the user's functions within it, or "" if it has none."""
    describer = _Describer()
    describer(value)
    return digest(describer.functions) if describer.functions else ""


class _Describer:
    def __init__(self) -> None:
        self.functions: list[str] = []
        self._open: list[int] = []  # what is being described, since functions may call each other

    def __call__(self, value: Any) -> Any:
        if eqx.is_array(value):
            value = np.asarray(value).tolist()
        if isinstance(value, float) and not np.isfinite(value):
            return str(value)
        if isinstance(value, bool | int | float | str | None):
            return value
        if id(value) in self._open:
            return "itself"
        self._open.append(id(value))
        description = self._compound(value)
        self._open.pop()
        return description

    def _compound(self, value: Any) -> Any:
        match value:
            case list() | tuple():
                return list(map(self, value))
            case set() | frozenset():
                return sorted(digest(self(item)) for item in value)
            case Mapping():
                return {str(name): self(item) for name, item in value.items()}
            case Term():
                own = [f.law.function for f in value.factors if isinstance(f.law, Custom)]
                return [value.label(_DIGITS), *map(self, own)]
            case ReactionNetwork():
                reactions = value.stoichiometry, value.rates, value.dictionary.terms
                rules = value.assigned, value.rules.terms if value.rules else ()
                return digest(self((value.species, value.initial, reactions, rules)))
            case functools.partial():
                return self((value.func, value.args, value.keywords))
            case MethodType():
                return [self(value.__func__), self._object(value.__self__)]
            case FunctionType():
                return self._function(value)
            case CodeType():
                return digest(self((value.co_code.hex(), value.co_consts, value.co_names)))
            case type() | ModuleType():
                return value.__name__
        if hasattr(value, "__wrapped__") and not dataclasses.is_dataclass(value):
            return self(value.__wrapped__)  # under `jit`, say
        if callable(value) or dataclasses.is_dataclass(value):
            return getattr(value, "__name__", None) or self._object(value)
        return type(value).__name__ if " at 0x" in repr(value) else repr(value)

    def _object(self, value: Any) -> dict[str, Any]:
        """Its fields, and the methods of a class that is the user's."""
        methods = {
            f"{kind.__name__}.{name}": method
            for kind in type(value).__mro__
            if not _is_library(kind.__module__)
            for name in vars(kind)
            if name == "__call__" or not name.startswith("__")
            if inspect.isfunction(method := getattr(kind, name, None))
        }
        names = (
            [f.name for f in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else ()
        )
        fields = {name: getattr(value, name) for name in names or getattr(value, "__dict__", ())}
        described = {"type": type(value).__name__} | self(fields | methods)
        if methods:
            self.functions.append(digest(described))
        return described

    def _function(self, function: FunctionType) -> Any:
        """Its code, and the values that it reads from outside."""
        code, enclosed = function.__code__, inspect.getclosurevars(function).nonlocals
        if _is_library(function.__globals__.get("__name__", "")):
            return [code.co_name, self(enclosed)]  # such as `grad`, around a function of the user's
        constants = [constant for constant in code.co_consts if constant is not function.__doc__]
        defaults = function.__defaults__, function.__kwdefaults__
        parts = code.co_code.hex(), constants, code.co_names, defaults, enclosed, _read_by(function)
        self.functions.append(f"{code.co_name} {digest(self(parts))}")
        return self.functions[-1]


def _is_library(module: str) -> bool:
    return module.split(".")[0] in _LIBRARIES


def _read_by(function: FunctionType) -> dict[str, Any]:
    """The globals that it loads, and what it takes from modules of the user's own."""
    steps, scope = _steps(function.__code__), function.__globals__
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"} & scope.keys()
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    read = {name: scope[name] for name in sorted(names)}
    for name, module in read.items():
        file = isinstance(module, ModuleType) and getattr(module, "__file__", None)
        if file and not file.startswith(_INSTALLED) and not _is_library(module.__name__):
            read[name] = {own: vars(module)[own] for own in sorted(attributes & {*vars(module)})}
    return read


def _steps(code: CodeType) -> list[dis.Instruction]:
    inner = (part for part in code.co_consts if isinstance(part, CodeType))
    return [*dis.get_instructions(code), *(step for part in inner for step in _steps(part))]
