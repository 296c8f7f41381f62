"""The methods of a study, each under every combination of the settings that it has."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import equinox as eqx
import jax

from jaxnet.core.errors import InputError, require
from jaxnet.estimators.method import Method
from jaxnet.studies.fingerprint import describe


class Variant(NamedTuple):
    labels: dict[str, Any]
    method: Method | None


def method_name(method: Any) -> str:
    valid = isinstance(method, Method | None)
    require(valid, f"A method must be an object like TrajectoryFit(), not {method!r}.")
    return "auto" if method is None else type(method).__name__


def variants(methods: Mapping[str, Any], settings: Mapping[str, Sequence[Any]]) -> list[Variant]:
    """A setting is a field's name, or a path such as "solver.tolerance"."""
    for setting in settings:
        if not any(_has(method, setting.split(".")) for method in methods.values()):
            known = {name for method in methods.values() for name in _parts(method)}
            raise InputError(
                f"No method of this study has the setting {setting!r}. "
                f"Theirs are: {', '.join(sorted(known)) or 'none'}."
            )
    choices = {
        setting: list(zip(_labels(setting, values), values, strict=True))
        for setting, values in settings.items()
    }
    found = []
    for name, method in methods.items():
        own = [setting for setting in settings if _has(method, setting.split("."))]
        for combination in itertools.product(*(choices[setting] for setting in own)):
            labels, changed = {"method": name} | dict.fromkeys(settings), method
            chosen = dict(zip(own, combination, strict=True))
            for setting in sorted(own):  # an owner comes before its parts, or it would undo them
                labels[setting], value = chosen[setting]
                changed = _set(changed, setting.split("."), value)
            for leaf in jax.tree.leaves(changed):
                valid = isinstance(leaf, Real) or eqx.is_array(leaf)
                require(valid, f"{name} was given {leaf!r} where it needs a number.")
            found.append(Variant(labels, changed))
    return found


def _parts(owner: Any) -> dict[str, Any]:
    if isinstance(owner, tuple):
        return {str(place): part for place, part in enumerate(owner)}
    fields = dataclasses.fields(owner) if isinstance(owner, eqx.Module) else ()
    return {field.name: getattr(owner, field.name) for field in fields}


def _has(owner: Any, path: list[str]) -> bool:
    return not path or (path[0] in (parts := _parts(owner)) and _has(parts[path[0]], path[1:]))


def _set(owner: Any, path: list[str], value: Any) -> Any:
    """Each owner is built again, so that it checks its new setting."""
    if not path:
        return value
    parts = _parts(owner)
    require(path[0] in parts, f"{_label(owner)} has no setting {path[0]!r}.")
    parts[path[0]] = _set(parts[path[0]], path[1:], value)
    try:
        return tuple(parts.values()) if isinstance(owner, tuple) else type(owner)(**parts)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot set {path[0]} to {_label(value)}: {error}") from None


def _labels(setting: str, values: Sequence[Any]) -> list[Any]:
    """Numbers, or else all text, since a column has one type."""
    plain = describe(values)
    numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in plain)
    labels = plain if numeric else list(map(_label, values))
    require(len(set(labels)) == len(labels), f"{setting} lists a value twice: {labels}.")
    return labels


def _label(value: Any) -> str:
    if isinstance(value, eqx.Module):
        given = (
            f"{field.name}={_label(own)}"
            for field in dataclasses.fields(value)
            if describe(own := getattr(value, field.name)) != describe(field.default)
        )
        return f"{type(value).__name__}({', '.join(given)})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_label, value))}]"
    return str(value)
