import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import jaxnet as jn
import jaxnet.kinetics.integration
from jaxnet.kinetics.rodas import Rodas

DECAY = jn.ReactionNetwork([jn.mass_action("A -> B", 0.5)])


def reference(field, start, times):
    return solve_ivp(
        lambda _, y: field(y), times[[0, -1]], start, "LSODA", times, rtol=1e-11, atol=1e-15
    ).y.T


@pytest.mark.parametrize("stiff", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-4), (np.float64, 2e-6)])
def test_egfr_agrees_with_scipy(dtype, tolerance, stiff):
    model, times = jn.egfr(), np.linspace(0, 27, 25)
    starts = np.random.default_rng(0).uniform(0, 40, (300, 23))
    result = jn.simulate(model, starts.astype(dtype), times, jn.Integrator(stiff=stiff))
    assert result.values.dtype == dtype
    field = jax.jit(model.__call__)
    for run in (0, 299):
        expected = reference(field, starts[run], times)
        assert (np.abs(result.values[run] - expected) / expected.max(0)).max() < tolerance


def test_egfr_agrees_with_the_curated_sbml_model(public_data):
    pytest.importorskip("roadrunner")
    from peers import load_egfr, simulate_with_roadrunner

    starts, times = np.random.default_rng(1).uniform(0, 40, (3, 23)), np.linspace(0, 27, 25)
    expected = simulate_with_roadrunner(load_egfr(public_data), starts, times, 1e-10)
    np.testing.assert_allclose(jn.simulate(jn.egfr(), starts, times).values, expected, atol=1e-4)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("end", [40, 1e9])
def test_robertson_in_default_precision(end):
    steps = [("A -> B", 0.04), ("2 B -> B + C", 3e7), ("B + C -> A + C", 1e4)]
    model = jn.ReactionNetwork([jn.mass_action(*step) for step in steps])

    def field(y):
        first, second = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [-first, first - second, second]

    times = np.r_[0, np.geomspace(1e-3, end, 12)]
    values, expected = (
        jn.simulate(model, [1, 0, 0], times).values[0],
        reference(field, [1, 0, 0], times),
    )
    assert (np.abs(values - expected) / expected.max(0)).max() < 1e-4
    np.testing.assert_allclose(values.sum(1), 1, atol=3e-5)


@pytest.mark.parametrize("cpu_path", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_diverging_run_harms_no_other(dtype, cpu_path, monkeypatch):
    for module in jaxnet.kinetics.integration, jaxnet.core.arrays:
        monkeypatch.setattr(module, "on_cpu", lambda: cpu_path)
    jax.clear_caches()
    model = jn.ReactionNetwork([jn.mass_action("2 x -> 3 x", 1)])
    starts, times = np.array([[0.3], [1], [np.nan], [0]], dtype), np.linspace(0, 2, 8)
    result = jax.jit(lambda starts: jn.simulate(model, starts, times))(starts)
    assert result.status.tolist() == [0, jn.Status.DIVERGED, jn.Status.NOT_FINITE, 0]
    assert result.reached[1] == pytest.approx(1, abs=1e-3)
    exact = np.where(starts * times < 1, starts / (1 - starts * times), np.nan)
    np.testing.assert_allclose(result.values[..., 0], exact, rtol=1e-3)
    with pytest.raises(jn.SolveError, match="At t = 1, run 1 diverged"):
        jn.simulate(model, starts[:2], times)


def test_tolerance_holds_for_the_one_fast_run_among_many_slow():
    rates, times = np.r_[np.full(199, 1e-3), 30.0][:, None], np.linspace(0, 0.2, 5)
    result = jn.simulate(DECAY, [1.0, 0], times, jn.Integrator(rtol=1e-5), rates=rates)
    np.testing.assert_allclose(result.values[..., 0], np.exp(-rates * times), atol=1e-5)


def test_runs_with_times_of_their_own():
    times = np.array([[1, 1, 2.5, 4], [0, 3, np.nan, np.nan]])
    result = jn.simulate(DECAY, [2.0, 0], times)
    np.testing.assert_allclose(result.values[..., 0], 2 * np.exp((times[:, :1] - times) / 2), 1e-6)


@pytest.mark.usefixtures("float32")
def test_units_do_not_matter():
    slow = DECAY.with_rates([0.5 / 60])
    result = jn.simulate(slow, [1e-12, 0], 1.7e9 + 60 * np.arange(5))
    np.testing.assert_allclose(result.values[0, :, 0], 1e-12 * np.exp(-np.arange(5) / 2), 1e-4)


@pytest.mark.slow
def test_vmap_and_grad_over_constants():
    def final(km):
        model = jn.ReactionNetwork([jn.michaelis_menten("S -> P", 1.0, km)])
        return jn.simulate(model, [2.0, 0], [0, 1.0]).values[0, -1, 0]

    km = jnp.array([0.5, 3.0])
    value, slope = jax.vmap(jax.value_and_grad(final))(km)
    np.testing.assert_allclose(km * np.log(2 / value) + 2 - value, 1, rtol=1e-6)
    np.testing.assert_allclose(slope, np.log(2 / value) / (km / value + 1), rtol=1e-5)


def test_rodas_has_order_four_and_interpolates_to_match():
    times = jnp.linspace(0, 1, 200)

    def error(step):
        term, saveat = diffrax.ODETerm(lambda t, y, _: -(y**3)), diffrax.SaveAt(ts=times)
        solution = diffrax.diffeqsolve(term, Rodas(), 0, 1, step, jnp.ones(1), saveat=saveat)
        return np.abs(solution.ys[:, 0] - (1 + 2 * times) ** -0.5).max()

    coarse, fine = error(1 / 16), error(1 / 64)
    assert coarse / fine > 4**3.5


@pytest.mark.parametrize(
    ("starts", "times", "rates", "message"),
    [
        ([1.0], [0, 1], None, r"starts must have shape \(2,\)"),
        ([1, np.inf], [0, 1], None, "starts must be finite"),
        ([1, 0], [0, 2, 1], None, "times fall from 2 to 1"),
        (np.ones((3, 2)), [0, 1], np.ones((4, 1)), "number of runs"),
    ],
)
def test_bad_input(starts, times, rates, message):
    with pytest.raises(jn.InputError, match=message):
        jn.simulate(DECAY, starts, times, rates=rates)


def test_traced_times_that_fall_are_reported():
    result = jax.jit(lambda times: jn.simulate(DECAY, [1.0, 0], times))(np.array([2.0, 1, 0]))
    assert result.status == jn.Status.NOT_FINITE


INDUCED = jn.ReactionNetwork(
    [jn.mass_action("u -> A", 2.0), jn.mass_action("A -> B", 0.5), jn.mass_action("-> u", 9.0)]
)


def induced_exactly(start, times, series, clamped=False):
    """The linear system's exponential, from each sample to the next."""
    matrix, states = np.array([[0, 0, 0], [2, -0.5, 0], [0, 0.5, 0]]), [[series[0], *start[1:]]]
    matrix[1] *= not clamped
    for step, level in zip(np.diff(times), series[1:], strict=True):
        states.append([level, *(expm(matrix * step) @ states[-1])[1:]])
    return np.array(states)


@pytest.mark.parametrize(("dtype", "stiff"), [(np.float32, False), (np.float64, True)])
def test_inputs_clamps_and_knock_outs(dtype, stiff):
    times, start = np.array([0, 1, 1.001, 1.001, 4, 9.0]), np.array([np.nan, 1, 0.5], dtype)
    series = np.array([[0, 500, 7, 0, 1, 2], [1, np.nan, np.nan, 3, 0, 0], [1] * 6, [1] * 6])
    experiment = {"clamped": {"A": [1]}, "knocked_out": {"A": 2, "u": 3}, "inputs": {"u": series}}
    result = jn.simulate(INDUCED, start, times, jn.Integrator(stiff=stiff), **experiment)
    expected = [
        induced_exactly(start, times, series[0]),
        induced_exactly(start, times, [1, 1, 1, 3, 0, 0], clamped=True),
        induced_exactly([0, 0, 0.5], times, series[2], clamped=True),
        induced_exactly(start, times, np.zeros(6)),
    ]
    assert result.values.dtype == dtype
    np.testing.assert_allclose(result.values, expected, rtol=1e-4 if dtype == np.float32 else 1e-6)
    assert result.inputs == ("u",)
    assert np.argwhere(result.clamped).tolist() == [[1, 1], [2, 1], [3, 0]]


def test_inputs_in_runs_of_unequal_length_and_small_units():
    times, series = [np.arange(3.0), np.arange(5.0)], [[0, 1e-12, 0], [0, 0, 3e-12, 0, 0]]
    values = jn.simulate(INDUCED, np.zeros(3), times, inputs={"u": series}).values
    for run, (own, levels) in enumerate(zip(times, series, strict=True)):
        expected = induced_exactly(np.zeros(3), own, levels)
        np.testing.assert_allclose(values[run, : len(own)], expected, rtol=1e-6)
    assert np.isnan(values[0, 3:]).all()


def test_inputs_under_jit_and_vmap():
    times, series = np.arange(3.0), np.array([[1, 0, 2.0], [0, 3, 1]])

    def final(levels):
        return jn.simulate(INDUCED, np.ones(3), times, inputs={"u": levels}).values[0, -1, 2]

    values = jax.jit(jax.vmap(final))(series)
    expected = [induced_exactly(np.ones(3), times, levels)[-1, 2] for levels in series]
    np.testing.assert_allclose(values, expected, rtol=1e-6)


def test_an_input_given_by_name_keeps_its_start():
    result = jn.simulate(INDUCED, [3.0, 0, 0], [0, 2.0], inputs=["u"])
    np.testing.assert_allclose(result.values[0], induced_exactly([3, 0, 0], [0, 2], [3, 3]), 1e-6)


def test_a_run_that_an_input_drives_to_diverge_says_when():
    model, times = jn.ReactionNetwork([jn.mass_action("u + 2 x -> 3 x", 1)]), np.arange(0, 6, 2)
    result = jn.simulate(model, [0, 1], times, inputs={"u": [[0, 1, 0], [0] * 3]}, throw=False)
    assert result.status.tolist() == [jn.Status.DIVERGED, 0]
    np.testing.assert_allclose(result.reached, [3, 4], atol=1e-3)
    np.testing.assert_allclose(result.values[..., 1], [[1, 1, np.nan], [1, 1, 1]])


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ({"inputs": {"v": [0, 1]}}, "v is not among the species"),
        ({"inputs": {"u": [0, 1, 2]}}, "input u must have shape"),
        ({"inputs": {"u": [np.nan, np.nan]}}, "input u must be finite"),
        ({"inputs": {"u": [[0, 1], [1]]}}, "1 samples in run 1"),
        ({"clamped": {"A": [1]}}, "from 0 to 0"),
        ({"inputs": {"u": np.ones((2, 2))}, "knocked_out": np.eye(3)}, "number of runs"),
    ],
)
def test_bad_experiments(experiment, message):
    with pytest.raises(jn.InputError, match=message):
        jn.simulate(INDUCED, np.ones(3), [0, 1], **experiment)
