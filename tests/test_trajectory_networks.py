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
def test_a_batch_of_every_kind_of_network_survives_a_bad_item(key):
    truths, times, values = experiments(runs=20, size=8)
    values = jnp.concatenate([values, values[:1].at[0, 2, 3, 4].set(jnp.inf)])
    fits = jax.jit(jax.vmap(lambda one: jn.reconstruct(jn.Trajectories(times, one), key=key)))(
        values
    )
    assert fits.status[:, 0].tolist() == [jn.Status.OK] * len(truths) + [jn.Status.NOT_FINITE]
    assert not fits.links[-1].any()
    for item, truth in enumerate(truths):
        scores = jn.score(
            jax.tree.map(lambda leaf, item=item: leaf[item], fits), truth, self_links=False
        )
        assert scores.aupr > 0.9
        assert scores.precision > 0.8
    with pytest.raises(jn.InputError, match="batch"):
        fits.equations()


@pytest.mark.usefixtures("float32")
def test_thin_data_gives_doubt_and_a_note(key):
    truths, times, values = experiments(runs=2, size=10)
    for truth, one in zip(truths, values, strict=True):
        fit = jn.reconstruct(jn.Trajectories(times, one), key=key, throw=False)
        assert fit.probabilities.dtype == np.float32
        assert np.sum(fit.links & ~truth) <= 2
        assert fit.probabilities.max() < 0.9
        assert "too thin" in fit.notes[-1]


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
