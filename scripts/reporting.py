"""What the benchmark's sections share."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax


def timed(work: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = jax.block_until_ready(work(*args, **kwargs))
    return time.perf_counter() - start, result


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|" + "---|" * len(titles), flush=True)


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(_text, cells)) + " |", flush=True)


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    rounded = float(f"{cell:.3g}")
    return f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e9 else f"{cell:.3g}"


def public_data() -> Path | None:
    if not os.environ.get("JAXNET_DATA"):
        print("JAXNET_DATA is not set, so what needs the public data is skipped.")
        return None
    return Path(os.environ["JAXNET_DATA"])
