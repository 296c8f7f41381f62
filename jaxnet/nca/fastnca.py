"""FastNCA (Chang, Ding, Hung and Fung 2008): the weights without any alternation.

The data span the same space as the columns of W. So regulator k's weights are the vector on its
targets that lies closest to that space: the top eigenvector of the space's projector, restricted
to those targets. One Lanczos iteration on the edges finds all of them at once.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxnet.core.arrays import divide, matmul
from jaxnet.nca.generic import generic
from jaxnet.nca.wiring import Expression, Weights, Wiring

# The steps make the start exact for regulators with as many targets. That matters on small networks.
_STEPS_IF_SMALL, _STEPS_IF_LARGE = 10, 5
_SMALL = 100_000  # edges x regulators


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
    weights, closeness = _top_eigenvectors(wiring, basis * (needed & clear)[None], start)
    # Regulators with the same targets get the same vector, which alternation would never part.
    misfit = ~determined * jnp.sqrt(jnp.abs(1 - closeness))
    return weights + misfit[wiring.columns] * _unit(wiring, nudge), jnp.all(clear | ~needed)


def _signal_space(wiring: Wiring, data: Expression, weights: Weights) -> tuple[Array, Array]:
    """The leading left singular vectors, nearly, and the squares of their values."""
    if wiring.shape[1] < data.shape[1]:
        # Almost any weights mix the genes into rows that span the activities.
        data = matmul(data, jnp.linalg.qr(wiring.collect(weights, data).T)[0])
    variances, vectors = jnp.linalg.eigh(matmul(data.T, data))
    basis = matmul(data, divide(vectors, jnp.sqrt(jnp.abs(variances))[None])[:, ::-1])
    return basis, variances[::-1]


def _top_eigenvectors(wiring: Wiring, basis: Array, start: Weights) -> tuple[Weights, Array]:
    steps = _STEPS_IF_SMALL if len(start) * basis.shape[1] < _SMALL else _STEPS_IF_LARGE
    breakdown = jnp.sqrt(jnp.finfo(start.dtype).eps)

    def remove(vectors: Array, vector: Weights) -> tuple[Weights, Array]:
        overlaps = wiring.per_regulator(vectors * vector[:, None])
        return vector - (vectors * overlaps[wiring.columns]).sum(1), overlaps

    def extend(carry: tuple[Array, Weights], step: Array) -> tuple[tuple[Array, Weights], Array]:
        vectors, vector = carry[0].at[:, step].set(carry[1]), carry[1]
        vector, overlaps = remove(vectors, wiring.correlate(basis, wiring.collect(vector, basis)))
        vector = remove(vectors, vector)[0]  # once does not leave it orthogonal
        return (vectors, _unit(wiring, vector, breakdown)), overlaps

    empty = jnp.zeros((len(start), steps), start.dtype)
    (vectors, _), lower = jax.lax.scan(extend, (empty, _unit(wiring, start)), jnp.arange(steps))
    values, mixtures = jnp.linalg.eigh(lower.swapaxes(0, 1), UPLO="L", symmetrize_input=False)
    return (vectors * mixtures[wiring.columns, :, -1]).sum(1), values[:, -1]


def _unit(wiring: Wiring, weights: Weights, least: float | Array = 0.0) -> Weights:
    lengths = jnp.sqrt(wiring.per_regulator(weights**2))
    return divide(weights, jnp.where(lengths > least, lengths, 0)[wiring.columns])
