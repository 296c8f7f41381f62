"""An SBML model as a reaction network in concentrations."""

import math
from collections import defaultdict
from typing import Any

import jax.numpy as jnp

from jaxnet.core.errors import InputError, require
from jaxnet.core.formulas import Call, Expression, call, substitute, variables, walk
from jaxnet.core.terms import Term
from jaxnet.io.sbml.document import naming
from jaxnet.io.sbml.mathml import parse
from jaxnet.io.sbml.splitting import split
from jaxnet.io.sbml.symbols import Symbols, participants
from jaxnet.kinetics.network import ReactionNetwork
from jaxnet.kinetics.reactions import Reaction

MAX_TERMS = 10_000
_SWITCHES = ("lt", "leq", "gt", "geq", "eq", "neq", "floor", "ceiling", "rem")


def translate(model: Any) -> ReactionNetwork:
    symbols = Symbols(model)
    species = {species.getId(): species for species in model.getListOfSpecies()}
    reactions: list[Reaction] = []
    for reaction in model.getListOfReactions():
        with naming(reaction):
            amounts = _amounts_made(reaction, species, symbols)
            # Per volume of its first species, a reaction in one compartment keeps whole numbers.
            volume = next((symbols.volumes[name] for name in amounts), 1.0)
            change = {name: n * (volume / symbols.volumes[name]) for name, n in amounts.items()}
            reactions += _one_way(change, call("divide", reaction.getId(), volume), symbols)
            require(len(reactions) <= MAX_TERMS, f"the laws pass the limit of {MAX_TERMS:,} terms")
    for name, rule in symbols.rate_rules.items():
        with naming(rule):
            law = call("divide", parse(rule.getMath()), symbols.per_concentration[name])
            reactions += _one_way({name: 1.0}, law, symbols)
            require(len(reactions) <= MAX_TERMS, f"the laws pass the limit of {MAX_TERMS:,} terms")
    rules = {}
    for name in filter(symbols.rules.__contains__, species):
        with naming(symbols.rules[name]):
            value = symbols.meaning(call("divide", name, symbols.per_concentration[name]))
            _require_in_range(*walk(value))
            rules[name] = Term.formula(value)

    initial, volumes = dict(symbols.initial), dict(symbols.volumes)
    require(initial, "The model has no species")
    _require_in_range(*initial.values())
    terms = *rules.values(), *(reaction.term for reaction in reactions)
    if any(symbols.clock in term.species for term in terms):
        reactions.append(Reaction({symbols.clock: 1.0}, 1.0, Term()))
        initial[symbols.clock], volumes[symbols.clock] = 0.0, 1.0
    return ReactionNetwork(
        reactions,
        list(initial),
        initial=list(initial.values()),
        volumes=list(volumes.values()),
        rules=rules,
    )


def _amounts_made(reaction: Any, species: dict[str, Any], symbols: Symbols) -> dict[str, float]:
    amounts: dict[str, float] = defaultdict(float)
    for reference, sign in participants(reaction):
        name = reference.getSpecies()
        require(name in species, f"{name} is not a species")
        if species[name].getBoundaryCondition():
            continue
        ruled = name in symbols.rules or name in symbols.rate_rules
        require(
            not (ruled or species[name].getConstant()),
            f"{name} is constant or has a rule, so it needs boundaryCondition to be true",
        )
        count = call("times", _stoichiometry(reference), _conversion(species[name]))
        amounts[name] += sign * symbols.constant(count, "stoichiometry")
    return {name: amount for name, amount in amounts.items() if amount}


def _stoichiometry(reference: Any) -> Expression:
    if reference.isSetStoichiometryMath():
        return parse(reference.getStoichiometryMath().getMath())
    if reference.getLevel() == 2:
        # libsbml moves a stoichiometryMath that is one fraction into these two.
        return call("divide", reference.getStoichiometry(), float(reference.getDenominator()))
    given = reference.isSetId() or reference.isSetStoichiometry()
    require(given, f"the stoichiometry of {reference.getSpecies()} has no value")
    return reference.getId() or reference.getStoichiometry()


def _conversion(species: Any) -> Expression:
    return species.getConversionFactor() or species.getModel().getConversionFactor() or 1.0


def _one_way(change: dict[str, float], law: Expression, symbols: Symbols) -> list[Reaction]:
    """A reaction with a positive rate for each term of the law."""
    law = symbols.meaning(law)
    if not change:
        return []
    for part in walk(law) if symbols.clock in variables(law) else ():
        # An adaptive step can jump over a pulse without a sign of error.
        if isinstance(part, Call) and part.operator in _SWITCHES:
            require(
                symbols.clock not in variables(part),
                "a switch at a set time is an event, and events are not supported",
            )
    reactions = []
    for term, rate in split(law).items():
        require(math.isfinite(rate), f"a rate constant is {rate}")
        value = call("times", *(f.law.expression(*f.species) for f in term.factors))
        _require_in_range(rate, *walk(value), substitute(value, symbols.initial))
        sign = math.copysign(1, rate)
        reactions.append(Reaction({n: sign * by for n, by in change.items()}, abs(rate), term))
    return reactions


def _require_in_range(*parts: Expression) -> None:
    limits = jnp.finfo(jnp.result_type(float))
    least, most = float(limits.tiny), float(limits.max)
    for part in parts:
        if isinstance(part, float) and (0 < abs(part) < least or most < abs(part) < math.inf):
            raise InputError(
                f"{part:.3g} is out of the range of {limits.dtype}. Use other units, or "
                "jax.config.update('jax_enable_x64', True)"
            )
