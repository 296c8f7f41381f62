"""Inputs, clamps, perturbations and prior knowledge, in the data and in every method."""

import jax
import numpy as np
import pytest

import jaxnet as jn

MODEL = jn.ReactionNetwork(
    [
        jn.mass_action("u -> u + A", 1.0),
        jn.mass_action("A -> A + B", 0.7),
        *(
            jn.mass_action(f"{name} ->", rate)
            for name, rate in {"A": 0.6, "B": 0.4, "C": 0.3}.items()
        ),
    ],
    ["A", "B", "C", "u"],
)
TIMES, ONES = np.linspace(0, 6, 19), np.ones((2, 4, 2))
METHODS = [jn.TrajectoryFit(), jn.StepRegression(), jn.AugmentedBP(), jn.Correlation()]


@pytest.fixture(scope="module")
def experiment():
    """A switching input, clamps, a knock-out, and a push on C until time 2 in half of the runs."""
    rng = np.random.default_rng(0)
    inputs = {"u": rng.uniform(0, 2, (12, 4)).repeat(5, axis=1)[:, :19]}
    done = {"clamped": {"A": [0, 1, 2]}, "knocked_out": {"B": [3, 4]}}
    clean = jn.simulate(MODEL, rng.uniform(0.2, 2, (12, 4)), TIMES, inputs=inputs, **done)
    values = np.array(jn.add_noise(clean, 0.02, key=jax.random.key(0)).values)
    values[::2, :, 2] += 3 * -np.expm1(-0.3 * TIMES.clip(0, 2)) * np.exp(-0.3 * (TIMES - 2).clip(0))
    return jn.Trajectories(TIMES, values, MODEL.species, inputs=["u"], perturbed=(0, 2), **done)


@pytest.mark.parametrize("method", METHODS[:3], ids=lambda method: type(method).__name__)
def test_the_equations_are_those_of_the_undisturbed_system(method, experiment, key):
    fit = jn.reconstruct(experiment, method, key=key, prior=jn.Prior())
    np.testing.assert_array_equal(fit.links, MODEL.links)
    np.testing.assert_array_equal(fit.signs, np.sign(jax.jacfwd(MODEL)(np.ones(4))))
    for state in np.array([[1.0, 0.5, 2, 0], [0.5, 1.5, 1, 1.5]]):
        np.testing.assert_allclose(fit.model(state), MODEL(state), atol=0.08)
    if isinstance(fit, jn.StepResult):
        assert np.argwhere(fit.pushed > 0.5).tolist() == [[run, 2] for run in range(0, 12, 2)]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)
def test_prior_knowledge_is_obeyed(method, experiment, key):
    def fit_with(**known):
        return jn.reconstruct(experiment, method, key=key, prior=jn.Prior(**known), throw=False)

    fit = fit_with(required=[("B", "C")], forbidden=[("A", "B")])
    assert (fit.links[2, 1], fit.links[1, 0]) == (True, False)
    assert (fit.scores[2, 1], fit.scores[1, 0]) == (fit.scores.max(), 0)
    assert not fit.links[3].any()
    if fit.coefficients is not None:
        assert not fit.model.links[1, 0]
    fit = fit_with(regulators=["C"])
    assert fit.links[0, 3]
    assert not (fit.links & ~np.eye(4, dtype=bool))[:, :2].any()
    if fit.probabilities is not None:
        low, high = (fit_with(weights={("A", "C"): w}).probabilities[2, 0] for w in (0.2, 5))
        assert 0 < 4 * low < high


@pytest.mark.slow
def test_a_step_input_in_runs_of_8_and_13_points(key):
    times = [np.linspace(0, 7, 8), np.linspace(0, 6, 13)]
    steps = [1.0 * (times[0] >= 2), 1.0 * (times[1] >= 3)]
    values = [
        jn.add_noise(jn.simulate(MODEL, x0, t, inputs={"u": u}), 0.02, key=key).values[0, :, :3]
        for x0, t, u in zip([[2.0, 0.2, 1, 0], [0.5, 1, 2, 0]], times, steps, strict=True)
    ]
    # Empty runs give it the shape of `experiment`, which has been compiled already.
    spare = [10 + TIMES] * 10
    data = jn.Trajectories(
        times + spare,
        values + [np.full((19, 3), np.nan)] * 10,
        list("ABC"),
        inputs={"u": steps + [0 * TIMES] * 10},
        clamped={},
        perturbed=(10, 11),
    )
    fit = jn.reconstruct(data, key=key, prior=jn.Prior())
    assert fit.links[:, 3].tolist() == [True, False, False, False]
    with pytest.raises(jn.InputError, match=r"input u has 8 samples in run 1.*13 times"):
        jn.Trajectories(times, values, inputs={"u": [steps[0], steps[0]]})


def test_inputs_hold_clamps_level_and_windows_survive_large_times(float32):
    values = np.array([[[1, np.nan], [2, 5], [3, np.nan], [6, 7]]])
    data = jn.Trajectories(
        1.7e9 + np.arange(4),
        values,
        inputs=["x2"],
        clamped={"X1": 0},
        perturbed=(1.7e9, 1.7e9 + 1.5),
    )
    assert data.levels[0].T.tolist() == [[3, 3, 3, 3], [5, 5, 5, 7]]
    assert data.pushed.tolist() == [[1, 0.5, 0]]


@pytest.mark.parametrize(
    ("done", "message"),
    [
        ({"inputs": ["u"]}, "u is not among the species"),
        ({"inputs": ["x1", "x2"]}, "Every species is an input"),
        ({"inputs": {"u": [1, 2]}}, r"input u must have shape \(4,\)"),
        ({"inputs": {"u": [[1] * 4, [np.nan] * 4]}}, "no value in run 1"),
        ({"knocked_out": {"x1": [2]}}, "numbers from 0 to 1"),
        ({"clamped": [True]}, "must map species to runs"),
        ({"perturbed": (2, 1)}, "start before it ends"),
        ({"perturbed": (5, 9)}, "outside the times, 0 to 3"),
    ],
)
def test_a_faulty_experiment_is_refused(done, message):
    with pytest.raises(jn.InputError, match=message):
        jn.Trajectories(np.arange(4), ONES, **done)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (jn.Prior(required=[("A", "Z")]), "Z is not among the species"),
        (jn.Prior(required=["AB"]), "pairs"),
        (jn.Prior(required=[("A", "B")], forbidden=[("A", "B")]), "also forbidden.*A -> B"),
        (jn.Prior(required=[("A", "B")], regulators=["C"]), "not from a regulator"),
        (jn.Prior(required=[("A", "u")]), "nothing drives an input"),
        (jn.Prior(weights={("A", "B"): -1}), "0 or more"),
        (1 - np.eye(4), "diagonal is 0"),
        (np.ones((3, 3)), r"shape \(4, 4\)"),
    ],
)
def test_a_faulty_prior_is_refused(prior, message, experiment, key):
    with pytest.raises(jn.InputError, match=message):
        jn.reconstruct(experiment, key=key, prior=prior)


def test_priors_from_files(tmp_path, experiment):
    path, names = tmp_path / "prior.csv", experiment.names
    path.write_text(
        "Known\nTF;Target;Weight\na;B;Required\nB;C;0,5\nC;A;forbidden\nZ;A;3\nB;C;0,5\n"
    )
    with pytest.warns(UserWarning, match="skipped: Z"):
        weights = jn.io.read_prior(path, names).matrix(experiment)
    assert (weights[1, 0], weights[2, 1], weights[0, 2], np.sum(weights != 1)) == (
        np.inf,
        0.5,
        0,
        3,
    )
    for rows, message in {
        "Z,A,required": "line 2, column source: 'Z' is not among",
        "A,B,likely": "line 2, column weight: 'likely'",
        "A,B,2\nA,B,3": "line 3.*another weight",
    }.items():
        path.write_text(f"source,target,weight\n{rows}\n")
        with pytest.raises(jn.InputError, match=message):
            jn.io.read_prior(path, names)
    path.write_text('# A is left out\nregulator\nc\nZ\n\n"B"\n')
    with pytest.warns(UserWarning, match=r"skipped: Z\."):
        assert jn.io.read_regulators(path, names) == ["B", "C"]
    path.write_text("A C # and not B\n")
    assert jn.io.read_regulators(path, names) == ["A", "C"]
    path.write_text("gene,is_tf\nA,yes\nB,no\n")
    with pytest.raises(jn.InputError, match="line 3"):
        jn.io.read_regulators(path, names)


def test_iterators_and_masks_are_not_lost(experiment):
    assert jn.Prior(forbidden=zip("A", "B", strict=True)).matrix(experiment)[1, 0] == 0
    runs = [np.ma.masked_less([[1], [-9]], 0), np.ones((3, 1))]
    assert np.isnan(jn.Trajectories([range(2), range(3)], runs).values[0, 1, 0])
