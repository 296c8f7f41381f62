"""Larger networks in float32, batches, and thin data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import systems

import jaxnet as jn
from jaxnet.estimators.trajectory import schedule

KINDS = systems.KINDS | systems.MORE_KINDS


def experiments(runs, size):
    made = [systems.experiment(kind, 500, 0.1, size, runs) for kind in KINDS.values()]
    return (
        [model.links for model, _ in made],
        made[0][1].times,
        jnp.stack([d.values for _, d in made]),
    )


@pytest.mark.usefixtures("float32")
@pytest.mark.slow
def test_a_batch_of_every_kind_of_network_survives_a_bad_item(key):
    truths, times, values = experiments(runs=20, size=8)
    values = jnp.concatenate([values, values[:1].at[0, 2, 3, 4].set(jnp.inf)])
    fits = jax.jit(jax.vmap(lambda one: jn.reconstruct(jn.Trajectories(times, one), key=key)))(
        values
    )
    assert fits.status[:, 0].tolist() == [jn.Status.OK] * len(truths) + [jn.Status.NOT_FINITE]
    assert not fits.links[-1].any()
    scores = jax.vmap(
        lambda found, links, truth: jn.score(jn.Ranking(found, links), truth, self_links=False)
    )(fits.scores[:-1], fits.links[:-1], jnp.stack(truths))
    # Rounding can tip one search into a local optimum, so the batch is judged as a whole.
    assert scores.aupr.mean() > 0.88
    assert jnp.median(scores.precision) > 0.9
    with pytest.raises(jn.InputError, match="batch"):
        fits.equations()
    first = jax.tree.map(lambda leaf: leaf[0], fits)
    assert first.reason.startswith("TrajectoryFit")
    np.testing.assert_array_equal(first.model.links, first.links)


@pytest.mark.usefixtures("float32")
@pytest.mark.slow
def test_thin_data_gives_doubt_and_a_note(key):
    truths, times, values = experiments(runs=2, size=10)
    for truth, one in zip(truths[:3], values[:3], strict=True):
        fit = jn.reconstruct(jn.Trajectories(times, one), jn.TrajectoryFit(), key=key, throw=False)
        assert fit.probabilities.dtype == np.float32
        assert np.sum(fit.links & ~truth) <= 2
        assert fit.probabilities.max() < 0.9
        assert any("too thin" in note for note in fit.notes)


@pytest.mark.usefixtures("quickly_compiled")
@pytest.mark.slow
def test_the_gpus_path_reports_a_fit_that_does_not_converge(key, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(schedule, "CONVERGED", 0.0)
    model = jn.ReactionNetwork([jn.mass_action("A -> B", 0.7)])
    clean = jn.simulate(model, [[1.0, 0.2]], np.linspace(0, 4, 15))
    data = jn.Trajectories(clean.times, clean.values * 100, clean.names)
    method = jn.TrajectoryFit(common_units=True)
    fit = jn.reconstruct(data, method, key=key, throw=False)
    assert (fit.status == jn.Status.UNSETTLED).all()
    assert fit.equations(digits=2) == model.equations()
    with pytest.raises(jn.SolveError, match="The fit did not converge"):
        jn.reconstruct(data, method, key=key)
