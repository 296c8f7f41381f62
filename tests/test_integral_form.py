import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

import jaxnet as jn
import jaxnet.estimators.integral_form
from jaxnet.estimators.integral_form import integral_form
from jaxnet.estimators.preparation import prepare

TERMS = jn.Dictionary([jn.Term.product("x1"), jn.Term.product("x1", "x2")], ["x1", "x2"])


def runs(count=3, samples=11):
    """Already in the order that `prepare` gives them."""
    rng = np.random.default_rng(0)
    values = rng.uniform(size=(count, samples, 2)) + np.arange(count)[:, None, None]
    return rng.uniform(size=(count, samples)).cumsum(axis=1), values


def terms_of(values):
    return np.stack([values[..., 0], values.prod(axis=-1)], axis=-1)


@pytest.mark.parametrize("chunk", [14, 2**20])
@pytest.mark.parametrize("stride", [1, 5])
def test_trapezoid_on_uneven_times(stride, chunk, monkeypatch):
    monkeypatch.setattr(jaxnet.estimators.integral_form, "_CHUNK", chunk)
    times, values = runs()
    form = integral_form(
        prepare(jn.Trajectories(times, values)), TERMS, 30 // stride, "trapezoid", None
    )
    integrals = cumulative_trapezoid(terms_of(values), times[..., None], axis=1, initial=0)
    for found, full in (form.integrals, integrals), (form.changes, values - values[:, :1]):
        np.testing.assert_allclose(found, full[:, stride::stride].reshape(-1, 2))


def test_the_papers_cumulative_sum():
    _, values = runs()
    form = integral_form(
        prepare(jn.Trajectories(np.arange(11) / 2, values)), TERMS, 30, "sum", None
    )
    np.testing.assert_allclose(form.integrals, terms_of(values).cumsum(1)[:, 1:].reshape(-1, 2) / 2)


def test_a_span_of_one_gives_single_steps_within_runs():
    times, values = runs()
    form = integral_form(prepare(jn.Trajectories(times, values)), TERMS, 30, "trapezoid", 1)
    steps = (terms_of(values)[:, 1:] + terms_of(values)[:, :-1]) / 2 * np.diff(times)[..., None]
    np.testing.assert_allclose(form.integrals, steps.reshape(-1, 2))
    np.testing.assert_allclose(form.changes, np.diff(values, axis=1).reshape(-1, 2))


def test_gaps_are_bridged_but_ends_are_not_guessed():
    times = np.array([0, 1, 2, 4, 5, np.nan])
    values = np.stack([times, np.array([np.nan, 1, np.nan, 7, np.nan, 9])], axis=1)
    prepared = prepare(jn.Trajectories(times, values))
    form = integral_form(prepared, TERMS, 5, "trapezoid", None)
    assert form.live.tolist() == [True, True, False, False, False]
    np.testing.assert_allclose(form.changes[:3], [[1, 2], [3, 6], [0, 0]])
    np.testing.assert_allclose(form.integrals[:3, 0], [1.5, 7.5, 0])
    assert (prepared.findings.missing, prepared.findings.unusable) == (3, 2)


def test_replicates_are_averaged():
    values = [[1, 1], [3, np.nan], [5, 4], [np.nan, 2], [7, 6]]
    form = integral_form(
        prepare(jn.Trajectories([0, 0, 1, 1, 1], values)), TERMS, 2, "trapezoid", None
    )
    np.testing.assert_allclose(form.changes, [[4, 3], [0, 0]])
    np.testing.assert_allclose(form.integrals, [[4, 13], [0, 0]])
