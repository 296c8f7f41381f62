"""Formulas with their rules and function definitions written out, within limits."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from jaxnet.core.errors import InputError, require
from jaxnet.core.formulas import Call, Expression, call, size
from jaxnet.io.sbml.mathml import USER_FUNCTION

MAX_DEPTH = 100
MAX_SIZE = 10_000
MAX_WORK = 300_000


class Function(NamedTuple):
    arguments: tuple[str, ...]
    body: Expression


class Scope:
    """Gives each id its meaning: a `known` one, its definition written out, or else `otherwise`."""

    def __init__(
        self,
        known: Mapping[str, Expression],
        definitions: Mapping[str, Expression],
        functions: Mapping[str, Function],
        otherwise: Callable[[str], Expression] | None = None,
    ) -> None:
        self._known, self._definitions, self._functions = dict(known), definitions, functions
        self._otherwise = otherwise
        self._pending: set[str] = set()
        self._work = 0

    def expand(self, expression: Expression) -> Expression:
        expanded = self._expand(expression, {}, 0)
        self._spend(size(expanded))
        return expanded

    def _expand(self, part: Expression, bound: Mapping[str, Expression], depth: int) -> Expression:
        self._spend(1)
        _limit_depth(depth)
        if isinstance(part, str):
            return bound[part] if part in bound else self._meaning(part, depth)
        if not isinstance(part, Call):
            return part
        if part.operator == USER_FUNCTION:
            return self._apply(str(part.operands[0]), part.operands[1:], bound, depth)
        operands = [self._expand(operand, bound, depth + 1) for operand in part.operands]
        if sum(map(size, operands)) > MAX_SIZE:
            raise InputError(f"written out, it is over the limit of {MAX_SIZE:,} symbols")
        expanded = call(part.operator, *operands)
        if isinstance(expanded, Call):
            self._spend(len(expanded.operands) // 10)  # a long sum is copied at every use
            _limit_depth(expanded.depth)
        return expanded

    def _meaning(self, name: str, depth: int) -> Expression:
        if name not in self._known:
            if name not in self._definitions and self._otherwise:
                return self._otherwise(name)
            require(name in self._definitions, f"{name} has no value")
            require(name not in self._pending, f"{name} is defined by itself")
            self._pending.add(name)
            self._known[name] = self._expand(self._definitions[name], {}, depth + 1)
        return self._known[name]

    def _apply(
        self, name: str, given: tuple[Expression, ...], bound: Mapping[str, Expression], depth: int
    ) -> Expression:
        require(name in self._functions, f"the function {name} is not defined")
        arguments, body = self._functions[name]
        require(
            len(given) == len(arguments),
            f"the function {name} takes {len(arguments)} arguments, not {len(given)}",
        )
        values = [self._expand(argument, bound, depth + 1) for argument in given]
        return self._expand(body, dict(zip(arguments, values, strict=True)), depth + 1)

    def _spend(self, symbols: int) -> None:
        self._work += symbols
        if self._work > MAX_WORK:
            raise InputError(f"written out, the formulas pass the limit of {MAX_WORK:,} symbols")


def _limit_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"written out, it is nested beyond the limit of {MAX_DEPTH} levels")
