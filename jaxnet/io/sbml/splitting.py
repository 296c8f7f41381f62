"""A rate law as a sum of rate constants times terms."""

from collections import defaultdict

from jaxnet.core.formulas import Call, Expression, call, coefficient, size
from jaxnet.core.terms import Term

_MAX_REPEATED = 100  # symbols that multiplying out a bracket may copy


def split(law: Expression) -> dict[Term, float]:
    """V*(k1*A*B - k2*C) is {A*B: V*k1, C: -V*k2}, so each direction has a rate of its own."""
    rates: dict[Term, float] = defaultdict(float)
    for number, rest in map(coefficient, _summands(law)):
        rates[Term.formula(rest)] += number
    return {term: rate for term, rate in rates.items() if rate != 0}


def _summands(law: Expression) -> list[Expression]:
    """Only a product's first bracket is multiplied out: (x - a)*(x - a) would lose its digits."""
    if not isinstance(law, Call):
        return [law]
    name, operands = law.operator, law.operands
    if name == "plus":
        return [summand for operand in operands for summand in _summands(operand)]
    for place, operand in enumerate({"times": operands, "divide": operands[:1]}.get(name, ())):
        parts = _summands(operand)
        if 0 < (len(parts) - 1) * (size(law) - size(operand)) <= _MAX_REPEATED:
            return [call(name, *operands[:place], part, *operands[place + 1 :]) for part in parts]
    return [law]
