import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnet as jn


def every_law():
    swing = jn.Term.custom("hypot", jnp.hypot, "A", "B") * jn.Term.power("C", 0.5)
    return jn.ReactionNetwork(
        [
            jn.mass_action("2 A + B <-> C", 0.3, 0.2),
            jn.mass_action("-> A", 1.5),
            jn.mass_action("4 B ->", 0.01),
            jn.michaelis_menten("C -> B", 2.0, 0.7, enzyme="E"),
            jn.hill("-> B", 1.2, "A", 0.9, 2.5),
            jn.hill("A -> 0", 0.8, "C", 1.1, 2, represses=True),
            jn.Reaction({"C": -0.5}, 0.4, swing),
        ]
    )


def test_rates_follow_the_textbook_formulas():
    a, b, c, e = state = np.array([0.5, 1.5, 2.0, 3.0])
    binding, enzyme = 0.3 * a**2 * b - 0.2 * c, 2 * e * c / (0.7 + c)
    expected = [
        -2 * binding + 1.5 - 0.8 * a / (1 + (c / 1.1) ** 2),
        -binding - 0.04 * b**4 + enzyme + 1.2 / (1 + (0.9 / a) ** 2.5),
        binding - enzyme - 0.2 * np.hypot(a, b) * c**0.5,
        0,
    ]
    assert every_law().species == ("A", "B", "C", "E")
    np.testing.assert_allclose(every_law()(state), expected)


@pytest.mark.parametrize("build", [every_law, jn.egfr])
def test_printed_equations_and_links_agree_with_the_simulator(build):
    model = build()
    sides = [line.split(" = ")[1].replace("^", "**") for line in model.equations().splitlines()]
    for state in np.random.default_rng(0).uniform(0.1, 5, (3, len(model.species))):
        scope = dict(zip(model.species, state, strict=True), hypot=np.hypot)
        np.testing.assert_allclose([eval(side, scope) for side in sides], model(state), atol=1e-9)
        np.testing.assert_array_equal(jax.jacfwd(model)(state) != 0, model.links)


def test_egfr_is_the_papers_model():
    model = jn.egfr()
    assert (len(model.rates), model.links.sum(), model.links[3].sum()) == (47, 137, 18)
    assert model.equations(["Ra"]) == "dRa/dt = 0.003*R*EGF - 0.06*Ra - 0.02*Ra^2 + 0.2*R2"
    hub = model.equations(["RP"])
    assert hub.replace("50 + RP", "").count(" + ") + hub.count(" - ") + 1 == 19


def test_a_zero_rate_is_no_link():
    model = jn.ReactionNetwork([jn.mass_action("A <-> B", 1.0, 2.0)]).with_rates([1.0, 0.0])
    assert model.links.tolist() == [[True, False], [True, False]]


def test_saturation_is_finite_and_differentiable_at_and_below_zero():
    terms = [jn.Term.saturation("A", 1.0, n) for n in (1, 0.5, 2.5)] + [jn.Term.power("A", 0.5)]
    dictionary = jn.Dictionary(terms, ["A"])
    np.testing.assert_allclose(dictionary(jnp.array([-1.0])), [-0.5, -0.5, -0.5, -1])
    assert np.isfinite(jax.jacfwd(dictionary)(jnp.zeros(1))).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: jn.mass_action("A = B", 1), "exactly one arrow"),
        (lambda: jn.mass_action("A <-> B", 1), "backward rate"),
        (lambda: jn.mass_action("2A -> B", 1), "ambiguous"),
        (lambda: jn.mass_action("A + -> B", 1), "Cannot read"),
        (lambda: jn.michaelis_menten("A + B -> C", 1, 1), "one substrate"),
        (lambda: jn.michaelis_menten("A -> C", 1, -1), "half-saturation constant of A"),
        (lambda: jn.ReactionNetwork([jn.mass_action("A -> B", 1)], ["A"]), "mention"),
        (lambda: jn.ReactionNetwork([jn.mass_action("A -> B", np.nan)]), "finite"),
        (lambda: jn.ReactionNetwork(["A -> B"]), "mass_action"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(jn.InputError, match=message):
        build()


def test_a_steep_hill_term_saturates_in_float32():
    model = jn.ReactionNetwork([jn.hill("-> M", 1.0, "T", 1e-3, 8)])
    assert model(np.float32([0, 100])).tolist() == [1, 0]


def test_a_rule_gives_a_species_its_value_and_links():
    decay, product = [jn.mass_action("A -> B", 1.0)], jn.Term.product("A", "B")
    model = jn.ReactionNetwork(decay, rules={"P": product})
    assert model.complete(jnp.array([2.0, 3, 0])).tolist() == [2, 3, 6]
    assert (model.equations(["P"]), model.links[2].tolist()) == ("P = A*B", [True, True, False])
    with pytest.raises(jn.InputError, match="A rule sets B"):
        jn.ReactionNetwork(decay, rules={"B": jn.Term.product("A")})
