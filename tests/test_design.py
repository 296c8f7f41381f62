"""On a stored fit of A -> B, whose linear equations have a closed form.

The information about a calibration's rates is checked in test_calibration.py.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import expm

import jaxnet as jn
from jaxnet.calibration.design.questions import of_links
from jaxnet.calibration.linearisation import PULL
from jaxnet.calibration.runs import align

STORED = Path(__file__).parent / "stored"
STIFF = jn.Integrator(stiff=True)  # one method compiles faster than two
# Each question's part in dx/dt = matrix @ x.
MATRICES = {
    "A -> B": [[-1, 0], [1, 0]],
    "B -> A": [[0, 1], [0, -1]],
    "B -> 2 B": [[0, 0], [0, 1]],
    "B -> B + A": [[0, 1], [0, 0]],
}

pytestmark = pytest.mark.usefixtures("float32")


@pytest.fixture
def fit():
    return jn.io.load_fit(STORED / "TrajectoryFit.v1.json")


@pytest.fixture
def data(fit):
    noise = 0.05 * np.random.default_rng(0).normal(size=fit.denoised.values.shape)
    return fit.denoised.with_values(fit.denoised.values + noise)


def design(fit, data, **settings):
    usual = {"runs": 2, "low": 0, "high": 3, "key": jax.random.key(0), "solver": STIFF}
    return jn.design_runs(fit, data, **usual | settings)


def exact_errors(fit, data, new_starts):
    """From matrix exponentials, with the starts as further unknowns."""
    runs = align(fit.model, data)
    questions, times = of_links(fit, fit.model, runs), np.asarray(data.times, float)[:, None, None]
    rates = np.r_[fit.model.rates, questions.candidates.rates].astype(float)
    parts = rates[:, None, None] * np.array(list(MATRICES.values()))
    flow, total = expm(times * parts[0]), np.eye(4)
    slopes = [(expm(times * (parts[0] + 1e-6 * part)) - flow) / 1e-6 for part in parts]
    for start in np.concatenate([questions.starts, new_starts]):
        deviations = questions.weights.deviations(jnp.asarray(flow @ start)[None])[0]
        table = np.dstack([flow * np.asarray(runs.scale), *(slope @ start for slope in slopes)])
        table = (table / np.hypot(deviations, 0.1 * fit.noise[None])[..., None]).reshape(-1, 6)
        gram = table.T @ table + np.diag([PULL, PULL, 0, 0, 0, 0])
        total += gram[2:, 2:] - gram[2:, :2] @ np.linalg.solve(gram[:2, :2], gram[:2, 2:])
    return np.sqrt(np.diag(np.linalg.inv(total)))


def test_predicted_errors_are_the_exact_ones(fit, data):
    found = design(fit, data)
    assert found.names == tuple(MATRICES)
    np.testing.assert_allclose(found.before, exact_errors(fit, data, np.empty((0, 2))), rtol=0.04)
    np.testing.assert_allclose(found.after, exact_errors(fit, data, found.starts), rtol=0.04)


def test_no_random_design_settles_the_focus_better(fit, data):
    found = design(fit, data, focus=["A -> B"])
    rivals = np.random.default_rng(0).uniform(0, 3, (12, 2, 2))
    assert found.after[0] < 0.9 * min(exact_errors(fit, data, starts)[0] for starts in rivals)
    np.testing.assert_allclose(found.remaining, found.after[0] / found.before[0], rtol=1e-4)


def test_bounds_hold_and_a_species_without_them_keeps_its_usual_start(fit, data):
    starts = design(fit, data, low={"A": 0.5}, high=2).starts
    assert ((starts[:, 0] >= 0.5) & (starts[:, 0] <= 2)).all()
    np.testing.assert_allclose(starts[:, 1], np.median(fit.denoised.values[:, 0, 1]))


def test_starts_that_cannot_be_solved_are_a_failure(fit, data):
    with pytest.raises(jn.SolveError, match="narrow the bounds"):
        design(fit, data, low=3e38, high=3.3e38)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"low": 4}, "low is above high for A, B"),
        ({"low": {"A": 0}, "high": {"B": 1}}, "No species has both"),
        ({"high": np.inf}, "high must be finite"),
        ({"high": [1, 2, 3]}, "high has shape"),
        ({"runs": 0}, "runs must be"),
        ({"key": 0}, "key must"),
        ({"times": [0]}, "two or more"),
        ({"focus": ["A -> C"]}, "'A -> C' is neither"),
        ({"fit": jn.egfr()}, "fit must come from"),
        (
            {"data": jn.Trajectories(np.float32([0, 1]), np.eye(2, 1, dtype="f"), ["A"])},
            "what the fit was made from",
        ),
    ],
)
def test_bad_input(fit, data, settings, message):
    with pytest.raises(jn.InputError, match=message):
        design(**{"fit": fit, "data": data} | settings)
