"""libsbml's syntax trees as expressions, in the few operators that `core.formulas` has."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import libsbml

from jaxnet.core.errors import InputError, require
from jaxnet.core.formulas import FUNCTIONS, Call, Expression, call

TIME = "<time>"  # no id can clash with it
USER_FUNCTION = "call"  # its operands are the function's id, and then the arguments

# libsbml's own values of pi and e have nine digits.
_CONSTANTS: dict[int, Expression] = {
    libsbml.AST_CONSTANT_PI: math.pi,
    libsbml.AST_CONSTANT_E: math.e,
    libsbml.AST_CONSTANT_TRUE: 1.0,
    libsbml.AST_CONSTANT_FALSE: 0.0,
    libsbml.AST_NAME_AVOGADRO: 6.02214179e23,  # as SBML Level 3 defines it
    libsbml.AST_NAME_TIME: TIME,
}
_RECIPROCALS = {"sec": "cos", "csc": "sin", "cot": "tan"}
_RECIPROCALS |= {f"{name}h": f"{other}h" for name, other in _RECIPROCALS.items()}
_REWRITTEN: dict[str, Callable[[Expression, Expression], Expression]] = {
    "minus": lambda a, b: call("plus", a, call("times", -1.0, b)),
    "root": lambda degree, x: call("power", x, call("divide", 1.0, degree)),
    "log": lambda base, x: call("divide", call("ln", x), call("ln", base)),
    "implies": lambda a, b: call("or", call("not", a), b),
}
_EMPTY = {"and": 1.0, "or": 0.0, "xor": 0.0}
_CHAINED = ("lt", "leq", "gt", "geq", "eq")
_BINARY = (*_REWRITTEN, "divide", "power", "rem", "neq")
# By type, since the name on a csymbol is whatever its author chose.
_OPERATORS = {
    number: name.removeprefix(prefix).lower()
    for prefix in ("AST_", "AST_FUNCTION_", "AST_LOGICAL_", "AST_RELATIONAL_")
    for name, number in vars(libsbml).items()
    if name.startswith(prefix) and isinstance(number, int)
}


def parse(node: Any, local: Mapping[str, float] | None = None) -> Expression:
    """The ids in `local` become their values."""
    require(node is not None, "it has no formula")
    if node.getType() in _CONSTANTS:
        return _CONSTANTS[node.getType()]
    if node.isNumber():
        return float(node.getValue())
    if node.getType() == libsbml.AST_NAME:
        name = node.getName() or ""
        return local.get(name, name) if local else name
    operands = [parse(child, local) for child in _children(node)]
    if node.getType() == libsbml.AST_FUNCTION:
        return Call(USER_FUNCTION, (node.getName(), *operands))
    return _rewritten(_OPERATORS[node.getType()], operands)


def _children(node: Any) -> list[Any]:
    """libsbml nests a sum or product to the left. This undoes that, without recursion."""
    kind, later = node.getType(), []
    while (
        kind in (libsbml.AST_PLUS, libsbml.AST_TIMES)
        and node.getNumChildren() == 2
        and node.getChild(0).getType() == kind
    ):
        later.append(node.getChild(1))
        node = node.getChild(0)
    return [*map(node.getChild, range(node.getNumChildren())), *reversed(later)]


def _rewritten(name: str, operands: list[Expression]) -> Expression:
    if name in ("plus", "times"):
        return call(name, *operands)
    if name == "piecewise":
        return call(name, *operands, *[math.nan] * (1 - len(operands) % 2))
    if name in _EMPTY:
        return call(name, *operands, *[_EMPTY[name]] * (2 - len(operands)))
    if name in ("min", "max") and operands:
        return call(name, *operands) if len(operands) > 1 else operands[0]
    if name in _CHAINED and len(operands) > 1:
        tests = [call(name, *pair) for pair in pairwise(operands)]
        return call("and", *tests) if len(tests) > 1 else tests[0]
    if name == "minus" and len(operands) == 1:
        return call("times", -1.0, *operands)

    require(name != "unknown", "its formula is empty or malformed")
    if not (name in FUNCTIONS or name in _REWRITTEN or name.removeprefix("arc") in _RECIPROCALS):
        raise InputError(f"{name.replace('rate_of', 'rateOf')} is not supported")
    expected = 2 if name in (*_BINARY, *_CHAINED) else 1
    require(len(operands) == expected, f"{name} has {len(operands)} operands, not {expected}")
    if name in FUNCTIONS:
        return call(name, *operands)
    if name in _REWRITTEN:
        return _REWRITTEN[name](*operands)
    if name in _RECIPROCALS:
        return call("divide", 1.0, call(_RECIPROCALS[name], *operands))
    return call(f"arc{_RECIPROCALS[name.removeprefix('arc')]}", call("divide", 1.0, *operands))
