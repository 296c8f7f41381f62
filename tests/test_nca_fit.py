import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import nothing, sampled_from
from mixtures import likeness, mixture, wiring
from nca_peers import numpy_nca
from nca_reference import PAPER, by_jacobian, pattern, patterns

import jaxnet as jn

EXAMPLE, NETWORK = pattern(PAPER), wiring(0, 300, 20)
PLAIN = {"shrinkage": 0, "ridge": 0, "tolerance": 1e-7}


def accuracy(fit, truth):
    return likeness(fit.activities, truth.activities).mean()


@given(patterns(10, 5).filter(np.any))
def test_exact_data_give_back_what_is_determined_and_nan_for_the_rest(edges):
    truth = mixture(edges, 12)
    fit = jn.nca.fit(truth.expression, edges)
    known = jn.nca.identify(edges)
    np.testing.assert_array_equal(fit.verdict.activities, known.activities)
    np.testing.assert_allclose(likeness(fit.activities, truth.activities)[known.activities], 1)
    assert np.isnan(fit.activities[~known.activities]).all()
    np.testing.assert_allclose(fit.fitted, truth.expression, atol=1e-6)
    for column, true in zip(np.asarray(fit.weights).T, truth.weights.T, strict=True):
        shown = np.isfinite(column) & (true != 0)
        assert not shown.any() or np.ptp(column[shown] / true[shown]) < 1e-4
    assert np.isfinite(fit.weights[:, known.weights]).all()


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("seed", range(5))
def test_the_papers_example_is_recovered_whole(seed):
    truth = mixture(EXAMPLE, 12, seed=seed)
    fit = jn.nca.fit(1e12 * truth.expression, EXAMPLE)
    assert fit.activities.dtype == np.float32
    np.testing.assert_allclose(likeness(fit.activities, truth.activities), 1, atol=1e-6)
    np.testing.assert_allclose(np.mean(fit.activities**2, 1), 1, rtol=1e-5)
    assert np.all(fit.weights.sum(0) > 0)
    np.testing.assert_allclose(fit.weights @ fit.activities / 1e12, truth.expression, atol=1e-3)


@pytest.mark.parametrize("samples", [40, 8])
def test_the_pattern_alone_comes_close_to_the_true_weights(samples):
    truth = mixture(NETWORK, samples, noise=0.3)
    fit = jn.nca.fit(truth.expression, NETWORK)
    best = likeness(np.linalg.lstsq(truth.weights, truth.expression)[0], truth.activities).mean()
    assert accuracy(fit, truth) > best - 0.16 / samples**1.2
    assert fit.noise == pytest.approx(0.3 * np.std(truth.weights @ truth.activities), rel=0.1)


@pytest.mark.parametrize("loss", ["squares", "gaps", "signs", "huber"])
def test_without_priors_it_finds_the_minimum_that_scipy_finds(loss):
    edges = np.tile(EXAMPLE, (2, 1))
    truth, (rows, columns) = mixture(edges, 12, noise=0.05), np.nonzero(edges)
    data, signs = truth.expression.copy(), np.sign(truth.weights)
    data[[0, 3, 12], [1, 5, 7]] += {"gaps": np.nan, "huber": 2}.get(loss, 0)
    signs[4, 2] *= -1
    fit = jn.nca.fit(data, signs, keep_signs=loss == "signs", robust=loss == "huber", **PLAIN)

    def residuals(x):
        weights = scipy.sparse.coo_array((x[: len(rows)] * signs[rows, columns], (rows, columns)))
        return np.nan_to_num(data - weights @ x[len(rows) :].reshape(5, -1)).ravel()

    start = np.r_[np.abs(truth.weights[rows, columns]), truth.activities.ravel()]
    least = np.where((np.arange(len(start)) < len(rows)) & (loss == "signs"), 0, -np.inf)
    huber = {"loss": "huber", "f_scale": 1.345 * float(fit.noise)} if loss == "huber" else {}
    best = scipy.optimize.least_squares(
        residuals, start, bounds=(least, np.inf), ftol=1e-14, **huber
    )
    np.testing.assert_allclose(np.nan_to_num(data - fit.fitted).ravel(), best.fun, atol=1e-4)
    assert np.all(fit.weights * signs >= 0) == (loss == "signs")


def test_priors_hold_weakly_separated_regulators_where_least_squares_loses_them(public_data):
    edges = jn.io.read_network(public_data / "regulondb_ecoli/TRN.csv").matrix() != 0
    truth = mixture(edges, 20, noise=1)
    fit, plain = jn.nca.fit(truth.expression, edges), numpy_nca(truth.expression, edges)
    gains = likeness(fit.activities, truth.activities) - likeness(plain, truth.activities)
    assert np.nanmean(gains) > 0.03


def test_a_gap_is_filled():
    fit = jn.nca.fit([[1, 2, 3], [2, np.nan, 6]], [[1], [1]])
    np.testing.assert_allclose(fit.activities[0] / fit.activities[0, 0], [1, 2, 3])
    assert fit.fitted[1, 1] == pytest.approx(4)


@given(patterns(10, 4), arrays(bool, (10, 6), elements=sampled_from([1, 1, 1, 0]), fill=nothing()))
def test_gaps_leave_determined_what_the_jacobian_says(edges, measured):
    edges[0], measured[0] = [1, 0, 0, 0], True
    measured[:, 0] = True
    fit = jn.nca.fit(np.where(measured, mixture(edges, 6).expression, np.nan), edges, throw=False)
    activities, weights, fitted = by_jacobian(edges, measured)
    np.testing.assert_array_equal(np.isfinite(fit.activities), activities)
    np.testing.assert_array_equal(np.isfinite(fit.fitted), fitted)
    assert not np.any(fit.verdict.weights & ~weights)


def test_a_third_of_the_values_may_be_missing():
    truth = mixture(NETWORK, 40, noise=0.3)
    gaps = np.random.default_rng(0).random((300, 40)) < 1 / 3
    assert accuracy(jn.nca.fit(np.where(gaps, np.nan, truth.expression), NETWORK), truth) > 0.99


def test_repeated_samples_count_once():
    edges = pattern("100,110,101,011,011")
    data = np.tile(mixture(edges, 2).expression, 5)
    assert jn.nca.identify(edges).activities.sum() > 1
    fit = jn.nca.fit(data, edges)
    assert (fit.verdict.samples, fit.verdict.activities.tolist()) == (2, [True, False, False])


def test_a_robust_loss_withstands_gross_outliers():
    truth, random = mixture(NETWORK, 40, noise=0.3), np.random.default_rng(0)
    data = truth.expression + (random.random((300, 40)) < 0.05) * random.normal(0, 100, (300, 40))
    assert accuracy(jn.nca.fit(data, NETWORK, robust=True), truth) > 0.99
    assert accuracy(jn.nca.fit(data, NETWORK), truth) < 0.6


def test_clean_data_overrule_wrong_signs():
    truth = mixture(NETWORK, 40, noise=0.3)
    signs = np.sign(truth.weights) * np.random.default_rng(0).choice([1, 1, 1, -1], NETWORK.shape)
    fit = jn.nca.fit(truth.expression, signs)
    assert fit.shrinkage < 0.05
    assert accuracy(fit, truth) > 0.99
    assert np.all(np.sum(fit.weights * signs, 0) > 0)


@pytest.mark.parametrize("samples", [40, 8])
def test_signs_are_trusted_where_hidden_causes_would_capture_free_weights(samples):
    truth = mixture(NETWORK, samples, noise=1, hidden=2)
    chosen, free = (
        jn.nca.fit(truth.expression, np.sign(truth.weights), shrinkage=s) for s in (None, 0)
    )
    assert chosen.shrinkage > 0.5
    assert accuracy(chosen, truth) > accuracy(free, truth) + 0.15


def test_a_given_shrinkage_moves_the_weights_that_share_of_the_way():
    truth = mixture(NETWORK, 40, noise=0.1)
    fits = [jn.nca.fit(truth.expression, np.sign(truth.weights), shrinkage=s) for s in (0, 0.5)]
    sizes = (np.abs(fit.weights[NETWORK[:, 0], 0]) for fit in fits)
    free, halfway = (np.std(size) / np.mean(size) for size in sizes)
    assert halfway / free == pytest.approx(0.5, abs=0.15)


def test_yeast_perturbations_point_the_right_way(public_data):
    folder = public_data / "yeast_tf_perturbation"
    network = jn.io.read_network(folder / "ko_network_pc.csv")
    table = jn.nca.fit(
        jn.io.read_expression(folder / "zev_expression.csv"), network
    ).activity_table()
    own = np.diag(table[table.index].to_numpy())
    assert np.isfinite(own).sum() == 43
    assert np.sum(own > 0) >= 37


def test_one_sample_needs_fixed_weights():
    weights = np.array([[2.0, 0], [1, -1], [0, 3]])
    fit = jn.nca.fit(weights @ [0.5, -2], weights)
    np.testing.assert_allclose(fit.activities, [[0.5], [-2]])
    np.testing.assert_array_equal(fit.weights, weights)
    for given_pattern, shrinkage in (weights != 0, None), (weights, 0):
        with pytest.raises(jn.InputError, match="Too few samples"):
            jn.nca.fit(np.ones((3, 1)), given_pattern, shrinkage=shrinkage)


def test_fixed_weights_without_a_ridge_are_a_linear_regression():
    truth = mixture(NETWORK, 40, noise=0.5)
    fit = jn.nca.fit(truth.expression, truth.weights, shrinkage=1, ridge=0)
    expected = np.linalg.lstsq(truth.weights, truth.expression)[0]
    np.testing.assert_allclose(fit.activities, expected, atol=1e-8)


def test_a_regulator_without_signal_is_not_dressed_up():
    truth = mixture(NETWORK, 40)
    exact = truth.weights[:, 1:] @ truth.activities[1:]
    assert not jn.nca.fit(exact, NETWORK).activities[0].any()
    noisy = exact + np.random.default_rng(0).normal(0, 0.5, exact.shape)
    assert jn.nca.fit(noisy, NETWORK).notes == ["These activities do not rise above the noise: 0."]


def test_baselines_are_noted_and_can_be_removed():
    truth = mixture(NETWORK, 40, noise=0.3)
    data = truth.expression + np.random.default_rng(0).uniform(5, 12, (300, 1))
    assert "means make up" in jn.nca.fit(data, NETWORK).notes[-1]
    fit = jn.nca.fit(data, NETWORK, center=True)
    assert accuracy(fit, truth) > 0.99
    assert np.std(fit.fitted - data) < 0.6


@pytest.mark.parametrize("signed", [False, True])
def test_bootstrap_intervals_cover_the_truth(key, signed):
    truth = mixture(NETWORK, 40, noise=0.5)
    given_pattern = np.sign(truth.weights) if signed else NETWORK
    fit = jn.nca.fit(truth.expression, given_pattern, bootstrap=100, key=key)
    scales = np.sqrt(np.mean(truth.activities**2, 1)) * np.sign(
        np.sum(truth.weights * fit.weights, 0)
    )
    (low, high), activities = fit.intervals(0.9), truth.activities / scales[:, None]
    assert 0.86 < np.mean((low < activities) & (activities < high)) < 0.94
    within = np.abs(truth.weights * scales - fit.weights) < 1.645 * fit.weight_errors
    assert 0.86 < within[NETWORK].mean() < 0.94


def test_without_residuals_there_are_no_intervals(key):
    data = np.random.default_rng(0).normal(size=(3, 6))
    assert np.isnan(jn.nca.fit(data, np.eye(3), bootstrap=10, key=key).activity_errors).all()


@pytest.mark.parametrize(("settings", "tolerance"), [(PLAIN, 1e-5), ({}, 5e-3)])
def test_recombined_parts_agree_with_the_joint_fit_on_the_core(settings, tolerance):
    edges = scipy.linalg.block_diag(wiring(1, 40, 4, 2), wiring(2, 40, 4, 2), np.ones((3, 2)))
    edges[-1, 0] = 1
    data = mixture(edges, 12, noise=0.1).expression
    found = jn.nca.fit_parts(data, edges, **settings)
    assert found.decomposition.groups.tolist() == [0] * 4 + [1] * 4 + [-1] * 2
    joint = jn.nca.fit(data[:80], edges[:80, :8], **settings)
    np.testing.assert_allclose(found.activities[:8], joint.activities, atol=tolerance)
    np.testing.assert_allclose(found.weights[:80, :8], joint.weights, atol=tolerance)
    assert np.isnan(found.activities[8:]).all()


def test_a_batch_under_jit_keeps_a_failed_item_to_itself():
    edges = np.sign(mixture(EXAMPLE, 12).weights)
    batch = np.stack([mixture(EXAMPLE, 12, noise=0.05, seed=seed).expression for seed in range(3)])
    batch[1, 2, 3], batch[2, 0, 0] = np.nan, np.inf
    fits = jax.jit(jax.vmap(jn.nca.fit, (0, None)))(batch, jnp.asarray(edges))
    assert fits.status.tolist() == [jn.Status.OK, jn.Status.OK, jn.Status.NOT_FINITE]
    assert np.isnan(fits.activities[2]).all()
    for item in 0, 1:
        alone = jn.nca.fit(batch[item], edges)
        np.testing.assert_allclose(fits.activities[item], alone.activities, atol=1e-6)


@pytest.mark.usefixtures("float32")
def test_a_known_pattern_with_few_samples_under_jit():
    data = mixture(NETWORK, 8, noise=0.3).expression
    traced = jax.jit(lambda data: jn.nca.fit(data, NETWORK))(data)
    np.testing.assert_allclose(traced.activities, jn.nca.fit(data, NETWORK).activities, atol=1e-3)


def test_an_unfinished_fit_says_so():
    data = mixture(EXAMPLE, 12, noise=0.3).expression
    with pytest.raises(jn.SolveError, match="limit on steps"):
        jn.nca.fit(data, EXAMPLE, max_steps=2)
    assert jn.nca.fit(data, EXAMPLE, max_steps=2, throw=False).status == jn.Status.STEP_LIMIT


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (np.ones((12, 10)), {}, "Transpose it"),
        (np.full((10, 12), np.inf), {}, "infinite for gene 0 in sample 0"),
        (np.zeros((10, 12)), {}, "zero or missing"),
        (np.ones((10, 0)), {}, "no samples"),
        (np.eye(10, 2), {}, r"Too few samples \(2 independent\)"),
        (np.ones((10, 12)), {"shrinkage": 2}, r"in \[0, 1\]"),
        (np.ones((10, 12)), {"ridge": -1}, "0 or more"),
        (np.ones((10, 12)), {"bootstrap": 10}, "jax.random.key"),
    ],
)
def test_bad_input(data, settings, message):
    with pytest.raises(jn.InputError, match=message):
        jn.nca.fit(data, EXAMPLE, **settings)


def test_it_settles_where_most_genes_have_more_regulators_than_there_are_samples():
    edges = np.r_[wiring(0, 260, 20, degree=12), np.tile(np.eye(20, dtype=bool), (2, 1))]
    truth = mixture(edges, 8, noise=0.7)
    fit = jn.nca.fit(truth.expression, np.sign(truth.weights), max_steps=300)
    assert accuracy(fit, truth) > 0.9
