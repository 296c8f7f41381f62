"""Trajectories as a wide table."""

from itertools import compress

import numpy as np

from jaxnet.core.errors import require, shortlist
from jaxnet.core.trajectories import Trajectories
from jaxnet.io.files import PathLike
from jaxnet.io.tables import escaped, write_table
from jaxnet.io.trajectories.headings import species_heading


def write_trajectories(data: Trajectories, path: PathLike) -> None:
    """Write trajectories as a wide table.

    The columns are run (from 1), time, what was done to the runs, and the species.

    A missing value is a blank cell. The name may end in .csv, .tsv, .gz or .parquet.
    """
    times = np.asarray(data.run_times)
    sampled = ~np.isnan(times)
    run = np.nonzero(sampled)[0]
    columns = {"run": run + 1, "time": times[sampled]}
    if data.clamped is not None:
        clamped = np.asarray(data.clamped)
        split = [name for name in compress(data.names, clamped.sum(axis=0)) if ";" in name]
        require(not split, f"A table lists clamped species with ';', so rename {shortlist(split)}.")
        columns["clamped"] = escaped(["; ".join(compress(data.names, row)) for row in clamped])[run]
    if data.perturbed is not None:
        start, end = np.asarray(data.perturbed)[run].T
        columns["perturbed from"] = np.where(np.isinf(start), times[run, 0], start)
        columns["perturbed until"] = np.where(np.isinf(end), np.nan, end)
    species = [species_heading(name, name in data.inputs) for name in data.names]
    write_table(
        path, [*columns, *species], [*columns.values(), *np.asarray(data.values)[sampled].T]
    )
