import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnet.solvers.fixed_point import fixed_point


def root(square):
    """The square root, by an iteration whose parameters also hold an integer and a flag."""

    def advance(x, parameters):
        square, power, flag = parameters
        return {"root": x["root"] + 0.1 * flag * (square - x["root"] ** power)}

    found = {"root": jnp.sqrt(jax.lax.stop_gradient(square))}
    return fixed_point(advance, found, (square, jnp.int32(2), jnp.bool(True)))["root"]


def test_first_and_second_derivatives_are_those_of_the_exact_solution():
    squares = jnp.array([0.25, 4.0, 900.0])  # the iteration diverges at the last
    np.testing.assert_allclose(jax.vmap(jax.grad(jax.jit(root)))(squares), 0.5 * squares**-0.5)
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.hessian(root)))(squares), -0.25 * squares**-1.5)


def test_nothing_is_traced_without_a_derivative():
    assert jax.jit(lambda x: fixed_point(lambda *_: 1 / 0, x, x))(2.0) == 2


@pytest.mark.parametrize("mode", [jax.jacfwd, jax.jacrev])
def test_a_scale_that_two_factors_can_trade_leaves_their_product_its_derivative(mode):
    def advance(factors, matrix):
        left = matrix @ factors[1] / (factors[1] @ factors[1])
        return left, left @ matrix / (left @ left)

    def by_svd(matrix):
        left, values, right = jnp.linalg.svd(matrix, full_matrices=False)
        return 3 * left[:, 0], values[0] * right[0] / 3

    matrix = np.random.default_rng(0).normal(size=(5, 4))
    found = jax.jit(mode(lambda m: jnp.outer(*fixed_point(advance, by_svd(m), m))))(matrix)
    expected = jax.jit(jax.jacfwd(lambda m: jnp.outer(*by_svd(m))))(matrix)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_batch_survives_a_zero_push_and_a_step_that_gains_nothing():
    turn = jnp.array([[0.0, 1.0], [-1.0, 0.0]])

    def solved(right):
        return fixed_point(lambda x, right: x + right - turn @ x, turn.T @ right, right)

    pushes = jnp.array([[0.0, 0.0], [1e-200, 0.0], [1.0, 2.0]])
    found = jax.vmap(lambda push: jax.jvp(solved, (jnp.ones(2),), (push,))[1])(pushes)
    np.testing.assert_allclose(found, pushes @ turn)


def test_a_solve_that_does_not_settle_gives_nan_and_spares_its_batch():
    def solved(right):
        """A shift takes as many steps as it has entries, unless they are all alike."""
        return fixed_point(lambda x, right: x + right - jnp.roll(x, 1), jnp.roll(right, -1), right)

    pushes = jnp.stack([jnp.ones(1200), jnp.zeros(1200).at[0].set(1)])
    easy, hard = jax.vmap(lambda push: jax.jvp(solved, (pushes[0],), (push,))[1])(pushes)
    np.testing.assert_allclose(easy, 1)
    assert np.isnan(hard).all()
