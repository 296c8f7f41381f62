"""Measurement noise."""

from functools import partial
from typing import Any, Literal, TypeVar, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxnet.core.arrays import as_floats, require_key, require_positive, root
from jaxnet.core.errors import require
from jaxnet.core.trajectories import Trajectories, require_trajectories

NoiseKind = Literal["uniform", "gaussian", "multiplicative"]
Data = TypeVar("Data", bound=Trajectories)


def add_noise(data: Data, level: Any, kind: NoiseKind = "uniform", *, key: PRNGKeyArray) -> Data:
    """A copy of `data` with independent noise on every value but those of its inputs.

    Args:
        data: The clean trajectories.
        level: A fraction such as 0.15, or one per species.
        kind: With the peak taken over one species in one run,
            "uniform" (the paper's) adds up to +-level x peak;
            "gaussian" adds a standard deviation of level x peak;
            "multiplicative" multiplies by a log-normal with mean 1 and standard deviation level.
        key: The source of randomness.
    """
    require(kind in get_args(NoiseKind), f"Noise is one of {get_args(NoiseKind)}, not {kind!r}.")
    require_trajectories(data)
    require_key(key)
    level = as_floats(level, "level")
    require(
        level.shape in ((), (len(data.names),)),
        f"Give one noise level, or one for each of {len(data.names)} species, not {level.shape}.",
    )
    require_positive(level, "The noise level", or_zero=True)
    if data.inputs:
        level = jnp.where(data.is_input, 0, level)
    return eqx.tree_at(lambda data: data.values, data, _noisy(data.values, level, kind, key))


@eqx.filter_jit
def _noisy(values: Array, level: Array, kind: NoiseKind, key: PRNGKeyArray) -> Array:
    level, missing = level.astype(values.dtype).reshape(1, 1, -1), jnp.isnan(values)
    values = jnp.where(missing, 0, values)
    draw = partial(jax.random.uniform, minval=-1) if kind == "uniform" else jax.random.normal
    draws = draw(key, values.shape, values.dtype)
    if kind == "multiplicative":
        variance = jnp.log1p(level**2)
        spread = jnp.where(variance == 0, level, root(variance))
        noisy = values * jnp.exp(spread * draws - variance / 2)
    else:
        noisy = values + level * jnp.abs(values).max(axis=1, keepdims=True) * draws
    return jnp.where(missing, jnp.nan, noisy)
