"""The sweep's commands, which run twice: with an empty compilation cache, and then with that."""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from reporting import timed

import jaxnet as jn
from sweeping.cases import SEED, peak_megabytes, result_of
from sweeping.files import table
from sweeping.numerics import experiment

# JAX logs the first for every program, and the second too if it was only loaded.
_READY, _LOADED = "Finished XLA compilation", "Persistent compilation cache hit"
_IMPORT = """
import time, jax, diffrax
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def _twice(arguments: Callable[[], list[Any]]) -> list[Any]:
    """Linux starts a child's peak at its parent's size, so a small command's is overstated."""
    line = [Path(sys.executable).with_name("jaxnet"), *map(str, arguments())]
    settings = {
        "JAX_COMPILATION_CACHE_DIR": tempfile.mkdtemp(dir=Path.cwd()),
        "JAX_LOG_COMPILES": "1",
    }
    seconds, counts = [], []
    for _ in range(2):
        folder = tempfile.mkdtemp(dir=Path.cwd())  # or a study would find itself done
        options = {"cwd": folder, "env": os.environ | settings, "capture_output": True}
        taken, done = timed(subprocess.run, line, text=True, **options)
        if done.returncode:
            raise RuntimeError(done.stderr[-150:])
        seconds.append(taken)
        counts.append(done.stderr.count(_READY) - done.stderr.count(_LOADED))
    return [*seconds, peak_megabytes(resource.RUSAGE_CHILDREN), *counts]


def _importing(statement: str) -> list[float]:
    """What it adds to JAX and Diffrax."""
    line = [sys.executable, "-c", _IMPORT.format(statement)]
    return [float(subprocess.check_output(line)) for _ in range(2)]


def _data() -> Path:
    jn.io.write_trajectories(experiment("small")[1], "data.csv")
    return Path("data.csv").resolve()


def _written(*names: str) -> list[Path]:
    return [result_of(f"io.write_{name}", "usual") for name in names]


def _tables(*names: str) -> list[Path]:
    return [table(name, "usual") for name in names]


_SEEDED = "--seed", SEED
_STUDY = "--method correlation --noise 0.05,0.1 --runs 44 --repeats 6 --out study"
_LINES: dict[str, Callable[[], list[Any]]] = {
    "--help": list,
    "simulate": lambda: ["--runs", 130, "--out", "data.csv", *_SEEDED],
    "score": lambda: _written("links", "truth"),
    "study": lambda: [*_STUDY.split(), *_SEEDED],
    "nca check": lambda: _tables("network"),
    "nca fit": lambda: [*_tables("expression", "network"), "--out", "results"],
    "reconstruct": lambda: [_data(), "--out", "links.csv", *_SEEDED],
    "demo": lambda: [*_SEEDED],
}
COMMANDS: dict[str, Callable[[], list[Any]]] = {
    **{
        line: partial(_importing, line) for line in ("import jaxnet", "from jaxnet import simulate")
    },
    **{
        f"jaxnet {name}": partial(_twice, lambda name=name, rest=rest: [*name.split(), *rest()])
        for name, rest in _LINES.items()
    },
}
