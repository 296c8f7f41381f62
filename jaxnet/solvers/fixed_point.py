"""The derivative of a point at which an iteration has come to rest.

From x = F(x, p) follows (1 - dF/dx) dx = dF/dp dp, however x was found.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.arrays import divide, matmul

T = TypeVar("T")
P = TypeVar("P")
Vector = Float[Array, " size"]

_MAX_STEPS = 1000
_USABLE = 1e-3  # share of the residual that may be left after those
# The solve remembers as many directions as fit in this many numbers, within these bounds.
_ROOM, _FEWEST, _MOST = 2**19, 20, 200
# Short of rest, a free direction seems stiff by up to this many times what the point still moves.
_SLACK, _MOST_SLACK = 10, 1e-2
_STALLED = 1e-3  # share of the residual that a step removes


def fixed_point(advance: Callable[[T, P], T], point: T, parameters: P) -> T:
    """`point`, with the derivative in `parameters` that `advance(point, parameters) == point` has.

    `advance` is traced only under differentiation, and must get every traced value through its
    arguments. It need not be a contraction, but the closer it is to one, the fewer steps the
    derivative takes. If 1,000 do not settle it, it is NaN.

    The point may be free to move in some directions, such as a scale that two factors can trade.
    Then only what those leave unchanged has a derivative. So an entry that `advance` merely passes
    on counts as free: to hold it, have `advance` return a constant for it.
    """
    return _at_rest((jax.lax.stop_gradient(point), parameters), advance=advance)


@eqx.filter_custom_jvp
def _at_rest(problem: tuple[T, P], *, advance: Callable[[T, P], T]) -> T:
    return problem[0]


@_at_rest.def_jvp
def _at_rest_jvp(primals: Any, tangents: Any, *, advance: Callable[[Any, Any], Any]) -> Any:
    # Going through the rule again makes higher derivatives right.
    point, parameters = _at_rest(*primals, advance=advance), primals[0][1]
    flat, unravel = ravel_pytree(point)

    def step(flat: Vector, parameters: Any) -> Vector:
        return ravel_pytree(advance(unravel(flat), parameters))[0]

    if not jax.tree.leaves(changes := tangents[0][1]):
        return point, jax.tree.map(jnp.zeros_like, point)
    push = eqx.filter_jvp(lambda parameters: step(flat, parameters), (parameters,), (changes,))[1]
    moved, slope = jax.linearize(lambda flat: step(flat, parameters), flat)
    unrest = jax.lax.stop_gradient(divide(jnp.linalg.norm(moved - flat), jnp.linalg.norm(flat)))
    solve = partial(_solve, slack=jnp.minimum(_SLACK * unrest, _MOST_SLACK))
    push = jnp.zeros_like(flat) if push is None else push
    return point, unravel(jax.lax.custom_linear_solve(lambda v: v - slope(v), push, solve, solve))


class _Search(NamedTuple):
    """`images` are orthonormal, and are what the operator makes of `directions`."""

    steps: Int[Array, ""]
    done: Bool[Array, ""]
    solution: Vector
    residual: Vector
    trial: Vector
    directions: Float[Array, "memory size"]
    images: Float[Array, "memory size"]


def _solve(operator: Callable[[Vector], Vector], right: Vector, slack: Array) -> Vector:
    """By generalised conjugate residuals, which equal GMRES but use the operator in one place.

    It ends at a direction that the operator shrinks to under `slack`.
    """
    eps, peak = float(jnp.finfo(right.dtype).eps), jnp.abs(right).max()
    right = divide(right, peak)
    # A point that is not quite at rest has no derivative that is worth solving for exactly.
    enough = jnp.maximum(max(8 * eps, 1e-11), 1e-4 * slack) * jnp.linalg.norm(right)
    memory = min(max(_ROOM // len(right), _FEWEST), _MOST, len(right))

    def step(old: _Search) -> _Search:
        direction, image, overlaps = old.trial, operator(old.trial), 0
        for _ in range(2):  # once does not leave it orthogonal
            more = matmul(old.images, image)
            image, overlaps = image - matmul(more, old.images), overlaps + more
        direction -= matmul(overlaps, old.directions)
        size = jnp.linalg.norm(image)
        free = size <= (slack + eps ** (2 / 3)) * jnp.linalg.norm(direction)
        direction, image = (jnp.where(free, 0, x / size) for x in (direction, image))
        length = matmul(image, old.residual)
        residual = old.residual - length * image
        left, slot = jnp.linalg.norm(residual), old.steps % memory
        return _Search(
            old.steps + 1,
            free | ~(left > enough),
            old.solution + length * direction,
            residual,
            jnp.where(jnp.abs(length) < _STALLED * left, image, divide(residual, left)),
            old.directions.at[slot].set(direction),
            old.images.at[slot].set(image),
        )

    blank = jnp.zeros((memory, len(right)), right.dtype)
    first = _Search(jnp.int32(0), ~(peak > 0), jnp.zeros_like(right), right, right, blank, blank)
    end = jax.lax.while_loop(lambda now: ~now.done & (now.steps < _MAX_STEPS), step, first)
    usable = end.done | (jnp.linalg.norm(end.residual) < _USABLE * jnp.linalg.norm(right))
    return jnp.where(usable, peak * end.solution, jnp.nan)
