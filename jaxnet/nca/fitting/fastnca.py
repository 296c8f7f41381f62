"""FastNCA (Chang, Ding, Hung and Fung 2008): the weights without any alternation.

The data span the same space as the columns of W. So regulator k's weights are the vector of that
space that comes closest to vanishing off k's targets.
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Int

from jaxnet.core.arrays import divide, matmul, norm
from jaxnet.nca.algebra.generic import generic
from jaxnet.nca.algebra.wiring import Expression, Weights, Wiring

# Small networks have no genes to spare, so they need an exact start, and can afford one.
_SMALL = 1_000_000  # genes x regulators^3
_STEPS = 5


@jax.jit
def fast_nca(
    wiring: Wiring, data: Expression, rank: Int[Array, ""], determined: Bool[Array, " regulators"]
) -> tuple[Weights, Bool[Array, ""]]:
    """The weights, and whether the data clearly have the rank that their shape and W allow.

    `data` has no gaps, `rank` is that of W, and `determined` tells whose weights are.
    """
    start, nudge = (wiring.present * generic(wiring.rows.shape, data.dtype, i) for i in (0, 1))
    basis, variances = _signal_space(wiring, data, nudge)
    needed = jnp.arange(len(variances)) < rank
    clear = variances > len(variances) * jnp.finfo(data.dtype).eps * variances[0]
    if wiring.shape[0] * wiring.shape[1] ** 3 <= _SMALL:
        weights, misfit = _by_inverse_iteration(wiring, basis, needed)
    else:
        weights, misfit = _by_lanczos(wiring, basis * (needed & clear)[None], start)
    # Regulators with the same targets get the same vector, which alternation would never part.
    weights += (~determined * misfit)[wiring.columns] * _unit(wiring, nudge)
    return weights, jnp.all(clear | ~needed)


def _signal_space(wiring: Wiring, data: Expression, weights: Weights) -> tuple[Array, Array]:
    """The leading left singular vectors, nearly, and the squares of their values."""
    if wiring.shape[1] < data.shape[1]:
        # Almost any weights mix the genes into rows that span the activities.
        data = matmul(data, jnp.linalg.qr(wiring.collect(weights, data).T)[0])
    variances, vectors = (
        x[..., ::-1][..., : len(data)] for x in jnp.linalg.eigh(matmul(data.T, data))
    )
    floor = jnp.finfo(data.dtype).eps ** 2 * variances[0]
    return matmul(data, divide(vectors, jnp.sqrt(jnp.maximum(variances, floor))[None])), variances


def _by_inverse_iteration(wiring: Wiring, basis: Array, needed: Array) -> tuple[Weights, Array]:
    """With a QR factorisation per regulator. Unit vectors, and how far each is from the space."""
    basis, width = jnp.linalg.qr(basis)[0] * needed[None], len(needed)
    shift = 10 * jnp.finfo(basis.dtype).eps * jnp.eye(width, dtype=basis.dtype)

    def closest(targets: Array, start: Array) -> tuple[Array, Array]:
        outside = basis * ~targets[:, None]
        factor = jnp.linalg.qr(jnp.r_[outside, shift], mode="r"), False

        def step(_: int, mixture: Array) -> Array:
            mixture = needed * cho_solve(factor, mixture)
            return divide(mixture, norm(mixture, 0))

        mixture = jax.lax.fori_loop(0, _STEPS, step, needed * start)
        return matmul(basis, mixture), norm(matmul(outside, mixture), 0)

    starts = generic((wiring.shape[1], width), basis.dtype, 2)
    vectors, misfit = jax.vmap(closest)(wiring.matrix(wiring.present).T, starts)
    return wiring.present * vectors[wiring.columns, wiring.rows], misfit


def _by_lanczos(wiring: Wiring, basis: Array, start: Weights) -> tuple[Weights, Array]:
    """The same roughly, as the top eigenvectors of the space's projector on each set of targets."""
    breakdown = 10 * float(jnp.finfo(start.dtype).eps)

    def remove(vectors: Array, vector: Weights) -> tuple[Weights, Array]:
        overlaps = wiring.per_regulator(vectors * vector[:, None])
        return vector - (vectors * overlaps[wiring.columns]).sum(1), overlaps

    def extend(carry: tuple[Array, Weights], step: Array) -> tuple[tuple[Array, Weights], Array]:
        vectors, vector = carry[0].at[:, step].set(carry[1]), carry[1]
        vector, overlaps = remove(vectors, wiring.correlate(basis, wiring.collect(vector, basis)))
        vector = remove(vectors, vector)[0]  # once does not leave it orthogonal
        return (vectors, _unit(wiring, vector, breakdown)), overlaps

    first = jnp.zeros((len(start), _STEPS), start.dtype), _unit(wiring, start)
    (vectors, _), lower = jax.lax.scan(extend, first, jnp.arange(_STEPS))
    values, mixtures = jnp.linalg.eigh(lower.swapaxes(0, 1), UPLO="L", symmetrize_input=False)
    return (vectors * mixtures[wiring.columns, :, -1]).sum(1), jnp.sqrt(jnp.abs(1 - values[:, -1]))


def _unit(wiring: Wiring, weights: Weights, least: float = 0.0) -> Weights:
    lengths = jnp.sqrt(wiring.per_regulator(weights**2))
    return divide(weights, jnp.where(lengths > least, lengths, 0)[wiring.columns])
