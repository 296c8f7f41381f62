import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnet as jn

STARTS = np.random.default_rng(0).uniform(0.2, 2, (12, 3))
TIMES = np.linspace(0, 2, 13)
CHAIN = jn.ReactionNetwork([jn.mass_action("A + B -> C", 0.6), jn.mass_action("C ->", 0.4)])


@pytest.fixture(scope="module")
def clean():
    return jn.simulate(CHAIN, STARTS, TIMES)


@pytest.fixture(scope="module")
def noisy(clean):
    return jn.add_noise(clean, 0.03, key=jax.random.key(1))


def fit_of(values, key, times=TIMES, method=None):
    return jn.reconstruct(
        jn.Trajectories(times, values, CHAIN.species), method or jn.AugmentedBP(), key=key
    )


def coefficients(fit, species):
    row = fit.coefficients[fit.species.index(species)].tolist()
    return {t.label(3): c for t, c in zip(fit.dictionary.terms, row, strict=True) if c}


def test_recovers_equations_that_simulate(clean, key):
    fit = jn.reconstruct(clean, jn.AugmentedBP(), key=key)
    assert fit.method == "AugmentedBP"
    assert coefficients(fit, "C") == pytest.approx({"A*B": 0.6, "C": -0.4}, rel=0.02)
    np.testing.assert_array_equal(fit.links, CHAIN.links)
    np.testing.assert_allclose(
        jn.simulate(fit.model, STARTS, TIMES).values, clean.values, atol=0.02
    )
    assert fit.equations(["A"], digits=1) == "dA/dt = -0.6*A*B"


def test_units_do_not_matter(noisy, key):
    units = np.array([1e4, 1, 1e-9])
    plain = fit_of(noisy.values, key)
    scaled = fit_of(noisy.values * units[None, None], key, times=1.7e9 + 60 * TIMES)
    np.testing.assert_allclose(scaled.scores, plain.scores, rtol=1e-5)
    state = np.array([0.5, 1, 1.5])
    np.testing.assert_allclose(60 * scaled.model(state * units) / units, plain.model(state), 1e-5)


def test_order_of_runs_and_species_does_not_matter(noisy, key):
    order = np.array([2, 0, 1])
    shuffled = fit_of(noisy.values[::-1, :, order], key)
    np.testing.assert_allclose(
        shuffled.scores, fit_of(noisy.values, key).scores[order][:, order], 1e-7
    )


def test_missing_values_are_bridged_and_counted(clean, key):
    blank = np.random.default_rng(1).uniform(size=clean.values.shape) < 1 / 3
    fit = fit_of(np.where(blank, np.nan, clean.values), key)
    np.testing.assert_array_equal(fit.links, CHAIN.links)
    assert f"Missing values: {blank.sum()}." in fit.notes[0]


@pytest.mark.parametrize("level", [0, 5.0, np.nan])
def test_a_flat_species_is_named_and_harms_no_other(level, key):
    values = np.exp(-TIMES[None, :, None] * np.array([[[0.3, 0, 1]]])) * STARTS[:, None]
    values[..., 1] = level
    fit = fit_of(values, key)
    np.testing.assert_array_equal(fit.links, np.diag([True, False, True]))
    assert fit.notes == ["Constant or never measured, so left out: B."]


def test_a_constant_table_gives_an_empty_network(key):
    fit = fit_of(np.ones((12, 13, 3)), key)
    assert fit.equations() == "dA/dt = 0\ndB/dt = 0\ndC/dt = 0"
    assert "A, B, C" in fit.notes[0]
    assert (jn.simulate(fit.model, [1.0, 2, 3], TIMES).values[0, -1] == np.array([1, 2, 3])).all()


@pytest.mark.parametrize("seed", range(5))
def test_noise_about_a_level_gives_no_links(seed, key):
    fit = fit_of(STARTS[:, None] + np.random.default_rng(seed).uniform(size=(12, 13, 3)), key)
    assert not fit.links.any()
    assert "No trend" in fit.notes[0]


def test_signed_data_gets_no_saturating_terms(key):
    angle = 2 * TIMES[None] + 3 * STARTS[:, :1]
    values = np.stack([np.cos(angle), np.sin(angle), np.exp(-TIMES)[None] * STARTS[:, 2:]], -1)
    fit = fit_of(values * STARTS[:, 1, None, None], key)
    assert coefficients(fit, "A") == pytest.approx({"B": -2}, rel=0.02)
    assert "fractional terms: A, B." in fit.notes[0]


def test_one_decay_on_two_grids_with_replicates(key):
    times = np.full((2, 12), np.nan)
    times[0, :7], times[1] = [0, 0.3, 0.3, 1, 1.4, 2, 2.5], np.geomspace(0.1, 3, 12)
    fit = jn.reconstruct(
        jn.Trajectories(times, 3 * np.exp(-0.5 * times)[..., None]), jn.AugmentedBP(), key=key
    )
    assert coefficients(fit, "x1") == pytest.approx({"x1": -0.5}, rel=0.02)
    assert np.isfinite(fit.scores).all()


def test_lotka_volterra_terms_all_contain_their_own_species(key):
    steps = ("A -> 2 A", 1.0), ("A + B -> 2 B", 0.8), ("C ->", 0.7), ("B + C -> 2 C", 0.6)
    model = jn.ReactionNetwork([jn.mass_action(*step) for step in steps])
    fit = jn.reconstruct(jn.simulate(model, STARTS, TIMES), jn.AugmentedBP(), key=key)
    assert fit.equations(digits=1) == model.equations()


def test_further_blocks_and_own_terms(key):
    wave = jn.Term.custom("sin", jnp.sin, "A")
    model = jn.ReactionNetwork(
        [
            jn.mass_action("3 A ->", 0.05),
            jn.Reaction({"B": -1}, 0.3, jn.Term.power("B", 0.5)),
            jn.Reaction({"C": 1}, 0.7, wave),
        ]
    )
    blocks = [
        jn.Monomials(3),
        jn.PowerLaws([0.5, 1.5]),
        jn.PowerLaws([0.5], 2),
        jn.OwnTerms([wave]),
    ]
    data = jn.simulate(model, STARTS + 0.5, TIMES)
    fit = jn.reconstruct(data, jn.AugmentedBP(blocks=blocks, random_attenuation=0.1), key=key)
    assert len(fit.dictionary) == 10 + 6 + 3 + 1
    for species, term, rate in ("A", "A^3", -0.15), ("B", "B^0.5", -0.3), ("C", "sin(A)", 0.7):
        assert coefficients(fit, species) == pytest.approx({term: rate}, rel=0.02)


def test_hyperbolic_constants_and_attenuation(key):
    model = jn.ReactionNetwork([jn.michaelis_menten("S ->", 2.0, 1.5)])
    data = jn.simulate(model, 3 * STARTS[:, :1], TIMES)

    def terms(attenuation):
        blocks = [jn.Monomials(1, attenuation=1), jn.Hyperbolic(10, attenuation=attenuation)]
        method = jn.AugmentedBP(blocks=blocks, spacing=0.5, random_attenuation=0.1)
        return coefficients(jn.reconstruct(data, method, key=key), "S")

    assert terms(1.0) == pytest.approx({"S/(1.5 + S)": -2}, rel=0.01)
    assert list(terms(0.001)) == ["S"]


@pytest.mark.parametrize("sigma", ["node", "shared"])
def test_scores_are_coefficients_over_sigma(sigma, noisy, key):
    method = jn.AugmentedBP(sigma=sigma, threshold=jn.FixedK(0), random_attenuation=1e-3)
    fit = jn.reconstruct(noisy, method, key=key)
    sizes = np.abs(fit.solution.value[1 : 1 + len(fit.dictionary)]).T
    for row, scores, rates in zip(sizes, fit.scores, fit.coefficients, strict=True):
        spread = (row[row > 0] if sigma == "node" else sizes[sizes > 0]).std()
        np.testing.assert_allclose(scores, (row[:, None] * fit.dictionary.reads).max(0) / spread)
        np.testing.assert_array_equal(rates != 0, row != 0)


def test_a_crowded_equation_is_refitted_too(key):
    values = np.random.default_rng(2).normal(size=(70, 3, 12))
    method = jn.AugmentedBP(threshold=jn.FixedK(0), random_attenuation=0.01, screen=False)
    data = jn.Trajectories([0, 1, 2], values)
    fit, design = jn.reconstruct(data, method, key=key), method.design(data)
    chosen = np.asarray(fit.coefficients[0] != 0)
    expected = np.linalg.lstsq(design.integrals[:, chosen], design.changes[:, 0])[0]
    assert chosen.sum() > 48
    np.testing.assert_allclose(
        fit.coefficients[0, chosen] / design.units[0, chosen], expected, atol=1e-3
    )


def test_correlation_baseline(noisy, key):
    method = jn.Correlation(blocks=[jn.Monomials(1)])
    fit, design = jn.reconstruct(noisy, method, key=key), method.design(noisy)
    expected = np.corrcoef(design.changes.T, design.integrals.T)[:3, 3:]
    np.testing.assert_allclose(fit.scores, np.abs(expected))
    with pytest.raises(jn.InputError, match="fits no equations"):
        fit.equations()


def test_a_batch_of_trials_under_jit_and_vmap(noisy, key):
    batch = jnp.stack([noisy.values, noisy.values.at[0, 3, 0].set(jnp.inf)])
    fits = jax.jit(jax.vmap(lambda values: fit_of(values, key)))(batch)
    np.testing.assert_allclose(fits.scores[0], fit_of(noisy.values, key).scores, rtol=1e-7)
    assert not fits.status[0].any()
    assert (fits.status[1] == jn.Status.NOT_FINITE).all()
    assert not fits.links[1].any()


def test_new_values_of_settings_compile_nothing(noisy, key):
    traces = []
    spy = jn.Term.custom("spy", lambda x: traces.append(1) or x**2, "A")
    method = jn.Correlation(blocks=[jn.OwnTerms([spy]), jn.Hyperbolic(2)], spacing=1.0)
    jn.reconstruct(noisy, method, key=key)
    first = len(traces)
    jn.reconstruct(noisy, dataclasses.replace(method, spacing=3, cutoff=0.9), key=key)
    assert len(traces) == first > 0


def test_lynx_and_hare(public_data, key):
    data = jn.io.read_trajectories(public_data / "lynx_hare" / "hudson-bay-lynx-hare.csv")
    fit = jn.reconstruct(data, jn.AugmentedBP(), key=key)
    effects = jax.jacfwd(fit.model)(data.values[0].mean(axis=0))
    assert effects[0, 1] > 0 > effects[1, 0]


@pytest.mark.parametrize(
    ("times", "values", "names", "message"),
    [
        ([0, 1], np.ones(2), None, "runs, samples, species"),
        ([0, 1], np.ones((4, 3, 2)), None, r"times must have shape \(3,\) or \(4, 3\)"),
        ([0, 1], [[1, 2], [3, np.inf]], ["A", "B"], "B is infinite in run 0, sample 1"),
        ([0, 1], np.ones((2, 2)), ["A", "A"], "repeat: A"),
        ([0, np.nan, 1], np.ones((3, 2)), None, "pad the end"),
        ([0, 1], np.ones((2, 2)), None, "Too few samples"),
        (np.zeros(13), np.ones((12, 13, 3)), CHAIN.species, "Too few samples"),
        (np.arange(9), np.ones((9, 3000)), None, "too large for memory"),
    ],
)
def test_bad_data(times, values, names, message, key):
    with pytest.raises(jn.InputError, match=message):
        jn.reconstruct(jn.Trajectories(times, values, names), jn.Correlation(), key=key)


def test_bad_settings(clean, key):
    with pytest.raises(jn.InputError, match="give only 144"):
        jn.reconstruct(clean, jn.AugmentedBP.paper(), key=key)
    with pytest.raises(jn.InputError, match=r"jax\.random\.key"):
        jn.reconstruct(clean, key=0)
    with pytest.raises(jn.InputError, match=r"undefined on the data: A\^-1"):
        fit_of(
            clean.values.at[0, 5, 0].set(0), key, method=jn.Correlation(blocks=[jn.PowerLaws([-1])])
        )
    with pytest.raises(jn.SolveError, match="The fit is infeasible"):
        jn.reconstruct(clean, jn.AugmentedBP(random_terms=0, blocks=[jn.Monomials(1)]), key=key)


def test_masked_values_are_missing():
    data = jn.Trajectories([0, 1], np.ma.masked_equal([[1], [-999]], -999))
    np.testing.assert_array_equal(data.values, [[[1], [np.nan]]])


def test_data_too_wide_for_the_default_goes_to_step_regression(key):
    wide = jn.Trajectories(np.arange(9), np.ones((9, 65)))
    assert jax.eval_shape(lambda: jn.reconstruct(wide, key=key)).method == "StepRegression"
