"""Least squares on each target's chosen columns."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxnet.core.arrays import divide, matmul
from jaxnet.estimators.step.design import WORTH, Design, Settings
from jaxnet.estimators.step.steps import Rows
from jaxnet.solvers.subset import inverse_root, rounding


class Equations(NamedTuple):
    """The coefficients are of 1, of the target itself, and of its slots' laws or pushes."""

    coefficients: Float[Array, "target 2+slots"]
    errors: Float[Array, "target 2+slots"]
    misfits: Rows
    evidence: Float[Array, "target"]  # the log likelihood, but for a constant


def refit(design: Design, settings: Settings, slots: Int[Array, "target slots"]) -> Equations:
    table, means, spreads = design.table(settings)
    means = means.at[slots].get(mode="fill", fill_value=0)
    spreads = spreads.at[slots].get(mode="fill", fill_value=1)

    def one(inputs: tuple[Array, ...]) -> Equations:
        slopes, weights, (ones, own), slots, means, spreads = inputs
        centre = divide(jnp.vdot(own, weights), weights.sum())
        columns = jnp.concatenate([ones[None], own[None] - centre, table.columns[slots]])
        gram = matmul(columns * weights[None], columns.T)
        used = jnp.diag(gram) > 1e-10
        ridge = jnp.pad(table.ridge[slots] / 100, (2, 0)) + rounding(jnp.diag(gram)) + ~used
        root = inverse_root(gram + jnp.diag(ridge))
        fitted = matmul(matmul(root, matmul(columns, weights * slopes)), root)
        misfits = (slopes - matmul(fitted, columns)) * (weights > 0)
        freedom = jnp.maximum(jnp.sum(weights > 0) - used.sum(), 1).astype(weights.dtype)
        squares = jnp.vdot(weights, misfits**2) + 1e-20
        deviation = jnp.sqrt(squares / (WORTH * freedom))

        # Undo the centring and scaling.
        factors = jnp.pad(1 / spreads, (2, 0), constant_values=1) * used
        offsets = jnp.concatenate([-ones[:1], centre[None], means])
        plain = jnp.diag(factors).at[0].set(-offsets * factors)
        errors = deviation * jnp.linalg.norm(matmul(plain, root.T), axis=1)
        return Equations(
            matmul(plain, fitted), errors, misfits, -WORTH * freedom * jnp.log(squares) / 2
        )

    return jax.vmap(one)((*design.regressions(settings), slots, means, spreads))
