"""Least squares on each target's chosen columns."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import divide, matmul, norm
from jaxnet.estimators.step.design import WORTH, Design, Settings
from jaxnet.estimators.step.steps import Rows
from jaxnet.solvers.subset import inverse_root, rounding


class Equations(NamedTuple):
    """The coefficients are of 1, the target, its own saturation, and its slots' laws or pushes."""

    coefficients: Float[Array, "target 3+slots"]
    errors: Float[Array, "target 3+slots"]
    own: Float[Array, "target 2"]  # the slope and the bend in the target, in standard errors
    misfits: Rows
    forcing: Rows  # the fitted slopes, without the target's own linear term
    evidence: Float[Array, "target"]  # the log likelihood, but for a constant


def refit(design: Design, settings: Settings, slots: Int[Array, "target slots"]) -> Equations:
    table, means, spreads = design.table(settings)
    means = means.at[slots].get(mode="fill", fill_value=0)
    spreads = spreads.at[slots].get(mode="fill", fill_value=1)

    def one(
        regression: tuple, own_terms: Array, slots: Array, means: Array, spreads: Array
    ) -> Equations:
        slopes, weights, fixed, floor = regression
        columns = jnp.concatenate([fixed, table.columns[slots]])
        gram = matmul(columns * weights[None], columns.T)
        used = jnp.diag(gram) > 1e-10
        ridge = jnp.pad(table.ridge[slots] / 100, (len(fixed), 0)) + rounding(jnp.diag(gram))
        root = inverse_root(gram + jnp.diag(ridge + ~used))
        fitted = matmul(matmul(root, matmul(columns, weights * slopes)), root) * used
        misfits = (slopes - matmul(fitted, columns)) * (weights > 0)
        freedom = WORTH * jnp.maximum(jnp.sum(weights > 0) - used.sum(), 1).astype(weights.dtype)
        squares = jnp.vdot(weights, misfits**2) + floor
        root *= jnp.sqrt(squares / freedom) * used[None]

        # Each column in the equation's terms. Shared noise has none.
        plain = jnp.zeros((3 + len(slots), len(columns)), gram.dtype).at[:3, :3].set(own_terms.T)
        plain = plain.at[3:, len(fixed) :].set(jnp.diag(1 / spreads))
        plain = plain.at[0, len(fixed) :].set(-means / spreads)
        return Equations(
            coefficients=matmul(plain, fitted),
            errors=norm(matmul(plain, root.T), axis=1),
            own=jnp.nan_to_num(divide(fitted, norm(root, axis=0)))[1:3],
            misfits=misfits,
            forcing=matmul(fitted.at[:2].set(0), columns),
            evidence=-freedom * jnp.log(squares) / 2,
        )

    return jax.vmap(one)(design.regressions(settings), design.own_terms, slots, means, spreads)
