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

_LANCZOS_STEPS = 10


@jax.jit
def fast_nca(
    wiring: Wiring, data: Expression, rank: Int[Array, ""], determined: Bool[Array, " regulators"]
) -> tuple[Weights, Int[Array, ""]]:
    """The weights, and the rank of the data, counted up to the number of regulators.

    `data` has no gaps, `rank` is that of W, and `determined` tells whose weights are.
    """
    start, nudge = (wiring.present * generic(wiring.rows.shape, data.dtype, i) for i in (0, 1))
    basis, triangle = _signal_space(data, min(wiring.shape[1], *data.shape))
    sizes = jnp.abs(jnp.diag(triangle))
    data_rank = jnp.sum(sizes > 30 * jnp.finfo(data.dtype).eps * sizes.max())
    basis *= (jnp.arange(basis.shape[1]) < rank)[None]
    weights, closeness = _top_eigenvectors(wiring, basis, start)
    # Regulators with the same targets get the same vector, which alternation would never part.
    misfit = ~determined * jnp.sqrt(jnp.abs(1 - closeness))
    return weights + misfit[wiring.columns] * _unit(wiring, nudge), data_rank


def _signal_space(data: Expression, width: int) -> tuple[Array, Array]:
    if width < data.shape[1]:
        sketch = matmul(data, generic((data.shape[1], width), data.dtype, 2))
        data = matmul(data, jnp.linalg.qr(matmul(data.T, sketch))[0])
    return jnp.linalg.qr(data)


def _top_eigenvectors(wiring: Wiring, basis: Array, start: Weights) -> tuple[Weights, Array]:
    breakdown = jnp.sqrt(jnp.finfo(start.dtype).eps)

    def remove(vectors: Array, vector: Weights) -> tuple[Weights, Array]:
        overlaps = wiring.per_regulator(vectors * vector[:, None])
        return vector - (vectors * overlaps[wiring.columns]).sum(1), overlaps

    def extend(carry: tuple[Array, Weights], step: Array) -> tuple[tuple[Array, Weights], Array]:
        vectors, vector = carry[0].at[:, step].set(carry[1]), carry[1]
        vector, overlaps = remove(vectors, wiring.correlate(basis, wiring.collect(vector, basis)))
        vector = remove(vectors, vector)[0]  # once does not leave it orthogonal
        return (vectors, _unit(wiring, vector, breakdown)), overlaps

    empty = jnp.zeros((len(start), _LANCZOS_STEPS), start.dtype)
    (vectors, _), lower = jax.lax.scan(
        extend, (empty, _unit(wiring, start)), jnp.arange(_LANCZOS_STEPS)
    )
    values, mixtures = jnp.linalg.eigh(lower.swapaxes(0, 1), UPLO="L", symmetrize_input=False)
    return (vectors * mixtures[wiring.columns, :, -1]).sum(1), values[:, -1]


def _unit(wiring: Wiring, weights: Weights, least: float | Array = 0.0) -> Weights:
    lengths = jnp.sqrt(wiring.per_regulator(weights**2))
    return divide(weights, jnp.where(lengths > least, lengths, 0)[wiring.columns])
