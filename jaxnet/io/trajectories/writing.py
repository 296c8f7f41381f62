"""Trajectories as a wide table."""

from itertools import compress

import numpy as np

from jaxnet.core.errors import require, shortlist
from jaxnet.core.trajectories import Trajectories
from jaxnet.io.files import PathLike
from jaxnet.io.tables import as_text, write_table
from jaxnet.io.trajectories.headings import species_heading


def write_trajectories(data: Trajectories, path: PathLike) -> None:
    """The columns are run (from 1), time, what was done to the runs, and the species.

    A missing value is a blank cell. The name may end in .csv, .tsv, .gz or .parquet.
    """
    times = np.asarray(data.run_times)
    sampled = ~np.isnan(times)
    run = np.nonzero(sampled)[0]
    columns = {"run": run + 1, "time": times[sampled]}
    if data.clamped is not None:
        clamped = np.asarray(data.clamped)
        split = [name for name in compress(data.names, clamped.any(axis=0)) if ";" in name]
        require(not split, f"A table lists clamped species with ';', so rename {shortlist(split)}.")
        columns["clamped"] = as_text(["; ".join(compress(data.names, row)) for row in clamped])[run]
    if data.perturbed is not None:
        columns["perturbed from"], columns["perturbed until"] = np.asarray(data.perturbed)[run].T
    species = [species_heading(name, name in data.inputs) for name in data.names]
    write_table(
        path, [*columns, *species], [*columns.values(), *np.asarray(data.values)[sampled].T]
    )
