"""Models as SBML Level 3 Version 2."""

import math
import re
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from jaxnet.core.arrays import as_floats, require_finite
from jaxnet.core.errors import InputError, require
from jaxnet.core.experiment import held
from jaxnet.core.formulas import Call, Expression, call
from jaxnet.core.names import without_unit
from jaxnet.core.terms import Hill, Term
from jaxnet.estimators.fit import Fit
from jaxnet.io.files import PathLike
from jaxnet.io.markup import NOT_IN_XML, write_xml
from jaxnet.kinetics.network import ReactionNetwork

_SBML = "http://www.sbml.org/sbml/level3/version2/core"
_MATHML = "http://www.w3.org/1998/Math/MathML"


def write_sbml(model: ReactionNetwork | Fit, path: PathLike, initial: Any = None) -> None:
    """Write a network, or the equations of a fit, for other simulators.

    Args:
        model: It may have no custom terms.
        path: The file.
        initial: The start, (species,). By default the model's own, or else the first sample of
            the fit's `denoised`, or else 1 for every species.
    """
    require(isinstance(model, ReactionNetwork | Fit), "write_sbml takes a network or a fit.")
    network = model.model if isinstance(model, Fit) else model
    start = as_floats(_own_start(model, network) if initial is None else initial, "initial")
    count = len(network.species)
    require(start.shape == (count,), f"initial must have shape ({count},), not {start.shape}.")
    start = start.at[network.ruled].set(0)
    require_finite(start, "initial")
    require_finite(network.rates, "rates")
    root = Element("sbml", xmlns=_SBML, level="3", version="2")
    try:
        root.append(_Writer(network).model(start.tolist()))
    except InputError as error:
        raise InputError(f"Cannot write {path}: {error}.") from None
    write_xml(root, path)


def _own_start(model: ReactionNetwork | Fit, network: ReactionNetwork) -> Any:
    if (denoised := getattr(model, "denoised", None)) is not None:
        return np.nan_to_num(held(denoised.values[:1])[0, 0])
    return np.ones(len(network.species)) if network.initial is None else network.initial


class _Writer:
    def __init__(self, network: ReactionNetwork) -> None:
        self.network = network
        self.taken = {name for name in network.species if name == _as_id(name)}
        self.ids = {n: n if n == _as_id(n) else self._fresh(_as_id(n)) for n in network.species}
        sizes = dict.fromkeys(network.volumes)
        self.compartments = {size: self._fresh("compartment") for size in sizes}
        self.parameters: list[Element] = []

    def model(self, start: list[float]) -> Element:
        network = self.network
        compartments = [
            Element("compartment", id=name, size=repr(size), spatialDimensions="3", constant="true")
            for size, name in self.compartments.items()
        ]
        species = list(map(self._species, network.species, network.volumes, start))
        rules = list(
            map(self._rule, network.assigned, network.rules.terms if network.rules else ())
        )
        columns = network.stoichiometry.T, network.rates.tolist(), network.dictionary.terms
        reactions = [
            self._reaction(number, change, rate, term)
            for number, (change, rate, term) in enumerate(zip(*columns, strict=True), 1)
            if change.any()
        ]
        model = Element("model", id=self._fresh("network"))
        _list(model, "listOfCompartments", compartments)
        _list(model, "listOfSpecies", species)
        _list(model, "listOfParameters", self.parameters)
        _list(model, "listOfRules", rules)
        _list(model, "listOfReactions", reactions)
        return model

    def _species(self, name: str, volume: float, start: float) -> Element:
        require(not NOT_IN_XML.search(name), f"XML cannot hold the name {name!r}")
        species = Element("species", id=self.ids[name], name=name)
        species.set("compartment", self.compartments[volume])
        if name not in self.network.assigned:
            species.set("initialConcentration", repr(start))
        for flag in "hasOnlySubstanceUnits", "boundaryCondition", "constant":
            species.set(flag, "false")
        return species

    def _rule(self, name: str, term: Term) -> Element:
        rule = Element("assignmentRule", variable=self.ids[name])
        _math(rule, self._expression(term, f"K_{self.ids[name]}"))
        return rule

    def _reaction(self, number: int, change: np.ndarray, rate: float, term: Term) -> Element:
        species, volumes = self.network.species, self.network.volumes
        places = np.flatnonzero(change)
        volume = volumes[places[0]]
        # The law is in amount per time, and `change` in concentrations.
        amounts = {species[i]: float(change[i] * (volumes[i] / volume)) for i in places}
        reaction = Element("reaction", id=self._fresh(f"reaction{number}"), reversible="false")
        for side, sign in ("listOfReactants", -1), ("listOfProducts", 1):
            counts = {self.ids[name]: sign * n for name, n in amounts.items() if sign * n > 0}
            references = [
                Element(
                    "speciesReference", species=name, stoichiometry=f"{n:.15g}", constant="true"
                )
                for name, n in counts.items()
            ]
            _list(reaction, side, references)
        others = [self.ids[name] for name in sorted(term.species - set(amounts))]
        modifiers = [Element("modifierSpeciesReference", species=name) for name in others]
        _list(reaction, "listOfModifiers", modifiers)
        constants = self.compartments[volume], self._parameter(f"k{number}", rate)
        law = call("times", *constants, self._expression(term, f"K{number}"))
        _math(SubElement(reaction, "kineticLaw"), law)
        return reaction

    def _expression(self, term: Term, half: str) -> Expression:
        factors = []
        for factor in term.factors:
            operands = [self.ids[name] for name in factor.species]
            if isinstance(factor.law, Hill):
                operands.append(self._parameter(half, factor.half))
            factors.append(factor.law.expression(*operands))
        return call("times", *factors)

    def _parameter(self, wish: str, value: float) -> str:
        name = self._fresh(wish)
        self.parameters.append(Element("parameter", id=name, value=repr(value), constant="true"))
        return name

    def _fresh(self, wish: str) -> str:
        name, number = wish, 1
        while name in self.taken:
            name = f"{wish}_{(number := number + 1)}"
        self.taken.add(name)
        return name


def _as_id(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]|^(?=[0-9]|$)", "_", without_unit(name))


def _list(parent: Element, tag: str, items: Sequence[Element]) -> None:
    if items:
        SubElement(parent, tag).extend(items)


def _math(parent: Element, expression: Expression) -> None:
    _mathml(SubElement(parent, "math", xmlns=_MATHML), _with_odd_powers(expression))


def _with_odd_powers(expression: Expression) -> Expression:
    """In SBML a fractional power of a negative number is undefined; here it is odd."""
    if not isinstance(expression, Call):
        return expression
    plain = Call(expression.operator, tuple(map(_with_odd_powers, expression.operands)))
    match plain:
        case Call("power", (Call("abs"), _)):
            return plain
        case Call("power", (base, float(exponent))) if exponent % 1:
            sign = call("piecewise", -1.0, call("lt", base, 0.0), 1.0)
            return call("times", sign, call("power", call("abs", base), exponent))
    return plain


def _mathml(parent: Element, expression: Expression) -> None:
    match expression:
        case str():
            SubElement(parent, "ci").text = expression
        case Call("piecewise", (*pieces, otherwise)):
            piecewise = SubElement(parent, "piecewise")
            for value, test in zip(pieces[::2], pieces[1::2], strict=True):
                _mathml(piece := SubElement(piecewise, "piece"), value)
                _mathml(piece, test)
            _mathml(SubElement(piecewise, "otherwise"), otherwise)
        case Call(name, operands):
            SubElement(apply := SubElement(parent, "apply"), name)
            for operand in operands:
                _mathml(apply, operand)
        case _ if math.isfinite(expression):
            # A real in MathML has no exponent.
            SubElement(parent, "cn").text = np.format_float_positional(expression, trim="-")
        case _ if expression < 0:
            _mathml(parent, Call("minus", (math.inf,)))
        case _:
            SubElement(parent, "infinity" if expression > 0 else "notanumber")
