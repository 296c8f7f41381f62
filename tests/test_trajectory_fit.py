"""Each shape of data compiles for half a minute, so the cases share a few shapes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import least_squares

import jaxnet as jn
from jaxnet.estimators.bayesian import called

NAMES, RUNS, TIMES = ("A", "B", "C"), 8, np.linspace(0, 3, 25)
WHOLE = jn.TrajectoryFit()
STARTS = np.random.default_rng(1).uniform(0.2, 2, (RUNS, 3))
BINDING = jn.ReactionNetwork([jn.mass_action("A + B <-> C", 0.9, 0.4)], NAMES)


def fit_of(values, times=TIMES, method=None, throw=True):
    """Padded with empty runs, samples and species to the shared shape."""
    runs, samples, species = np.shape(values)
    padded, clock = np.full((RUNS, 25, 3), np.nan), np.full((RUNS, 25), np.nan)
    padded[:runs, :samples, :species], clock[:, 0], clock[:runs, :samples] = values, 0, times
    data = jn.Trajectories(clock, padded, NAMES)
    return jn.reconstruct(data, method, key=jax.random.key(3), throw=throw)


def measure(model, level=0.03, kind="gaussian", seed=0, times=TIMES, starts=STARTS):
    clean = jn.simulate(model, starts[:, : len(model.species)], times)
    return np.array(jn.add_noise(clean, level, kind, key=jax.random.key(seed)).values)


def rates(fit):
    return {reaction.scheme: reaction.rate for reaction in fit.reactions}


def test_recovers_reactions_that_simulate():
    values, clean = measure(BINDING), measure(BINDING, 0)
    fit = fit_of(values)
    assert fit.reason.startswith("TrajectoryFit, since a network explains the runs")
    assert rates(fit) == pytest.approx({"A + B -> C": 0.9, "C -> A + B": 0.4}, rel=0.05)
    np.testing.assert_array_equal(fit.links, BINDING.links)
    np.testing.assert_array_equal(fit.signs, [[-1, -1, 1], [-1, -1, 1], [1, 1, -1]])
    np.testing.assert_allclose(jn.simulate(fit.model, STARTS, TIMES).values, clean, atol=0.02)
    assert np.std(fit.denoised.values - clean) < np.std(values - clean) / 3
    np.testing.assert_allclose(fit.noise, np.std(values - clean, axis=(0, 1)), rtol=0.2)
    np.testing.assert_allclose(fit.held_out_error, fit.noise, rtol=0.4)
    assert fit.conserved == [{"A": 1, "C": 1}, {"B": 1, "C": 1}]


def test_coefficients_printed_equations_and_model_agree():
    fit = fit_of(measure(BINDING))
    for state in STARTS[:3]:
        expected = fit.model(state)
        np.testing.assert_allclose(fit.coefficients @ fit.dictionary(jnp.array(state)), expected)
        sides = [line.split(" = ")[1] for line in fit.equations(digits=12).splitlines()]
        printed = [eval(side, dict(zip(NAMES, state, strict=True))) for side in sides]
        np.testing.assert_allclose(printed, expected, rtol=1e-9)


def test_rates_and_errors_match_least_squares_on_simulations():
    values = measure(BINDING, 0) + np.random.default_rng(0).normal(0, 0.03, (RUNS, 25, 3))
    fit = fit_of(values)

    def residuals(guess):
        model = BINDING.with_rates(guess[:2])
        return np.ravel(jn.simulate(model, guess[2:].reshape(-1, 3), TIMES).values - values) / 0.03

    reference = least_squares(residuals, np.r_[1, 1, STARTS.ravel()], diff_step=1e-5)
    errors = np.sqrt(np.diag(np.linalg.inv(reference.jac.T @ reference.jac)))[:2]
    found = np.array([(reaction.rate, reaction.rate_error) for reaction in fit.reactions])
    assert (np.abs(found[:, 0] - reference.x[:2]) < errors / 2).all()
    np.testing.assert_allclose(found[:, 1], errors, rtol=0.25)
    np.testing.assert_allclose(
        np.unique(fit.coefficient_errors.round(9))[1:], np.sort(found[:, 1]), rtol=1e-3
    )


def test_units_and_order_do_not_matter():
    values = measure(BINDING, 0.1)
    fit, order, units = fit_of(values), np.array([2, 0, 1]), np.array([1e4, 1, 1])
    other = fit_of((values * units)[::-1][..., order], 1.7e9 + 60 * TIMES)
    back = np.argsort(order)
    np.testing.assert_allclose(other.scores[back][:, back], fit.scores, rtol=1e-3, atol=1e-6)
    state = STARTS[0]
    slopes = other.model((state * units)[order])[back] / units * 60
    np.testing.assert_allclose(slopes, fit.model(state), rtol=0.1)
    assert other.reactions[0].change["B"] == pytest.approx(
        1e4 * other.reactions[0].change["C"], rel=0.2
    )


def test_blank_cells_are_filled_in():
    values = measure(BINDING)
    blank = np.random.default_rng(0).random(values.shape) < 1 / 3
    fit = fit_of(np.where(blank, np.nan, values))
    np.testing.assert_allclose(fit.denoised.values[blank], measure(BINDING, 0)[blank], atol=0.1)


def test_one_decay_on_two_grids_with_replicates():
    times = np.full((2, 12), np.nan)
    times[0, :7], times[1] = [0, 0.3, 0.3, 1, 1.4, 2, 2.5], np.geomspace(0.1, 3, 12)
    fit = fit_of(3 * np.exp(-0.5 * times)[..., None], times)
    assert rates(fit) == pytest.approx({"A ->": 0.5}, rel=0.005)
    assert np.isnan(fit.denoised.values[0, 7:]).all()


def test_a_conserved_total_beside_a_flat_species():
    a = STARTS[:, :1] / 2 * np.exp(-0.8 * TIMES)
    fit = fit_of(np.stack([a, 1 - a, 0 * a + 2], axis=-1))
    assert rates(fit) == pytest.approx({"A -> B": 0.8}, rel=1e-3)
    assert fit.notes == [
        "Constant or never measured, so left out: C.",
        "Conserved total: A + B.",
        "These move together, so either may stand for the other: A and B.",
    ]


def test_an_inflow_and_a_saturating_sink():
    model = jn.ReactionNetwork([jn.mass_action("-> A", 0.6), jn.michaelis_menten("A ->", 2, 1.5)])
    fit = fit_of(measure(model, 0.002, times=2 * TIMES, starts=4 * STARTS - 0.8), 2 * TIMES)
    inflow, sink = fit.reactions
    assert (inflow.rate, sink.rate, sink.half) == pytest.approx((0.6, 2, 1.5), rel=0.05)
    assert abs(sink.half - 1.5) < 3 * sink.half_error < 0.3
    assert "Vmax 2" in repr(sink) or "Vmax 1.9" in repr(sink)
    assert jn.simulate(fit.model, STARTS, 40 * TIMES).values[:, -1, 0] == pytest.approx(
        9 / 14, rel=0.02
    )


@pytest.mark.parametrize("half", [0.6, 1.0])
@pytest.mark.parametrize("steepness", [3, 6])
def test_exact_data_of_a_law_that_is_not_on_offer_get_no_false_links(steepness, half):
    decays = [jn.mass_action(f"{x} ->", k) for x, k in zip(NAMES, (1, 0.7, 1.3), strict=True)]
    on = jn.hill("-> B", 1.2, "A", half, steepness)
    off = jn.hill("-> C", 1.4, "B", 0.8, steepness, represses=True)
    model = jn.ReactionNetwork([*decays, on, off], NAMES)
    np.testing.assert_array_equal(fit_of(measure(model, 0)).links, model.links)


@pytest.mark.parametrize("outliers", [0, 0.02])
def test_lotka_volterra_terms_all_contain_their_own_species(outliers):
    model = jn.ReactionNetwork(
        [
            jn.mass_action("A <-> 2 A", 1, 0.3),
            jn.Reaction({"A": -0.8, "B": 0.5}, 1, jn.Term.product("A", "B")),
            jn.mass_action("B ->", 0.4),
            jn.Reaction({"B": -0.6, "C": 0.3}, 1, jn.Term.product("B", "C")),
            jn.mass_action("C ->", 0.2),
        ]
    )
    values = measure(model, 0.05, "multiplicative", times=4 * TIMES)
    values[np.random.default_rng(0).random(values.shape) < outliers] *= 4
    fit = fit_of(values, 4 * TIMES)
    np.testing.assert_array_equal(fit.model.links, model.links)
    targets, terms = np.nonzero(fit.coefficients)
    assert fit.dictionary.reads[terms, targets].all()


def test_signed_data():
    matrix, rng = np.array([[-0.3, 2, 0], [-2, -0.3, 0], [0, 1, -1]]), np.random.default_rng(0)
    values = np.einsum("tij,rj->rti", [expm(matrix * t) for t in TIMES], rng.normal(size=(RUNS, 3)))
    fit = fit_of(values + rng.normal(0, 0.02, values.shape))
    np.testing.assert_allclose(jax.jacfwd(fit.model)(jnp.ones(3)), matrix, atol=0.04)
    np.testing.assert_array_equal(fit.links, matrix != 0)


def test_time_scales_far_apart():
    model = jn.ReactionNetwork([jn.mass_action("A -> B", 30), jn.mass_action("B -> C", 0.05)])
    times = np.r_[0, np.geomspace(0.005, 100, 24)]
    fit = fit_of(measure(model, times=times), times)
    assert rates(fit) == pytest.approx({"A -> B": 30, "B -> C": 0.05}, rel=0.05)


def test_noise_gives_no_links_and_random_walks_seldom_do():
    noises, between = (
        np.random.default_rng(0).normal(size=(20, RUNS, 25, 3)),
        ~np.eye(3, dtype=bool),
    )
    for values in *noises[:4], *noises[4:8] + 5:
        assert not np.any(fit_of(values).links & between)
        fit = fit_of(values, method=WHOLE)
        assert not np.any(fit.links & between)
        assert any("too thin" in note for note in fit.notes)
    for method in None, WHOLE:
        fits = (fit_of(walk + 20, method=method) for walk in noises.cumsum(axis=2))
        assert sum(np.any(fit.links & between) for fit in fits) <= 3


@pytest.mark.parametrize("method", [None, WHOLE])
@pytest.mark.parametrize("level", [0, 5])
def test_a_constant_table_gives_an_empty_network(level, method):
    fit = fit_of(np.full((RUNS, 25, 3), level), method=method)
    assert not fit.coefficients.any()
    assert not fit.probabilities.any()
    assert fit.notes == ["Constant or never measured, so left out: A, B, C."]


def test_runs_that_no_network_predicts_are_reported():
    speeds = np.random.default_rng(0).uniform(0.1, 3, (RUNS, 1, 3))
    fit = fit_of(2 + np.sin(speeds * TIMES[:, None]), method=WHOLE, throw=False)
    assert (fit.held_out_error > 3 * fit.noise).all()
    assert any("incomplete for: A, B, C" in note for note in fit.notes)


def test_noise_in_the_dynamics_goes_to_step_regression():
    rng, values = np.random.default_rng(0), np.zeros((RUNS, 25, 3))
    for sample in range(1, 25):
        before = values[:, sample - 1]
        values[:, sample] = 0.7 * before + rng.normal(size=(RUNS, 3))
        values[:, sample, 1] += 0.6 * before[:, 0]
    fit = fit_of(values)
    assert fit.reason.startswith("StepRegression, since")
    assert np.argwhere(fit.links & ~np.eye(3, dtype=bool)).tolist() == [[1, 0]]


def test_three_decays_that_restart_high():
    decays = STARTS[:, None] * np.exp(-TIMES[:, None] * [0.5, 1, 1.5])
    fit = fit_of(decays * np.random.default_rng(0).normal(1, 0.02, decays.shape))
    assert rates(fit) == pytest.approx({"A ->": 0.5, "B ->": 1, "C ->": 1.5}, rel=0.02)


def test_runs_of_two_three_and_ten_points():
    times = np.where(np.arange(10) < np.array([[2], [3], [10]]), TIMES[:20:2], np.nan)
    fit = fit_of(STARTS[:3, None] * np.exp(-times[..., None] * [0.5, 1, 1.5]), times)
    np.testing.assert_allclose(fit.model(np.ones(3)), [-0.5, -1, -1.5], rtol=0.05)


@pytest.mark.usefixtures("quickly_compiled")
@pytest.mark.slow
def test_thirty_runs_of_five_times_with_a_third_of_the_cells_blank(key):
    rng = np.random.default_rng(0)
    values = measure(BINDING, times=TIMES[:17:4], starts=rng.uniform(0.2, 2, (30, 3)))
    blank = rng.random(values.shape) < 1 / 3
    for table in values, np.where(blank, np.nan, values):
        fit = jn.reconstruct(jn.Trajectories(TIMES[:17:4], table, NAMES), WHOLE, key=key)
        np.testing.assert_array_equal(fit.links, BINDING.links)
    assert f"Missing values: {blank.sum()}." in fit.notes[0]


@pytest.mark.slow
def test_hare_raises_lynx_and_lynx_lowers_hare(public_data):
    data = jn.io.read_trajectories(public_data / "lynx_hare/hudson-bay-lynx-hare.csv")
    fit = jn.reconstruct(data, key=jax.random.key(0))
    assert data.names == ("Lynx", "Hare")
    assert (fit.links * fit.signs)[[0, 1], [1, 0]].tolist() == [1, -1]


def test_links_are_called_within_the_rate_and_apart_from_self_links():
    probabilities = jnp.array([[1, 0.99, 0.85], [0.6, 1, 0.4], [0.01, 0.95, 1]])
    assert called(probabilities, jnp.array(0.1)).tolist() == (probabilities > 0.8).tolist()
    assert called(probabilities, jnp.array(0.9)).tolist() == (probabilities > 0.5).tolist()


def test_limits_and_bad_settings(key):
    wide = jn.Trajectories(np.arange(9), np.ones((9, 65)))
    with pytest.raises(jn.InputError, match=r"64 species.*Use StepRegression"):
        jn.reconstruct(wide, jn.TrajectoryFit(), key=key)
    with pytest.raises(jn.InputError, match="between 0 and 1"):
        jn.TrajectoryFit(false_discovery_rate=10)
    with pytest.raises(jn.InputError, match="Too few samples"):
        fit_of(STARTS[:, None].repeat(25, axis=1), np.zeros(25))
