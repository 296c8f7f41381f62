import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import jaxnet as jn
import jaxnet.core.arrays

ROWS, COLUMNS = 30, 260  # more columns than one working set holds


def highs(z, y):
    cost = np.ones(2 * z.shape[1])
    result = linprog(cost, A_eq=np.hstack([z, -z]), b_eq=y, options={"presolve": False})
    assert result.status == 0
    return np.subtract(*np.split(result.x, 2))


def sparse(rng, count, columns=COLUMNS):
    return rng.permutation(np.r_[rng.normal(size=count), np.zeros(columns - count)])


def gaussian(rng):
    return rng.normal(size=(ROWS, COLUMNS))


MATRICES = {
    "gaussian": gaussian,
    "low rank": lambda rng: rng.normal(size=(ROWS, 11)) @ rng.normal(size=(11, COLUMNS)),
    "repeated columns": lambda rng: np.tile(rng.normal(size=(ROWS, 52)), 5),
    "one column many times": lambda rng: np.c_[np.ones((ROWS, 220)), gaussian(rng)[:, :40] / 9],
    "near copies": lambda rng: gaussian(rng)[:, :52].repeat(5, axis=1) + 1e-4 * gaussian(rng),
    "zero rows and columns": lambda rng: (
        gaussian(rng) * np.outer(sparse(rng, 20, ROWS), sparse(rng, 200)).astype(bool)
    ),
    "binary": lambda rng: (gaussian(rng) > 1.3).astype(float),
    "identities": lambda rng: (
        np.tile(np.eye(ROWS), 9)[:, :COLUMNS] * rng.integers(1, 4, (1, COLUMNS))
    ),
    "uneven columns": lambda rng: gaussian(rng) * 10 ** rng.uniform(-2, 2, (1, COLUMNS)),
}


def assert_optimal(solution, z, y, tolerance):
    """Checks the certificate afresh, and the optimum against HiGHS."""
    x, dual = np.asarray(solution.value, float), np.asarray(solution.dual, float)
    assert np.linalg.norm(z @ x - y) <= tolerance * np.linalg.norm(y)
    assert np.abs(z.T @ dual).max() <= 1 + tolerance
    assert y @ dual == pytest.approx(np.abs(x).sum(), rel=tolerance)
    assert np.abs(x).sum() == pytest.approx(np.abs(highs(z, y)).sum(), rel=max(tolerance, 1e-6))
    assert np.count_nonzero(x) <= np.linalg.matrix_rank(z)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-8), (np.float32, 1e-3)])
@pytest.mark.parametrize("kind", MATRICES)
@given(seed=st.integers(0, 10**6), count=st.sampled_from([1, 3, 8, 20, COLUMNS]))
def test_agrees_with_highs(kind, dtype, tolerance, seed, count):
    rng = np.random.default_rng(seed)
    z = MATRICES[kind](rng)
    y = z @ sparse(rng, count)
    solution = jn.basis_pursuit(z.astype(dtype), y.astype(dtype))
    assert solution.value.dtype == dtype
    assert_optimal(solution, z, y, tolerance)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("count", [0, 1, 4])
def test_exactly_sparse_solution_has_exact_zeros(dtype, count):
    rng = np.random.default_rng(count)
    z, x = gaussian(rng), sparse(rng, count)
    value = jn.basis_pursuit(z.astype(dtype), (z @ x).astype(dtype)).value
    np.testing.assert_allclose(value, x, rtol=1e-3 if dtype == np.float32 else 1e-10, atol=0)


@pytest.mark.parametrize("condition", [1e4, 1e8, 2e10])
def test_mixing_the_rows_leaves_the_solution(condition):
    rng = np.random.default_rng(1)
    z, y = gaussian(rng), rng.normal(size=ROWS)
    left, right = np.linalg.qr(rng.normal(size=(2, ROWS, ROWS)))[0]
    mix = left * np.geomspace(1, 1 / condition, ROWS) @ right
    np.testing.assert_allclose(jn.basis_pursuit(mix @ z, mix @ y).value, highs(z, y), atol=1e-5)


def test_ill_conditioned_with_a_right_hand_side_in_the_weak_directions():
    rng = np.random.default_rng(1)
    left = np.linalg.qr(rng.normal(size=(ROWS, ROWS)))[0]
    z, y = left * np.geomspace(1, 5e-11, ROWS) @ gaussian(rng), rng.normal(size=(ROWS, 8))
    solution = jn.basis_pursuit(z, y)
    assert max(solution.gap.max(), solution.residual.max()) < 5e-5


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float64, 1e-170), (np.float32, 1e-22), (np.float32, 1e22)]
)
def test_extreme_scales(dtype, scale):
    rng = np.random.default_rng(2)
    z, y = gaussian(rng), rng.normal(size=ROWS)
    value = jn.basis_pursuit((scale * z).astype(dtype), (scale * y).astype(dtype)).value
    np.testing.assert_allclose(value, highs(z, y), atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (6, 6), (12, 4)])
def test_square_tall_and_tiny(shape):
    rng = np.random.default_rng(3)
    z = rng.normal(size=shape)
    y = z @ rng.normal(size=shape[1])
    assert_optimal(jn.basis_pursuit(z, y), z, y, 1e-9)


@pytest.mark.parametrize("kind", ["low rank", "zero rows and columns", "zero"])
def test_infeasible_says_so(kind):
    rng = np.random.default_rng(4)
    z = np.zeros((ROWS, COLUMNS)) if kind == "zero" else MATRICES[kind](rng)
    y = rng.normal(size=ROWS)
    assert jn.basis_pursuit(z, y, throw=False).status == jn.Status.INFEASIBLE
    with pytest.raises(jn.SolveError, match="infeasible"):
        jn.basis_pursuit(z, y)
    assert not jn.basis_pursuit(z, 0 * y).value.any()


def test_unconverged_is_never_ok():
    rng = np.random.default_rng(5)
    z, y = rng.normal(size=(150, 900)), rng.normal(size=150)
    hasty = jn.basis_pursuit(z, y, jn.ADMMSimplex(iterations=0, max_rounds=1), throw=False)
    assert hasty.status == jn.Status.STEP_LIMIT
    assert hasty.gap >= 1 - np.abs(highs(z, y)).sum() / np.abs(hasty.value).sum() > 1e-3
    assert_optimal(jn.basis_pursuit(z, y, jn.ADMMSimplex(iterations=0)), z, y, 1e-9)


def test_a_tolerance_below_rounding_is_reported():
    rng = np.random.default_rng(5)
    z, y = gaussian(rng), rng.normal(size=ROWS)
    solution = jn.basis_pursuit(z, y, jn.ADMMSimplex(tolerance=1e-20), throw=False)
    assert solution.status == jn.Status.INACCURATE


@pytest.mark.parametrize("cpu_path", [True, False])
def test_a_batch_keeps_its_failures_apart(cpu_path, monkeypatch):
    monkeypatch.setattr(jaxnet.core.arrays, "on_cpu", lambda: cpu_path)
    jax.clear_caches()
    rng = np.random.default_rng(6)
    z = np.stack(
        [MATRICES[kind](rng) for kind in ("gaussian", "low rank", "one column many times")]
    )
    y = np.stack([z @ sparse(rng, 3), z @ sparse(rng, 90), *rng.normal(size=(2, 3, ROWS))], axis=-1)
    y[:, 0, 3] = np.nan
    batch = jax.jit(jax.vmap(jn.basis_pursuit))(z, y)
    ok, infeasible, bad = jn.Status.OK, jn.Status.INFEASIBLE, jn.Status.NOT_FINITE
    assert batch.status.tolist() == [
        [ok, ok, ok, bad],
        [ok, ok, infeasible, bad],
        [ok, ok, ok, bad],
    ]
    for i, k in np.argwhere(batch.status == ok):
        one = jax.tree.map(lambda leaf, i=i, k=k: leaf[i, ..., k], batch)
        assert_optimal(one, z[i], y[i, :, k], 1e-8)


@pytest.mark.parametrize(
    ("z", "y", "message"),
    [
        (np.ones(3), np.ones(3), "non-empty matrix"),
        (np.ones((3, 4)), np.ones(4), r"shape \(3,\)"),
        ([[1, 2], [3]], [1, 2], "rectangular"),
        ([[1, np.inf]], [1], r"Z must be finite.*\(0, 1\)"),
        ([[1j]], [1], "real numbers"),
    ],
)
def test_bad_input(z, y, message):
    with pytest.raises(jn.InputError, match=message):
        jn.basis_pursuit(z, y)
