"""Derivatives against central differences and closed forms. The benchmark tries every order."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from differences import MODES, ORDERS, compilations, mismatches, random_like, slope
from gradient_cases import CASES, MODEL, measurements
from scipy.optimize import minimize

import jaxnet as jn
from jaxnet.core.derivatives import shielded
from jaxnet.core.two_way import two_way_jvp
from jaxnet.solvers.smooth_pursuit import smooth_pursuit

EVERY_WAY = list(product(MODES, ORDERS))
FORWARD, REVERSE, BATCHED_REVERSE = ("jvp", "D"), ("vjp", "D"), ("vjp", "vmap D jit")


@jax.custom_jvp
def cube(x):
    return x**3


@cube.defjvp
def cube_jvp(primals, tangents):
    def by_loop(x, *, mode):
        if mode == "reverse":
            return x * x * x
        return jax.lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] * x), (0, x))[1]

    return cube(*primals), two_way_jvp(by_loop, primals, tangents, like=primals[0])


def test_two_programs_make_one_derivative():
    x = np.array([[0.5, 2.0], [-1.0, 3.0]])
    assert max(mismatches(cube, x, EVERY_WAY).values()) < 1e-8
    np.testing.assert_allclose(jax.jacfwd(cube)(x[0]), jax.jacrev(cube)(x[0]))
    for second in jax.hessian(cube), jax.jacfwd(jax.jacfwd(cube)):
        np.testing.assert_allclose(jax.vmap(second)(x[0]), 6 * x[0])


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
def test_a_shield_keeps_a_failed_item_out_of_a_shared_derivative(derivative):
    root = shielded(lambda a, x: jnp.sqrt(a * x), jnp.isfinite)
    total = derivative(lambda a: jnp.nansum(jax.vmap(root, (None, 0))(a, jnp.array([1, -1, 4.0]))))
    assert total(1.0) == 1.5


@pytest.mark.parametrize(
    ("name", "ways"),
    [
        ("add_noise", [BATCHED_REVERSE, FORWARD]),
        ("Dictionary", [BATCHED_REVERSE, FORWARD]),
        ("simulate", [REVERSE]),
        ("basis_pursuit", [BATCHED_REVERSE, FORWARD]),
        ("basis_pursuit, tall", [REVERSE]),
        ("smooth_scores", [REVERSE]),
        ("AugmentedBP", [REVERSE]),
        pytest.param("StepRegression", [REVERSE], marks=pytest.mark.slow),
    ],
)
def test_derivatives_match_differences_and_compile_once(name, ways):
    function, batch = CASES[name](0)
    errors = mismatches(function, batch, ways)
    assert all(error < 1e-5 for error in errors.values()), errors
    if ways[-1][1] == "D":
        other = jax.tree.map(lambda leaf: 1.01 * leaf, batch)
        values = function(jax.tree.map(lambda leaf: leaf[0], other))
        weights = random_like(jax.tree.map(lambda leaf: np.stack([leaf] * 2), values), 2)
        with compilations() as events:
            slope(function, *ways[-1])(other, batch, weights)
        assert not events


def test_the_count_of_compilations_counts():
    with compilations() as events:
        jax.jit(lambda x: x + 1)(1.0)
    assert len(events) == 1


@pytest.mark.usefixtures("float32")
def test_a_step_that_overflows_and_a_run_that_diverges_leave_the_gradient_whole():
    model = jn.ReactionNetwork([jn.Reaction({"x": -1}, 1.0, jn.Term.product("x", "x"))])

    def total(rate):
        runs = jn.simulate(model, [[1e5], [2.0], [-3.0]], [0, 1.0], rates=rate[None], throw=False)
        return jnp.nansum(runs.values[:, 1, 0] ** 2)

    ends = 1 / (1 / np.array([1e5, 2]) + 1)
    assert jax.grad(total)(1.0) == pytest.approx(-2 * np.sum(ends**3), rel=1e-2)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("decay", [0.3, 5.0, 1e6])
@pytest.mark.parametrize("start", [0.0, 1.0], ids=["absent", "steady"])
def test_values_at_rest_have_true_derivatives(start, decay):
    """Such values allow steps of any length. The fastest decay is stiff only in derivative."""
    model = jn.ReactionNetwork([jn.mass_action("U -> U + X", 1.0), jn.mass_action("X ->", 1.0)])
    times = np.array([0, 0.1, 1, 5, 20])

    def course(x0):
        return jn.simulate(model, x0, times, rates=jnp.full(2, decay)).values[0, :, 1]

    left = np.exp(-decay * times)
    found = jax.jacfwd(course)(jnp.full(2, start))
    np.testing.assert_allclose(found, np.c_[1 - left, left], atol=1e-3)


@pytest.mark.usefixtures("float32")
def test_a_rule_that_is_undefined_at_the_start_harms_no_gradient():
    share = jn.Term.custom("share", lambda b, c: c / (b + c), "B", "C")
    rules = {"share": share, "both": jn.Term.custom("sum", jnp.add, "B", "C")}
    model = jn.ReactionNetwork([jn.mass_action("B -> C", 1.0)], rules=rules)

    def total(x0):
        return jn.simulate(model, x0, [0, 1.0]).values[0, :, 3].sum()

    np.testing.assert_allclose(jax.grad(total)(jnp.zeros(4)), [2, 2, 0, 0], rtol=1e-4)


def test_the_dual_is_the_gradient_of_the_least_norm():
    function, (z, x) = CASES["basis_pursuit"](1)
    y = z[0] @ x[0] + np.array([[0, 0, 0, np.nan]])

    def least_norm(y):
        return jnp.abs(jn.basis_pursuit(z[0], y, throw=False).value[:, 0]).sum()

    np.testing.assert_allclose(jax.grad(least_norm)(y)[:, 0], function((z[0], x[0]))[1], atol=1e-9)


@pytest.mark.usefixtures("float32")
def test_a_failed_trial_adds_nothing_to_the_gradient_in_a_shared_setting(key):
    data = measurements(0)

    def total(attenuation, offsets):
        def one(offset):
            method = jn.AugmentedBP(rows=30, blocks=[jn.Monomials(1, attenuation=attenuation)])
            return jn.reconstruct(data.with_values(data.values + offset), method, key=key)

        fits = jax.vmap(one)(offsets)
        return jnp.nansum(fits.solution.value**2) + jnp.nansum(fits.scores**2)

    gradient = jax.jit(jax.grad(total))
    twice = float(gradient(0.5, jnp.zeros(2)))
    assert twice != 0
    assert gradient(0.5, jnp.array([0, jnp.inf])) == pytest.approx(twice / 2, rel=1e-3)


def test_smooth_pursuit_is_scipys_minimum_and_near_basis_pursuit():
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=(6, 15)) / 6**0.5, 100 * rng.normal(size=6)

    def cost(x):
        return np.sum(np.sqrt(1 + x**2) + 1e-3 * x**2 / 2)

    found = np.asarray(smooth_pursuit(z, y[:, None])[0][0])
    fits = {"type": "eq", "fun": lambda x: z @ x - y}
    expected = minimize(cost, np.zeros(15), constraints=fits, tol=1e-12, options={"maxiter": 500})
    np.testing.assert_allclose(found, expected.x, atol=0.01)
    assert np.abs(found).sum() < 1.05 * np.abs(jn.basis_pursuit(z, y).value).sum()


def test_smooth_scores_rank_the_true_links_first(key):
    data = measurements(0)
    scores = jn.smooth_scores(data, jn.AugmentedBP(rows=40), key=key)
    assert jn.score(scores[:4, :4], MODEL.links).auroc > 0.85
    assert not scores[4].any()
    with pytest.raises(jn.InputError, match="takes an AugmentedBP"):
        jn.smooth_scores(data, jn.TrajectoryFit(), key=key)


@pytest.mark.slow
def test_trajectory_fit_predicts_its_response_to_other_data(key):
    """Its search is too rough for a small difference, so the data change by a visible amount."""
    starts, times = np.random.default_rng(0).uniform(0.2, 2, (16, 4)), np.linspace(0, 3, 16)
    clean = jn.simulate(MODEL, starts, times)
    data = jn.add_noise(clean, 0.02, "gaussian", key=key)
    data = data.with_values(data.values.at[0, 3].set(np.nan))
    faster = jn.simulate(MODEL, starts, times, rates=MODEL.rates * np.array([1.04, 1, 1]))

    @jax.jit
    @jax.value_and_grad
    def binding_rate(values):
        fit = jn.reconstruct(data.with_values(values), jn.TrajectoryFit(), key=key)
        reads = fit.dictionary.reads[: len(fit.dictionary) - len(fit.dictionary.halves)]
        (term,) = np.flatnonzero((reads == np.array([[1, 1, 0, 0]])).all(axis=1))
        return fit.coefficients[2, term]

    rate, gradient = binding_rate(data.values)
    change = faster.values - clean.values
    assert rate == pytest.approx(0.8, rel=0.05)
    rise = binding_rate(data.values + change)[0] - rate
    np.testing.assert_allclose(jnp.vdot(gradient, change), rise, rtol=0.1)
    # In a unit half as large, a rate of second order is halved.
    np.testing.assert_allclose(jnp.vdot(gradient, jnp.nan_to_num(data.values)), -rate, rtol=1e-4)
    assert not binding_rate(data.values.at[1, 1].set(np.inf))[1].any()
