"""Time every public function and every command, beside a peer or a floor. For Linux."""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from typing import Any

import psutil


def isolated(label: tuple[str, ...], work: Callable[[], Any], limit: float) -> None:
    """Print one row from a process of its own, so that its first call and peak are its own."""
    from reporting import row

    def report() -> None:
        try:
            row(*label, *work())
        except Exception as error:
            row(*label, f"failed: {error!r:.200}")

    # Forking saves the imports. It is safe because this process never starts a JAX backend.
    process = multiprocessing.get_context("fork").Process(target=report)
    process.start()
    process.join(limit)
    if process.is_alive():
        own = psutil.Process(process.pid)
        for member in own, *own.children(recursive=True):
            member.kill()
        process.join()
        row(*label, f"stopped after {limit:g} s")
    elif process.exitcode:
        row(*label, f"died with code {process.exitcode}")


def main() -> None:
    # Before the imports, since libraries size their threads by the cores that they may use.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    from reporting import header
    from sweeping import commands, files, numerics  # noqa: F401
    from sweeping.cases import CASES, SIZES, machine, measure, uncovered

    parser = argparse.ArgumentParser(description=__doc__)
    names = [*CASES, *commands.COMMANDS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--limit", type=float, default=200, help="seconds for one row")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        header("Machine", "float32, GFLOP/s", "float64, GFLOP/s", "Memory, GB/s")
        isolated(("One core",), machine, options.limit)
        if chosen := [name for name in options.only if name in CASES]:
            times = "First, s", "Warm, ms", "Peak, MB"
            header("Function", "Size", "Input", *times, "Peer or floor", "Its ms", "Warm / that")
        for name in chosen:
            for size in (size for size in CASES[name].sizes if size in options.sizes):
                isolated((f"`{name}`", size), partial(measure, name, size), options.limit)
        if chosen := [name for name in options.only if name in commands.COMMANDS]:
            header("Command", "First, s", "Second, s", "Peak, MB", "Compiled: first", "second")
        for name in chosen:
            isolated((f"`{name}`",), commands.COMMANDS[name], options.limit)
    print(f"\nPublic functions without a case: {', '.join(uncovered()) or 'none'}.")


if __name__ == "__main__":
    main()
