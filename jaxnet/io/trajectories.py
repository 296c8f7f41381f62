"""Tables with a row per sample: an optional run column, a time column, and one per species."""

import re

import numpy as np
import pandas as pd

from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.core.trajectories import Trajectories
from jaxnet.io.files import PathLike
from jaxnet.io.tables import Table, read_table, write_table

MAX_VALUES = 2**28

_UNIT = r"(s|ms|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?|weeks?|months?|years?)"
# In order of preference: T may be a species where another column is called time.
_TIME_HEADINGS = [
    re.compile(heading, re.IGNORECASE)
    for heading in (
        rf"time[ _.]?(s|points?)?([ _./]*(in )?{_UNIT}|\s*[(\[].*[)\]])?",
        rf"(?=.{{3}}){_UNIT}",
        rf"t([ _/]{_UNIT}|\s*[(\[]{_UNIT}[)\]])?",
    )
]
_RUN_HEADING = re.compile(
    r"(run|trial|sample|experiment|replicate|rep|series|trajectory|condition|subject|patient|mouse|well|batch)"
    r"s?[ _.]?(id|no\.?|number|name|#)?|id",
    re.IGNORECASE,
)

Run = tuple[np.ndarray, np.ndarray]  # times, and values by sample and species


def read_trajectories(path: PathLike, *more_paths: PathLike) -> Trajectories:
    """Read delimited text. Each further file adds runs of the same species. See docs/data.md."""
    species, runs = _read_runs(path)
    for other in more_paths:
        names, more = _read_runs(other)
        differ = sorted(set(names) ^ set(species))
        require(not differ, f"{path} and {other} differ in their species: {shortlist(differ)}.")
        order = pd.Index(names).get_indexer(pd.Index(species))
        runs += [(times, values[:, order]) for times, values in more]

    shape = len(runs), max(len(times) for times, _ in runs), len(species)
    require(
        np.prod(shape, dtype=float) <= MAX_VALUES,
        f"{path}: {shape[0]:,} runs of up to {shape[1]:,} samples of {shape[2]:,} species are "
        f"over the limit of {MAX_VALUES:,} values.",
    )
    times, values = np.full(shape[:2], np.nan), np.full(shape, np.nan)
    for run, (run_times, run_values) in enumerate(runs):
        times[run, : len(run_times)], values[run, : len(run_times)] = run_times, run_values
    return Trajectories(times[0] if (times == times[0]).all() else times, values, species)


def write_trajectories(data: Trajectories, path: PathLike) -> None:
    """The columns are run (from 1), time, and the species. A missing value is a blank cell."""
    taken = [name for name in data.names if name.lower() in ("run", "time")]
    require(not taken, f"A table cannot hold a species called {shortlist(taken)}; rename it.")
    times = np.asarray(data.run_times)
    sampled = ~np.isnan(times)
    columns = [np.nonzero(sampled)[0] + 1, times[sampled], *np.asarray(data.values)[sampled].T]
    write_table(path, ["run", "time", *data.names], columns)


def _read_runs(path: PathLike) -> tuple[list[str], list[Run]]:
    table = read_table(
        path,
        is_header=lambda cells: _time_column(cells) is not None,
        expected="header with a time column and species, such as 'run,time,A,B'",
        is_label=lambda heading: bool(_RUN_HEADING.fullmatch(heading)),
    )
    clock = _time_column(table.header)
    assert clock is not None
    labels = [i for i, heading in enumerate(table.header) if _RUN_HEADING.fullmatch(heading)]
    if table.header[:2] == ["run", "time"]:  # the plain layout, in which a species may be Rep
        labels = [i for i in labels if i == 0 or table.header[i].islower()]
    columns = [i for i in range(len(table.header)) if i not in (clock, *labels)]
    columns = [i for i in columns if not _is_filler(table, i)]
    labels = [i for i in labels if not _names_rows(table, i)]
    clocks = [h for h in table.header if any(time.fullmatch(h) for time in _TIME_HEADINGS[:2])]
    require(len(clocks) < 2, f"{path} has several time columns: {shortlist(clocks)}. Keep one.")
    names = [table.header[i] for i in columns]
    require(names, f"{path} has no species columns.")
    repeated = pd.Index(table.header)[pd.Index(table.header).duplicated()]
    require(not any(repeated), f"{path} has two columns called {shortlist(list(repeated))}.")

    times = table.numbers(clock)
    table.refuse(np.isnan(times), clock, "is no time, and every row needs one")
    values = np.stack([table.numbers(i) for i in columns], axis=1)
    run = _labelled_runs(table, labels) if labels else _unlabelled_runs(table, times)
    order = np.lexsort((times, run))
    pieces = np.split(order, np.flatnonzero(np.diff(run[order])) + 1)
    return names, [(times[rows], values[rows]) for rows in pieces]


def _time_column(header: list[str]) -> int | None:
    matches = (i for h in _TIME_HEADINGS for i, cell in enumerate(header) if h.fullmatch(cell))
    return next(matches, None)


def _is_filler(table: Table, column: int) -> bool:
    """An untitled column is skipped if it is empty or numbers the rows, as pandas and R do."""
    if table.header[column] not in ("", "Unnamed: 0"):
        return False
    cells = table.texts(column)
    require(
        (cells == "").all() or (column == 0 and cells.str.isdigit().all() and cells.is_unique),
        f"{table.path}: column {column + 1} has values but no heading.",
    )
    return True


def _names_rows(table: Table, column: int) -> bool:
    """A label that never repeats names no runs: it is a row's id, or it may be a species."""
    heading = table.header[column]
    unique = len(table.cells) > 2 and table.texts(column).is_unique
    require(
        not unique or heading.lower().startswith(("id", "sample")),
        f"{table.path}: no two rows share a {heading!r}, so each would be a run of its own. If it "
        "is a species, rename it.",
    )
    return unique


def _labelled_runs(table: Table, columns: list[int]) -> np.ndarray:
    # A spreadsheet's merged cell names a run in its first row only.
    labels = pd.DataFrame({i: table.texts(i) for i in columns}).replace("", np.nan).ffill()
    return labels.groupby(columns, sort=False, dropna=False).ngroup().to_numpy()


def _unlabelled_runs(table: Table, times: np.ndarray) -> np.ndarray:
    """A new run starts where time falls back to its start. Distinct times may come in any order."""
    falls = np.diff(times, prepend=times[0]) < 0
    run = np.cumsum(falls)
    if (times[falls] == times[0]).all():
        return run
    if len(np.unique(times)) == len(times) and np.bincount(run).min() < 3:
        return np.zeros_like(run)
    line = table.cells.index[int(np.argmax(falls & (times != times[0])))]
    raise InputError(
        f"{table.path}, line {line}: time falls, but not back to its start. That may be a new run "
        "or a row out of order; add a run column."
    )
