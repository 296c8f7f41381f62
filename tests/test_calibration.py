"""Compiling dominates, so most tests share the program of one rich experiment."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import odeint
from scipy.optimize import least_squares

import jaxnet as jn
from jaxnet.calibration import calibrate as module
from jaxnet.calibration import linearisation
from jaxnet.calibration.design.information import information
from jaxnet.calibration.design.questions import of_rates
from jaxnet.calibration.orthogonal import triangle
from jaxnet.calibration.runs import align
from jaxnet.core import arrays

TRUE = np.array([1.0, 0.5, 0.8, 2.0, 0.4, 0.7])  # five rates and a Km
FREE = [0, 1, 2, 3, 5]
NAMES = ["C", "AB", "B", "A"]  # E is never measured
RUNS, SAMPLES = 7, 12
STIFF = jn.Integrator(stiff=True)  # one method compiles faster than two


def network(numbers):
    reactions = [
        jn.mass_action("U -> U + A", numbers[0]),
        jn.mass_action("A -> B", numbers[1]),
        jn.mass_action("A + U -> B + U", numbers[2]),
        jn.michaelis_menten("B -> C", numbers[3], numbers[5], enzyme="E"),
        jn.mass_action("C ->", numbers[4]),
    ]
    species, rules = ["U", "A", "B", "C", "E", "AB"], {"AB": jn.Term.product("A", "B")}
    return jn.ReactionNetwork(reactions, species, initial=[0, 1, 0, 0, 0.5, 0], rules=rules)


GUESS = network(TRUE * [2.5, 0.4, 2, 0.5, 1, 2])
_rng = np.random.default_rng(0)
STARTS = _rng.uniform(0.2, 2, (RUNS, 3))
STARTS[1, 2] = 0  # C is knocked out
TIMES = np.sort(_rng.uniform(0, 4, (RUNS, SAMPLES)), axis=1)
TIMES[0, 4], TIMES[2, 9:] = TIMES[0, 3], np.nan  # a replicate, and a short run
PULSES = np.where(TIMES < 2, *_rng.uniform(0, 2, (2, RUNS, 1)))
GAPS = _rng.random((RUNS, SAMPLES, 4)) < 0.1
GAPS[3, :, 2] = True


def solve(k, starts, inducer=PULSES):
    """By SciPy, in the order of NAMES."""

    def field(x, _, u, free):
        made, used = (k[1] + k[2] * u) * x[0], 0.5 * k[3] * x[1] / (k[5] + x[1])
        return k[0] * u - made, made - used, free * (used - k[4] * x[2])

    states = np.full((RUNS, SAMPLES, 3), np.nan)
    states[:, 0] = starts
    for run, i in np.argwhere(~np.isnan(TIMES[:, 1:])):
        settings = inducer[run, i], run != 1
        states[run, i + 1] = odeint(field, states[run, i], TIMES[run, i : i + 2], settings)[1]
    a, b, c = np.moveaxis(states, -1, 0)
    return np.stack([c, a * b, b, a], axis=-1)


def experiment(level, kind="gaussian", seed=0, inducer=PULSES, **more):
    values = np.where(GAPS, np.nan, solve(TRUE, STARTS, inducer)).astype(np.float32)
    settings = {"inputs": {"U": inducer}, "knocked_out": {"C": [1]}} | more
    clean = jn.Trajectories(TIMES.astype(np.float32), values, NAMES, **settings)
    return jn.add_noise(clean, level, kind, key=jax.random.key(seed))


def calibrate(data, model=GUESS, **settings):
    usual = {"fixed": ["C->"], "constants": True, "solver": STIFF}
    return jn.calibrate(model, data, **usual | settings)


@pytest.fixture(scope="module", autouse=True)
def uneven_groups():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linearisation, "_CPU_ENTRIES", 3000)
        yield


@pytest.fixture(scope="module")
def data():
    return experiment(0.05)


@pytest.fixture(scope="module")
def fit(data):
    return calibrate(data)


def test_estimates_and_errors_are_scipys_under_the_same_weights(data, fit):
    deviations = np.asarray(fit.weights.deviations(jnp.nan_to_num(fit.fitted.values)))
    values, free = np.array(data.values[..., :4], float), STARTS > 0
    values[1, :, 0] = np.nan

    def misfit(x):
        numbers, starts = TRUE.copy(), STARTS.copy()
        numbers[FREE], starts[free] = x[:5], x[5:]
        return ((solve(numbers, starts) - values) / deviations[..., [3, 5, 2, 1]])[values == values]

    best = least_squares(misfit, np.r_[TRUE[FREE], STARTS[free]], diff_step=1e-4, ftol=1e-5)
    errors = np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac)))
    found = np.r_[np.asarray(fit.values)[FREE], np.asarray(fit.starts)[:, 1:4][free]]
    assert np.abs((found - best.x) / errors).max() < 0.1
    np.testing.assert_allclose(np.asarray(fit.errors)[FREE], errors[:5], rtol=0.03)
    assert fit.rates.dtype == fit.errors.dtype == fit.starts.dtype == np.float32


@pytest.mark.parametrize("kind", ["uniform", "gaussian", "multiplicative"])
def test_errors_match_the_scatter(kind):
    fits = [calibrate(experiment(0.08, kind, seed)) for seed in range(12)]
    scores = np.array([(fit.values - TRUE) / fit.errors for fit in fits])[:, FREE]
    low, high = np.moveaxis([fit.intervals for fit in fits], -1, 0)[..., FREE]
    assert 0.7 < np.sqrt(np.mean(scores**2)) < 1.3
    assert np.mean((low < TRUE[FREE]) & (TRUE[FREE] < high)) >= 0.9


def test_exact_data_gives_the_truth():
    fit = calibrate(experiment(0))
    np.testing.assert_allclose(fit.values, TRUE, rtol=1e-3)
    np.testing.assert_allclose(fit.model.dictionary.halves, TRUE[5:], rtol=1e-3)
    np.testing.assert_allclose(fit.fitted.values[..., [3, 5, 2, 1]], solve(TRUE, STARTS), atol=1e-3)
    assert not fit.streaky.any()


def test_the_table(fit):
    lines = str(fit).splitlines()
    assert lines[5].split() == ["C", "->", "0.4", "fixed"]
    assert lines[6].startswith("K(B) of E + B -> E + C ")
    assert lines[7:] == ["Not measured, and the starts are taken as known: E."]


def test_rates_known_only_as_a_sum_are_named():
    fit = calibrate(experiment(0.01, inducer=np.ones_like(PULSES)))
    assert fit.undetermined == ["A -> B", "A + U -> U + B"]
    assert fit.notes[0] == "Only a combination of these is determined: A -> B, A + U -> U + B."
    assert np.isinf(fit.errors[1:3]).all()
    assert fit.rates[1] + fit.rates[2] == pytest.approx(1.3, rel=0.03)


def test_rates_without_effect_are_named_and_stay():
    fit = calibrate(experiment(0.01, inducer=np.zeros_like(PULSES)))
    assert fit.undetermined == ["U -> U + A", "A + U -> U + B"]
    np.testing.assert_allclose(fit.rates[:3:2], GUESS.rates[:3:2], rtol=1e-3)


def test_an_unknown_amount_of_enzyme_hides_its_rate_alone(data):
    fit = calibrate(data, starts={"E": np.nan})
    assert fit.undetermined == ["E + B -> E + C"]
    np.testing.assert_allclose(fit.rates[3] * fit.starts[:, 4], 1, rtol=0.3)


def test_noise_can_leave_rates_open():
    fit = calibrate(experiment(0.6))
    assert "K(B) of E + B -> E + C" in fit.undetermined
    assert np.isfinite(fit.errors).all()


def test_known_starts_are_kept_and_help(data, fit):
    known = calibrate(data, starts=dict(zip("ABC", STARTS.T, strict=True)))
    np.testing.assert_allclose(known.starts[:, 1:4], STARTS, rtol=1e-6)
    assert known.log_errors[1] < 0.95 * fit.log_errors[1]


def test_a_wrong_model_shows_in_the_residuals():
    fit = calibrate(experiment(0.01), GUESS.with_rates(GUESS.rates.at[4].set(1.5)))
    assert fit.streaky[3]
    assert "show a pattern" in fit.notes[-1]


def test_an_outlier_does_little_harm(data, fit):
    spoiled = calibrate(data.with_values(data.values.at[4, 6, :4].add(10)))
    assert np.abs((spoiled.values - fit.values) / fit.errors)[np.array(FREE)].max() < 1


def test_failure_raises_or_sets_the_status(data):
    with pytest.raises(jn.SolveError, match="did not converge"):
        calibrate(data, max_steps=2)
    fit = calibrate(data, GUESS.with_rates(GUESS.rates.at[4].set(-100)), throw=False)
    assert fit.status == jn.Status.DIVERGED
    assert len(fit.undetermined) == 5


def test_a_far_guess_ends_at_the_truth_or_says_that_it_failed(data, fit):
    fast, slow = (GUESS.with_rates(GUESS.rates.at[:4].multiply(by)) for by in (1e3, 1e-5))
    np.testing.assert_allclose(calibrate(data, fast).values, fit.values, rtol=0.01)
    with pytest.raises(jn.SolveError, match="stuck"):
        calibrate(data, slow)


def test_design_sees_the_same_information(data, fit):
    arguments = of_rates(fit), align(fit.model, data), fit.starts, fit.estimated, STIFF
    found, solved = eqx.filter_jit(information)(*arguments)
    assert solved.all()
    np.testing.assert_allclose(
        np.sqrt(np.diag(np.linalg.inv(found))), np.asarray(fit.log_errors)[FREE], rtol=0.05
    )


def test_tries_in_a_batch_find_both_answers_past_a_failure(key, monkeypatch):
    """C alone cannot tell which of two steps is the fast one."""
    monkeypatch.setattr(arrays, "on_cpu", lambda: False)  # all at once, as on a GPU
    times = np.linspace(0, 6, 30)
    exact = 1 - (2 * np.exp(-0.5 * times) - 0.5 * np.exp(-2 * times)) / 1.5
    values = exact + 0.005 * np.random.default_rng(0).normal(size=(2, 30))
    values[1, 3] = np.inf
    model = jn.ReactionNetwork([jn.mass_action("A -> B", 1.2), jn.mass_action("B -> C", 0.9)])

    def fit(values):
        data = jn.Trajectories(times, values[:, None], ["C"])
        return jn.calibrate(model, data, starts=[1, 0, 0], tries=6, key=key, solver=STIFF)

    fits = jax.jit(jax.vmap(fit))(values)
    assert fits.status.tolist() == [jn.Status.OK, jn.Status.NOT_FINITE]
    good = jax.tree.map(lambda leaf: leaf[0], fits)
    np.testing.assert_allclose(np.sort(good.rates), [0.5, 2], rtol=0.08)
    assert good.notes[0] == "Another try fits as well with other values of: A -> B, B -> C."


def test_differentiation_is_refused(data):
    with pytest.raises(jn.InputError, match="no derivatives"):
        jax.grad(lambda values: calibrate(data.with_values(values)).rates[0])(data.values)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": GUESS.with_rates([1, 0, 1, 1, 1])}, "above 0, unlike that of A -> B"),
        ({"fixed": ["A -> C"]}, "'A -> C' is neither"),
        ({"fixed": "A -> B"}, "must be a list"),
        ({"fixed": range(6)}, "nothing to fit"),
        ({"starts": {"Z": 1}}, "Z is not among the species"),
        ({"starts": [1, 2]}, r"has shape \(2,\)"),
        ({"starts": {"E": np.inf}}, "finite"),
        ({"tries": 3}, "needs a key"),
        ({"tries": 0}, "tries must be"),
        ({"data": jn.Trajectories([0, 1], np.ones((2, 1)))}, "x1 is not among"),
        ({"data": jn.Trajectories([0, 1], np.full((2, 1), np.nan), ["A"])}, "no measurement"),
        ({"data": jn.Trajectories([0, 1], np.ones((2, 1)), ["A"], perturbed=(0, 1))}, "perturb"),
        ({"data": jn.Trajectories([0, 1], np.eye(2), ["A", "AB"], inputs=["AB"])}, "rule sets AB"),
    ],
)
def test_bad_input(data, settings, message):
    with pytest.raises(jn.InputError, match=message):
        calibrate(**{"data": data} | settings)


def test_reaction_names():
    reactions = [
        jn.mass_action("2 A <-> A", 1, 1),
        jn.hill("-> B", 1, "A", 1, 2),
        jn.mass_action("B ->", 1),
        jn.michaelis_menten("B ->", 1, 1),
    ]
    names = "2 A -> A", "A -> 2 A", "-> B [A]", "B ->", "B -> #2"
    assert jn.ReactionNetwork(reactions).reaction_names == names


def test_float32_factors_keep_what_normal_equations_lose():
    rng, strengths = np.random.default_rng(0), np.geomspace(1, 1e-4, 6)
    left, right = (np.linalg.qr(rng.normal(size=(rows, 6)))[0] for rows in (500, 6))
    factor = jax.jit(triangle)((left * strengths @ right).astype(np.float32))
    np.testing.assert_allclose(np.linalg.svd(np.asarray(factor, float))[1], strengths, rtol=0.02)


@pytest.mark.slow
def test_a_control_without_enzyme_and_a_rule_that_starts_undefined(key):
    """By the default solver. The enzyme is not measured, and its knock-out is no measurement."""
    reactions = [jn.mass_action("E + S <-> C", 4.0, 4.0), jn.mass_action("C -> E + P", 2.0)]
    rules = {"spent": jn.Term.custom("share", lambda c, p: p / (c + p), "C", "P")}
    model = jn.ReactionNetwork(reactions, rules=rules, initial=[0.5, 1, 0, 0, 0])
    starts, control = np.array([[0.5, s, 0, 0, 0] for s in (1, 4, 2)]), {"E": [2]}
    times = np.outer([1, 1.1, 4], np.linspace(0, 3, 15))
    clean = jn.simulate(model, starts, times, knocked_out=control)
    values = jn.add_noise(clean, 0.02, "gaussian", key=key).values.at[..., 0].set(np.nan)
    data = jn.Trajectories(times, values, model.species, knocked_out=control)
    guess = model.with_rates([6.0, 4.0, 1.0])
    fit = jn.calibrate(guess, data, fixed=jnp.array([1]), starts={"C": 0, "P": 0})
    np.testing.assert_allclose(fit.rates, model.rates, rtol=0.1)
    np.testing.assert_array_equal(fit.starts[:, 0], [0.5, 0.5, 0])
    assert np.isnan(fit.fitted.values[:, 0, -1]).all()
    np.testing.assert_allclose(fit.fitted.values[:2, 1:, -1], clean.values[:2, 1:, -1], atol=0.03)


def test_the_stiff_method_is_compiled_only_for_a_fit_that_needs_it(monkeypatch):
    reactions = [jn.mass_action("U -> U + A", 0.7), jn.mass_action("A -> B", 2.0)]
    model, solver = jn.ReactionNetwork(reactions, ["U", "A", "B"]), jn.Integrator(max_steps=20)
    times, level = np.linspace(0, 3, 15), np.array([[0.5], [1], [2]])
    run, programs = module._calibrate, []

    def explicit_only(problem, *rest):
        programs.append("general" if problem.explicit_rtol is None else "explicit")
        return [None] if problem.explicit_rtol is None else run(problem, *rest)

    def fit(decay, guess):
        rest = 0.7 * level / decay
        a = rest + (1 - rest) * np.exp(-decay * times)
        values = np.stack([a, 2 + 0.7 * level * times - a], axis=-1)
        data = jn.Trajectories(times, values, ["A", "B"], inputs={"U": level + 0 * times})
        programs.clear()
        return jn.calibrate(model.with_rates([1.5, guess]), data, solver=solver, throw=False)

    monkeypatch.setattr(module, "_calibrate", explicit_only)
    found = fit(2, guess=1)
    assert (programs, found.status) == (["explicit"], jn.Status.OK)
    np.testing.assert_allclose(found.rates, model.rates, rtol=1e-5)
    fit(1e4, guess=1)
    assert programs == ["explicit", "general"]
    fit(2, guess=1e4)
    assert programs == ["general"]
