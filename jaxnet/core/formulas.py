"""Formulas as trees, whose operators have their names in MathML.

True is 1 and false is 0. `piecewise` takes value, condition, value, condition, ..., otherwise.
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from types import ModuleType
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

# Each operator's function in both NumPy and JAX. One that takes two operands takes any number.
FUNCTIONS = {
    **{"plus": "add", "times": "multiply", "divide": "divide", "power": "power", "rem": "fmod"},
    **{"abs": "abs", "exp": "exp", "ln": "log", "floor": "floor", "ceiling": "ceil"},
    **{"min": "minimum", "max": "maximum"},
    **{"lt": "less", "leq": "less_equal", "gt": "greater", "geq": "greater_equal"},
    **{"eq": "equal", "neq": "not_equal"},
    **{name: f"logical_{name}" for name in ("and", "or", "xor", "not")},
    **{name: name for n in ("sin", "cos", "tan") for name in (n, f"{n}h", f"arc{n}", f"arc{n}h")},
}


@dataclass(frozen=True)
class Call:
    operator: str
    operands: tuple["Expression", ...]

    @cached_property
    def size(self) -> int:
        return 1 + sum(map(size, self.operands))

    @cached_property
    def depth(self) -> int:
        return 1 + max((o.depth for o in self.operands if isinstance(o, Call)), default=0)


Expression: TypeAlias = float | str | Call  # a number, a variable, or an operator on those


def call(name: str, *operands: Expression) -> Expression:
    """The operator on these operands, with numbers folded and drawn to the front of products."""
    if name == "piecewise":
        return _piecewise(operands)
    if name in ("plus", "times"):
        return _gathered(name, operands)
    if all(isinstance(operand, float) for operand in operands):
        with np.errstate(all="ignore"):
            return float(_apply(np, name, operands))
    if name == "divide":
        (above, top), (below, bottom) = map(coefficient, operands)
        quotient = top if bottom == 1 else Call(name, (top, bottom))
        return call("times", call("divide", above, below), quotient)
    if name == "power" and operands[1] in (0, 1):
        return operands[0] if operands[1] else 1.0
    return Call(name, operands)


def coefficient(expression: Expression) -> tuple[float, Expression]:
    """The number that leads a product, and the rest."""
    match expression:
        case float():
            return expression, 1.0
        case Call("times", (float(number), *rest)):
            return number, call("times", *rest)
    return 1.0, expression


def operands_of(name: str, expression: Expression) -> tuple[Expression, ...]:
    """The parts of a sum or product. Anything else is its only part."""
    if isinstance(expression, Call) and expression.operator == name:
        return expression.operands
    return (expression,)


def size(expression: Expression) -> int:
    return expression.size if isinstance(expression, Call) else 1


def walk(expression: Expression) -> Iterator[Expression]:
    pending = [expression]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, Call):
            pending += reversed(part.operands)


def variables(expression: Expression) -> tuple[str, ...]:
    """In order of first mention."""
    return tuple(dict.fromkeys(part for part in walk(expression) if isinstance(part, str)))


def substitute(expression: Expression, meanings: Mapping[str, Expression]) -> Expression:
    """With variables replaced, and folded: a number, if they all became numbers."""
    if isinstance(expression, Call):
        return call(expression.operator, *[substitute(o, meanings) for o in expression.operands])
    return meanings.get(expression, expression) if isinstance(expression, str) else expression


def map_leaves(expression: Expression, change: Callable[[Any], Expression]) -> Expression:
    """Change each variable and number in turn, but no exponent that is a number."""
    match expression:
        case Call("power", (base, float(exponent))):
            return Call("power", (map_leaves(base, change), exponent))
        case Call(name, operands):
            return Call(name, tuple([map_leaves(operand, change) for operand in operands]))
    return change(expression)


def evaluate(expression: Expression, leaf: Callable[[Any], Array]) -> Array:
    """In JAX. `leaf` gives the values of the leaves, in the order of `map_leaves`."""
    match expression:
        case Call("power", (base, float(exponent))):
            return power(evaluate(base, leaf), exponent)
        case Call(name, operands):
            values = [evaluate(operand, leaf) for operand in operands]
            if name != "piecewise":
                return _apply(jnp, name, values).astype(values[0].dtype)
            return jnp.select([test != 0 for test in values[1::2]], values[:-1:2], values[-1])
    return leaf(expression)


def power(x: Array, exponent: float) -> Array:
    """A fractional power continues below zero as an odd function."""
    if exponent % 1 == 0:
        return x ** (int(exponent) if abs(exponent) < 2**31 else exponent)
    return jnp.where(x == 0, 0 if exponent > 0 else jnp.inf, jnp.sign(x) * magnitude(x, exponent))


def magnitude(x: Array, exponent: float) -> Array:
    """|x|^exponent, with a finite derivative at zero."""
    return jnp.where(x == 0, 0, jnp.abs(jnp.where(x == 0, 1, x)) ** exponent)


_SUM, _PRODUCT, _POWER, _ATOM = range(4)


def show(expression: Expression, digits: int, within: int = _PRODUCT) -> str:
    """As text, in brackets if it binds less tightly than what it stands `within`."""
    match expression:
        case str():
            return expression
        case Call("plus", parts):
            text, binds = show(parts[0], digits, _SUM), _SUM
            for number, rest in map(coefficient, parts[1:]):
                text += " - " if number < 0 else " + "
                text += show(call("times", abs(number), rest), digits)
        case Call("times", parts):
            number, rest = coefficient(expression)
            if number < 0:
                text, binds = "-" + show(call("times", -number, rest), digits), _SUM
            else:
                text, binds = "*".join([show(part, digits) for part in parts]), _PRODUCT
        case Call("divide", (top, bottom)):
            text, binds = f"{show(top, digits)}/{show(bottom, digits, _POWER)}", _PRODUCT
        case Call("power", (base, exponent)):
            text, binds = f"{show(base, digits, _ATOM)}^{show(exponent, 12, _ATOM)}", _POWER
        case Call(name, parts):
            return f"{name}({', '.join([show(part, digits, _SUM) for part in parts])})"
        case _:
            text, binds = f"{expression:.{digits}g}", _SUM if expression < 0 else _ATOM
    return text if binds >= within else f"({text})"


def _apply(library: ModuleType, name: str, values: Any) -> Any:
    function = getattr(library, FUNCTIONS[name])
    return function(*values) if len(values) == 1 else reduce(function, values)


def _gathered(name: str, operands: tuple[Expression, ...]) -> Expression:
    combine, neutral = (operator.add, 0.0) if name == "plus" else (operator.mul, 1.0)
    parts = [part for operand in operands for part in operands_of(name, operand)]
    number = reduce(combine, (part for part in parts if isinstance(part, float)), neutral)
    rest = [part for part in parts if not isinstance(part, float)]
    if not rest or (name == "times" and number == 0):
        return number
    parts = rest if number == neutral else [number, *rest]
    return parts[0] if len(parts) == 1 else Call(name, tuple(parts))


def _piecewise(operands: tuple[Expression, ...]) -> Expression:
    undecided, otherwise = [], operands[-1]
    for value, test in zip(operands[:-1:2], operands[1::2], strict=True):
        if not isinstance(test, float):
            undecided += [value, test]
        elif test:
            otherwise = value
            break
    return Call("piecewise", (*undecided, otherwise)) if undecided else otherwise
