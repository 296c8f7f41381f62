"""What a case of the sweep is, and how it is measured. Cases share the working directory."""

import inspect
import pickle
import resource
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from reporting import timed

import jaxnet as jn

SEED = 2000  # nothing was tuned on seeds from here, and no other benchmark uses them
SIZES = "small", "usual", "large", "float64", "vmap"
PLAIN, NUMERICAL = SIZES[:3], SIZES[:4]
_BATCH = 8
_ENOUGH_SECONDS, _MOST_REPEATS = 0.3, 20

Yardstick = tuple[str, float]  # what it is, and its seconds


class Call(NamedTuple):
    """`work(*arrays)` is timed. Then `versus` gets its result, and gives the peer or floor."""

    input: str | Callable[[Any], str]  # its size in words, or how to tell it from the result
    work: Callable[..., Any]
    versus: Callable[[Any], Yardstick]
    arrays: tuple[Any, ...] = ()


class Case(NamedTuple):
    build: Callable[[str], Call]
    sizes: Sequence[str]
    kept: bool  # whether other cases use its result


CASES: dict[str, Case] = {}


def case(name: str, sizes: Sequence[str] = PLAIN, kept: bool = False) -> Callable:
    def register(build: Callable[[str], Call]) -> Callable[[str], Call]:
        CASES[name] = Case(build, sizes, kept)
        return build

    return register


def pick(size: str, small: Any, usual: Any, large: Any) -> Any:
    return {"small": small, "vmap": small, "large": large}.get(size, usual)


def result_of(name: str, size: str) -> Any:
    """Of a case that is `kept`. It runs now if the sweep has left it out."""
    if not _store(name, size).exists():
        call = CASES[name].build(size)
        _store(name, size).write_bytes(pickle.dumps(call.work(*jax.device_put(call.arrays))))
    return pickle.loads(_store(name, size).read_bytes())


def measure(name: str, size: str) -> list[Any]:
    """Under `jit(vmap)`, the warm time is that of one item among copies."""
    jax.config.update("jax_enable_x64", size == "float64")
    call = CASES[name].build(size)
    work, arrays, items = call.work, jax.device_put(call.arrays), 1
    if size == "vmap":
        work, items = jax.jit(jax.vmap(work)), _BATCH
        arrays = jax.tree.map(lambda array: jnp.stack([array] * _BATCH), arrays)
    jax.clear_caches()
    first, result = timed(work, *arrays)
    warm, peak = warm_seconds(partial(work, *arrays)) / items, peak_megabytes(resource.RUSAGE_SELF)
    if CASES[name].kept:
        _store(name, size).write_bytes(pickle.dumps(result))
    other, seconds = call.versus(result)
    label = call.input if isinstance(call.input, str) else call.input(result)
    return [label, first, 1e3 * warm, peak, other, 1e3 * seconds, warm / seconds]


def warm_seconds(work: Callable[[], Any]) -> float:
    seconds: list[float] = []
    while sum(seconds) < _ENOUGH_SECONDS and len(seconds) < _MOST_REPEATS:
        seconds.append(timed(work)[0])
    return float(np.median(seconds))


def peak_megabytes(who: int) -> str:
    return f"{resource.getrusage(who).ru_maxrss * 1024 / 1e6:.0f}"


def peer(name: str, work: Callable[..., Any], *args: Any, share: float = 1) -> Yardstick:
    """A slow peer does a `share` of the work, and its time is scaled up."""
    label = name if share == 1 else f"{name}, on 1/{1 / share:.3g}"
    return label, warm_seconds(partial(work, *args)) / share


def operations(what: str, count: float) -> Yardstick:
    return f"floor: {what}", count / np.load("machine.npy")[int(jax.config.jax_enable_x64)]


def traffic(count: float) -> Yardstick:
    return f"floor: {count / 1e3:,.1f} kB", count / np.load("machine.npy")[2]


def machine() -> np.ndarray:
    """NumPy's rates, in billions. A copy counts its bytes twice."""
    rates = []
    for dtype in np.float32, np.float64:
        square = np.ones((1024, 1024), dtype)
        rates.append(2 * 1024**3 / warm_seconds(partial(np.matmul, square, square)))
    source, target = np.ones(2**25), np.ones(2**25)
    rates.append(2 * source.nbytes / warm_seconds(partial(np.copyto, target, source)))
    np.save("machine.npy", rates)
    return np.array(rates) / 1e9


def uncovered() -> list[str]:
    covered = {name.split(":")[0] for name in CASES}
    return [
        name
        for module in (jn, jn.nca, jn.nca.ordered, jn.io, jn.plot)
        for own, member in inspect.getmembers(module, inspect.isfunction)
        if (own in module.__all__ if hasattr(module, "__all__") else _defines(module, member))
        and (name := f"{module.__name__}.{own}".removeprefix("jaxnet.")) not in covered
    ]


def _defines(module: Any, function: Any) -> bool:
    return function.__module__ == module.__name__ and not function.__name__.startswith("_")


def _store(name: str, size: str) -> Path:
    return Path(f"{name}-{size}.pickle")
