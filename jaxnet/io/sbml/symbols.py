"""What each id of an SBML model stands for, at the start and over time."""

import math
from typing import Any

from jaxnet.core.errors import InputError, require
from jaxnet.core.formulas import Expression, call, variables
from jaxnet.io.sbml.document import naming
from jaxnet.io.sbml.mathml import TIME, parse
from jaxnet.io.sbml.scope import Function, Scope


class Symbols:
    """The states are the species' concentrations, and the parameters that have rate rules.

    Attributes:
        volumes: Of each state's compartment.
        initial: Each state at the start.
        per_concentration: A state's id, in a formula, means the state times this.
        rules: The assignment rules, by their variables; `rate_rules` likewise.
        clock: The name for time, as a further state.
    """

    def __init__(self, model: Any) -> None:
        self.rules = {r.getVariable(): r for r in model.getListOfRules() if r.isAssignment()}
        self.rate_rules = {r.getVariable(): r for r in model.getListOfRules() if r.isRate()}
        functions = {f.getId(): _function(f) for f in model.getListOfFunctionDefinitions()}
        lasting = {name: _formula(rule) for name, rule in self.rules.items()}
        lasting |= {r.getId(): _kinetic_law(r) for r in model.getListOfReactions()}
        assigned = {a.getSymbol(): _formula(a) for a in model.getListOfInitialAssignments()}
        at_start = _declared_values(model) | assigned | lasting
        self._start = Scope({TIME: 0.0}, at_start, functions)

        self.volumes: dict[str, float] = {}
        self.initial: dict[str, float] = {}
        self.per_concentration: dict[str, float] = {}
        for species in model.getListOfSpecies():
            with naming(species):
                volume = self._at_start(species.getCompartment())
                require(0 < volume < math.inf, f"its compartment has the size {volume}")
                self._add(species.getId(), volume, species.getHasOnlySubstanceUnits())
        for name, rule in self.rate_rules.items():
            if name not in self.initial:
                with naming(rule):
                    require(
                        model.getParameter(name) is not None,
                        "only species and parameters may vary, not compartments or stoichiometries",
                    )
                    self._add(name, 1.0, False)

        self.clock = "clock"
        while self.clock in at_start:
            self.clock += "_"
        states: dict[str, Expression] = {TIME: self.clock}
        for name, scale in self.per_concentration.items():
            if name not in self.rules:
                states[name] = call("times", scale, name)
        self._now = Scope(states, lasting, functions, self._at_start)
        for compartment in model.getListOfCompartments():
            with naming(compartment):
                self.constant(compartment.getId(), "size")

    def meaning(self, expression: Expression) -> Expression:
        """In terms of the states alone."""
        return self._now.expand(expression)

    def constant(self, expression: Expression, what: str) -> float:
        value = self.meaning(expression)
        if not isinstance(value, float):
            raise InputError(f"a {what} that varies (with {variables(value)[0]}) is not supported")
        require(math.isfinite(value), f"a {what} is {value}")
        return value

    def _at_start(self, name: str) -> float:
        value = self._start.expand(name)
        assert isinstance(value, float)  # every id has become a number
        return value

    def _add(self, name: str, volume: float, is_amount: bool) -> None:
        self.volumes[name], self.per_concentration[name] = volume, volume if is_amount else 1.0
        self.initial[name] = self._at_start(name) / self.per_concentration[name]
        finite = math.isfinite(self.initial[name]) or name in self.rules
        require(finite, f"it starts at {self.initial[name]}")


def participants(reaction: Any) -> list[tuple[Any, int]]:
    """Each species reference, with -1 for a reactant and 1 for a product."""
    sides = (reaction.getListOfReactants(), -1), (reaction.getListOfProducts(), 1)
    return [(reference, sign) for side, sign in sides for reference in side]


def _declared_values(model: Any) -> dict[str, Expression]:
    values: dict[str, Expression] = {
        c.getId(): c.getSize() if c.isSetSize() else 1.0 for c in model.getListOfCompartments()
    }
    values |= {p.getId(): p.getValue() for p in model.getListOfParameters() if p.isSetValue()}
    for species in model.getListOfSpecies():
        volume, is_amount = species.getCompartment(), species.getHasOnlySubstanceUnits()
        if species.isSetInitialAmount():
            value = call("divide", species.getInitialAmount(), 1.0 if is_amount else volume)
        elif species.isSetInitialConcentration():
            value = call("times", species.getInitialConcentration(), volume if is_amount else 1.0)
        else:
            continue
        values[species.getId()] = value
    for reaction in model.getListOfReactions():
        for reference, _ in participants(reaction):
            if model.getLevel() > 2 and reference.isSetId() and reference.isSetStoichiometry():
                values[reference.getId()] = reference.getStoichiometry()
    return values


def _formula(element: Any) -> Expression:
    with naming(element):
        return parse(element.getMath())


def _function(definition: Any) -> Function:
    with naming(definition):
        arguments = map(definition.getArgument, range(definition.getNumArguments()))
        return Function(tuple(a.getName() for a in arguments), parse(definition.getBody()))


def _kinetic_law(reaction: Any) -> Expression:
    """With its local parameters, which hide global ids of the same name, as numbers."""
    law = reaction.getKineticLaw()
    with naming(reaction):
        local = {}
        for parameter in map(law.getParameter, range(law.getNumParameters())):
            require(parameter.isSetValue(), f"{parameter.getId()} has no value")
            require(parameter.getId() not in local, f"{parameter.getId()} is given more than once")
            local[parameter.getId()] = parameter.getValue()
        return parse(law.getMath(), local)
