"""Derivatives beside central differences, with jit and vmap in every order."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import permutations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# Innermost first. D is the derivative.
ORDERS = ["D", *map(" ".join, permutations(["D", "jit", "vmap"]))]
MODES = ["jvp", "vjp"]


def total(weights: Any, values: Any) -> jax.Array:
    """A weighted sum of all that is not NaN."""
    sums = jax.tree.map(lambda w, v: jnp.sum(w * jnp.where(jnp.isnan(v), 0, v)), weights, values)
    return sum(jax.tree.leaves(sums))


def random_like(tree: Any, seed: int) -> Any:
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: rng.normal(size=np.shape(leaf)).astype(leaf.dtype), tree)


def difference(function: Callable, point: Any, direction: Any, step: float = 1e-6) -> Any:
    """The central difference along `direction`. Arguments and results may be pytrees."""

    def moved(by: float) -> Any:
        return function(jax.tree.map(lambda x, d: x + by * d, point, direction))

    return jax.tree.map(lambda a, b: (a - b) / (2 * step), moved(step), moved(-step))


def error(found: Any, truth: Any) -> float:
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def slope(function: Callable, mode: str, order: str) -> Callable:
    """Of `total(weights, function(x))` along a direction, summed over a batch of two or more."""
    inner, outer = (part.split() for part in order.split("D"))
    for name in inner:
        function = getattr(jax, name)(function)

    def derivative(x: Any, direction: Any, weights: Any) -> jax.Array:
        if mode == "jvp":
            return _dot(weights, jax.jvp(function, (x,), (direction,))[1])
        return _dot(direction, jax.vjp(function, x)[1](weights)[0])

    for name in outer:
        derivative = getattr(jax, name)(derivative)
    if "vmap" in order:
        return lambda *batches: derivative(*batches).sum()
    return lambda *batches: sum(derivative(*item) for item in _items(batches))


def mismatches(
    function: Callable, batch: Any, ways: Iterable[tuple[str, str]], step: float = 1e-6
) -> dict[tuple[str, str], float]:
    """The relative error of each (mode, order). Each entry moves in proportion to its size."""
    direction = jax.tree.map(lambda x, r: np.nan_to_num(x) * r, batch, random_like(batch, 0))

    def values(moved: Any) -> Any:
        return jax.tree.map(lambda *each: np.stack(each), *map(function, _items(moved)))

    change = difference(values, batch, direction, step)
    weights = random_like(change, 1)
    expected = total(weights, change)
    found = {way: slope(function, *way)(batch, direction, weights) for way in ways}
    return {way: float(abs(value / expected - 1)) for way, value in found.items()}


@contextmanager
def compilations() -> Iterator[list[str]]:
    """Collects an event for each program that is lowered."""
    events: list[str] = []

    def listen(event: str, *_: Any, **__: Any) -> None:
        if event.endswith("jaxpr_to_mlir_module_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def _dot(first: Any, second: Any) -> jax.Array:
    """Unlike `total`, it lets a NaN show."""
    return sum(jax.tree.leaves(jax.tree.map(jnp.vdot, first, second)))


def _items(batch: Any) -> list[Any]:
    count = len(jax.tree.leaves(batch)[0])
    return [jax.tree.map(lambda leaf, i=i: leaf[i], batch) for i in range(count)]
