import equinox as eqx
import jax.numpy as jnp
import libsbml
import numpy as np
import pytest
from sbml_models import assert_close, slopes, with_roadrunner, with_scipy

import jaxnet as jn


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.xml"


def checked(path):
    """The document, in which libsbml may find nothing but that no units are declared."""
    document = libsbml.readSBMLFromFile(str(path))
    document.checkConsistency()
    for error in map(document.getError, range(document.getNumErrors())):
        assert error.isWarning(), error.getMessage()
        assert "unit" in error.getMessage().lower(), error.getMessage()
    return document


def every_law():
    terms = [jn.Term(), jn.Term.product("A", "A", "B")]
    terms += [jn.Term.power("A", n) for n in (0.5, 2.5, -1, -0.5)]
    terms += [jn.Term.saturation("A", 0.7, n, off) for n in (0.5, 1, 2, 2.5, 3) for off in (0, 1)]
    terms.append(jn.Term.saturation("A", 1e-7) * jn.Term.saturation("B", 2.0, 4))
    return jn.ReactionNetwork(
        [jn.Reaction({f"S{i}": (-1) ** i * 0.5}, 1.3, term) for i, term in enumerate(terms)]
    )


@pytest.mark.parametrize("level", [1.3, -0.4])
def test_every_law_has_its_value_also_below_zero(level, file):
    roadrunner, model = pytest.importorskip("roadrunner"), every_law()
    state = np.full(len(model.species), level)
    jn.io.write_sbml(model, file, state)
    checked(file)
    runner, expected = roadrunner.RoadRunner(str(file)), slopes(model, state)
    np.testing.assert_allclose([runner[f"{name}'"] for name in model.species], expected, 1e-12)
    np.testing.assert_allclose(slopes(jn.io.read_sbml(file), state), expected, 1e-12)


def test_egfr_runs_alike_in_roadrunner(file):
    start, times = np.random.default_rng(0).uniform(0, 40, 23), np.linspace(0, 27, 10)
    model = eqx.tree_at(
        lambda m: m.initial, jn.egfr(), jnp.array(start), is_leaf=lambda x: x is None
    )
    jn.io.write_sbml(model, file)
    checked(file)
    assert_close(with_roadrunner(file, model.species, times), with_scipy(model, times), 1e-7)


def test_imported_models_are_valid(public_data, file):
    for number in 5, 10:
        model = jn.io.read_sbml(public_data / "biomodels" / f"BIOMD{number:010}.xml")
        jn.io.write_sbml(model, file)
        checked(file)
        assert jn.io.read_sbml(file).equations() == model.equations()


class Denoised(jn.Fit):
    denoised: jn.Trajectories = eqx.field(kw_only=True)


def test_a_fit_starts_at_its_first_denoised_sample(file):
    dictionary = jn.Dictionary([jn.Term.product("A"), jn.Term.saturation("B", 2.0)], ["A", "B"])
    fit = Denoised(
        *("test", np.ones((2, 2)), np.ones((2, 2), bool), np.zeros(2, int), dictionary, None),
        coefficients=np.array([[-1, 0], [0.5, -3]]),
        denoised=jn.Trajectories([0, 1], [[4, np.nan], [3, 7]], ["A", "B"]),
    )
    jn.io.write_sbml(fit, file)
    checked(file)
    model = jn.io.read_sbml(file)
    assert model.initial.tolist() == [4, 7]
    np.testing.assert_allclose(slopes(model, model.initial), [-4, 2 - 3 * 7 / 9])


def test_names_stay_text(file):
    names = ["=A1", "NF-κB", "<b>", "_A1", "NF_κB", "2x", 'a "&amp;"', "k1", "compartment", "time"]
    decays = [jn.Reaction({n: -1}, i + 1, jn.Term.product(n)) for i, n in enumerate(names)]
    jn.io.write_sbml(jn.ReactionNetwork(decays), file)
    document = checked(file)
    species = document.getModel().getListOfSpecies()
    assert [each.getName() for each in species] == names
    assert [species[i].getId() for i in (3, 7, 8)] == ["_A1", "k1", "compartment"]
    assert slopes(jn.io.read_sbml(file), np.ones(10)).tolist() == list(range(-1, -11, -1))


@pytest.mark.parametrize(
    ("term", "initial", "message"),
    [
        (jn.Term.custom("swing", jnp.sin, "A"), None, "custom term swing"),
        (jn.Term.product("B\x00"), None, "cannot hold the name"),
        (jn.Term(), [1, 2], r"shape \(1,\)"),
        (jn.Term(), [np.nan], "must be finite"),
    ],
)
def test_a_refusal_leaves_the_old_file(term, initial, message, file):
    file.write_text("old")
    with pytest.raises(jn.InputError, match=message):
        jn.io.write_sbml(jn.ReactionNetwork([jn.Reaction({"A": 1}, 1, term)]), file, initial)
    assert file.read_text() == "old"


def test_an_id_leaves_out_the_unit(tmp_path):
    reaction = jn.Reaction({"ERK (µM)": 1}, 1.0, jn.Term.product("ERK (µM)"))
    jn.io.write_sbml(jn.ReactionNetwork([reaction]), tmp_path / "model.xml")
    assert jn.io.read_sbml(tmp_path / "model.xml").species == ("ERK",)
