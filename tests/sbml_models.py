"""Small SBML files for tests, and what other programs make of them."""

import equinox as eqx
import libsbml
import numpy as np
import pytest
from scipy.integrate import solve_ivp


def mathml(formula):
    if formula.startswith("<"):
        return f'<math xmlns="http://www.w3.org/1998/Math/MathML">{formula}</math>'
    return libsbml.writeMathMLToString(libsbml.parseL3Formula(formula)).split("?>")[1]


def species(name, compartment="c", amounts=False, boundary=False, start='initialConcentration="1"'):
    return (
        f'<species id="{name}" compartment="{compartment}" {start} constant="false" '
        f'hasOnlySubstanceUnits="{int(amounts)}" boundaryCondition="{int(boundary)}"/>'
    )


def compartment(name, size):
    return f'<compartment id="{name}" size="{size}" spatialDimensions="3" constant="false"/>'


def parameter(name, value):
    return f'<parameter id="{name}" value="{value}" constant="false"/>'


def reaction(name, reactant, product, law, extra="", **local):
    def side(tag, name):
        reference = f'<speciesReference species="{name}" stoichiometry="1" constant="true"/>'
        return f"<{tag}>{reference}</{tag}>" if name else ""

    own = "".join(f'<localParameter id="{key}" value="{value}"/>' for key, value in local.items())
    return (
        f'<reaction id="{name}" reversible="true" {extra}>{side("listOfReactants", reactant)}'
        f"{side('listOfProducts', product)}<kineticLaw>{mathml(law)}"
        f"{own and f'<listOfLocalParameters>{own}</listOfLocalParameters>'}</kineticLaw></reaction>"
    )


def rule(variable, formula, kind="assignmentRule"):
    return f'<{kind} variable="{variable}">{mathml(formula)}</{kind}>'


def assignment(symbol, formula):
    return f'<initialAssignment symbol="{symbol}">{mathml(formula)}</initialAssignment>'


def function(name, formula):
    return f'<functionDefinition id="{name}">{mathml(formula)}</functionDefinition>'


def document(law="A", version=2, attributes="", **lists):
    """By default A -> B by `law`. Each keyword, such as Rules, replaces one of the lists."""
    lists = {
        "Compartments": [compartment("c", 1)],
        "Species": [species("A"), species("B")],
        "Reactions": [reaction("r", "A", "B", law)],
    } | lists
    body = "\n".join(f"<listOf{n}>{''.join(items)}</listOf{n}>" for n, items in lists.items())
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<sbml level="3" version="{version}" '
        f'xmlns="http://www.sbml.org/sbml/level3/version{version}/core">\n'
        f'<model id="m" {attributes}>\n{body}\n</model></sbml>'
    )


@eqx.filter_jit
def slopes(model, x):
    return model(x)


def with_scipy(model, times):
    """Far cheaper than compiling `simulate` for each of many models."""
    start = np.asarray(model.initial, float)
    peak, dtype = np.abs(start).max(), model.initial.dtype
    rtol = 1e-10 if dtype == np.float64 else 1e-6
    field = lambda _, x: np.asarray(slopes(model, x.astype(dtype)))  # noqa: E731
    path = solve_ivp(
        field, times[[0, -1]], start, "LSODA", times, rtol=rtol, atol=rtol * peak / 1e4
    )
    return np.asarray(eqx.filter_jit(model.complete)(path.y.T))


def with_roadrunner(path, names, times):
    pytest.importorskip("roadrunner")
    from sbml_figures import load_runner

    return np.array(load_runner(path, names, 1e-11).simulate(times=times.tolist()))


def assert_close(values, expected, tolerance):
    """Relative to each species' peak."""
    peaks = np.abs(expected).max(axis=0)
    peaks[peaks == 0] = 1
    np.testing.assert_allclose(np.asarray(values) / peaks, expected / peaks, rtol=0, atol=tolerance)
