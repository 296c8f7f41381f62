import jax
import numpy as np
import pytest

from jaxnet.solvers import smooth_pursuit as module


@pytest.mark.parametrize(("dtype", "allowed"), [(np.float64, 1e-7), (np.float32, 0.01)])
def test_conjugate_gradients_find_what_factorisations_do(dtype, allowed, monkeypatch):
    """One target is sparse, one is zero, and one fails."""
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=(20, 90)) / 20**0.5, 20 * rng.normal(size=(20, 8))
    y[:, 0], y[:, 1], y[3, 2] = 100 * z[:, 0], 0, np.nan

    def solve(dtype):
        return jax.jit(lambda *both: module.smooth_pursuit(*both)[0])(*map(dtype, (z, y)))

    expected = solve(np.float64)
    monkeypatch.setattr(module, "_MANY_ROWS", 0)
    monkeypatch.setattr(module, "_exactly", None)
    found = solve(dtype)
    assert np.isnan(found).any(axis=1).tolist() == [target == 2 for target in range(8)]
    np.testing.assert_allclose(found, expected, atol=allowed)
