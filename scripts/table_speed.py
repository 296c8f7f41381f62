"""The benchmark's timings of reading tables."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from reporting import header, row, timed

import jaxnet as jn

ROWS, SAMPLES, SPECIES = 1_000_000, 100, 10


def layouts(seed: int) -> Iterator[tuple[str, pd.DataFrame]]:
    random = np.random.default_rng(seed)
    names = [f"G{i + 1}" for i in range(SPECIES)]
    wide = pd.DataFrame(random.uniform(size=(ROWS, SPECIES)).round(6), columns=names)
    wide.insert(0, "run", np.arange(ROWS) // SAMPLES + 1)
    wide.insert(1, "time", np.arange(ROWS) % SAMPLES / 2)
    long = wide[: ROWS // SPECIES].melt(["run", "time"], var_name="species")
    yield f"Wide, {SPECIES} species", wide
    yield "Wide, rows shuffled", wide.sample(frac=1, random_state=random)
    yield "Wide, no run column", wide.drop(columns="run")
    yield "Long", long.sort_values(["run", "time"], kind="stable")
    yield "Long, rows shuffled", long.sample(frac=1, random_state=random)


def tables(seeds: Sequence[int]) -> None:
    """pandas only parses. jaxnet also checks the rows and sorts them into runs."""
    header("A million rows of CSV", "MB", "`pandas.read_csv`, s", "`read_trajectories`, s", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, frame in layouts(seeds[0]):
            frame.to_csv(path, index=False)
            readers = pd.read_csv, jn.io.read_trajectories
            theirs, ours = np.min([[timed(r, path)[0] for r in readers] for _ in range(5)], axis=0)
            assert jn.io.read_trajectories(path).values.shape[1:] == (SAMPLES, SPECIES)
            row(name, path.stat().st_size / 1e6, theirs, ours, ours / theirs)
