"""The errors that jaxnet raises on purpose."""

import dataclasses
import sys
from collections.abc import Sequence
from importlib.metadata import requires
from numbers import Integral
from typing import Any


class JaxnetError(Exception):
    """The base of jaxnet's errors. The message names the cause and is fit to show to a user."""


class InputError(JaxnetError, ValueError):
    """Data, a file or a setting cannot be used."""


class SolveError(JaxnetError, RuntimeError):
    """A numerical routine failed. With `throw=False` it returns a status instead."""


class MissingExtraError(JaxnetError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, extra: str) -> None:
        # The extra's own packages, since a user may have no checkout, and the name jaxnet on PyPI
        # belongs to another package.
        entries = (entry.partition(";") for entry in requires("jaxnet") or ())
        packages = " ".join(f'"{name}"' for name, _, marker in entries if extra in marker)
        super().__init__(
            f'This needs the {extra} extra. Run: "{sys.executable}" -m pip install {packages}'
        )


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_count(value: object, name: str, least: int = 1) -> None:
    """A whole number, or None for the default."""
    valid = value is None or (isinstance(value, Integral) and int(value) >= least)
    require(valid, f"{name} must be a whole number, {least} or more, not {value!r}.")


def require_flags(settings: Any) -> None:
    """Every `bool` field must hold one, or a word such as "off" would count as true."""
    for field in dataclasses.fields(settings):
        if field.type is bool:
            value = getattr(settings, field.name)
            require(value in (True, False), f"{field.name} must be True or False, not {value!r}.")


def require_single(single: object, what: str) -> None:
    require(single, f"This is a batch of {what}; index it with jax.tree.map.")


def counted(number: Any, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortlist(names: Sequence[str], most: int = 8) -> str:
    """Names for a message, cut short if there are many."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
