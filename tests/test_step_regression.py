"""Each shape of data compiles for a quarter of a minute, so most cases share one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from expression import TIMES, WINDOW, expression
from scipy.linalg import expm

import jaxnet as jn

NAMES, RUNS, SAMPLES = tuple("ABCDE"), 12, 16
MATRIX = np.diag([-0.5, -0.9, -0.7, -1.2, -0.6])
MATRIX[1, 0], MATRIX[2, 1], MATRIX[4, 3] = 0.8, -0.6, 0.9
BETWEEN, STEP = ~np.eye(5, dtype=bool), jn.StepRegression()
EVEN = np.broadcast_to(0.5 * np.arange(SAMPLES), (RUNS, SAMPLES))


def fit_of(values, times=EVEN, **options):
    """Padded with empty runs, samples and species to the shared shape."""
    runs, samples, species = np.shape(values)
    padded, clock = np.full((RUNS, SAMPLES, 5), np.nan), np.full((RUNS, SAMPLES), np.nan)
    padded[:runs, :samples, :species], clock[:, 0], clock[:runs, :samples] = values, 0, times
    data = jn.Trajectories(clock, padded, NAMES)
    return jn.reconstruct(data, STEP, key=jax.random.key(1), **options)


def linear(times=EVEN, noise=0.02, level=0.0, seed=0):
    rng = np.random.default_rng(seed)
    flows = expm(MATRIX * times[..., None, None])
    values = np.einsum("rtij,rj->rti", flows, rng.normal(size=(RUNS, 5)))
    return level + values + rng.normal(0, noise, values.shape)


@pytest.mark.parametrize("uneven", [False, True])
def test_signed_data_gives_the_rates_of_the_matrix(uneven):
    steps = np.random.default_rng(0).uniform(0.1, 0.8, (RUNS, SAMPLES))
    times = steps.cumsum(axis=1) if uneven else EVEN
    fit = fit_of(linear(times, noise=0.005), times)
    np.testing.assert_array_equal(fit.links, MATRIX != 0)
    np.testing.assert_array_equal(fit.signs, np.sign(MATRIX))
    np.testing.assert_allclose(jax.jacfwd(fit.model)(jnp.ones(5)), MATRIX, rtol=0.1)
    assert fit.lag == 0
    assert fit.pushed.max() < 0.5
    np.testing.assert_allclose(fit.noise, 0.007, rtol=0.5)


def test_errors_cover_the_true_rates():
    fits = [fit_of(linear(seed=seed)) for seed in range(5)]
    misses = [(fit.coefficients[:, :5] - MATRIX) / fit.coefficient_errors[:, :5] for fit in fits]
    misses = np.abs(misses)[:, MATRIX != 0]
    assert 0.3 < np.median(misses) < 2


def test_coefficients_printed_equations_and_model_agree():
    made = expression(3, 5, RUNS)
    fit = fit_of(made.values[:, :SAMPLES], TIMES[:SAMPLES])
    assert "^" in fit.equations()
    for state in made.values[:3, 4]:
        expected = fit.model(state)
        np.testing.assert_allclose(fit.coefficients @ fit.dictionary(jnp.array(state)), expected)
        sides = [line.split(" = ")[1] for line in fit.equations(digits=12).splitlines()]
        names = dict(zip(NAMES, state, strict=True))
        printed = [eval(side.replace("^", "**"), names) for side in sides]
        np.testing.assert_allclose(printed, expected, atol=1e-10)
    rest = jn.simulate(fit.model, made.values[0, 0], TIMES).values[0, -1]
    np.testing.assert_allclose(rest, made.values[:, 0].mean(axis=0), atol=0.1)


def test_units_and_order_do_not_matter():
    values = expression(3, 5, RUNS).values[:, :SAMPLES]
    order, units = np.array([3, 0, 4, 2, 1]), np.array([1e4, 1, 1, 1e-3, 1])
    fit, back = fit_of(values), np.argsort(order)
    other = fit_of((values * units)[::-1][..., order], 1.7e9 + 60 * EVEN)
    np.testing.assert_allclose(other.probabilities[back][:, back], fit.probabilities, atol=1e-6)
    np.testing.assert_allclose(other.pushed[::-1][:, back], fit.pushed, atol=1e-6)
    slopes = other.model((values[0, 3] * units)[order])[back] / units * 60
    np.testing.assert_allclose(slopes, fit.model(values[0, 3]), rtol=1e-5)


def test_blank_cells_and_replicates():
    times = np.repeat(EVEN[:, ::2], 2, axis=1) / 2
    values = linear(times)
    blank = np.random.default_rng(0).random(values.shape) < 1 / 3
    fit = fit_of(np.where(blank, np.nan, values), times)
    np.testing.assert_array_equal(fit.links, MATRIX != 0)
    assert f"Missing values: {blank.sum()}." in " ".join(fit.notes)


def test_a_flat_species_harms_no_other():
    values = linear()
    values[..., 2] = 3
    fit = fit_of(values)
    np.testing.assert_array_equal(fit.links, (MATRIX != 0) & (np.arange(5) != 2)[:, None])
    assert fit.notes[0] == "Constant or never measured, so left out: C."
    assert not fit_of(0 * values).probabilities.any()


def test_no_step_spans_two_runs_and_noise_gives_no_links():
    rng = np.random.default_rng(0)
    decays = rng.uniform(1, 2, (RUNS, 1, 5)) * np.exp(-EVEN[..., None] * np.linspace(0.3, 1, 5))
    fit = fit_of(decays * rng.normal(1, 0.01, decays.shape))
    np.testing.assert_array_equal(fit.links, ~BETWEEN)
    np.testing.assert_allclose(np.diag(fit.coefficients), -np.linspace(0.3, 1, 5), rtol=0.05)
    for noise in rng.normal(size=(6, RUNS, SAMPLES, 5)):
        assert not np.any(fit_of(noise).links & BETWEEN)
        assert not np.any(fit_of(noise + 6).links & BETWEEN)


def test_noise_that_whole_samples_share_is_no_link():
    rng, false = np.random.default_rng(0), 0
    for loading in 0.03, 0.05, 0.15, 0.2:
        own, shared = rng.normal(10, 0.3, (RUNS, SAMPLES, 5)), rng.normal(size=(RUNS, SAMPLES, 1))
        fit = fit_of(own * np.exp(loading * shared))
        false += np.sum(fit.links & BETWEEN)
        assert "rise and fall together" in " ".join(fit.notes)
    assert false <= 8  # of 80 pairs, which would all be called if that noise were ignored
    assert not fit_of(linear()).shared_noise


def test_exact_data_gives_exact_rates_and_no_links():
    rates = np.array([-0.1, -0.8, -6, 0.5, 3])
    fit = fit_of(
        np.random.default_rng(0).uniform(1, 3, (RUNS, 1, 5)) * np.exp(EVEN[..., None] * rates)
    )
    np.testing.assert_array_equal(fit.links, ~BETWEEN)
    np.testing.assert_allclose(np.diag(fit.coefficients), rates, rtol=0.01)


def test_samples_in_bursts_give_the_right_decay():
    rng, times = np.random.default_rng(0), np.repeat([0, 2, 4, 6], 4) + np.tile(range(4), 4) / 100
    values = 1 + rng.uniform(0, 3, (RUNS, 1, 5)) * np.exp(-0.5 * times[:, None])
    fit = fit_of(values * rng.normal(1, 0.03, values.shape), times)
    np.testing.assert_allclose(jax.jacfwd(fit.model)(jnp.ones(5)), -0.5 * np.eye(5), atol=0.12)


def test_a_species_own_saturation_is_no_link():
    rng = np.random.default_rng(0)
    odds = rng.uniform(1, 40, (RUNS, 1, 5)) * np.exp(-EVEN[..., None] * np.linspace(0.7, 1.5, 5))
    fit = fit_of(rng.normal(1, 0.03, odds.shape) / (1 + odds))
    np.testing.assert_array_equal(fit.links, ~BETWEEN)
    rest = jn.simulate(fit.model, np.full(5, 0.1), [0, 30]).values[0, 1]
    np.testing.assert_allclose(rest, 1, atol=0.05)


def test_runs_of_two_three_and_ten_points():
    times = np.where(np.arange(10) < np.array([[2], [3], [10]]), EVEN[:3, :10], np.nan)
    fit = fit_of(linear()[:3, :10], times)
    assert fit.findings.steps == 12
    assert np.isfinite(fit.coefficients).all()


@pytest.mark.usefixtures("float32")
def test_a_batch_on_the_gpus_path_survives_a_bad_item(key, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    values = jnp.array(np.stack([linear(seed=seed) for seed in range(3)]))
    values = values.at[2, 0, 3, 1].set(jnp.inf)
    fits = jax.jit(jax.vmap(lambda v: jn.reconstruct(jn.Trajectories(EVEN, v), STEP, key=key)))(
        values
    )
    assert fits.status[:, 0].tolist() == [jn.Status.OK, jn.Status.OK, jn.Status.NOT_FINITE]
    np.testing.assert_array_equal(fits.links, [MATRIX != 0, MATRIX != 0, 0 * MATRIX])


@pytest.mark.usefixtures("float32")
def test_many_genes_with_a_perturbation_that_nobody_named(key):
    made = expression(500, 150)
    fit = jn.reconstruct(jn.Trajectories(TIMES, made.values), key=key)
    scores = jn.score(fit, made.links)
    assert "too many species" in fit.reason
    assert scores.aupr > 0.4
    assert scores.precision > 0.8
    assert (float(fit.push_end), float(fit.lag)) == pytest.approx((WINDOW[1], 35))
    assert made.pushed[np.asarray(fit.pushed > 0.9)].mean() > 0.9


def test_limits_and_bad_settings(key):
    with pytest.raises(jn.InputError, match="5,000 species"):
        jn.reconstruct(jn.Trajectories(np.arange(9), np.ones((9, 5001))), STEP, key=key)
    with pytest.raises(jn.InputError, match="sweeps"):
        jn.StepRegression(sweeps=0)
