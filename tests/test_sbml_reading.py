import subprocess
import sys

import jax
import numpy as np
import pytest
from sbml_figures import suite_case
from sbml_models import (
    assert_close,
    assignment,
    compartment,
    document,
    function,
    mathml,
    parameter,
    reaction,
    rule,
    slopes,
    species,
    with_roadrunner,
    with_scipy,
)
from scipy.linalg import expm

import jaxnet as jn

BIOMODELS = {5: 100, 9: 100, 10: 3000, 12: 400, 26: 500, 48: 100}  # with their windows


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.xml"


@pytest.fixture
def read(file):
    def read(text):
        file.write_text(text, "utf-8")
        return jn.io.read_sbml(file)

    return read


@pytest.mark.parametrize(("number", "window"), BIOMODELS.items())
def test_biomodels_and_their_exports_agree_with_roadrunner(number, window, public_data, file):
    path = public_data / "biomodels" / f"BIOMD{number:010}.xml"
    model, times = jn.io.read_sbml(path), np.linspace(0, window, 40)
    expected = with_roadrunner(path, model.species, times)
    assert_close(with_scipy(model, times), expected, 1e-5)
    jn.io.write_sbml(model, file)
    assert_close(with_roadrunner(file, model.species, times), expected, 1e-5)


@pytest.mark.usefixtures("float32")
def test_a_stiff_model_with_rules_simulates_in_default_precision(public_data):
    path = public_data / "biomodels" / "BIOMD0000000005.xml"
    model, times = jn.io.read_sbml(path), np.linspace(0, 50, 26)
    start = model.initial.at[model.ruled].set(np.nan)
    values = jn.simulate(model, start, times, jn.Integrator(stiff=True)).values[0]
    assert values.dtype == np.float32
    assert_close(values, with_roadrunner(path, model.species, times), 2e-3)
    with pytest.raises(jn.InputError, match="A rule sets YT"):
        jn.simulate(model, start, times, knocked_out={"YT": 0})


def test_the_sbml_test_suite(public_data):
    paths = sorted(public_data.glob("sbml_test_suite/*/*.xml"))
    assert len(paths) == 39
    for path in paths:
        model = jn.io.read_sbml(path)
        times, expected, allowed = suite_case(path.parent, model)
        given = ~np.isnan(expected)
        assert given.any()
        assert (np.abs(with_scipy(model, times) - expected) <= allowed)[given].all(), path.name


def test_curated_egfr_has_the_rates_and_links_of_the_built_in_model(public_data):
    model, own = jn.io.read_sbml(public_data / "biomodels" / "BIOMD0000000048.xml"), jn.egfr()
    np.testing.assert_allclose(np.sort(model.rates), np.sort(own.rates))
    assert sorted(model.links.sum(1).tolist()) == sorted(own.links.sum(1).tolist())
    assert model.equations(["Ra"]) == own.equations(["Ra"])


def test_each_local_parameter_keeps_its_own_value(read):
    reactions = [reaction("r", "A", "B", "k*A", k=2), reaction("s", "B", "", "k*B", k=3)]
    reactions.append(reaction("t", "", "A", "k*B", B=0.5))
    model = read(document(Parameters=[parameter("k", 10)], Reactions=reactions))
    assert model.equations() == "dA/dt = -2*A + 5\ndB/dt = 2*A - 3*B"


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("volume", [1, 3e-12])
def test_transport_conserves_the_amount_also_after_export(volume, read, file):
    text = document(
        "c*(A - 0.5*B)",
        Compartments=[compartment("c", volume), compartment("d", 4 * volume)],
        Species=[species("A"), species("B", "d", start=f'initialAmount="{volume}"')],
    )
    model, times = read(text), np.linspace(0, 3, 7)
    jn.io.write_sbml(model, file)
    expected = np.array(
        [expm(t * np.array([[-1, 0.5], [0.25, -0.125]])) @ [1, 0.25] for t in times]
    )
    again = jn.io.read_sbml(file)
    assert model.volumes == again.volumes == (volume, 4 * volume)
    for values in with_scipy(model, times), with_scipy(again, times):
        np.testing.assert_allclose(values @ model.volumes, 2 * volume, rtol=1e-5)
        np.testing.assert_allclose(values, expected, rtol=1e-4)
    np.testing.assert_allclose(with_roadrunner(file, ["A", "B"], times), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "count",
    ['<cn type="rational">3<sep/>2</cn>', "<apply><divide/><cn>3</cn><cn>2</cn></apply>"],
)
def test_stoichiometry_as_math_in_level_2(count, read):
    product = (
        f'<speciesReference species="A"><stoichiometryMath>{mathml(count)}</stoichiometryMath>'
    )
    text = f"""<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model>
    <listOfCompartments><compartment id="c" spatialDimensions="0"/></listOfCompartments>
    <listOfSpecies><species id="A" compartment="c" initialAmount="5"/></listOfSpecies>
    <listOfReactions><reaction id="r"><listOfProducts>{product}</speciesReference></listOfProducts>
    <kineticLaw>{mathml("A")}</kineticLaw></reaction></listOfReactions></model></sbml>"""
    model = read(text)
    assert (model.equations(), model.initial.tolist()) == ("dA/dt = 1.5*A", [5])


def everything():
    counted = reaction("s", "B", "N", "g(B, N) + r/9").replace('species="N"', 'id="n" species="N"')
    return document(
        attributes='conversionFactor="factor"',
        FunctionDefinitions=[
            function("f", "lambda(A, k, A/(k + A))"),
            function("g", "lambda(x, y, x*f(2, y))"),
        ],
        Compartments=[compartment("c", 1), compartment("d", 0.25)],
        Species=[
            species("A", start='initialAmount="3"'),
            species("B", "d", start=""),
            species("N", "d", amounts=True),
            species("E", boundary=True),
            species("T", "d", amounts=True, start=""),
            species("R", "d", amounts=True),
        ],
        Parameters=[parameter(*p) for p in [("k", 9), ("v", 0), ("p", 0.3), ("factor", 1.5)]],
        InitialAssignments=[
            assignment(*a) for a in [("B", "k*A"), ("k", "c/4"), ("c", "2"), ("n", "4*k")]
        ],
        Rules=[
            rule("v", "k*T"),
            rule("T", "N + d*R"),
            rule("p", "-p*B", "rateRule"),
            rule("R", "p - R", "rateRule"),
        ],
        Reactions=[reaction("r", "A", "B", "c*v*E*f(A, k)"), counted, reaction("u", "E", "A", "p")],
    )


def test_rules_assignments_amounts_and_conversion_agree_with_roadrunner(read, file):
    model, times = read(everything()), np.linspace(0, 2, 9)
    assert model.species == ("A", "B", "N", "E", "T", "R", "p")
    expected = with_roadrunner(file, model.species, times)
    np.testing.assert_allclose(model.initial, expected[0])
    assert_close(with_scipy(model, times), expected, 1e-7)
    jn.io.write_sbml(model, file)
    assert_close(with_roadrunner(file, model.species, times), expected, 1e-7)


def test_links_and_equations_go_through_rules_and_functions(read):
    model, state = read(everything()), np.linspace(0.3, 2, 7)

    def right_sides(x):
        return model(x).at[model.ruled].set(model.complete(x)[model.ruled])

    np.testing.assert_array_equal(jax.jit(jax.jacfwd(right_sides))(state) != 0, model.links)
    scope = dict(zip(model.species, state, strict=True))
    sides = [line.split(" = ")[1] for line in model.equations(digits=12).splitlines()]
    np.testing.assert_allclose([eval(side, scope) for side in sides], jax.jit(right_sides)(state))


def test_time_becomes_a_state(read):
    model, times = read(document("cos(time)")), np.linspace(0, 3, 5)
    assert model.species == ("A", "B", "clock")
    expected = np.c_[1 - np.sin(times), 1 + np.sin(times), times]
    np.testing.assert_allclose(with_scipy(model, times), expected, atol=1e-8)


def test_every_operator_agrees_with_roadrunner_also_after_export(read, file):
    roadrunner = pytest.importorskip("roadrunner")
    circular = [f"{a}{f}{h}" for a in ("", "arc") for f in ("sin", "cos", "tan") for h in ("", "h")]
    inverse = [f"{a}{f}{h}" for a in ("", "arc") for f in ("sec", "csc", "cot") for h in ("", "h")]
    above_one = ("arccosh", "arcsec", "arccsc", "arccoth")
    laws = [f"{name}({'B' if name in above_one else 'A'})" for name in circular + inverse]
    laws += ["exp(-A)", "ln(A)", "log10(A)", "log(3, A)", "sqrt(A)", "root(3, A)", "abs(A - B)"]
    laws += [
        "floor(-B)",
        "ceil(B)",
        "rem(-B, A)",
        "min(B, A, 3)",
        "max(A, B)",
        "A^B",
        "2^A",
        "A^-2",
    ]
    laws += ["pi*exponentiale*A", "avogadro*A/1e23", "A/(B/(1 - A))", "(A - B)*(A + B)/(A*B)"]
    tests = ["A < B < 1", "A <= B", "A > B", "A >= B", "A == B", "A != B", "!(A < B)"]
    tests += ["A < 1 && B < 1", "A < 1 || B < 1", "xor(A < 1, B > 1)", "implies(A < 1, B < 1)"]
    laws += [f"piecewise(A, {test}, B)" for test in tests]
    laws += ["piecewise(1, false, A, A > 1, 3, B > 1)", "piecewise(A, A > 1, 2, true, 3)"]
    names = [f"S{number}" for number in range(len(laws))]
    starts = [species(n, start=f'initialAmount="{x}"') for n, x in (("A", 0.4), ("B", 1.7))]
    model = read(
        document(
            Species=[*map(species, names), *starts],
            Reactions=[reaction(f"r{n}", "", n, law) for n, law in zip(names, laws, strict=True)],
        )
    )
    values = dict(zip(laws, slopes(model, model.initial).tolist(), strict=False))
    for _ in range(2):
        runner = roadrunner.RoadRunner(str(file))
        expected = {law: runner[f"{name}'"] for name, law in zip(names, laws, strict=True)}
        assert values == pytest.approx(expected, rel=1e-12)
        jn.io.write_sbml(model, file)


def test_constants_inside_a_law_can_be_differentiated(read):
    model = read(document("3*A/(2 + A)"))
    assert model.equations(["B"]) == "dB/dt = 3*A/(2 + A)"
    gradient = jax.jit(jax.grad(lambda model: model(np.ones(2))[1]))(model)
    np.testing.assert_allclose([gradient.rates, gradient.dictionary.constants], [[1 / 3], [-1 / 3]])


def test_a_long_sum_and_faulty_notes_are_read(read):
    text = document(f"<apply><plus/>{'<ci>A</ci>' * 3000}</apply>")
    text = "\ufeff" + text.replace("<listOfComp", "<notes>plain text</notes><listOfComp")
    assert read(text).equations(["B"]) == "dB/dt = 3000*A"


def doubling_functions(argument):
    doubling = [function(f"f{i}", f"lambda(x, f{i - 1}(x)/f{i - 1}(x))") for i in range(1, 30)]
    definitions = [function("f0", "lambda(x, sin(x))"), *doubling]
    return document(f"f29({argument})", FunctionDefinitions=definitions)


def chain_of_rules(formula, length):
    rules = [rule(f"p{i}", formula.format(f"p{i - 1}")) for i in range(1, length)]
    parameters = [parameter(f"p{i}", 1) for i in range(length)]
    return document(f"p{length - 1}", Parameters=parameters, Rules=[rule("p0", "A"), *rules])


EVENT = '<event id="dose" useValuesFromTriggerTime="true"/>'
COMP = '<c:listOfSubmodels xmlns:c="http://www.sbml.org/sbml/level3/version1/comp/version1"/>'
REFUSED = {
    "events: event dose": lambda: document(Events=[EVENT]),
    "constraints": lambda: document(Constraints=["<constraint/>"]),
    "algebraic rules": lambda: document(Rules=["<algebraicRule/>"]),
    "fast reactions: reaction r": lambda: document(
        version=1, Reactions=[reaction("r", "A", "B", "A", 'fast="true"')]
    ),
    "without a kinetic law": lambda: document(Reactions=['<reaction id="r" reversible="true"/>']),
    "package comp": lambda: document().replace("</model>", f"{COMP}</model>"),
    r"reaction r \(line 6\): delay is not supported": lambda: document("delay(A, 1)"),
    "rateOf is not": lambda: document("rateOf(B)"),
    "factorial is not": lambda: document("factorial(A)"),
    "switch at a set time": lambda: document("piecewise(1, 5 < time < 5.1, 0)"),
    "compartment c .* size that varies": lambda: document(Rules=[rule("c", "1 + time")]),
    "not compartments": lambda: document(Rules=[rule("c", "1", "rateRule")]),
    "stoichiometry that varies": lambda: document(Rules=[rule("n", "A")]).replace(
        'species="B"', 'id="n" species="B"'
    ),
    "Levels 2 and 3": lambda: '<sbml xmlns="http://www.sbml.org/sbml/level1" level="1"/>',
    "not an SBML file, which is XML": lambda: "time,A\n0,1\n",
    "starts with <html>": lambda: "<html/>",
    "Invalid SBML at line 4": lambda: document(Compartments=[compartment("c", "1,5")]),
    "k has no value": lambda: document("k*A"),
    "species A .*A has no value": lambda: document(Species=[species("A", start="")]),
    "B is not a species": lambda: document(Species=[species("A")]),
    "the id A is given more": lambda: document(Parameters=[parameter("A", 1)]),
    "the rule for k is given more": lambda: document(Rules=[rule("k", "1"), rule("k", "2")]),
    "needs boundaryCondition": lambda: document(Rules=[rule("B", "A")]),
    "has the size 0": lambda: document(Compartments=[compartment("c", 0)]),
    "rate constant is inf": lambda: document("A/0"),
    "1e-60 is out of the range of float32": lambda: document("A^5/(1e-12^5 + A^5)"),
    "divide has 1 operands": lambda: document("<apply><divide/><ci>A</ci></apply>"),
    "function f is not defined": lambda: document("f(A)"),
    "takes 1 arguments": lambda: document(
        "f(A, B)", FunctionDefinitions=[function("f", "lambda(x, x)")]
    ),
    "defined by itself": lambda: document("k", Rules=[rule("k", "2*r")]),
    "limit of 20 MB": lambda: document() + " " * 20_000_000,
    "200 levels of nesting": lambda: document(
        "<apply><minus/>" * 50_000 + "<ci>A</ci>" + "</apply>" * 50_000
    ),
    "5,000 elements in one": lambda: document(f"<apply><plus/>{'<ci>A</ci>' * 10**5}</apply>"),
    "1,000 <species>": lambda: document(Species=[species(f"S{i}") for i in range(1001)]),
    "no DOCTYPE": lambda: '<!DOCTYPE sbml [<!ENTITY a "aa">]><sbml>&a;</sbml>',
    "limit of 10,000 symbols": lambda: doubling_functions("A"),
    "limit of 300,000 symbols": lambda: doubling_functions("1"),
    "over the limit of 10,000": lambda: chain_of_rules("{0}/(1 + {0})", 20),
    "limit of 100 levels": lambda: chain_of_rules("{}", 2000),
    "beyond the limit": lambda: document(
        "f(A)", FunctionDefinitions=[function("f", "lambda(x, f(x))")]
    ),
}


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_file_and_the_cause(message, read):
    with pytest.raises(jn.InputError, match=rf"model\.xml: .*{message}"):
        read(REFUSED[message]())


def test_a_missing_file_or_extra_is_named(file):
    with pytest.raises(jn.InputError, match=r"Cannot read .*model\.xml"):
        jn.io.read_sbml(file)
    program = "import sys, jaxnet; sys.modules['libsbml'] = None; jaxnet.io.read_sbml('model.xml')"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "MissingExtraError: This needs the sbml extra" in result.stderr
