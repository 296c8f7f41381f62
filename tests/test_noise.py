import numpy as np
import pytest
from scipy import stats

import jaxnet as jn

VALUES = np.linspace(0.5, 1, 2000)[None, :, None] * np.array([[[1, 100.0]], [[7, 0.01]]])
CLEAN = jn.Trajectories(np.arange(2000), VALUES)
PEAKS = VALUES.max(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("kind", "unit", "law"),
    [
        ("uniform", PEAKS, stats.uniform(-0.3, 0.6)),
        ("gaussian", PEAKS, stats.norm(0, 0.3)),
        ("multiplicative", VALUES, stats.lognorm(np.log(1.09) ** 0.5, -1, 1.09**-0.5)),
    ],
)
def test_each_series_gets_noise_of_its_own_size(kind, unit, law, key):
    noise = (jn.add_noise(CLEAN, 0.3, kind, key=key).values - VALUES) / unit
    assert stats.kstest(np.ravel(noise), law.cdf).pvalue > 1e-3


def test_gaps_stay_and_levels_may_differ(key):
    noisy = jn.add_noise(jn.Trajectories([0, 1], [[1, 2], [np.nan, 3]]), [0.1, 0], key=key).values
    assert np.isnan(noisy[0, 1, 0])
    assert 0 < abs(noisy[0, 0, 0] - 1) <= 0.1
    assert noisy[0, :, 1].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("level", "kind", "message"),
    [(-0.1, "uniform", "0 or more"), (0.1, "pink", "pink"), ([1, 2, 3], "uniform", "2 species")],
)
def test_bad_input(level, kind, message, key):
    with pytest.raises(jn.InputError, match=message):
        jn.add_noise(CLEAN, level, kind, key=key)


@pytest.mark.parametrize("kind", ["uniform", "multiplicative"])
def test_inputs_stay_exact(kind, key):
    data = jn.Trajectories([0, 1], [[1.0], [2.0]], inputs={"u": [0.3, 0.7]})
    noisy = jn.add_noise(data, 0.1, kind, key=key)
    assert noisy.inputs == ("u",)
    assert (noisy.values == data.values).tolist() == [[[False, True]] * 2]
