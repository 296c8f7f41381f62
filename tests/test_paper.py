"""The paper's own problem, at its full size."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import jaxnet as jn

PAPER = jn.AugmentedBP.paper()


def rates(fit):
    return jn.score(fit, jn.egfr().links, skip_targets=["RP"])


@pytest.mark.parametrize(("noise", "least"), [(0, 0.84), (0.15, 0.58)])
def test_finds_the_links_with_a_certificate(noise, least, key):
    fit = jn.reconstruct(jn.egfr_data(key=key, noise=noise), PAPER, key=jax.random.key(1))
    assert fit.coefficients.shape == (23, 1449)
    assert fit.solution.value.shape == (3950, 23)
    assert (np.count_nonzero(fit.solution.value, axis=0) == 500).all()
    assert max(fit.solution.gap.max(), fit.solution.residual.max()) < 1e-9
    assert rates(fit).tpr_at_fpr > least
    np.testing.assert_array_equal(fit.model.links, fit.links)


def test_float32_gives_the_same_links(key):
    data = jn.egfr_data(key=key)
    double = jn.reconstruct(data, PAPER, key=key)
    with jax.enable_x64(False):
        data = jn.Trajectories(np.asarray(data.times), np.asarray(data.values), data.names)
        single = jn.reconstruct(data, PAPER, key=key)
    assert single.scores.dtype == np.float32
    assert np.sum(single.links != double.links) <= 2
    assert np.median(np.abs(single.scores - double.scores)[double.links]) < 1e-3


def test_beats_the_correlation_baseline(key):
    data = jn.egfr_data(key=key)
    baseline = jn.reconstruct(data, jn.Correlation(), key=key)
    assert rates(baseline).chance < rates(baseline).aupr < 0.55
    assert rates(jn.reconstruct(data, jn.AugmentedBP(), key=key)).aupr > 0.65


def test_two_threads_at_once_get_the_same_certificate(key):
    data = jn.egfr_data(key=key)

    def gap(_):
        return jn.reconstruct(data, PAPER, key=key, throw=False).solution.gap.max().item()

    gap(None)
    with ThreadPoolExecutor(2) as threads:
        assert max(threads.map(gap, range(2))) < 1e-9
