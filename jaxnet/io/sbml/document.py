"""An SBML file as libsbml reads it, less what jaxnet cannot simulate."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import libsbml

from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.io.sbml.screening import screened

# Faults in annotations (104xx), notes (108xx) and labels, which change no equation.
_HARMLESS = {*range(10401, 10500), *range(10801, 10900), libsbml.MissingXMLEncoding}
_HARMLESS |= {libsbml.InvalidSBOTermSyntax, libsbml.InvalidMetaidSyntax}


def load(path: Path) -> Any:
    """The document, which owns the memory of its model, and so must outlive it."""
    document = libsbml.readSBMLFromString(screened(path))
    for error in map(document.getError, range(document.getNumErrors())):
        if (error.isError() or error.isFatal()) and error.getErrorId() not in _HARMLESS:
            detail = " ".join(error.getMessage().strip().splitlines()[-1].split()).rstrip(".")
            place = f"line {error.getLine()}, column {error.getColumn()}"
            raise InputError(f"Invalid SBML at {place}: {error.getShortMessage()}. {detail}")
    require(document.getModel() is not None, "The file holds no model")
    _refuse_unsupported(document.getModel())
    _refuse_ambiguous(document.getModel())
    return document


@contextmanager
def naming(element: Any) -> Iterator[None]:
    """Say which element an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {_describe(element)}: {error}") from None


def _describe(element: Any) -> str:
    words = element.getElementName(), element.getId(), f"(line {element.getLine()})"
    return " ".join(filter(None, words))


def _refuse_unsupported(model: Any) -> None:
    rules, reactions = model.getListOfRules(), model.getListOfReactions()
    unsupported = {
        "events": model.getListOfEvents(),
        "constraints": model.getListOfConstraints(),
        "algebraic rules": [rule for rule in rules if rule.isAlgebraic()],
        "fast reactions": [r for r in reactions if r.isSetFast() and r.getFast()],
        "reactions without a kinetic law": [r for r in reactions if not r.isSetKineticLaw()],
    }
    found = [
        f"{what}: {shortlist([_describe(element) for element in elements], 3)}"
        for what, elements in unsupported.items()
        if len(elements)
    ]
    require(not found, f"jaxnet does not support {'; nor '.join(found)}")


def _refuse_ambiguous(model: Any) -> None:
    """What libsbml leaves to its validators, which take minutes on a large model."""
    lists = "FunctionDefinitions", "Compartments", "Species", "Parameters", "Reactions"
    groups = {
        "id": [element for name in lists for element in getattr(model, f"getListOf{name}")()],
        "rule for": model.getListOfRules(),
        "initial assignment to": model.getListOfInitialAssignments(),
    }
    for what, elements in groups.items():
        counts = Counter(element.getId() for element in elements)
        repeated = [element for element in elements if counts[element.getId()] > 1]
        if repeated:
            with naming(repeated[-1]):
                raise InputError(f"the {what} {repeated[-1].getId()} is given more than once")
