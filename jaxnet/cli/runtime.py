"""What every command sets up: JAX, its seed, and the files that it will write."""

import gc
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

import jaxnet as jn
from jaxnet.cli.display import progress
from jaxnet.cli.options import PICTURES
from jaxnet.core.errors import require


def start_jax(seed: int = 0, keys: int = 0) -> Any:
    """Turn on float64 and the compilation cache, and return that many keys."""
    gc.set_threshold(100_000)  # tracing makes millions of objects, and few of them are garbage
    os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # they slow compilation
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("jaxnet"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax.random.split(jax.random.key(seed), keys)


@contextmanager
def computing(activity: str) -> Iterator[None]:
    with plain_memory_errors(), progress(activity):
        yield


@contextmanager
def plain_memory_errors() -> Iterator[None]:
    from jax.errors import JaxRuntimeError

    try:
        yield
    except JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
            raise MemoryError from error
        raise


def require_picture(path: Path) -> None:
    """Refuses now what would fail at the end: another format, or a missing extra."""
    require(
        path.suffix.lower() in PICTURES,
        f"Cannot save a picture as {path}. Its ending must be one of {', '.join(PICTURES)}.",
    )
    importlib.import_module("jaxnet.plot")


def require_outputs(outputs: list[Path], inputs: list[Path] | None = None) -> None:
    taken = {path.resolve() for path in inputs or ()}
    for path in outputs:
        jn.io.require_writable(path)
        require(path.resolve() not in taken, f"{path} is named twice, and would be overwritten.")
        taken.add(path.resolve())
