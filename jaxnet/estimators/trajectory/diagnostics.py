"""What a fit says about the data's limits."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxnet.core.arrays import divide, matmul


def look_alikes(
    denoised: Float[Array, "runs samples species"], noise: Float[Array, "species"]
) -> Bool[Array, "species species"]:
    """Pairs in which each is a straight-line function of the other, to within half its noise."""
    values = denoised.reshape(-1, len(noise))
    spread = jnp.nanstd(values, axis=0)
    centred = jnp.nan_to_num(values - jnp.nanmean(values, axis=0, keepdims=True))
    standard = divide(centred, spread[None])
    unexplained = 1 - divide(matmul(standard.T, standard), jnp.sum(standard**2, axis=0)[None]) ** 2
    hidden = unexplained < jnp.clip(divide(noise, 2 * spread) ** 2, 1e-5, 0.05)[None]
    return hidden & hidden.T & ~jnp.eye(len(noise), dtype=bool)


def conserved_totals(changes: Float[np.ndarray, "reactions species"]) -> list[np.ndarray]:
    """Independent weighted sums that no reaction alters: small, positive ones where they exist."""
    from scipy.linalg import null_space
    from scipy.optimize import linprog

    moving = np.flatnonzero(changes.any(axis=0))
    # In molecules, whatever the units, so that one tolerance serves.
    reactions = changes[np.count_nonzero(changes, axis=1) > 1]
    units = np.abs(reactions[:, moving]).max(axis=0, initial=0)
    units[units == 0] = 1
    matrix = changes[:, moving] / units
    matrix /= np.abs(matrix).max(axis=1, keepdims=True, initial=0)
    if not len(moving) or not (basis := null_space(matrix, rcond=1e-5)).size:
        return []

    # The weights are plus - minus, and a negative one is a last resort.
    outside = null_space(basis.T).T
    prices, totals = np.repeat([1, 1e3], len(moving)), []
    for species in np.flatnonzero(np.abs(basis).max(axis=1) > 1e-5):
        rows = np.vstack([outside, np.eye(len(moving))[species]])
        answer = linprog(prices, A_eq=np.hstack([rows, -rows]), b_eq=np.eye(len(rows))[-1])
        weights = np.subtract(*answer.x.reshape(2, -1))
        totals.append(np.where(np.abs(weights) > 1e-4, weights, 0))

    kept: list[np.ndarray] = []
    for weights in sorted(totals, key=lambda total: (total.min() < 0, np.count_nonzero(total))):
        if np.linalg.matrix_rank(np.array([*kept, weights]), tol=1e-3) > len(kept):
            kept.append(weights)
    whole = np.zeros((len(kept), changes.shape[1]))
    whole[:, moving] = np.array(kept) / units
    return [weights / np.abs(weights[weights != 0]).min() for weights in whole]
